//! A `kmatrix` that is still running, and ways to watch it and to stop it.

use super::{Finished, Sandbox};
use nix::sys::signal::Signal;
use std::process::Child;
use std::time::{Duration, Instant};

pub const SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL];

pub struct Background<'a> {
    pub(super) child: Child,
    pub(super) sandbox: &'a Sandbox,
}

impl Background<'_> {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The runner's own children, oldest first.
    pub fn children(&self) -> Vec<u32> {
        let all = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(|pid| status(*pid).is_some_and(|(_, parent)| parent == self.id())).collect()
    }

    pub fn finish(mut self) -> Finished {
        let code = wait_until("the runner ends", || self.child.try_wait().unwrap()).code();
        Finished { code, stdout: self.sandbox.read("stdout"), stderr: self.sandbox.read("stderr") }
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A process's state and parent.
fn status(pid: u32) -> Option<(String, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

pub fn assert_all_end(pids: &[u32]) {
    assert!(!pids.is_empty());
    wait_until("the runner's children end", || {
        pids.iter().all(|pid| status(*pid).is_none_or(|(state, _)| state == "Z")).then_some(())
    });
}

pub fn signal(pid: u32, signal: Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.try_into().unwrap()), signal).unwrap();
}

#[track_caller]
pub fn wait_until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Sends one of [`SIGNALS`], which must end the runner.
#[track_caller]
pub fn ends_on(run: Background, which: Signal) -> Finished {
    signal(run.id(), which);
    let finished = run.finish();
    assert_eq!(finished.code, (which != Signal::SIGKILL).then_some(130), "{finished:?}");
    finished
}
