//! How busy a node's CPUs were, and with what.

use super::{Collector, Facts, Probe, QemuCounter, SampledNode};
use crate::metric::counters::{Counters, numbers};
use crate::metric::evidence::{NodeReadings, SideEvidence};
use crate::metric::{Family, Metrics, Sensitivity, Unit};
use crate::role::Role;
use kmatrix_protocol::Source;
use std::time::Duration;

/// `/proc/stat` counts in these.
const TICK: Duration = Duration::from_millis(10);
/// In a shorter window, ticks are mostly rounding.
const SHORTEST_WINDOW: Duration = Duration::from_millis(200);
const SHORTEST_FOR_QEMU: Duration = Duration::from_millis(50);

/// A thread that runs for this share of the time is what the others wait for.
const SATURATED: f64 = 0.9;

const CPUS: &str = "cpus";
const BUSY_NS: &str = "qemu.busy_ns";
const MAIN_THREAD_NS: &str = "qemu.main_thread_ns";
const HOST_NS: &str = "qemu.clock_ns";

pub static BUSY: Family = Family::new("cpu", Unit::Share)
    .only(&[""])
    .explains(|_| Some(Sensitivity { least: 0.15, offset: 0.05, rank: 0.7 }));
/// A core, softirq, the busiest thread, the workload's own threads, or QEMU's main thread.
pub static PART: Family = Family::new("cpu", Unit::Share);
static THREAD: Family = Family::new("thread", Unit::Share);

pub struct CpuCollector;

impl Collector for CpuCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&BUSY, &PART, &THREAD]
    }

    fn probes(&self, node: SampledNode) -> Vec<Probe> {
        let mut probes = Vec::from_iter(node.is_long.then_some(Probe::Guest(Source::Threads, threads)));
        probes.extend([
            Probe::Guest(Source::Lines { path: "/proc/stat".into(), starting: "cpu".into() }, stat),
            Probe::Qemu(QemuCounter::BusyTime, BUSY_NS),
            Probe::Qemu(QemuCounter::MainThreadTime, MAIN_THREAD_NS),
            Probe::Qemu(QemuCounter::HostClock, HOST_NS),
        ]);
        probes
    }

    /// Says so where QEMU's main thread, and not a kernel, was the limit in most of the samples.
    fn remarks(&self, test: &str, samples: &[&Metrics]) -> Vec<String> {
        let is_saturated = |role: &Role| {
            let shares = samples.iter().filter_map(|metrics| metrics.get(&PART.of(*role, "qemu")));
            2 * shares.clone().filter(|share| **share >= SATURATED).count() > shares.count()
        };
        let warning = |role: Role| {
            format!(
                "the main thread of the {role}'s QEMU was the limit in {test}, which hides changes in the kernels; \
                 a tap link with vhost-net, or a real card, takes the packets off it"
            )
        };
        Role::ALL.into_iter().filter(is_saturated).map(warning).collect()
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let mut metrics = Metrics::new();
        let busy: Option<f64> = side.nodes.iter().map(|node| busy_share(node, side.work.elapsed)).sum();
        metrics.extend(busy.map(|sum| (BUSY.of(side.role, ""), sum / side.nodes.len() as f64)));
        metrics.extend(workload_share(side).map(|share| (PART.of(side.role, "workload"), share)));
        let of_qemu = side.nodes.iter().filter_map(|node| main_thread_share(node)).max_by(f64::total_cmp);
        metrics.extend(of_qemu.map(|share| (PART.of(side.role, "qemu"), share)));
        if let [node] = side.nodes[..] {
            metrics.extend(parts(node));
        }
        metrics.values_mut().for_each(|share| *share = share.clamp(0.0, 1.0));
        metrics
    }
}

/// There is a line for all CPUs, and then one for each.
fn stat(text: &str, counters: &mut Counters) {
    counters.add_level(CPUS, text.lines().skip(1).count() as u64);
    for (cpu, columns) in text.lines().filter_map(|line| line.split_once(' ')) {
        if let [_user, _nice, _system, idle, iowait, _irq, softirq, ..] = numbers(columns)[..] {
            // Idle time is exact on a tickless kernel; the other columns are sampled.
            counters.add(format!("ticks.{cpu}.idle"), idle.saturating_add(iowait));
            counters.add(format!("ticks.{cpu}.softirq"), softirq);
        }
    }
}

fn threads(text: &str, counters: &mut Counters) {
    for line in text.lines() {
        if let [id, ticks, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            // The end of a kworker's name changes with its latest work, and both readings must agree.
            let name = name.split(['/', ':']).next().unwrap_or(name);
            counters.add(format!("thread.{id}.{name}"), ticks.parse().unwrap_or(0));
        }
    }
}

