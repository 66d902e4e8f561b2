//! A cell's booted nodes, and the one way to wait for them: until they answer, crash or stall.

mod diagnosis;
mod simulated_time;
mod watchdog;

use crate::context::Context;
use crate::vm::{Hold, Machine, MachineControl, NodeEvent, NodeEventKind, RunState, SimulatedClock};
use kmatrix_core::error::Error;
use kmatrix_core::matrix::Timeouts;
use kmatrix_core::record::{Failure, FailureKind, KernelWarning, Mask};
use kmatrix_core::suite_output::Printed;
use kmatrix_core::topology::NodeId;
use kmatrix_protocol::{Cause, RecoveryStep, Reply, Request};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use watchdog::Watchdog;

/// Why a trial cannot go on.
#[derive(Debug)]
pub enum Stop {
    /// A test could not be done, and has printed this. No request is left unanswered, so the cell can go on.
    Test(Box<Failure>, String),
    /// This cell ends, and the others go on.
    Cell(Box<Failure>),
    Run(Error),
}

impl Stop {
    /// Tells a failure in the untimed work before a test from one in the test itself.
    pub fn in_setup(mut self) -> Self {
        if let Self::Test(failure, _) = &mut self {
            for text in [&mut failure.title, &mut failure.signature] {
                text.insert_str(0, "in its setup, ");
            }
        }
        self
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Cell(Box::new(failure))
    }
}

#[derive(Debug)]
pub struct NodeReply {
    pub node: NodeId,
    pub reply: Reply,
    pub at: Instant,
}

/// Which came first: a reply, or the other thing that was waited for.
pub enum First<T> {
    Answer(NodeReply),
    Other(T),
}

pub struct Cluster<M = Machine> {
    pub names: Vec<String>,
    pub machines: Vec<M>,
    /// What the trial is doing, for messages.
    pub during: String,
    /// The place of the workload that is being run.
    pub workload: usize,
    pub context: Context,
    /// For what the user's programs print.
    pub mask: Mask,
    /// `None` on the real clock.
    pub clock: Option<Arc<SimulatedClock>>,
    /// It is given up only while the nodes are listened to.
    hold: Option<Hold>,
    events: mpsc::Receiver<NodeEvent>,
    timeouts: Timeouts,
    watchdog: Watchdog,
    has_booted: bool,
    /// The date at the simulated clock's zero.
    origin: Duration,
    /// By the suite that is being run.
    printed: Printed,
}

impl<M: MachineControl> Cluster<M> {
    /// Of machines that have just been started, and send to `events`. Call [`Self::await_boot`] next.
    pub fn new(
        context: &Context,
        nodes: Vec<(String, M)>,
        events: mpsc::Receiver<NodeEvent>,
        timeouts: Timeouts,
        clock: Option<Arc<SimulatedClock>>,
    ) -> Self {
        let (names, machines): (Vec<String>, Vec<M>) = nodes.into_iter().unzip();
        Self {
            watchdog: Watchdog::new(names.len(), timeouts.boot.0, clock.is_some()),
            hold: clock.as_ref().map(SimulatedClock::hold),
            clock,
            names,
            machines,
            during: "boot".into(),
            workload: 0,
            context: context.clone(),
            mask: Mask::default(),
            events,
            timeouts,
            has_booted: false,
            origin: Duration::ZERO,
            printed: Printed::default(),
        }
    }

    pub fn nodes(&self) -> std::ops::Range<NodeId> {
        0..self.machines.len()
    }

    /// Each node's kernel release.
    pub async fn await_boot(&mut self) -> Result<Vec<String>, Stop> {
        let answers = self.wait(&Vec::from_iter(self.nodes())).await?;
        self.has_booted = true;
        self.watchdog.limit = self.timeouts.stall.0;
        let release = |answer: NodeReply| match answer.reply {
            Reply::Hello { version, release } if version == kmatrix_protocol::version() => Ok(release),
            _ => {
                let why = "its agent speaks another version of the protocol";
                Err(self.failure(answer.node, FailureKind::Error, why).into())
            }
        };
        answers.into_iter().map(release).collect()
    }

    pub fn to_everyone(&self, request: &Request) -> Vec<(NodeId, Request)> {
        self.nodes().map(|node| (node, request.clone())).collect()
    }

    /// Sends all the requests, and then waits for all the answers, which come in the same order.
    pub async fn call(&mut self, requests: Vec<(NodeId, Request)>) -> Result<Vec<NodeReply>, Stop> {
        for (node, request) in &requests {
            self.send(*node, request).await?;
        }
        self.wait(&Vec::from_iter(requests.iter().map(|(node, _)| *node))).await
    }

