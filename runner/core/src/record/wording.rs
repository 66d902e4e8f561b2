//! Records in the words that every output uses for them.

use super::check::Topic;
use super::{Accel, CrashKind, Failure, FailureKind, Header, Host};
use crate::matrix::Clock;
use std::collections::BTreeSet;
use std::path::Path;

impl Header {
    pub fn machines(&self) -> String {
        self.host.as_ref().map_or("unknown machines".into(), Host::machines)
    }

    /// How the numbers were made. Every output starts with it.
    pub fn provenance(&self) -> Vec<String> {
        let Some(host) = &self.host else {
            return vec!["Imported from other tools' output, and not checked against the wire.".into()];
        };
        let mut lines = vec![format!("Guests ran under {}.", host.machines())];
        lines.extend(
            self.shard.iter().map(|shard| format!("This is shard {} of {}.", shard.index, shard.count)),
        );
        let hosts: BTreeSet<String> =
            self.merged.iter().map(|host| format!("{} ({})", host.name, host.cpu)).collect();
        if hosts.len() > 1 {
            lines.push(format!(
                "Only cells that are compared shared a host, among: {}.",
                Vec::from_iter(hosts).join(", ")
            ));
        }
        lines.extend(
            self.kernels.iter().map(|kernel| format!("Kernel {}: {}", kernel.spec.name, kernel.identity)),
        );
        lines.extend(
            (!self.plan.axes.is_empty()).then(|| format!("A cell is {}.", self.plan.axes.join(" / "))),
        );
        lines
    }
}

impl Host {
    /// How the guests ran. Every output says it.
    pub fn machines(&self) -> String {
        let guests = match self.accel {
            Accel::Kvm => Some(format!("KVM, QEMU {}", self.qemu)),
            Accel::Tcg => Some(format!("software emulation, QEMU {} ({})", self.qemu, self.accel_reason)),
            Accel::None => None,
        };
        let flags = Some(self.placement.flags().join(" "))
            .filter(|flags| !flags.is_empty())
            .map(|flags| format!("with {flags}"));
        let addresses = Some(self.appliances.iter().cloned().collect::<Vec<_>>().join(" and "))
            .filter(|addresses| !addresses.is_empty());
        let clock = match (self.clock, &self.clock_reason) {
            (Clock::Auto, _) => None,
            (Clock::Simulated, _) => Some("on the simulated clock".to_owned()),
            (Clock::Real, None) => Some("on the real clock".to_owned()),
            (Clock::Real, Some(reason)) => Some(format!("on the real clock ({reason})")),
        };
        [guests, flags, addresses.map(|addresses| format!("kexec on {addresses}")), clock]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl CrashKind {
    fn phrase(self) -> &'static str {
        match self {
            Self::Panic => "kernel panicked",
            Self::Oops => "kernel oopsed",
            Self::OutOfMemory => "ran out of memory",
            Self::Lockup => "kernel locked up",
            Self::Agent => "agent failed",
            Self::Warning => "kernel warned",
        }
    }
}

impl Failure {
    pub fn in_words(&self) -> String {
        let what = match self.kind {
            FailureKind::Crash(kind) => kind.phrase(),
            FailureKind::Unsupported => return format!("unsupported on the {}: {}", self.node, self.title),
            FailureKind::NoMachine => "could not be started by QEMU",
            FailureKind::Hang => "hung",
            FailureKind::Vanished => "went down",
            FailureKind::Error => "failed",
            FailureKind::Daemon => "lost a daemon",
            FailureKind::Machine => "lost its QEMU",
        };
        format!("the {} {what} during {} ({})", self.node, self.during, self.title)
    }

    /// The same, with the file of its console, which is in the folder `logs`.
    pub fn describe(&self, logs: &Path) -> String {
        let console = logs.join(format!("{}.log", self.node));
        let place = self.is_fault().then(|| format!("; console: {}", console.display()));
        self.in_words() + &place.unwrap_or_default()
    }
}

impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Metric { side, workload, test, metric } => {
                write!(f, "{metric} of {workload} {test}")?;
                side.iter().try_for_each(|side| write!(f, ", as the {side}"))
            }
            Self::Case { workload, case } => write!(f, "the case \"{case}\" of {workload}"),
            Self::Failure { failure } => write!(f, "the failure \"{failure}\""),
        }
    }
}
