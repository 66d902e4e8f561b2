//! What a node's network cards received and sent.

use super::{Collector, Probe, SampledNode, as_counted};
use crate::metric::counters::{Counters, numbers};
use crate::metric::evidence::{NodeReadings, SideEvidence};
use crate::metric::{Family, Metric, Metrics, Per, Unit};
use crate::role::Role;
use kmatrix_protocol::Source;

/// Counters, headers included.
pub const RECEIVED: &str = "wire.rx_bytes";
pub const SENT: &str = "wire.tx_bytes";
pub const PACKETS_SENT: &str = "wire.tx_packets";

pub static BYTES: Family = Family::new("wire", Unit::Bytes).only(&["rx_bytes", "tx_bytes"]);
pub static RATE: Family = Family::new("wire", Unit::BytesPerSecond)
    .only(&["rx_rate", "tx_rate"])
    .per(Per::Second)
    .higher_is_better();
/// The RPC counters give these. Unlike a card's bytes they have no part that goes by timing, such as TCP's acknowledgements.
pub static RPC_BYTES: Family = Family::new("wire", Unit::Bytes).only(&["rpc_bytes"]);
static PACKETS: Family = Family::new("wire", Unit::Count);

pub struct WireCollector;

impl Collector for WireCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&BYTES, &RATE, &RPC_BYTES, &PACKETS]
    }

    fn probes(&self, _: SampledNode) -> Vec<Probe> {
        vec![Probe::Guest(Source::Ports, net_dev)]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let mut metrics = as_counted(&PACKETS, side);
        if side.nodes.iter().all(|node| node.outcomes.is_empty()) {
            return metrics;
        }
        // The counters cover the whole request, which for a program is more than the time that it reports.
        let request = side.nodes.iter().filter(|node| node.has_report()).map(|node| node.timed).max();
        let seconds = request.unwrap_or(side.work.elapsed).as_secs_f64();
        for (counter, detail) in [(RECEIVED, "rx_rate"), (SENT, "tx_rate")] {
            let bytes = side.counters.get(counter).filter(|bytes| *bytes > 0 && seconds > 0.0);
            metrics.extend(bytes.map(|bytes| (RATE.of(side.role, detail), bytes as f64 / seconds)));
        }
        metrics
    }

    fn by_second(&self, clients: &[&NodeReadings]) -> Vec<(Metric, Vec<f64>)> {
        let seconds = clients.iter().map(|client| client.wire_series.len()).min().unwrap_or(0);
        let series = |(way, detail): (usize, &str)| {
            let at =
                |second: usize| clients.iter().map(|client| client.wire_series[second][way] as f64).sum();
            (RATE.of(Role::Client, detail), (0..seconds).map(at).collect())
        };
        ["rx_rate", "tx_rate"].into_iter().enumerate().map(series).collect()
    }
}

/// After a port's name come eight columns for each direction.
fn net_dev(text: &str, counters: &mut Counters) {
    for (_, columns) in text.lines().filter_map(|line| line.split_once(':')) {
        for (direction, counts) in ["rx", "tx"].iter().zip(numbers(columns).chunks(8)) {
            for (name, count) in ["bytes", "packets", "errors", "drops"].iter().zip(counts) {
                counters.add(format!("wire.{direction}_{name}"), *count);
            }
        }
    }
}
