//! Runs a test suite, and passes on what it prints at once, so that the runner knows how far it came before a crash.

use crate::counters::step;
use crate::tools::{self, Activity, Signs};
use crate::{failure, init};
use anyhow::{Context, Result};
use kmatrix_protocol::{Cause, MOST_SUITE_OUTPUT, Reply, SUITE_RESULTS, SuiteJob};
use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Sends a reply that is not the last one to its request.
pub type Messenger = Arc<dyn Fn(Reply) + Send + Sync>;

const CHUNK: usize = 64 << 10;
/// Each message costs the host a little, so those after this many are gathered for a moment first.
const PROMPT_MESSAGES: u64 = 5000;
const GATHERING: Duration = Duration::from_millis(2);
/// For the last output of a suite that has left a program in the background.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Relay {
    messages: AtomicU64,
    is_closed: AtomicBool,
}

impl Relay {
    /// A suite that prints without end loses its pipe, and so ends.
    fn forward(&self, pipe: impl Read, is_error: bool, send: &Messenger) {
        let mut pipe = pipe.take(MOST_SUITE_OUTPUT + 1);
        // With this priority a line has left the guest before the suite runs its next instruction.
        // SAFETY: the parameter outlives the call, and 0 is this thread.
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &[1_i32]) };
        let mut bytes = vec![0; CHUNK];
        while let Ok(length @ 1..) = pipe.read(&mut bytes)
            && !self.is_closed.load(Relaxed)
        {
            send(Reply::Output { is_error, bytes: bytes[..length].to_vec() });
            if self.messages.fetch_add(1, Relaxed) > PROMPT_MESSAGES {
                std::thread::sleep(GATHERING);
            }
        }
    }
}

/// The suite's exit status says nothing, since many end with 0 whatever has failed.
pub fn run(SuiteJob { command: job, patience }: SuiteJob, send: &Messenger) -> Result<()> {
    let _ = fs::remove_file(SUITE_RESULTS);
    let mut command = tools::script(job)?;
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("cannot start the suite")?;
    let (relay, (forwarding, forwarded)) = (Arc::new(Relay::default()), mpsc::channel::<()>());
    let pipes: [Box<dyn Read + Send>; 2] = [
        Box::new(child.stdout.take().context("no pipe")?),
        Box::new(child.stderr.take().context("no pipe")?),
    ];
    for (pipe, is_error) in pipes.into_iter().zip([false, true]) {
        let (relay, send, forwarding) = (relay.clone(), send.clone(), forwarding.clone());
        std::thread::spawn(move || {
            relay.forward(pipe, is_error, &send);
            drop(forwarding);
        });
    }
    drop(forwarding);
    let waited = wait(child, &relay, patience);
    let _ = forwarded.recv_timeout(LAST_OUTPUT);
    relay.is_closed.store(true, Relaxed);
    waited.map(|()| send_results(send))
}

/// A suite may rightly sleep through a lease, so its silence is no stall until its `patience` is used.
fn wait(mut child: Child, relay: &Relay, patience: Duration) -> Result<()> {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || (child.wait(), drop(running)));
    let (mut signs, mut messages, mut idle_seconds) = (Signs::default(), 0, 0);
    while ended.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
        let has_printed = std::mem::replace(&mut messages, relay.messages.load(Relaxed)) != messages;
        match (signs.look(), has_printed) {
            (Activity::Computing, false) => continue,
            (Activity::Idle, false) => idle_seconds += 1,
            _ => idle_seconds = 0,
        }
        step();
        if idle_seconds >= patience.as_secs() {
            // The console gets the stacks of the blocked tasks.
            let _ = init::set("/proc/sysrq-trigger", "w");
            let message = format!(
                "no output, NFS call or work for {idle_seconds} s; a slow case may need more `patience`"
            );
            return Err(failure::because(Cause::Stuck, message));
        }
    }
    Ok(())
}

fn send_results(send: &Messenger) {
    let Ok(mut file) = File::open(SUITE_RESULTS).map(|file| file.take(MOST_SUITE_OUTPUT + 1)) else { return };
    let mut bytes = vec![0; CHUNK];
    while let Ok(length @ 1..) = file.read(&mut bytes) {
        send(Reply::Results(bytes[..length].to_vec()));
        step();
    }
}
