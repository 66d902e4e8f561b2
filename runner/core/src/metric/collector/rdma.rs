//! The bytes of a card's own RDMA, which pass its network device by. Those of soft-RoCE are on the wire's counters.

use super::{Collector, Probe, SampledNode, as_counted};
use crate::metric::counters::Counters;
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metrics, Unit};
use kmatrix_protocol::Source;

/// Counters.
pub const RECEIVED: &str = "rdma.rx_bytes";
pub const SENT: &str = "rdma.tx_bytes";
/// A port counts in words of so many bytes.
const WORD: u64 = 4;

static BYTES: Family = Family::new("rdma", Unit::Bytes).only(&["rx_bytes", "tx_bytes"]);

pub struct RdmaCollector;

impl Collector for RdmaCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&BYTES]
    }

    fn probes(&self, node: SampledNode) -> Vec<Probe> {
        Vec::from_iter(node.has_rdma.then_some(Probe::Guest(Source::RdmaCounters, port_counters)))
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        as_counted(&BYTES, side)
    }
}

fn port_counters(text: &str, counters: &mut Counters) {
    for (name, words) in text.lines().filter_map(|line| line.split_once(' ')) {
        if let Ok(words) = words.parse::<u64>() {
            counters.add(if name == "port_rcv_data" { RECEIVED } else { SENT }, words.saturating_mul(WORD));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_all_ports_become_bytes() {
        let mut counters = Counters::default();
        port_counters(
            "port_rcv_data 10\nport_xmit_data 3\nport_rcv_data 1\nport_xmit_data N/A (no PMA)\n",
            &mut counters,
        );
        assert_eq!(counters, Counters::from([(RECEIVED, 44), (SENT, 12)]));
    }
}
