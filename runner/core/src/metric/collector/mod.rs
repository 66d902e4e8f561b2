//! Collectors: what is read before and after a sample, and the metrics that come of the difference.
//!
//! A collector only names what it wants read, and parses the text here on the host, off the guest's clock.
//! A new one is a file in this folder, and its line in [`ALL`].

pub mod cpu;
pub mod disk;
mod facts;
pub mod instructions;
pub mod kernel_work;
pub mod mount;
pub mod rdma;
pub mod rpc;
pub mod tcp;
pub mod tls;
pub mod wire;

pub use facts::{Direction, Facts};
pub use instructions::{cost_of, headline as headline_of_cost};
pub use mount::option as mount_option;

use super::counters::Counters;
use super::evidence::{NodeReadings, SideEvidence};
use super::{Family, Metric, Metrics};
use crate::role::Role;
use kmatrix_protocol::Source;

/// They are read in this order. The CPU's ticks come last, next to the reading of the guest's clock.
pub static ALL: &[&dyn Collector] = &[
    &mount::MountCollector,
    &tcp::TcpCollector,
    &tls::TlsCollector,
    &rdma::RdmaCollector,
    &disk::DiskCollector,
    &wire::WireCollector,
    &rpc::RpcCollector,
    &cpu::CpuCollector,
    &instructions::CostCollector,
    &kernel_work::KernelWorkCollector,
];

pub trait Collector: Sync {
    /// The metrics that it gives.
    fn families(&self) -> Vec<&'static Family>;

    /// What to read in a node, each with its parser.
    fn probes(&self, _node: SampledNode) -> Vec<Probe> {
        Vec::new()
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics;

    /// The clients' values for each second of a sample, as far as all of them have one.
    fn by_second(&self, _clients: &[&NodeReadings]) -> Vec<(Metric, Vec<f64>)> {
        Vec::new()
    }

    /// Warnings about the host, from all the samples of one test in a trial.
    fn remarks(&self, _test: &str, _samples: &[&Metrics]) -> Vec<String> {
        Vec::new()
    }
}

/// The node and the sample that readings are wanted for.
#[derive(Debug, Clone, Copy)]
pub struct SampledNode {
    pub role: Role,
    /// Only around a long sample is a slow reading worth its time.
    pub is_long: bool,
    pub has_tls: bool,
    pub has_rdma: bool,
}

pub enum Probe {
    /// Text from the agent, and the function that turns it into totals.
    Guest(Source, fn(&str, &mut Counters)),
    /// A total that QEMU keeps behind the guest's back, and the name to count it under.
    Qemu(QemuCounter, &'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QemuCounter {
    /// Nanoseconds for which the guest's CPUs were not halted, summed. Only emulation has it.
    BusyTime,
    /// Nanoseconds for which QEMU's main thread ran. Only KVM has it.
    MainThreadTime,
    /// The host's own clock, in nanoseconds, at this point among the readings.
    HostClock,
    /// The nanoseconds for which the guest was not idle. Only the simulated clock has it.
    Instructions,
}

/// All that the collectors want from one node.
pub struct Probes(Vec<Probe>);

impl Probes {
    pub fn of(node: SampledNode) -> Self {
        Self(ALL.iter().flat_map(|collector| collector.probes(node)).collect())
    }

    /// Just a client's calls. The other readings would take a guest longer than a short program does.
    pub fn of_calls(node: SampledNode) -> Self {
        Self(if node.role == Role::Client { rpc::RpcCollector.probes(node) } else { Vec::new() })
    }

    fn in_guest(&self) -> impl Iterator<Item = (&Source, fn(&str, &mut Counters))> {
        self.0.iter().filter_map(|probe| match probe {
            Probe::Guest(source, parse) => Some((source, *parse)),
            Probe::Qemu(..) => None,
        })
    }

    /// What to ask the agent for.
    pub fn sources(&self) -> Vec<Source> {
        self.in_guest().map(|(source, _)| source.clone()).collect()
    }

    /// What to ask QEMU for, each with its name.
    pub fn in_qemu(&self) -> impl Iterator<Item = (QemuCounter, &'static str)> {
        self.0.iter().filter_map(|probe| match probe {
            Probe::Qemu(counter, name) => Some((*counter, *name)),
            Probe::Guest(..) => None,
        })
    }

    /// Adds the agent's answer to [`Self::sources`] to the counters.
    pub fn parse(&self, texts: &[String], counters: &mut Counters) {
        self.in_guest().zip(texts).for_each(|((_, parse), text)| parse(text, counters));
    }
}

/// The metrics of all collectors.
pub fn metrics(side: &SideEvidence) -> Metrics {
    ALL.iter().flat_map(|collector| collector.metrics(side)).collect()
}

/// Each counter named `GROUP.DETAIL` as the metric `GROUP.ROLE.DETAIL`.
fn as_counted(family: &Family, side: &SideEvidence) -> Metrics {
    let prefix = format!("{}.", family.group);
    side.counters.under(&prefix).map(|(detail, count)| (family.of(side.role, detail), count as f64)).collect()
}

#[cfg(test)]
mod tests;