    /// [`Self::call`], for the part of each answer that `pick` takes out.
    pub async fn ask<T>(
        &mut self,
        requests: Vec<(NodeId, Request)>,
        pick: impl Fn(NodeReply) -> Option<T>,
    ) -> Result<Vec<T>, Stop> {
        let answers = self.call(requests).await?;
        let picked = |answer: NodeReply| {
            let node = answer.node;
            pick(answer).ok_or_else(|| self.out_of_turn(node))
        };
        answers.into_iter().map(picked).collect()
    }

    /// Stops the guests' CPUs and clocks, or starts them again.
    pub async fn set_paused(&mut self, is_paused: bool) -> Result<(), Stop> {
        for node in self.nodes() {
            if let Err(error) =
                self.context.unless_cancelled(self.machines[node].set_paused(is_paused)).await?
            {
                return Err(self.lost_monitor(node, &error).await);
            }
        }
        Ok(())
    }

    /// Whether the runner has been suspended since then, during a wait, and the guests' clocks may show it.
    pub fn was_suspended_since(&self, then: Instant) -> bool {
        self.clock.is_none() && self.watchdog.last_suspension.is_some_and(|woke| woke > then)
    }

    pub async fn send(&mut self, node: NodeId, request: &Request) -> Result<(), Stop> {
        match self.context.unless_cancelled(self.machines[node].send(request)).await? {
            Ok(()) => Ok(()),
            Err(error) => Err(self.post_mortem(node, &error.to_string()).await),
        }
    }

    /// Waits for the next reply or for `other`. A reply that has already come goes first.
    pub async fn listen_until<T>(&mut self, other: impl Future<Output = T>) -> Result<First<T>, Stop> {
        self.listen(None, other).await
    }

    /// `due` is when `other` ends at the latest, if that is known.
    async fn listen<T>(
        &mut self,
        due: Option<Instant>,
        other: impl Future<Output = T>,
    ) -> Result<First<T>, Stop> {
        // A probe may have waited past that time for a frozen QEMU, and the runner was not suspended then.
        let due = due.map(|due| due.max(Instant::now()));
        self.hold = None;
        let first = tokio::select! {
            biased;
            () = self.context.cancelled() => return Err(Error::Interrupted.into()),
            Some(event) = self.events.recv() => Ok(event),
            output = other => Err(output),
        };
        self.hold = self.clock.as_ref().map(SimulatedClock::hold);
        if let Some(due) = due {
            self.watchdog.woke(due);
        }
        let NodeEvent { node, at, kind, hold: _hold } = match first {
            Ok(event) => event,
            Err(output) => return Ok(First::Other(output)),
        };
        match kind {
            NodeEventKind::Crash => Err(self.post_mortem(node, "").await),
            NodeEventKind::ChannelLost(error) => Err(self.post_mortem(node, &error.to_string()).await),
            NodeEventKind::Reply(reply) => match *reply {
                Reply::Failed(why) => Err(self.failure(node, FailureKind::Error, why).into()),
                // Other nodes may still be at work on that test, and are waited for.
                reply @ Reply::FailedBecause(Cause::Test { .. }, _) => {
                    Ok(First::Answer(NodeReply { node, reply, at }))
                }
                Reply::FailedBecause(cause, why) => Err(self.stop_with_cause(node, cause, why)),
                reply => Ok(First::Answer(NodeReply { node, reply, at })),
            },
        }
    }

    /// [`Self::listen_until`], during work that may take any time: only a node that stops answering is a hang.
    pub async fn watch_until<T>(&mut self, other: impl Future<Output = T>) -> Result<First<T>, Stop> {
        let mut other = std::pin::pin!(other);
        loop {
            let next_probe = self.watchdog.next_probe();
            match self.listen(Some(next_probe), tokio::time::timeout_at(next_probe, &mut other)).await? {
                First::Answer(NodeReply { node, at, reply: Reply::Progress(progress) }) => {
                    self.watchdog.probe_answered(node, at, progress);
                }
                First::Answer(answer) => {
                    self.watchdog.heard_from(answer.node);
                    return Ok(First::Answer(answer));
                }
                First::Other(Ok(output)) => return Ok(First::Other(output)),
                First::Other(Err(_)) => match self.watchdog.silent_for(self.watchdog.limit) {
                    Some(node) => return Err(self.hang(node).await),
                    None => self.probe().await?,
                },
            }
        }
    }

