//! One running guest: its QEMU process and the channels to it.

use super::arguments::{self, Blueprint, Channels};
use super::console::Console;
use super::crash::Report;
use super::qmp::Qmp;
use super::{Accel, Hypervisor};
use crate::error::{Blame, Result};
use crate::process::{self, Child};
use kmatrix_protocol::{Reply, Request};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

/// Something that one of a cell's nodes said or did.
pub struct Signal {
    pub node: usize,
    pub at: Instant,
    pub heard: Heard,
}

pub enum Heard {
    Reply(Box<Reply>),
    /// The console shows a fatal report.
    Crash,
    /// The agent's channel ended, or carried something that is no message.
    Lost(io::Error),
}

pub struct Machine {
    process: Child,
    complaints: File,
    qmp: Qmp,
    agent: UnixStream,
    keyboard: UnixStream,
    console: Console,
    accel: Accel,
    cpu_threads: Vec<u32>,
}

impl Machine {
    pub fn start(
        hypervisor: &Hypervisor,
        blueprint: Blueprint,
        log: &Path,
        node: usize,
        signals: &SyncSender<Signal>,
    ) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let [(qmp, their_qmp), (console, their_console), (agent, their_agent)] =
                [UnixStream::pair()?, UnixStream::pair()?, UnixStream::pair()?];
            let channels = Channels { qmp: their_qmp, console: their_console, agent: their_agent };
            let (log_file, complaints) = (File::create(log)?, process::memory_file(b"")?);
            let mut command = arguments::command(hypervisor, blueprint, channels)?;
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.try_clone()?);
            let process = Child::spawn(command)?;

            let signals = signals.clone();
            let tell = move |heard: Heard| signals.send(Signal { node, at: Instant::now(), heard }).is_ok();
            let (mut replies, tell_crash) = (BufReader::new(agent.try_clone()?), tell.clone());
            std::thread::spawn(move || {
                let error = loop {
                    match kmatrix_protocol::receive(&mut replies) {
                        Ok(reply) => {
                            if !tell(Heard::Reply(Box::new(reply))) {
                                return;
                            }
                        }
                        Err(error) => break error,
                    }
                };
                tell(Heard::Lost(error));
            });
            for socket in [&agent, &console] {
                socket.set_write_timeout(Some(Duration::from_secs(30)))?;
            }
            // On its own thread, a full queue of signals cannot hold up the console.
            let on_crash = move || {
                let tell = tell_crash.clone();
                std::thread::spawn(move || tell(Heard::Crash));
            };
            Ok(Self {
                process,
                complaints,
                qmp: Qmp::new(qmp)?,
                agent,
                keyboard: console.try_clone()?,
                console: Console::watch(console, log_file, on_crash),
                accel: hypervisor.accel,
                cpu_threads: Vec::new(),
            })
        };
        start().or_host("cannot start QEMU")
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        kmatrix_protocol::send(&mut self.agent, request)
    }

    /// QEMU's run state, or `None` if it does not answer.
    pub fn state(&mut self) -> Option<String> {
        self.qmp.status().ok()
    }

    pub fn instructions(&mut self) -> io::Result<u64> {
        self.qmp.instructions()
    }

    /// The time that an emulated guest's CPUs have not been halted, summed. Under KVM a halted CPU's
    /// thread keeps polling for a while, so its time would overstate the guest's.
    pub fn busy_time(&mut self) -> Option<Duration> {
        if self.accel == Accel::Kvm {
            return None;
        }
        if self.cpu_threads.is_empty() {
            self.cpu_threads = self.qmp.cpu_threads().ok()?;
            self.cpu_threads.dedup();
        }
        let of_thread = |thread: &u32| {
            let stats =
                std::fs::read_to_string(format!("/proc/{}/task/{thread}/schedstat", self.process.id()))
                    .ok()?;
            // Running, and waiting for a core: the guest cannot tell them apart.
            stats
                .split(' ')
                .take(2)
                .map(|field| field.parse().ok().map(Duration::from_nanos))
                .sum::<Option<Duration>>()
        };
        self.cpu_threads.iter().map(of_thread).sum()
    }

    /// Has the kernel print its blocked tasks and what each CPU is doing, for the log of a hang.
    pub fn dump_tasks(&mut self) {
        for key in [b"8", b"w", b"l"] {
            if self.qmp.send_break().and_then(|()| self.keyboard.write_all(key)).is_err() {
                return;
            }
            std::thread::sleep(Duration::from_millis(150));
        }
    }

    /// Gives QEMU `grace` to end by itself, as it does after a panic, and then ends it.
    pub fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        let status = self.process.wait(grace).ok().flatten();
        self.process.kill();
        let _ = self.process.wait(Duration::from_secs(5));
        // What was sent can still be read. This ends the readers even if a wrapper script's child holds the other end.
        for socket in [&self.keyboard, &self.agent] {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.console.drain();
        status
    }

    pub fn fatal_report(&self) -> Option<Report> {
        self.console.findings().fatal.clone()
    }

    pub fn warnings(&self) -> Vec<Report> {
        self.console.findings().warnings.clone()
    }

    /// What QEMU itself printed.
    pub fn complaints(&self) -> String {
        let text =
            String::from_utf8_lossy(&process::contents(&self.complaints).unwrap_or_default()).into_owned();
        text.lines().take(5).collect::<Vec<_>>().join("; ")
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}
