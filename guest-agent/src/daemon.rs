//! Starts a daemon from the tools disk, waits until it is ready, and watches it from then on.

use crate::{failure, init, tools};
use anyhow::{Context, Result};
use kmatrix_protocol::DaemonSetup;
use std::fs;
use std::time::Duration;

/// Under emulation, reading the log more often would slow the daemon's start.
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub fn start(setup: &DaemonSetup) -> Result<()> {
    setup.folders.iter().try_for_each(fs::create_dir_all)?;
    setup.files.iter().try_for_each(|(path, content)| fs::write(path, content))?;
    let log = fs::File::options().create(true).append(true).open(&setup.log)?;
    let mut command = tools::command(&setup.program);
    command.args(&setup.arguments).stdout(log.try_clone()?).stderr(log);
    let (name, log_path) = (setup.name.clone(), setup.log.clone());
    let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;

    let read_log = move || fs::read_to_string(&log_path).unwrap_or_default();
    let is_ready = init::wait_for(&name, || {
        std::thread::sleep(LOOK_EVERY);
        let has_ended = matches!(child.try_wait(), Ok(Some(_)));
        (has_ended || read_log().contains(&setup.ready_line)).then_some(!has_ended)
    });
    if !is_ready.unwrap_or(false) {
        return Err(failure::of_program(format!("{name} did not start"), &read_log()));
    }
    // Its death would otherwise look like a hang.
    std::thread::spawn(move || {
        let status = child.wait().map(|status| status.to_string()).unwrap_or_default();
        crate::fatal(&format!("{name} ended with {status}: {}", failure::last_lines(&read_log())));
    });
    Ok(())
}
