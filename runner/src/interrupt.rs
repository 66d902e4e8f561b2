//! SIGINT, SIGTERM and SIGHUP: the first asks every wait to give up, a second ends the process.

use kmatrix_core::error::{Blame, Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// How long any wait goes without looking for an interrupt.
pub const TICK: Duration = Duration::from_millis(100);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn install() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // Under nohup, a hang-up is meant to be ignored.
        if signal == SIGHUP && is_ignored(signal) {
            continue;
        }
        signal_hook::flag::register_conditional_shutdown(signal, 130, REQUESTED.clone())
            .and_then(|_| signal_hook::flag::register(signal, REQUESTED.clone()))
            .or_host("cannot handle signals")?;
    }
    Ok(())
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

thread_local! {
    static SHIELDED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// For clearing up after an interrupt: only a second signal stops `work`.
pub fn shielded<T>(work: impl FnOnce() -> T) -> T {
    let before = SHIELDED.replace(true);
    let result = work();
    SHIELDED.set(before);
    result
}

pub fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) && !SHIELDED.get() { Err(Error::Interrupted) } else { Ok(()) }
}

pub fn sleep(duration: Duration) -> Result<()> {
    let end = Instant::now() + duration;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        std::thread::sleep(left.min(TICK));
    }
    Ok(())
}
