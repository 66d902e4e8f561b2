//! Starts a daemon from the tools disk, waits until it is ready, and watches it from then on.

use crate::failure::{self, Alarm};
use crate::{init, pipes, tools};
use anyhow::{Context, Result};
use kmatrix_protocol::{Cause, DaemonSetup, PIPEFS};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Under emulation, looking more often would slow the daemon's start.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const LINES_KEPT: usize = 20;
/// For the last words of a daemon that has ended to be read.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// The end of what a daemon has printed. All of it goes to the console, and so into the run's logs.
#[derive(Default)]
struct Log {
    lines: VecDeque<String>,
    has_ready_line: bool,
}

fn follow(output: PipeReader, setup: &DaemonSetup) -> Arc<Mutex<Log>> {
    let log = Arc::<Mutex<Log>>::default();
    let (shared, name, ready_line) = (log.clone(), setup.name.clone(), setup.ready_line.clone());
    std::thread::spawn(move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).into_owned();
            let mut log = shared.lock().unwrap_or_else(PoisonError::into_inner);
            // rpc.gssd repeats a warning at each unmount, and the console is slow.
            if log.lines.back() == Some(&line) {
                continue;
            }
            eprintln!("{name}: {line}");
            log.has_ready_line |= ready_line.as_ref().is_some_and(|ready| line.contains(ready));
            log.lines.push_back(line);
            if log.lines.len() > LINES_KEPT {
                log.lines.pop_front();
            }
        }
    });
    log
}

fn failed(what_happened: String, log: &Mutex<Log>) -> anyhow::Error {
    std::thread::sleep(LAST_WORDS);
    let lines = Vec::from(log.lock().unwrap_or_else(PoisonError::into_inner).lines.clone());
    let said =
        if lines.is_empty() { "it printed nothing".into() } else { failure::last_lines(&lines.join("\n")) };
    failure::because(Cause::Daemon(lines), format!("{what_happened}: {said}"))
}

/// Whether it is blocked in one of the calls in which a daemon waits for work.
fn is_waiting(process: u32) -> bool {
    use libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_poll, SYS_ppoll, SYS_pselect6, SYS_recvmsg, SYS_select};
    let call = fs::read_to_string(format!("/proc/{process}/syscall")).unwrap_or_default();
    let waits = [SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait, SYS_recvmsg];
    call.split(' ')
        .next()
        .and_then(|number| number.parse().ok())
        .is_some_and(|number| waits.contains(&number))
}

fn make_files(setup: &DaemonSetup) -> Result<()> {
    if setup.arguments.iter().any(|argument| argument == PIPEFS) {
        pipes::mount()?;
    }
    setup.folders.iter().try_for_each(fs::create_dir_all)?;
    setup.files.iter().try_for_each(|(path, content)| put_file(path, content.as_bytes()))
}

/// Only root can read it.
pub fn put_file(path: &str, content: &[u8]) -> Result<()> {
    // It may be a link into the tools, which are read-only.
    let _ = fs::remove_file(path);
    Ok(File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(content)?)
}

pub fn start(setup: &DaemonSetup, alarm: &Alarm) -> Result<()> {
    let name = setup.name.clone();
    if let Some((path, feature)) = &setup.sign_of_support
        && !fs::exists(path)?
    {
        return Err(failure::unsupported(*feature, format!("{name} needs {path}")));
    }
    make_files(setup).with_context(|| format!("cannot make the files of {name}"))?;
    let (output, input) = std::io::pipe()?;
    let log = follow(output, setup);
    // The daemon takes the place of the shell that has run its script. Daemons count on systemd to have SIGPIPE
    // ignored: a server's rpc.gssd would die of a client that unmounts while it is being called back.
    let script = format!("trap '' PIPE\n{}\nexec \"$@\"", setup.script.as_deref().unwrap_or_default());
    let mut command = tools::command("/busybox/sh");
    command.args(["-ec", &script, "sh", &setup.program]).args(&setup.arguments);
    let mut child =
        command.stdout(input.try_clone()?).stderr(input).spawn().context("cannot start a shell")?;

    let is_ready = init::wait_for(&name, || {
        std::thread::sleep(LOOK_EVERY);
        let has_ended = matches!(child.try_wait(), Ok(Some(_)));
        let is_ready = match setup.ready_line {
            Some(_) => log.lock().is_ok_and(|log| log.has_ready_line),
            None => is_waiting(child.id()),
        };
        (has_ended || is_ready).then_some(!has_ended)
    });
    if !is_ready.unwrap_or(false) {
        return Err(failed(format!("{name} did not start"), &log));
    }
    // Its death would otherwise look like a hang.
    let alarm = alarm.clone();
    std::thread::spawn(move || {
        let status = child.wait().map(|status| status.to_string()).unwrap_or_default();
        alarm(failed(format!("{name} ended with {status}"), &log));
    });
    Ok(())
}
