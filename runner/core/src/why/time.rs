//! Where the time of one test in one cell goes, with nothing to compare it with.

use super::waiting::busy_cpus;
use crate::analysis::Series;
use crate::matrix::Settings;
use crate::metric::collector::kernel_work::{CPU_TIME, INSTRUCTIONS};
use crate::metric::collector::rpc;
use crate::metric::{Family, work};
use crate::record::{CallTimes, Capture};
use crate::role::Role;
use serde::Serialize;

/// mountstats gives an operation's total time in whole milliseconds, so a smaller total than this says little.
const LEAST_COUNTED_SECONDS: f64 = 0.010;

/// The shares add up to one.
#[derive(Debug, Clone, Serialize)]
pub struct TimeSplit {
    pub seconds: f64,
    /// The largest share comes first.
    pub operations: Vec<OperationTime>,
    /// The client's CPU. Without a profile, its two parts are not known.
    pub client: f64,
    pub client_kernel: Option<f64>,
    pub client_user: Option<f64>,
    /// Such as a sleep, a local disk or a lock.
    pub other_waiting: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct OperationTime {
    pub name: String,
    /// In one sample, on average.
    pub calls: u64,
    pub share: f64,
    /// The mean seconds of one call: in the client's queue, on the network, and in the server. Without a trace of the
    /// server, its time is the network's.
    pub queue: f64,
    pub network: f64,
    pub server: Option<f64>,
}

impl OperationTime {
    pub fn time_of_one(&self) -> f64 {
        self.queue + self.network + self.server.unwrap_or(0.0)
    }

    fn traced(name: &str, times: &CallTimes) -> Self {
        let (queue, network, server) = (times.queue.mean, times.network.mean, times.server.map(|it| it.mean));
        Self { name: name.into(), calls: times.calls as u64, share: 0.0, queue, network, server }
    }

    /// Tracing slows a call, so only its proportions are taken from the trace, unless the counters are too coarse.
    fn counted(name: &str, [calls, queue, round_trip]: [f64; 3], traced: Option<&CallTimes>) -> Self {
        if let Some(times) = traced.filter(|_| calls * round_trip < LEAST_COUNTED_SECONDS) {
            return Self { calls: whole(calls), ..Self::traced(name, times) };
        }
        let in_server = traced.and_then(|it| Some(it.server?.mean / (it.server?.mean + it.network.mean)));
        let server = in_server.filter(|share| share.is_finite()).map(|share| share * round_trip);
        let network = round_trip - server.unwrap_or(0.0);
        Self { name: name.into(), calls: whole(calls), share: 0.0, queue, network, server }
    }
}

/// With no shares yet. A trace also has the calls that mountstats leaves out, which are those for ACLs on NFSv3.
fn operations(series: &Series, capture: Option<&Capture>) -> Vec<OperationTime> {
    let counted = |name: &str| {
        let [calls, queue, round_trip] =
            [&rpc::CALLS, &rpc::QUEUE, &rpc::ROUND_TRIP].map(|it| series.mean_of(&it.of(Role::Client, name)));
        let traced = capture.and_then(|it| it.latencies.get(name));
        Some(OperationTime::counted(name, [calls?, queue?, round_trip?], traced))
    };
    let timed = series.metrics().filter(|metric| metric.is(&rpc::ROUND_TRIP));
    let mut all = Vec::from_iter(timed.filter_map(|metric| counted(metric.detail())));
    let unlisted = capture.into_iter().flat_map(|it| &it.latencies).filter(|(name, _)| name.ends_with("ACL"));
    for (name, times) in unlisted {
        if all.iter().all(|known| known.name != *name) {
            all.push(OperationTime::traced(name, times));
        }
    }
    all
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a mean of counts")]
fn whole(calls: f64) -> u64 {
    calls.ceil() as u64
}

/// The share of the client's work that was done in user space.
fn share_of_user_space(series: &Series) -> Option<f64> {
    [&INSTRUCTIONS, &CPU_TIME].into_iter().find_map(|family: &Family| {
        let [kernel, scheduler, user] =
            ["", "scheduler", "user"].map(|part| series.mean_of(&family.of(Role::Client, part)));
        Some(user.unwrap_or(0.0) / (kernel? + scheduler.unwrap_or(0.0) + user.unwrap_or(0.0)))
    })
}

impl TimeSplit {
    /// `None` for a test that is not timed from start to end, and for an import.
    pub fn of(series: &Series, settings: &Settings, capture: Option<&Capture>) -> Option<Self> {
        let seconds = series.mean_of(&work::ELAPSED.metric()).filter(|seconds| *seconds > 0.0)?;
        let clients = f64::from(settings.client.count);
        let cpus = busy_cpus(series, settings, Role::Client).map(|all| all / clients);
        let client = cpus
            .or(series.mean_of(&crate::metric::collector::cpu::BUSY.of(Role::Client, "")))
            .unwrap_or(0.0)
            .min(1.0);
        let mut operations = operations(series, capture);
        let of_all = |it: &OperationTime| it.calls as f64 * it.time_of_one() / clients / seconds;
        let in_calls: f64 = operations.iter().map(of_all).sum();
        // Calls overlap with each other and with the client's own work, so they share out the time in which its CPU waits.
        let waiting = in_calls.min(1.0 - client);
        for operation in operations.iter_mut().filter(|_| in_calls > 0.0) {
            operation.share = waiting * of_all(operation) / in_calls;
        }
        operations.sort_by(|a, b| b.share.total_cmp(&a.share).then(b.calls.cmp(&a.calls)));
        let user = share_of_user_space(series);
        Some(Self {
            seconds,
            operations,
            client,
            client_kernel: user.map(|user| client * (1.0 - user)),
            client_user: user.map(|user| client * user),
            other_waiting: 1.0 - client - waiting,
        })
    }

    /// The share of the time in which the client's CPU had nothing to do.
    pub fn waiting(&self) -> f64 {
        1.0 - self.client
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Times;

    #[test]
    fn few_calls_take_their_times_from_the_trace_and_many_from_the_counters() {
        let all = |mean: f64| Times { mean, p50: mean, p90: mean, p99: mean };
        let traced = CallTimes { calls: 1, queue: all(0.0), network: all(0.0006), server: Some(all(0.0002)) };
        let microseconds = |counted: [f64; 3]| {
            let time = OperationTime::counted("GETATTR", counted, Some(&traced));
            [time.network, time.server.unwrap()].map(|it| whole((it * 1e6).round()))
        };
        assert_eq!(microseconds([1.0, 0.0, 0.0]), [600, 200]);
        assert_eq!(microseconds([1000.0, 0.0, 0.0004]), [300, 100]);
    }
}
