//! Works out which node failed, and whether its kernel or its QEMU is to blame.

use super::{Cluster, Stop};
use crate::vm::{MachineControl, QemuExit, RunState};
use kmatrix_core::record::{CrashKind, Failure, FailureKind};
use kmatrix_core::support;
use kmatrix_core::topology::NodeId;
use kmatrix_core::units::Span;
use kmatrix_protocol::Cause;
use std::time::Duration;

/// For the rest of a crash report to reach the console.
const LAST_WORDS: Duration = Duration::from_secs(2);

impl<M: MachineControl> Cluster<M> {
    pub fn failure(&self, node: NodeId, kind: FailureKind, title: impl Into<String>) -> Failure {
        let title = if kind == FailureKind::Error { self.mask.apply(&title.into()) } else { title.into() };
        Failure::new(kind, &self.names[node], &self.during, title)
    }

    pub(super) fn stop_with_cause(&self, node: NodeId, cause: Cause, message: String) -> Stop {
        Stop::from(match cause {
            Cause::Test { signature, output } => {
                let failure = Failure { signature, ..self.failure(node, FailureKind::Error, message) };
                return Stop::Test(Box::new(failure), output);
            }
            Cause::Unsupported(feature) => support::refused(&self.names[node], feature, &message),
            Cause::Stuck => self.failure(node, FailureKind::Hang, message),
            Cause::NoSuchFile => support::unsupported(&self.names[node], message),
            Cause::Daemon(excerpt) => Failure { excerpt, ..self.failure(node, FailureKind::Daemon, message) },
            Cause::Program(signature) => {
                Failure { signature, ..self.failure(node, FailureKind::Error, message) }
            }
        })
    }

    pub fn out_of_turn(&self, node: NodeId) -> Stop {
        self.failure(node, FailureKind::Error, "its agent sent a message that was not asked for").into()
    }

    /// `waiting` is a node whose answer has not come in time.
    pub(super) async fn hang(&mut self, waiting: NodeId) -> Stop {
        let limit = Span(self.watchdog.limit);
        // A client waits for a dead server, so the node that has stopped answering is the one to name.
        let silent = self.watchdog.silent_for(limit.0 / 2);
        let node = silent.unwrap_or(waiting);
        // On the simulated clock all nodes fall silent when the host stops one of them.
        for node in [node].into_iter().chain(self.nodes().filter(|other| *other != node)) {
            let title = match self.machines[node].state().await {
                Some(RunState::Running) => continue,
                Some(state) => format!("QEMU is in the state `{state}`"),
                None => "QEMU does not answer".to_owned(),
            };
            return self.failure(node, FailureKind::Machine, title).into();
        }
        self.let_time_run();
        for machine in &mut self.machines {
            machine.dump_tasks().await;
        }
        if !self.has_booted {
            let title =
                format!("no word from its agent in {limit}; a slow kernel may need more `timeout.boot`");
            let signature = Failure::NO_BOOT.into();
            return Failure { signature, ..self.failure(node, FailureKind::Hang, title) }.into();
        }
        let lack = if silent.is_some() { "answer" } else { "progress" };
        let title = format!("no {lack} for {limit}; a slow kernel may need more `timeout.stall`");
        self.failure(node, FailureKind::Hang, title).into()
    }

    /// Of a node whose QEMU did not take a command. Most often the guest has just crashed, and QEMU has ended.
    pub async fn lost_monitor(&mut self, node: NodeId, error: &std::io::Error) -> Stop {
        let stopped = self.machines[node].stop(LAST_WORDS).await;
        if stopped.crash.is_some() || stopped.exit.is_some() {
            return self.post_mortem(node, "").await;
        }
        self.failure(node, FailureKind::Machine, format!("QEMU does not answer: {error}")).into()
    }

    /// Of a node that crashed, or whose channel broke.
    pub(super) async fn post_mortem(&mut self, node: NodeId, channel_error: &str) -> Stop {
        self.let_time_run();
        let stopped = self.machines[node].stop(LAST_WORDS).await;
        if let Some(report) = stopped.crash {
            // A guest that is frozen along with the runner sees its clock jump, and reports a lockup.
            let just_woke =
                self.watchdog.last_suspension.is_some_and(|woke| woke.elapsed() < self.watchdog.limit);
            if report.kind == CrashKind::Lockup && just_woke && self.clock.is_none() {
                return self
                    .failure(node, FailureKind::Machine, "it was frozen while the runner was suspended")
                    .into();
            }
            let failure = self.failure(node, FailureKind::Crash(report.kind), report.title());
            return Failure { excerpt: report.lines, ..failure }.into();
        }
        let complaints = self.machines[node].complaints();
        let complaints =
            if complaints.is_empty() { "QEMU ended, and printed no cause".into() } else { complaints };
        let (kind, title) = match stopped.exit {
            None => (FailureKind::Error, format!("its agent's channel broke: {channel_error}")),
            Some(QemuExit::ByGuest) => {
                (FailureKind::Vanished, "it reset or powered off, and printed no cause".into())
            }
            Some(QemuExit::Killed { signal }) => {
                (FailureKind::Machine, format!("QEMU was killed by signal {signal}"))
            }
            Some(QemuExit::Failed) if !self.has_booted => (FailureKind::NoMachine, complaints),
            Some(QemuExit::Failed | QemuExit::ByHost) => (FailureKind::Machine, complaints),
        };
        self.failure(node, kind, title).into()
    }
}
