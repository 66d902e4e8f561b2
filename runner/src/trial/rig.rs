//! A cell's booted nodes, and the one way to wait for them: until they answer, crash or stall.

use kmatrix_core::error::{Blame, Error};
use crate::interrupt;
use crate::vm::vfio::Claim;
use crate::vm::{Heard, Hypervisor, Launch, Machine, Signal};
use kmatrix_core::matrix::Timeouts;
use crate::store::{Failure, FailureKind};
use kmatrix_core::units::Span;
use kmatrix_protocol::{Progress, Reply, Request};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

/// Most samples are over sooner, and so are never disturbed by a probe.
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// More than the keep-alives and lease renewals of a mount that is stuck.
const WIRE_PROGRESS: u64 = 8 << 10;
/// Retransmissions can keep a link busy for ever, so traffic alone buys only this many stall periods.
const WIRE_ONLY_STALLS: u32 = 40;
/// For the rest of a crash report to reach the console.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Why a trial cannot go on.
#[derive(Debug)]
pub enum Stop {
    /// This cell ends, and the others go on.
    Cell(Box<Failure>),
    Run(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

pub struct Answer {
    pub reply: Reply,
    pub at: Instant,
}

pub struct Rig {
    pub names: Vec<String>,
    pub machines: Vec<Machine>,
    /// What the trial is doing, for messages.
    pub during: String,
    pub counts_instructions: bool,
    signals: Receiver<Signal>,
    timeouts: Timeouts,
    progress: Vec<Progress>,
    /// When each node was sent a probe that it has not answered.
    probed: Vec<Option<Instant>>,
    /// What the time until the next probe counts from.
    last_probe: Instant,
    booted: bool,
    /// After the machines, which must have gone before the ports are given back.
    _ports: Claim,
}

impl Rig {
    /// Starts the nodes side by side. Call [`Self::await_boot`] next.
    pub fn start(
        hypervisor: &Hypervisor,
        nodes: Vec<(String, Launch)>,
        ports: Claim,
        logs: &Path,
        timeouts: Timeouts,
    ) -> Result<Self, Error> {
        let (sender, signals) = sync_channel(64);
        let (mut names, mut machines) = (Vec::new(), Vec::new());
        for (index, (name, launch)) in nodes.into_iter().enumerate() {
            machines.push(Machine::start(
                hypervisor,
                launch,
                &logs.join(format!("{name}.log")),
                index,
                &sender,
            )?);
            names.push(name);
        }
        let (progress, probed) = (vec![Progress::default(); names.len()], vec![None; names.len()]);
        Ok(Self {
            names,
            machines,
            during: "boot".into(),
            counts_instructions: hypervisor.counts_instructions,
            signals,
            timeouts,
            progress,
            probed,
            last_probe: Instant::now(),
            booted: false,
            _ports: ports,
        })
    }

    /// Each node's kernel release.
    pub fn await_boot(&mut self) -> Result<Vec<String>, Stop> {
        let answers = self.wait(&(0..self.machines.len()).collect::<Vec<_>>())?;
        self.booted = true;
        self.machines.iter_mut().try_for_each(Machine::pin).or_host("cannot pin a guest's threads")?;
        let release = |(node, answer): (usize, Answer)| match answer.reply {
            Reply::Hello { version: kmatrix_protocol::VERSION, release } => Ok(release),
            _ => Err(self.fail(
                node,
                FailureKind::Error,
                "its agent speaks another version of the protocol".into(),
            )),
        };
        answers.into_iter().enumerate().map(release).collect()
    }

    /// Sends all the requests, and then waits for all the answers, which come in the same order.
    pub fn call(&mut self, requests: Vec<(usize, Request)>) -> Result<Vec<Answer>, Stop> {
        for (node, request) in &requests {
            self.send(*node, request)?;
        }
        self.wait(&requests.iter().map(|(node, _)| *node).collect::<Vec<_>>())
    }

    /// [`Self::call`], for the part of each reply that `pick` takes out.
    pub fn ask<T>(
        &mut self,
        requests: Vec<(usize, Request)>,
        pick: impl Fn(Answer) -> Option<T>,
    ) -> Result<Vec<T>, Stop> {
        let nodes: Vec<usize> = requests.iter().map(|(node, _)| *node).collect();
        let answers = self.call(requests)?.into_iter().zip(nodes);
        answers.map(|(answer, node)| pick(answer).ok_or_else(|| self.out_of_turn(node))).collect()
    }

    pub fn send(&mut self, node: usize, request: &Request) -> Result<(), Stop> {
        self.machines[node].send(request).map_err(|error| self.post_mortem(node, &error.to_string()))
    }

    /// The next reply, with its node and its time, if one comes within `patience`.
    pub fn listen(&mut self, patience: Duration) -> Result<Option<(usize, Instant, Reply)>, Stop> {
        interrupt::check()?;
        let Ok(Signal { node, at, heard }) = self.signals.recv_timeout(patience) else { return Ok(None) };
        match heard {
            Heard::Crash => Err(self.post_mortem(node, "")),
            Heard::Lost(error) => Err(self.post_mortem(node, &error.to_string())),
            Heard::Reply(reply) => match *reply {
                Reply::Failed(why) => Err(self.fail(node, FailureKind::Error, why)),
                reply => Ok(Some((node, at, reply))),
            },
        }
    }

    fn wait(&mut self, nodes: &[usize]) -> Result<Vec<Answer>, Stop> {
        let mut answers: Vec<Option<Answer>> = nodes.iter().map(|_| None).collect();
        let limit = if self.booted { self.timeouts.stall.0 } else { self.timeouts.boot.0 };
        let [mut last_step, mut last_sign] = [Instant::now(); 2];
        self.last_probe = last_step;
        while let Some(waiting) = answers.iter().position(Option::is_none) {
            match self.listen(interrupt::TICK)? {
                Some((node, at, Reply::Progress(now))) if self.probed[node].take().is_some() => {
                    let before = std::mem::replace(&mut self.progress[node], now);
                    if now.steps != before.steps {
                        // An answer may have been waiting since before this request.
                        (last_step, last_sign) = (last_step.max(at), last_sign.max(at));
                    } else if now.wire_bytes >= before.wire_bytes.saturating_add(WIRE_PROGRESS) {
                        last_sign = last_sign.max(at);
                    }
                    continue;
                }
                Some((node, at, reply)) => {
                    let slot =
                        nodes.iter().position(|asked| *asked == node).filter(|slot| answers[*slot].is_none());
                    answers[slot.ok_or_else(|| self.out_of_turn(node))?] = Some(Answer { reply, at });
                    continue;
                }
                None => {}
            }
            let is_stalled = last_sign.elapsed() > limit || last_step.elapsed() > limit * WIRE_ONLY_STALLS;
            if self.mute_for(limit).is_some() || is_stalled {
                return Err(self.hang(nodes[waiting], Span(limit)));
            }
            // Answering a probe takes instructions, so a counting guest gets as few as can be.
            if self.last_probe.elapsed()
                > if self.counts_instructions { limit / 4 } else { PROBE_EVERY.min(limit / 4) }
            {
                self.probe()?;
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// [`Self::listen`], during work that may take any time: only a node that stops answering is a hang.
    pub fn watch(&mut self, patience: Duration) -> Result<Option<(usize, Instant, Reply)>, Stop> {
        let (heard, limit) = (self.listen(patience)?, self.timeouts.stall.0);
        match &heard {
            Some((node, _, Reply::Progress(_))) => self.probed[*node] = None,
            // The probe's answer may be behind much output, and the caller slow to take that.
            Some((node, ..)) => self.probed[*node] = self.probed[*node].map(|_| Instant::now()),
            None if self.last_probe.elapsed() > PROBE_EVERY.min(limit / 4) => {
                if let Some(node) = self.mute_for(limit) {
                    return Err(self.hang(node, Span(limit)));
                }
                self.probe()?;
            }
            None => {}
        }
        Ok(heard)
    }

    /// The last node that has left a probe unanswered for that long.
    fn mute_for(&self, time: Duration) -> Option<usize> {
        self.probed.iter().rposition(|sent| sent.is_some_and(|sent| sent.elapsed() > time))
    }

    fn probe(&mut self) -> Result<(), Stop> {
        for node in 0..self.machines.len() {
            if self.booted && self.probed[node].is_none() {
                self.probed[node] = Some(Instant::now());
                self.send(node, &Request::Probe)?;
            } else if self.machines[node].state().as_deref() == Some("internal-error") {
                // QEMU stays up, paused, and says nothing on any other channel.
                let why = self.machines[node].complaints();
                return Err(
                    Error::Host(format!("KVM does not work on this host ({why}); use --accel tcg")).into()
                );
            }
        }
        self.last_probe = Instant::now();
        Ok(())
    }

    fn hang(&mut self, waiting: usize, limit: Span) -> Stop {
        // A client waits for a dead server, so the node that has stopped answering is the one to name.
        let mute = self.mute_for(limit.0 / 2);
        let node = mute.unwrap_or(waiting);
        match self.machines[node].state() {
            Some(state) if state == "running" => {}
            Some(state) => {
                return self.fail(node, FailureKind::Machine, format!("QEMU is in the state `{state}`"));
            }
            None => return self.fail(node, FailureKind::Machine, "QEMU does not answer".into()),
        }
        self.machines.iter_mut().for_each(Machine::dump_tasks);
        let title = match (self.booted, mute) {
            (false, _) => {
                format!("no word from its agent in {limit}; a slow kernel may need more `timeout.boot`")
            }
            (true, Some(_)) => format!("no answer for {limit}; a slow kernel may need more `timeout.stall`"),
            (true, None) => format!("no progress for {limit}; a slow kernel may need more `timeout.stall`"),
        };
        self.fail(node, FailureKind::Hang, title)
    }

    /// Works out why a node crashed or its channel broke.
    fn post_mortem(&mut self, node: usize, channel_error: &str) -> Stop {
        let machine = &mut self.machines[node];
        let status = machine.stop(LAST_WORDS);
        if let Some(report) = machine.fatal_report() {
            return self.failure(node, FailureKind::Crash(report.trouble), report.title(), report.lines);
        }
        let complaints = machine.complaints();
        match status.map(|status| (status.signal(), status.success())) {
            None => {
                self.fail(node, FailureKind::Error, format!("its agent's channel broke: {channel_error}"))
            }
            Some((Some(signal), _)) => {
                self.fail(node, FailureKind::Machine, format!("QEMU was killed by signal {signal}"))
            }
            Some((None, true)) if complaints.contains("terminating on signal") => {
                self.fail(node, FailureKind::Machine, complaints)
            }
            Some((None, true)) => {
                self.fail(node, FailureKind::Vanished, "it reset or powered off, and printed no cause".into())
            }
            Some((None, false)) if !self.booted => self.fail(node, FailureKind::NoMachine, complaints),
            Some((None, false)) => self.fail(node, FailureKind::Machine, complaints),
        }
    }

    pub fn out_of_turn(&self, node: usize) -> Stop {
        self.fail(node, FailureKind::Error, "its agent sent a message that was not asked for".into())
    }

    pub fn fail(&self, node: usize, kind: FailureKind, title: String) -> Stop {
        self.failure(node, kind, title, Vec::new())
    }

    fn failure(&self, node: usize, kind: FailureKind, title: String, excerpt: Vec<String>) -> Stop {
        Stop::Cell(Box::new(Failure {
            kind,
            node: self.names[node].clone(),
            during: self.during.clone(),
            title,
            excerpt,
        }))
    }
}