    async fn wait(&mut self, nodes: &[NodeId]) -> Result<Vec<NodeReply>, Stop> {
        let mut answers: Vec<Option<NodeReply>> = nodes.iter().map(|_| None).collect();
        let mut first_failure = None;
        self.watchdog.begin_wait();
        while let Some(waiting) = answers.iter().position(Option::is_none) {
            let due = self.watchdog.deadline().min(self.watchdog.next_probe());
            match self.listen(Some(due), sleep_until(due)).await? {
                First::Answer(NodeReply { node, at, reply: Reply::Progress(progress) })
                    if self.watchdog.is_probed(node) =>
                {
                    self.watchdog.probe_answered(node, at, progress);
                }
                First::Answer(NodeReply {
                    reply: reply @ (Reply::Output { .. } | Reply::Results(_)),
                    ..
                }) => {
                    self.keep_printed(&reply);
                }
                First::Answer(answer) => {
                    let place = nodes.iter().position(|asked| *asked == answer.node);
                    let place = place.filter(|place| answers[*place].is_none());
                    let place = place.ok_or_else(|| self.out_of_turn(answer.node))?;
                    if let (Reply::FailedBecause(cause, why), None) = (&answer.reply, &first_failure) {
                        first_failure = Some(self.stop_with_cause(answer.node, cause.clone(), why.clone()));
                    }
                    answers[place] = Some(answer);
                }
                First::Other(()) if Instant::now() >= self.watchdog.deadline() => {
                    return Err(self.hang(nodes[waiting]).await);
                }
                First::Other(()) => {
                    // A program may be waiting for one that has failed on another node.
                    if first_failure.is_some() {
                        self.end_programs(nodes).await?;
                    }
                    self.probe().await?;
                }
            }
        }
        first_failure.map_or_else(|| Ok(answers.into_iter().flatten().collect()), Err)
    }

    fn keep_printed(&mut self, reply: &Reply) {
        match reply {
            Reply::Output { is_error, bytes } => self.printed.add(*is_error, bytes),
            Reply::Results(bytes) => self.printed.add_results(bytes),
            _ => {}
        }
    }

    /// `has_failed` says that the wait for the suite ended in a failure, which may have overtaken its last words.
    pub fn take_printed(&mut self, has_failed: bool) -> Printed {
        while has_failed && let Ok(event) = self.events.try_recv() {
            if let NodeEventKind::Reply(reply) = event.kind {
                self.keep_printed(&reply);
            }
        }
        std::mem::take(&mut self.printed)
    }

    /// Those of the workload that is being run.
    pub async fn end_programs(&mut self, nodes: &[NodeId]) -> Result<(), Stop> {
        for node in nodes {
            self.send(*node, &Request::EndPrograms(self.workload.to_string())).await?;
        }
        Ok(())
    }

    async fn probe(&mut self) -> Result<(), Stop> {
        for node in self.nodes() {
            if self.has_booted && !self.watchdog.is_probed(node) {
                self.watchdog.probe_sent(node);
                self.send(node, &Request::Probe).await?;
            } else if self.machines[node].state().await == Some(RunState::InternalError) {
                // QEMU stays up, paused, and says nothing on any other channel.
                let why = self.machines[node].complaints();
                let why = format!("KVM does not work on this host ({why}); use --accel tcg");
                return Err(Error::Host(why).into());
            }
        }
        self.watchdog.all_probed();
        Ok(())
    }

    /// Ends the machines, and returns what their kernels complained of.
    pub async fn stop(&mut self) -> Vec<KernelWarning> {
        let stops = self.machines.iter_mut().map(|machine| machine.stop(Duration::ZERO));
        let mut warnings = Vec::new();
        for (stopped, node) in futures_util::future::join_all(stops).await.into_iter().zip(&self.names) {
            let reports = stopped.warnings.into_iter();
            warnings.extend(reports.map(|report| KernelWarning { node: node.clone(), report }));
        }
        warnings
    }
}

impl Cluster {
    /// Resets a guest, and waits until its agent speaks again. Its QEMU and its disks stay.
    pub async fn reset(&mut self, node: NodeId) -> Result<(), Stop> {
        self.let_reboot(node, true).await?;
        // A probe would be lost with the old agent.
        (self.has_booted, self.watchdog.limit) = (false, self.timeouts.boot.0);
        let booted = self.call(vec![(node, Request::Recovery(RecoveryStep::Reset))]).await;
        (self.has_booted, self.watchdog.limit) = (true, self.timeouts.stall.0);
        booted?;
        self.let_reboot(node, false).await?;
        self.set_date(node).await
    }

    async fn let_reboot(&mut self, node: NodeId, is_allowed: bool) -> Result<(), Stop> {
        match self.context.unless_cancelled(self.machines[node].let_reboot(is_allowed)).await? {
            Ok(()) => Ok(()),
            Err(error) => Err(self.lost_monitor(node, &error).await),
        }
    }
}

#[cfg(test)]
mod tests;
