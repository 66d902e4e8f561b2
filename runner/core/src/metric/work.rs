//! The metrics of the work itself, from what the agent timed and what programs printed.

use super::evidence::{NodeReadings, SideEvidence};
use super::{Combine, Family, Metric, Metrics, Per, Unit};

pub static THROUGHPUT: Family = Family::new("throughput", Unit::BytesPerSecond)
    .per(Per::Second)
    .higher_is_better()
    .combined_as(Combine::Sum);
pub static RATE: Family = Family::new("rate", Unit::OperationsPerSecond)
    .per(Per::Second)
    .higher_is_better()
    .combined_as(Combine::Sum);
pub static BYTES: Family = Family::new("bytes", Unit::Bytes).higher_is_better();
pub static ELAPSED: Family = Family::new("elapsed", Unit::Seconds);
/// Through a fault: the longest time for which the application made no progress.
pub static STALL: Family = Family::new("stall", Unit::Seconds).combined_as(Combine::Largest);
/// A command's own figure. Its unit and direction are in the sample's headline.
pub static RESULT: Family = Family::new("result", Unit::Count);
pub static LATENCY: Family = Family::new("latency", Unit::Seconds).combined_as(Combine::Largest);
/// Throughput as a share of the trial's raw TCP.
pub static TCP_SHARE: Family = Family::new("tcp_share", Unit::Share).higher_is_better();

pub(super) static FAMILIES: [&Family; 8] =
    [&THROUGHPUT, &RATE, &BYTES, &ELAPSED, &STALL, &RESULT, &LATENCY, &TCP_SHARE];

/// Whether a metric is of the work itself, and so of neither role.
pub fn has(metric: &Metric) -> bool {
    FAMILIES.iter().any(|family| metric.is(family))
}

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];

pub fn metrics(clients: &SideEvidence) -> Metrics {
    let (work, seconds) = (clients.work, clients.work.elapsed.as_secs_f64());
    let figures = [
        (&BYTES, work.bytes),
        (&ELAPSED, seconds),
        (&THROUGHPUT, work.bytes / seconds),
        (&RATE, work.operations / seconds),
    ];
    let measured = figures.into_iter().filter(|(_, value)| seconds > 0.0 && *value > 0.0);
    let mut metrics: Metrics = measured.map(|(family, value)| (family.metric(), value)).collect();
    metrics.extend(percentiles(&clients.nodes));
    let mut reported = Metrics::new();
    for (metric, value) in clients.nodes.iter().flat_map(|client| &client.reported) {
        let so_far = reported.entry(metric.clone()).or_default();
        *so_far = match metric.combine() {
            Combine::Sum => *so_far + value,
            Combine::Largest => so_far.max(*value),
            Combine::Mean => *so_far + value / clients.nodes.len() as f64,
        };
    }
    metrics.extend(reported);
    metrics
}

fn percentiles(clients: &[&NodeReadings]) -> Metrics {
    let outcomes = clients.iter().flat_map(|client| &client.outcomes);
    let mut buckets: Vec<(u64, u64)> = outcomes.flat_map(|outcome| outcome.latencies.clone()).collect();
    buckets.sort_unstable();
    let operations: f64 = buckets.iter().map(|(_, count)| *count as f64).sum();
    let seconds_at = |share: f64| {
        let mut seen = 0.0;
        let (nanoseconds, _) = buckets.iter().find(|(_, count)| {
            seen += *count as f64;
            seen >= operations * share
        })?;
        Some(*nanoseconds as f64 / 1e9)
    };
    PERCENTILES
        .into_iter()
        .filter_map(|(name, share)| Some((LATENCY.with(name), seconds_at(share)?)))
        .collect()
}
