//! The timed part of a sample, and the collectors' readings around it.

use super::jobs;
use super::observers::{Observed, Watch};
use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::matrix::{Mount, Proto, Xprtsec};
use kmatrix_core::metric::collector::{Probes, QemuCounter, SampledNode};
use kmatrix_core::metric::counters::Counters;
use kmatrix_core::metric::evidence::{NodeReadings, SampleReadings};
use kmatrix_core::topology::{Node, NodeId, Topology};
use kmatrix_protocol::{Readings, Reply, Request};
use std::time::Duration;
use tokio::time::Instant;

pub struct SampleMeter<'a> {
    topology: &'a Topology<'a>,
    mount: &'a Mount,
    /// What the host's clock is counted from.
    epoch: Instant,
    /// What is read in a node.
    pub probes_of: fn(SampledNode) -> Probes,
}

impl<'a> SampleMeter<'a> {
    pub fn new(topology: &'a Topology<'a>, mount: &'a Mount) -> Self {
        Self { topology, mount, epoch: Instant::now(), probes_of: Probes::of }
    }

    /// On the clock that the guests' own are held against: the simulated wire's, or else the host's.
    pub async fn time(&self, cluster: &mut Cluster) -> Result<Duration, Stop> {
        Ok(cluster.simulated_time().await?.unwrap_or_else(|| self.epoch.elapsed()))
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
            has_tls: self.mount.xprtsec != Xprtsec::None,
            has_rdma: self.mount.proto == Proto::Rdma,
        };
        let probes: Vec<Probes> = self.topology.nodes.iter().map(subject).map(self.probes_of).collect();

        let late_packets =
            |cluster: &Cluster| cluster.clock.as_ref().map_or(0, |it| it.timeline.late_packets());

        let (watch_start, late_before) = (self.time(cluster).await?, late_packets(cluster));
        let guests_before = read_guests(cluster, &probes).await?;
        cluster.simulated_time().await?;
        let mut observed = watch.begin(cluster).await?;
        let qemus_before = self.read_qemus(cluster, &probes).await;
        let start = self.time(cluster).await?;
        let done = jobs::go(cluster, nodes).await?;
        let simulated_end = cluster.simulated_time().await?;
        let qemus_after = self.read_qemus(cluster, &probes).await;
        watch.end(cluster, &mut observed).await?;
        let guests_after = read_guests(cluster, &probes).await?;
        let watched = self.time(cluster).await?.saturating_sub(watch_start);
        let late_packets = late_packets(cluster) - late_before;

        let mut seen = Vec::new();
        for (id, (mut before, mut after)) in qemus_before.into_iter().zip(qemus_after).enumerate() {
            probes[id].parse(&guests_before[id].texts, &mut before);
            probes[id].parse(&guests_after[id].texts, &mut after);
            let node = &self.topology.nodes[id];
            seen.push(NodeReadings {
                counters: after.since(&before),
                watched: Duration::from_nanos(
                    guests_after[id].clock_ns.saturating_sub(guests_before[id].clock_ns),
                ),
                ..NodeReadings::new(&node.name, node.role)
            });
        }
        for done in done {
            let node = &mut seen[done.node];
            node.timed = simulated_end.unwrap_or(done.at - self.epoch).saturating_sub(start);
            (node.outcomes, node.wire_series) = (done.finished.outcomes, done.finished.wire_series);
        }
        Ok((SampleReadings { nodes: seen, watched, late_packets, wrong_data: None }, observed))
    }

    async fn read_qemus(&self, cluster: &mut Cluster, probes: &[Probes]) -> Vec<Counters> {
        let mut all = Vec::new();
        for (node, probes) in probes.iter().enumerate() {
            let mut counters = Counters::default();
            for (counter, name) in probes.in_qemu() {
                if let Some(total) = self.read_qemu(cluster, node, counter).await {
                    counters.add(name, total);
                }
            }
            all.push(counters);
        }
        all
    }

    /// `None` where the machine does not keep that counter.
    async fn read_qemu(&self, cluster: &mut Cluster, node: NodeId, counter: QemuCounter) -> Option<u64> {
        let time = match (counter, &cluster.clock) {
            (QemuCounter::Instructions, clock) => return Some(clock.as_ref()?.timeline.busy_time(node)),
            (_, Some(_)) => return None,
            (QemuCounter::BusyTime, None) => cluster.machines[node].busy_time().await?,
            (QemuCounter::MainThreadTime, None) => cluster.machines[node].main_thread_time()?,
            (QemuCounter::HostClock, None) => self.epoch.elapsed(),
        };
        time.as_nanos().try_into().ok()
    }
}

async fn read_guests(cluster: &mut Cluster, probes: &[Probes]) -> Result<Vec<Readings>, Stop> {
    let requests = probes.iter().map(|probes| Request::Read(probes.sources())).enumerate().collect();
    let readings =
        |answer: NodeReply| if let Reply::Readings(readings) = answer.reply { Some(readings) } else { None };
    cluster.ask(requests, readings).await
}
