//! Where the time of one test in one cell goes, with nothing to compare it with.

use super::waiting::busy_cpus;
use crate::analysis::Series;
use crate::matrix::Settings;
use crate::metric::collector::kernel_work::{CPU_TIME, INSTRUCTIONS};
use crate::metric::collector::rpc;
use crate::metric::{Family, work};
use crate::record::Capture;
use crate::role::Role;
use serde::Serialize;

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
}

/// With no shares yet. A trace also has the calls that mountstats leaves out, which are those for ACLs on NFSv3.
fn operations(series: &Series, capture: Option<&Capture>) -> Vec<OperationTime> {
    let traced = |name: &str| capture?.latencies.get(name);
    let counted = |name: &str| {
        let [calls, queue, round_trip] =
            [&rpc::CALLS, &rpc::QUEUE, &rpc::ROUND_TRIP].map(|it| series.mean_of(&it.of(Role::Client, name)));
        let (calls, queue, round_trip) = (whole(calls?), queue?, round_trip?);
        // Tracing slows a call, so only its proportions are taken from the trace.
        let in_server =
            traced(name).and_then(|it| Some(it.server?.mean / (it.server?.mean + it.network.mean)));
        let server = in_server.filter(|share| share.is_finite()).map(|share| share * round_trip);
        Some(OperationTime {
            name: name.into(),
            calls,
            share: 0.0,
            queue,
            network: round_trip - server.unwrap_or(0.0),
            server,
        })
    };
    let timed = series.metrics().filter(|metric| metric.is(&rpc::ROUND_TRIP));
    let mut all = Vec::from_iter(timed.filter_map(|metric| counted(metric.detail())));
    let unlisted = capture.into_iter().flat_map(|it| &it.latencies).filter(|(name, _)| name.ends_with("ACL"));
    for (name, times) in unlisted {
        if all.iter().all(|known| known.name != *name) {
            let (queue, network, server) =
                (times.queue.mean, times.network.mean, times.server.map(|it| it.mean));
            all.push(OperationTime {
                name: name.clone(),
                calls: times.calls as u64,
                share: 0.0,
                queue,
                network,
                server,
            });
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