fn cpus(node: &NodeReadings) -> u64 {
    node.counters.get(CPUS).unwrap_or(1).max(1)
}

/// Ticks as a share of one CPU, if the sample is long enough for them to mean anything.
fn share_of(node: &NodeReadings, ticks: u64) -> Option<f64> {
    (node.watched >= SHORTEST_WINDOW).then(|| ticks as f64 * TICK.div_duration_f64(node.watched))
}

fn share_in(node: &NodeReadings, counter: &str) -> Option<f64> {
    share_of(node, node.counters.get(counter)?)
}

fn busy_share(node: &NodeReadings, elapsed: Duration) -> Option<f64> {
    let cpus = cpus(node) as f64;
    let simulated =
        Facts(&node.counters).instructions().map(|count| count as f64 / elapsed.as_nanos().max(1) as f64);
    let seen_by_host =
        || Some(node.counters.get(BUSY_NS)? as f64 / node.counters.get(HOST_NS)?.max(1) as f64 / cpus);
    let seen_by_guest = || Some(1.0 - share_in(node, "ticks.cpu.idle")? / cpus);
    simulated.or_else(seen_by_host).or_else(seen_by_guest).map(|share| share.clamp(0.0, 1.0))
}

/// The host adds to a running thread's time only at its ticks, which are too coarse for a short sample.
fn main_thread_share(node: &NodeReadings) -> Option<f64> {
    let window = Duration::from_nanos(node.counters.get(HOST_NS)?);
    let ran = Duration::from_nanos(node.counters.get(MAIN_THREAD_NS)?);
    (window >= SHORTEST_FOR_QEMU).then(|| ran.div_duration_f64(window))
}

/// The share of one CPU that a thread of the workload used, on average.
fn workload_share(side: &SideEvidence) -> Option<f64> {
    let jobs = side.nodes.iter().flat_map(|node| &node.outcomes);
    let (count, nanoseconds) = (jobs.clone().count(), jobs.map(|job| job.cpu_ns as f64).sum::<f64>());
    let elapsed = side.work.elapsed.as_nanos() as f64;
    (nanoseconds > 0.0 && elapsed > 0.0).then(|| nanoseconds / count as f64 / elapsed)
}

/// Each core, softirq, and the busiest thread by name.
fn parts(node: &NodeReadings) -> Metrics {
    let (role, cpus, mut parts) = (node.role, cpus(node), Metrics::new());
    for core in (0..cpus).filter(|_| cpus > 1) {
        let idle = share_in(node, &format!("ticks.cpu{core}.idle"));
        parts.extend(idle.map(|idle| (PART.of(role, &format!("core{core}")), 1.0 - idle)));
    }
    parts
        .extend(share_in(node, "ticks.cpu.softirq").map(|all| (PART.of(role, "softirq"), all / cpus as f64)));
    if let Some((name, share)) = busiest_thread(node) {
        parts.insert(PART.of(role, "busiest_thread"), share);
        parts.insert(THREAD.of(role, &crate::text::slug(name)), share);
    }
    parts
}

fn busiest_thread(node: &NodeReadings) -> Option<(&str, f64)> {
    let listed = node.counters.under("thread.");
    let listed = listed.filter_map(|(name, ticks)| Some((name.split_once('.')?.1, share_of(node, ticks)?)));
    let mut threads: Vec<(&str, f64)> = listed.filter(|(name, _)| *name != "init").collect();
    if threads.is_empty() {
        return None;
    }
    // Threads that a workload starts are gone by the second reading, so they give their own time.
    let elapsed = node.elapsed().as_nanos().max(1) as f64;
    threads.extend(node.outcomes.iter().map(|job| ("workload", job.cpu_ns as f64 / elapsed)));
    threads.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qemu_is_the_limit_where_its_main_thread_hardly_rests_in_a_sample_that_is_long_enough() {
        let warnings = |ran_ms: u64, window_ms: u64| {
            let mut node = NodeReadings::new("server", Role::Server);
            node.counters.add(MAIN_THREAD_NS, ran_ms * 1_000_000);
            node.counters.add(HOST_NS, window_ms * 1_000_000);
            let metrics = CpuCollector.metrics(&SideEvidence::new(
                Role::Server,
                vec![&node],
                crate::metric::evidence::WorkDone::by(&[]),
            ));
            CpuCollector.remarks("stream read", &[&metrics])
        };
        assert!(warnings(95, 100)[0].contains("the server's QEMU was the limit in stream read"));
        assert!(warnings(60, 100).is_empty() && warnings(4, 4).is_empty());
    }
}
