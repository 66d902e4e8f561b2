//! From what was seen around a sample to the metrics that are stored.

use super::counters::Tally;
use super::validity::option;
use crate::matrix::{Kind, Settings};
use crate::stats::median;
use crate::record::{Metrics, Sample};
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
    /// On the host's clock: from "go" to its own "done".
    pub timed: Duration,
    pub outcomes: Vec<Outcome>,
    pub wire_series: Vec<[u64; 2]>,
    /// Where they are counted, less those of an empty sample.
    pub instructions: Option<u64>,
    /// What a program said of itself.
    pub reported: Metrics,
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

    /// Clock ticks as a share of one CPU, if the sample is long enough for them to mean anything.
    fn share_of(&self, ticks: u64) -> Option<f64> {
        let window = self.tally.get("clock_ns").filter(|window| *window >= TICKS_WINDOW_NS)?;
        Some(ticks as f64 * TICK_NS / window as f64)
    }

    fn cpu(&self) -> Option<f64> {
        let from_ticks =
            || Some(1.0 - self.share_of(self.tally.get("ticks.cpu.idle")?)? / f64::from(self.cpus));
        self.busy.or_else(from_ticks).map(|share| share.clamp(0.0, 1.0))
    }

    /// Each core, softirq, and the busiest thread by name.
    fn cpu_details(&self, side: &str) -> Metrics {
        let share = |counter: &str| self.share_of(self.tally.get(counter)?);
        let core = |core: u32| {
            Some((format!("cpu.{side}.core{core}"), 1.0 - share(&format!("ticks.cpu{core}.idle"))?))
        };
        let mut details: Metrics = (0..self.cpus).filter(|_| self.cpus > 1).filter_map(core).collect();
        details.extend(
            share("ticks.cpu.softirq").map(|all| (format!("cpu.{side}.softirq"), all / f64::from(self.cpus))),
        );
        // Threads that a workload starts are gone by the second reading, so they give their own time.
        let jobs = self
            .outcomes
            .iter()
            .map(|outcome| ("workload", outcome.cpu_ns as f64 / self.elapsed().as_nanos().max(1) as f64));
        let listed = self
            .tally
            .under("thread.")
            .filter_map(|(name, ticks)| Some((name.split_once('.')?.1, self.share_of(ticks)?)));
        let others: Vec<(&str, f64)> = listed.filter(|(name, _)| *name != "init").collect();
        if let Some((name, share)) = others
            .iter()
            .copied()
            .chain(jobs)
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|_| !others.is_empty())
        {
            details.insert(format!("cpu.{side}.busiest_thread"), share);
            details.insert(format!("thread.{side}.{}", crate::text::slug(name)), share);
        }
        details.values_mut().for_each(|share| *share = share.clamp(0.0, 1.0));
        details
    }
}

/// A sample with only its numbers filled in.
pub fn sample(evidence: &Evidence) -> Sample {
    let (mut metrics, nodes) = match evidence.clients.as_slice() {
        [only] => (of_clients(&evidence.clients, only.elapsed()), BTreeMap::new()),
        several => {
            let own = |client: &Witness| {
                (client.name.clone(), of_clients(std::slice::from_ref(client), client.elapsed()))
            };
            // Guests share no clock, so each one's own time is placed by when the host heard that it was done.
            // A program's own time does not end then.
            let first_start = several
                .iter()
                .map(|client| client.timed.saturating_sub(client.elapsed()))
                .min()
                .unwrap_or_default();
            let longest = several.iter().map(Witness::elapsed).max().unwrap_or_default();
            let span = if several.iter().any(|client| !client.reported.is_empty()) {
                longest
            } else {
                (evidence.timed - first_start).max(longest)
            };
            (of_clients(several, span), several.iter().map(own).collect())
        }
    };
    metrics.extend(side("server", evidence.server.as_slice()));
    Sample { metrics, nodes, seconds: seconds(&evidence.clients), ..Sample::default() }
}

