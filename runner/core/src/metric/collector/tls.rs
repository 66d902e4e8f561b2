//! The connections that the kernel encrypts with TLS.

use super::{Collector, Probe, SampledNode, as_counted};
use crate::metric::counters::Counters;
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metrics, Per, Unit};
use kmatrix_protocol::Source;

/// A counter.
pub const CONNECTIONS: &str = "tls.connections";

static FAMILY: Family = Family::new("tls", Unit::Count).only(&["connections"]).per(Per::Level);

pub struct TlsCollector;

impl Collector for TlsCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&FAMILY]
    }

    fn probes(&self, node: SampledNode) -> Vec<Probe> {
        let source = Source::Lines { path: "/proc/net/tls_stat".into(), starting: "TlsCurrTx".into() };
        Vec::from_iter(node.has_tls.then_some(Probe::Guest(source, tls_stat)))
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        as_counted(&FAMILY, side)
    }
}

/// One line is of those that the CPU encrypts, and one of those that a card does.
fn tls_stat(text: &str, counters: &mut Counters) {
    let counts = text.lines().filter_map(|line| line.split_whitespace().nth(1)?.parse().ok());
    counts.for_each(|count| counters.add_level(CONNECTIONS, count));
}
