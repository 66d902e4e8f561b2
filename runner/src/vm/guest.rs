//! One running node, a guest or an appliance, and the channels to it.

use super::Hypervisor;
use super::appliance::Booting;
use super::arguments::Blueprint;
use super::console::Console;
use super::crash::Report;
use super::qemu::Qemu;
use kmatrix_core::error::{Blame, Result};
use kmatrix_protocol::{Reply, Request};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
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

pub enum Launch<'a> {
    Guest(Blueprint<'a>),
    Appliance(Booting),
}

pub struct Machine {
    /// `None` for an appliance.
    qemu: Option<Qemu>,
    agent: UnixStream,
    keyboard: UnixStream,
    console: Console,
    /// An appliance is called on for as long as this lasts.
    _interest: Arc<()>,
}

impl Machine {
    pub fn start(
        hypervisor: &Hypervisor,
        launch: Launch,
        log: &Path,
        node: usize,
        signals: &SyncSender<Signal>,
    ) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let [(console, their_console), (agent, their_agent)] = [UnixStream::pair()?, UnixStream::pair()?];
            let (log_file, interest) = (File::create(log)?, Arc::new(()));
            // An appliance's console comes as messages among its replies.
            let (qemu, mut relay) = match launch {
                Launch::Guest(blueprint) => {
                    (Some(Qemu::start(hypervisor, blueprint, their_console, their_agent)?), None)
                }
                Launch::Appliance(booting) => {
                    booting.attach(their_agent, Arc::downgrade(&interest));
                    (None, Some(their_console))
                }
            };

            let signals = signals.clone();
            let tell = move |heard: Heard| signals.send(Signal { node, at: Instant::now(), heard }).is_ok();
            let (mut replies, tell_crash) = (BufReader::new(agent.try_clone()?), tell.clone());
            std::thread::spawn(move || {
                let error = loop {
                    match kmatrix_protocol::receive(&mut replies) {
                        Ok(Reply::Console(line)) => {
                            relay.iter_mut().for_each(|console| _ = console.write_all(line.as_bytes()))
                        }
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
            let keyboard = console.try_clone()?;
            Ok(Self {
                qemu,
                agent,
                keyboard,
                console: Console::watch(console, log_file, on_crash),
                _interest: interest,
            })
        };
        start().or_host("cannot start QEMU")
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        kmatrix_protocol::send(&mut self.agent, request)
    }

    /// QEMU's run state, or `None` if it does not answer.
    pub fn state(&mut self) -> Option<String> {
        self.qemu.as_mut().map_or(Some("running".into()), |qemu| qemu.qmp.status().ok())
    }

    pub fn instructions(&mut self) -> io::Result<u64> {
        self.qemu.as_mut().ok_or(io::ErrorKind::Unsupported)?.qmp.instructions()
    }

    pub fn busy_time(&mut self) -> Option<Duration> {
        self.qemu.as_mut()?.busy_time()
    }

    pub fn pin(&mut self) -> io::Result<()> {
        self.qemu.as_mut().map_or(Ok(()), Qemu::pin)
    }

    /// Has the kernel print its blocked tasks and what each CPU is doing, for the log of a hang.
    pub fn dump_tasks(&mut self) {
        let Some(qemu) = &mut self.qemu else { return };
        for key in [b"8", b"w", b"l"] {
            if qemu.qmp.send_break().and_then(|()| self.keyboard.write_all(key)).is_err() {
                return;
            }
            std::thread::sleep(Duration::from_millis(150));
        }
    }

    /// After `grace` for its last words. With QEMU's status, if that ended by itself.
    pub fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        let status = match &mut self.qemu {
            Some(qemu) => qemu.stop(grace),
            None => crate::interrupt::sleep(grace).ok().and(None),
        };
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

    pub fn complaints(&self) -> String {
        self.qemu.as_ref().map(Qemu::complaints).unwrap_or_default()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}
