//! The `tcp-stream` workload: what the link can carry with no NFS in the way.

use super::choice::{TestChoice, chosen};
use super::run_time::{RunTime, RunTimeKey};
use super::{
    AnyWorkload, Case, CellShape, ClientMount, ClientView, ExportState, Reader, Step, Traffic, Work,
    Workload, WorkloadKeys, Yardstick,
};
use crate::metric::collector::wire;
use crate::metric::{Metrics, work};
use crate::role::Role;
use crate::stats::median;
use crate::units::Bytes;
use crate::yaml::{Fault, Number, Reading, Result};
use kmatrix_protocol::{Job, TcpJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(super) const READERS: &[Reader] = &[Reader::of::<TcpKeys>()];

/// A test is known by whether the client sends.
const TESTS: [bool; 2] = [true, false];

fn test_name(sends: bool) -> &'static str {
    if sends { "send" } else { "receive" }
}

/// Raw TCP between client and server, as a yardstick.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct TcpKeys {
    /// The directions, as the client sees them. By default both.
    tests: TestChoice<TcpKeys>,
    /// How long a sample runs. By default 5s, or 500ms on the simulated clock.
    duration: RunTimeKey,
    /// In place of `duration` on the simulated clock, where a busy second takes the host five to ten.
    simulated_duration: RunTimeKey,
    /// Connections for each mount.
    streams: Number<1, 64>,
}

impl Default for TcpKeys {
    fn default() -> Self {
        Self { tests: TestChoice::default(), duration: None, simulated_duration: None, streams: Number(1) }
    }
}

impl WorkloadKeys for TcpKeys {
    const KIND: &str = "tcp-stream";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let sends = chosen(&self.tests, &TESTS, test_name)?;
        Ok(AnyWorkload::Tcp(Tcp {
            sends,
            time: RunTime::new(&self.duration, &self.simulated_duration),
            streams: self.streams.0,
        }))
    }

    fn known_tests() -> Vec<&'static str> {
        TESTS.map(test_name).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tcp {
    /// For each test, whether the client sends.
    sends: Vec<bool>,
    #[serde(flatten)]
    time: RunTime,
    /// For each mount.
    streams: u32,
}

impl Workload for Tcp {
    fn tests(&self) -> Vec<&'static str> {
        self.sends.iter().copied().map(test_name).collect()
    }

    fn is_short(&self, _: Case, _: Bytes) -> bool {
        self.time.is_short()
    }

    fn least_time(&self, step: &Step) -> Duration {
        self.time.of(step)
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        if !cell.has_own_server {
            return Err(Fault::new("an external server has no agent for raw TCP", "remove the workload"));
        }
        Ok(())
    }

    fn yardstick(&self) -> Option<Yardstick> {
        Some(share_of_raw)
    }

    fn work(&self, step: &Step, _: &mut ExportState) -> Box<dyn Work> {
        let sends = step.case.test_among(&self.sends, test_name);
        Box::new(TcpWork { sends, duration: self.time.of(step), streams: self.streams })
    }
}

/// A sample's throughput as a share of raw TCP's in the same direction.
fn share_of_raw(raw: &[&Metrics], sample: &Metrics) -> Metrics {
    let [sent, received] = ["tx_bytes", "rx_bytes"].map(|detail| wire::BYTES.of(Role::Client, detail));
    let sends = |metrics: &Metrics| metrics.get(&sent) > metrics.get(&received);
    let throughput = |metrics: &Metrics| metrics.get(&work::THROUGHPUT.metric()).copied();
    let alike = raw.iter().copied().filter(|raw| sends(raw) == sends(sample));
    let both = throughput(sample).zip(median(alike.filter_map(throughput)));
    Metrics::from_iter(both.map(|(own, raw)| (work::TCP_SHARE.metric(), own / raw)))
}

struct TcpWork {
    sends: bool,
    duration: Duration,
    streams: u32,
}

impl Work for TcpWork {
    fn jobs(&self, view: ClientView) -> Vec<Job> {
        let Self { sends, duration, streams } = *self;
        let job = |mount: &ClientMount| {
            Job::Tcp(TcpJob { server: mount.server, namespace: mount.setup.namespace, sends, duration })
        };
        (0..streams).flat_map(|_| view.mounts.iter().map(job)).collect()
    }

    fn traffic(&self) -> Traffic {
        Traffic::Raw
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{mounts, trial, view};

    #[test]
    fn each_mount_gets_its_streams_in_its_own_namespace() {
        let receive = &trial("tcp-stream: {streams: 2, tests: receive}").samples[0];
        let describe =
            |job| if let Job::Tcp(job) = job { (job.namespace, job.sends) } else { panic!("{job:?}") };
        let jobs: Vec<_> = receive.jobs(view(&mounts(2))).into_iter().map(describe).collect();
        assert_eq!(jobs, [0, 1, 0, 1].map(|namespace| (Some(namespace), false)));
    }

    #[test]
    fn every_byte_must_cross_the_wire_but_none_as_nfs() {
        let send = &trial("tcp-stream").samples[0];
        assert_eq!((send.traffic(), send.can_be_cached()), (Traffic::Raw, false));
    }
}
