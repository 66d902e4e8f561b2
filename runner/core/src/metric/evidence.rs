//! All that was seen around one sample, from which its metrics and its validity follow.

use super::Metrics;
use super::counters::Counters;
use crate::role::Role;
use kmatrix_protocol::{JobReport, MountFacts};
use std::time::Duration;

#[derive(Debug, Clone, Default)]
pub struct SampleReadings {
    pub nodes: Vec<NodeReadings>,
    /// On the host's clock, or the simulated wire's: from asking for the first readings to getting the last.
    pub watched: Duration,
    /// On the simulated wire: the packets that arrived after they were due.
    pub late_packets: u64,
    /// What the full check of the files found.
    pub wrong_data: Option<String>,
}

/// One node's part in a sample.
#[derive(Debug, Clone)]
pub struct NodeReadings {
    pub name: String,
    pub role: Role,
    /// What the collectors counted during the sample.
    pub counters: Counters,
    /// On its own clock: from the first readings to the last.
    pub watched: Duration,
    /// On the host's clock, or the simulated wire's: from "go" to its "done". Zero for a node that had no job.
    pub timed: Duration,
    pub outcomes: Vec<JobReport>,
    /// Bytes received and sent in each second.
    pub wire_series: Vec<[u64; 2]>,
    /// What a program said of itself.
    pub reported: Metrics,
    pub mounts: Vec<MountFacts>,
}

/// What some clients did together.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkDone {
    pub bytes: f64,
    pub operations: f64,
    pub elapsed: Duration,
}

/// Nodes of one role, taken together. This is what a collector makes its metrics of.
pub struct SideEvidence<'a> {
    pub role: Role,
    pub nodes: Vec<&'a NodeReadings>,
    /// Summed over the nodes.
    pub counters: Counters,
    /// The work of these clients, or for a server that of all clients.
    pub work: WorkDone,
}

impl SampleReadings {
    pub fn with_role(&self, role: Role) -> Vec<&NodeReadings> {
        self.nodes.iter().filter(|node| node.role == role).collect()
    }
}

impl NodeReadings {
    /// With nothing seen yet.
    pub fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            role,
            counters: Counters::default(),
            watched: Duration::ZERO,
            timed: Duration::ZERO,
            outcomes: Vec::new(),
            wire_series: Vec::new(),
            reported: Metrics::new(),
            mounts: Vec::new(),
        }
    }

    pub fn total(&self, of: impl Fn(&JobReport) -> u64) -> u64 {
        self.outcomes.iter().map(of).fold(0, u64::saturating_add)
    }

    /// From its first job's start to its last job's end, on its own clock.
    pub fn elapsed(&self) -> Duration {
        let start = self.outcomes.iter().map(|outcome| outcome.start_ns).min().unwrap_or(0);
        let end = self.outcomes.iter().map(|outcome| outcome.end_ns).max().unwrap_or(0);
        Duration::from_nanos(end.saturating_sub(start))
    }

    /// Whether a program gave figures of its own, whose time is only a part of the request's.
    pub fn has_report(&self) -> bool {
        !self.reported.is_empty()
    }
}

impl WorkDone {
    pub fn by(clients: &[&NodeReadings]) -> Self {
        let total = |of: fn(&JobReport) -> u64| clients.iter().map(|client| client.total(of) as f64).sum();
        Self {
            bytes: total(|outcome| outcome.bytes),
            operations: total(|outcome| outcome.operations),
            elapsed: span(clients),
        }
    }
}

/// From the first client's start to the last one's end.
fn span(clients: &[&NodeReadings]) -> Duration {
    let longest = clients.iter().map(|client| client.elapsed()).max().unwrap_or_default();
    if clients.len() == 1 || clients.iter().any(|client| client.has_report()) {
        return longest;
    }
    // Guests share no clock, so each one's own time is placed by when the host heard that it was done.
    let starts = clients.iter().map(|client| client.timed.saturating_sub(client.elapsed()));
    let last_end = clients.iter().map(|client| client.timed).max().unwrap_or_default();
    (last_end - starts.min().unwrap_or_default()).max(longest)
}

impl<'a> SideEvidence<'a> {
    pub fn new(role: Role, nodes: Vec<&'a NodeReadings>, work: WorkDone) -> Self {
        Self { role, counters: Counters::sum(nodes.iter().map(|node| &node.counters)), nodes, work }
    }
}