fn of_clients(clients: &[Witness], elapsed: Duration) -> Metrics {
    let mut metrics = side("client", clients);
    let total = |of: fn(&Outcome) -> u64| clients.iter().map(|client| client.total(of) as f64).sum::<f64>();
    let (bytes, seconds) = (total(|outcome| outcome.bytes), elapsed.as_secs_f64());
    let cpu_seconds = total(|outcome| outcome.cpu_ns)
        / 1e9
        / clients.iter().map(|client| client.outcomes.len() as f64).sum::<f64>();
    // The link's counters cover the whole request, which for a program is more than its own time.
    let watched = clients
        .iter()
        .filter(|client| !client.reported.is_empty())
        .map(|client| client.timed)
        .max()
        .unwrap_or(elapsed)
        .as_secs_f64();
    let wire_rate =
        |way: &str| metrics.get(&format!("wire.client.{way}_bytes")).map_or(0.0, |bytes| bytes / watched);
    let figures = [
        ("bytes", bytes),
        ("elapsed", seconds),
        ("throughput", bytes / seconds),
        ("rate", total(|outcome| outcome.operations) / seconds),
        ("cpu.client.workload", (cpu_seconds / seconds).min(1.0)),
        ("wire.client.rx_rate", wire_rate("rx")),
        ("wire.client.tx_rate", wire_rate("tx")),
    ];
    metrics.extend(
        figures
            .into_iter()
            .filter(|(_, value)| seconds > 0.0 && *value > 0.0)
            .map(|(name, value)| (name.to_owned(), value)),
    );
    metrics.extend(percentiles(clients));
    metrics.extend(clients.iter().flat_map(|client| &client.mounts).take(1).flat_map(negotiated));
    for (name, value) in clients.iter().flat_map(|client| &client.reported) {
        let all = metrics.entry(name.clone()).or_default();
        *all = match name.split('.').next() {
            Some("throughput") => *all + value,
            Some("latency") => all.max(*value),
            _ => *all + value / clients.len() as f64,
        };
    }
    metrics
}

fn percentiles(clients: &[Witness]) -> Metrics {
    let mut buckets: Vec<(u64, u64)> = clients
        .iter()
        .flat_map(|client| &client.outcomes)
        .flat_map(|outcome| outcome.latencies.clone())
        .collect();
    buckets.sort_unstable();
    let all = buckets.iter().map(|(_, count)| *count as f64).sum::<f64>();
    let at = |share: f64| {
        let mut seen = 0.0;
        let bucket = buckets.iter().find(|(_, count)| {
            seen += *count as f64;
            seen >= all * share
        });
        bucket.map(|(nanoseconds, _)| *nanoseconds as f64 / 1e9)
    };
    let shares = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];
    shares.into_iter().filter_map(|(name, share)| Some((format!("latency.{name}"), at(share)?))).collect()
}

/// The seconds during which every job of every client was at work.
fn seconds(clients: &[Witness]) -> BTreeMap<String, Vec<f64>> {
    let outcomes = || clients.iter().flat_map(|client| &client.outcomes);
    let whole = outcomes()
        .map(|outcome| outcome.end_ns.saturating_sub(outcome.start_ns) / 1_000_000_000)
        .min()
        .unwrap_or(0);
    let over = |at: &dyn Fn(usize) -> Option<f64>| {
        (0..usize::try_from(whole).unwrap_or(0)).map_while(at).collect::<Vec<f64>>()
    };
    let wire = |way: usize| {
        over(&|second| clients.iter().map(|client| Some(client.wire_series.get(second)?[way] as f64)).sum())
    };
    let goodput = over(&|second| outcomes().map(|outcome| Some(*outcome.series.get(second)? as f64)).sum());
    let all = [("throughput", goodput), ("wire.client.rx_rate", wire(0)), ("wire.client.tx_rate", wire(1))];
    all.into_iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(name, values)| (name.to_owned(), values))
        .collect()
}

/// Gives each NFS sample its throughput as a share of the trial's raw TCP in the same direction.
pub fn add_tcp_shares(samples: &mut [Sample], settings: &Settings) {
    let is_raw = |sample: &Sample| {
        settings
            .workloads
            .iter()
            .any(|workload| workload.name == sample.workload && matches!(workload.kind, Kind::Tcp(_)))
    };
    let sends = |sample: &Sample| {
        sample.metrics.get("wire.client.tx_bytes") > sample.metrics.get("wire.client.rx_bytes")
    };
    let throughput = |sample: &Sample| {
        sample.metrics.get("throughput").copied().filter(|_| sample.status == crate::record::Status::Valid)
    };
    let raw = [false, true].map(|way| {
        median(samples.iter().filter(|sample| is_raw(sample) && sends(sample) == way).filter_map(throughput))
    });
    for sample in samples.iter_mut().filter(|sample| !is_raw(sample)) {
        if let Some((own, raw)) = throughput(sample).zip(raw[usize::from(sends(sample))]) {
            sample.metrics.insert("tcp_share".into(), own / raw);
        }
    }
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
    for group in ["wire", "tcp", "disk"] {
        tally.under(&format!("{group}.")).for_each(|(name, count)| put(group, name, count as f64));
    }
    if let Some(busy) = nodes.iter().map(Witness::cpu).sum::<Option<f64>>().filter(|_| !nodes.is_empty()) {
        metrics.insert(format!("cpu.{side}"), busy / nodes.len() as f64);
    }
    if let [node] = nodes {
        metrics.extend(node.cpu_details(side));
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
