//! The timed part of a sample, and the collectors' readings around it.

use super::jobs::{self, Clients};
use super::observers::{Observed, Watch};
use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::matrix::{Mount, Proto, Xprtsec};
use kmatrix_core::metric::collector::{Facts, Probes, QemuCounter, SampledNode};
use kmatrix_core::metric::counters::Counters;
use kmatrix_core::metric::evidence::{NodeReadings, SampleReadings};
use kmatrix_core::record::FailureKind;
use kmatrix_core::topology::{Node, NodeId, Topology};
use kmatrix_protocol::{Job, Readings, Reply, Request};
use std::time::Duration;
use tokio::time::Instant;

const EMPTY_SAMPLES: usize = 3;

pub struct SampleMeter<'a> {
    topology: &'a Topology<'a>,
    mount: &'a Mount,
    counts_instructions: bool,
    /// Each node's instructions for a sample with nothing in it, where they are counted.
    empty_sample_instructions: Vec<u64>,
    /// What the host's clock is counted from.
    epoch: Instant,
}

impl<'a> SampleMeter<'a> {
    pub fn new(topology: &'a Topology<'a>, mount: &'a Mount, counts_instructions: bool) -> Self {
        let empty_sample_instructions = vec![0; topology.nodes.len()];
        Self { topology, mount, counts_instructions, empty_sample_instructions, epoch: Instant::now() }
    }

    /// Finds the least that each node's count of instructions is for a sample with nothing in it.
    pub async fn calibrate(&mut self, cluster: &mut Cluster, clients: Clients<'_>) -> Result<(), Stop> {
        if !self.counts_instructions {
            return Ok(());
        }
        let mut least = vec![u64::MAX; self.topology.nodes.len()];
        for _ in 0..EMPTY_SAMPLES {
            let nodes = jobs::prepare(cluster, clients.each(|_| vec![Job::Nothing])).await?;
            let (empty, _) = self.measure(cluster, &nodes, false, &Watch::Nothing).await?;
            for (least, node) in least.iter_mut().zip(&empty.nodes) {
                *least = Facts(&node.counters).instructions().unwrap_or(0).min(*least);
            }
        }
        self.empty_sample_instructions = least;
        Ok(())
    }

    /// Has the prepared nodes go. QEMU's counters are read nearest to that, since reading a guest's costs it work.
    pub async fn measure(
        &self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        is_long: bool,
        watch: &Watch,
    ) -> Result<(SampleReadings, Observed), Stop> {
        let subject = |node: &Node| SampledNode {
            role: node.role,
            is_long,
            counts_instructions: self.counts_instructions,
            has_tls: self.mount.xprtsec != Xprtsec::None,
            has_rdma: self.mount.proto == Proto::Rdma,
        };
        let probes: Vec<Probes> = self.topology.nodes.iter().map(subject).map(Probes::of).collect();

        let watch_start = Instant::now();
        let guests_before = read_guests(cluster, &probes).await?;
        let mut observed = watch.begin(cluster).await?;
        let qemus_before = self.read_qemus(cluster, &probes).await?;
        let start = Instant::now();
        let done = jobs::go(cluster, nodes).await?;
        let qemus_after = self.read_qemus(cluster, &probes).await?;
        watch.end(cluster, &mut observed).await?;
        let guests_after = read_guests(cluster, &probes).await?;
        let watched = watch_start.elapsed();

        let mut seen = Vec::new();
        for (id, (mut before, mut after)) in qemus_before.into_iter().zip(qemus_after).enumerate() {
            probes[id].parse(&guests_before[id].texts, &mut before);
            probes[id].parse(&guests_after[id].texts, &mut after);
            let node = &self.topology.nodes[id];
            seen.push(NodeReadings {
                counters: after.since(&before),
                empty_sample_instructions: self.empty_sample_instructions[id],
                watched: Duration::from_nanos(
                    guests_after[id].clock_ns.saturating_sub(guests_before[id].clock_ns),
                ),
                ..NodeReadings::new(&node.name, node.role)
            });
        }
        for done in done {
            let node = &mut seen[done.node];
            node.timed = done.at.duration_since(start);
            (node.outcomes, node.wire_series) = (done.finished.outcomes, done.finished.wire_series);
        }
        Ok((SampleReadings { nodes: seen, watched, wrong_data: None }, observed))
    }

    async fn read_qemus(&self, cluster: &mut Cluster, probes: &[Probes]) -> Result<Vec<Counters>, Stop> {
        let mut all = Vec::new();
        for (node, probes) in probes.iter().enumerate() {
            let mut counters = Counters::default();
            for (counter, name) in probes.in_qemu() {
                if let Some(total) = self.read_qemu(cluster, node, counter).await? {
                    counters.add(name, total);
                }
            }
            all.push(counters);
        }
        Ok(all)
    }

    /// `None` where the machine does not keep that counter.
    async fn read_qemu(
        &self,
        cluster: &mut Cluster,
        node: NodeId,
        counter: QemuCounter,
    ) -> Result<Option<u64>, Stop> {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).ok();
        match counter {
            QemuCounter::BusyTime => Ok(cluster.machines[node].busy_time().await.and_then(nanoseconds)),
            QemuCounter::MainThreadTime => {
                Ok(cluster.machines[node].main_thread_time().and_then(nanoseconds))
            }
            QemuCounter::HostClock => Ok(nanoseconds(self.epoch.elapsed())),
            QemuCounter::Instructions => match cluster.machines[node].instructions().await {
                Ok(count) => Ok(Some(count)),
                Err(error) => Err(cluster.failure(node, FailureKind::Machine, error.to_string()).into()),
            },
        }
    }
}

async fn read_guests(cluster: &mut Cluster, probes: &[Probes]) -> Result<Vec<Readings>, Stop> {
    let requests = probes.iter().map(|probes| Request::Read(probes.sources())).enumerate().collect();
    let readings =
        |answer: NodeReply| if let Reply::Readings(readings) = answer.reply { Some(readings) } else { None };
    cluster.ask(requests, readings).await
}
