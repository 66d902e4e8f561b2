//! From what was seen around a sample to the metrics that are stored.

use super::counters::Tally;
use super::validity::option;
use crate::store::Metrics;
use kmatrix_protocol::{MountFacts, Outcome};
use std::collections::BTreeMap;
use std::time::Duration;

/// Listed even at zero, since their absence from a sample is news. Other operations are listed when called.
const ALWAYS: [&str; 5] = ["calls", "READ", "READ_PLUS", "WRITE", "COMMIT"];
/// `/proc/stat` counts hundredths of a second; in a shorter window than this they are mostly rounding.
const TICKS_WINDOW_NS: u64 = 200_000_000;
const TICK_NS: f64 = 1e7;

/// One node's part in a sample.
#[derive(Debug, Clone, Default)]
pub struct Witness {
    pub name: String,
    pub cpus: u32,
    pub tally: Tally,
    /// The share of the sample that its CPUs were not halted, as the host saw it.
    pub busy: Option<f64>,
    pub outcomes: Vec<Outcome>,
    pub mounts: Vec<MountFacts>,
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub clients: Vec<Witness>,
    pub server: Option<Witness>,
    /// On the host's clock: from "go" to the last "done".
    pub timed: Duration,
    /// On the host's clock: from asking for the first counters to getting the last.
    pub watched: Duration,
    /// What the full check found.
    pub wrong_data: Option<String>,
}

impl Witness {
    pub fn total(&self, of: impl Fn(&Outcome) -> u64) -> u64 {
        self.outcomes.iter().map(of).fold(0, u64::saturating_add)
    }

    /// From its first job's start to its last job's end, on its own clock.
    pub fn elapsed(&self) -> Duration {
        let start = self.outcomes.iter().map(|outcome| outcome.start_ns).min().unwrap_or(0);
        let end = self.outcomes.iter().map(|outcome| outcome.end_ns).max().unwrap_or(0);
        Duration::from_nanos(end.saturating_sub(start))
    }

    fn cpu(&self) -> Option<f64> {
        let from_ticks = || {
            let window = self.tally.get("clock_ns").filter(|window| *window >= TICKS_WINDOW_NS)?;
            Some(
                1.0 - self.tally.get("ticks.cpu.idle")? as f64 * TICK_NS
                    / (window as f64 * f64::from(self.cpus)),
            )
        };
        self.busy.or_else(from_ticks).map(|share| share.clamp(0.0, 1.0))
    }
}

/// The totals, and each client's own where there are several.
pub fn metrics(evidence: &Evidence) -> (Metrics, BTreeMap<String, Metrics>) {
    let of_clients = |clients: &[Witness], elapsed: Duration| {
        let mut metrics = side("client", clients);
        let bytes = clients.iter().map(|client| client.total(|outcome| outcome.bytes) as f64).sum::<f64>();
        metrics.insert("bytes".into(), bytes);
        metrics.insert("elapsed".into(), elapsed.as_secs_f64());
        if !elapsed.is_zero() {
            metrics.insert("throughput".into(), bytes / elapsed.as_secs_f64());
        }
        metrics.extend(clients.iter().flat_map(|client| &client.mounts).take(1).flat_map(negotiated));
        metrics
    };
    let (mut totals, each) = match evidence.clients.as_slice() {
        [only] => (of_clients(&evidence.clients, only.elapsed()), BTreeMap::new()),
        // Guests share no clock, so the span of several is the host's to time.
        several => {
            let own = |client: &Witness| {
                (client.name.clone(), of_clients(std::slice::from_ref(client), client.elapsed()))
            };
            (of_clients(several, evidence.timed), several.iter().map(own).collect())
        }
    };
    totals.extend(side("server", evidence.server.as_slice()));
    (totals, each)
}

fn side(side: &str, nodes: &[Witness]) -> Metrics {
    let tally = Tally::sum(nodes.iter().map(|node| &node.tally));
    let mut metrics = Metrics::new();
    let mut put =
        |group: &str, name: &str, value: f64| _ = metrics.insert(format!("{group}.{side}.{name}"), value);
    for (operation, calls) in tally.under("rpc.").filter(|(name, calls)| *calls > 0 || ALWAYS.contains(name))
    {
        put("rpc", operation, calls as f64);
        for (group, counter, scale) in
            [("payload", "payload", 1.0), ("rtt", "rtt_ms", 1e-3), ("queue", "queue_ms", 1e-3)]
        {
            if let Some(total) = tally.get(&format!("{counter}.{operation}")).filter(|_| calls > 0) {
                put(group, operation, total as f64 * scale / calls as f64);
            }
        }
    }
    if let (Some(transmissions), Some(calls)) = (tally.get("transmissions"), tally.get("rpc.calls")) {
        put("rpc", "retrans", transmissions.saturating_sub(calls) as f64);
    }
    for group in ["wire", "tcp"] {
        tally.under(&format!("{group}.")).for_each(|(name, count)| put(group, name, count as f64));
    }
    if let Some(busy) = nodes.iter().map(Witness::cpu).sum::<Option<f64>>().filter(|_| !nodes.is_empty()) {
        metrics.insert(format!("cpu.{side}"), busy / nodes.len() as f64);
    }
    metrics
}

fn negotiated(mount: &MountFacts) -> Metrics {
    let size = |name: &str| option(mount, name)?.parse::<f64>().ok();
    let sizes = [
        ("rsize", size("rsize")),
        ("wsize", size("wsize")),
        ("readahead", mount.readahead_kib.map(|kib| kib as f64 * 1024.0)),
    ];
    sizes.into_iter().filter_map(|(name, size)| Some((format!("mount.{name}"), size?))).collect()
}
