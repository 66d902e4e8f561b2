//! TCP's retransmissions and open connections.

use super::{Collector, Probe, SampledNode, as_counted};
use crate::metric::counters::Counters;
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metrics, Per, Sensitivity, Unit};
use crate::role::Role;
use kmatrix_protocol::Source;

pub static RETRANSMITTED: Family =
    Family::new("tcp", Unit::Count).only(&["retrans"]).explains(|_| Some(Sensitivity::COUNT));
static CONNECTIONS: Family = Family::new("tcp", Unit::Count).only(&["connections"]).per(Per::Level);

pub struct TcpCollector;

impl Collector for TcpCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&RETRANSMITTED, &CONNECTIONS]
    }

    fn probes(&self, _: SampledNode) -> Vec<Probe> {
        vec![Probe::Guest(Source::InEachNamespace("snmp".into()), snmp)]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let mut metrics = as_counted(&RETRANSMITTED, side);
        // A server's count would include its own connection to rpcbind.
        metrics.retain(|metric, _| side.role == Role::Client || !metric.is(&CONNECTIONS));
        metrics
    }
}

/// Each namespace has a line of names, and then a line of values.
fn snmp(text: &str, counters: &mut Counters) {
    let lines: Vec<&str> = text.lines().filter(|line| line.starts_with("Tcp:")).collect();
    for [names, values] in lines.as_chunks().0 {
        for (name, value) in names.split_whitespace().zip(values.split_whitespace()) {
            match (name, value.parse()) {
                ("RetransSegs", Ok(count)) => counters.add("tcp.retrans", count),
                ("CurrEstab", Ok(count)) => counters.add_level("tcp.connections", count),
                _ => {}
            }
        }
    }
}
