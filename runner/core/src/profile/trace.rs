//! Reads ftrace's text: how often each tracepoint fired, and where each call spent its time.

use crate::record::{CallTimes, CaptureKind, Times};
use crate::role::Role;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const SYSTEMS: [&str; 4] = ["nfs", "nfs4", "nfsd", "sunrpc"];
const CLIENT_LATENCY: &str = "rpc_stats_latency";
const SERVER_LATENCY: &str = "svc_stats_latency";

/// What to enable under `events` in tracefs.
pub fn events_for(kinds: &BTreeSet<CaptureKind>) -> Vec<String> {
    match (kinds.contains(&CaptureKind::Trace), kinds.contains(&CaptureKind::Latency)) {
        (true, _) => SYSTEMS.map(str::to_owned).into(),
        (false, true) => [CLIENT_LATENCY, SERVER_LATENCY].map(|event| format!("sunrpc/{event}")).into(),
        (false, false) => Vec::new(),
    }
}

/// An event's name and its text. They follow the time, which follows a task's name that may have colons of its own.
fn event(line: &str) -> Option<(&str, &str)> {
    let is_time = |before: &str| {
        before.rsplit(' ').next().is_some_and(|word| word.contains('.') && word.parse::<f64>().is_ok())
    };
    let (at, _) = line.match_indices(": ").find(|(at, _)| is_time(&line[..*at]))?;
    line[at + 2..].split_once(':').filter(|_| !line.starts_with('#'))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

fn seconds(text: &str, name: &str) -> Option<f64> {
    Some(field(text, name)?.parse::<u64>().ok()? as f64 / 1e6)
}

/// A call as its client saw it.
struct Call {
    xid: String,
    operation: String,
    round_trip: f64,
    whole: f64,
}

/// The traces of all the nodes of one sample.
#[derive(Default)]
pub struct Traces {
    pub events: BTreeMap<Role, BTreeMap<String, u64>>,
    calls: Vec<Call>,
    /// By the call's id. Each connection starts its ids at random, so they differ within a sample.
    in_server: HashMap<String, f64>,
}

impl Traces {
    pub fn add(&mut self, side: Role, trace: &str) {
        let counts = self.events.entry(side).or_default();
        for (name, text) in trace.lines().filter_map(event) {
            *counts.entry(name.to_owned()).or_default() += 1;
            let xid = field(text, "xid").map(str::to_owned);
            match (side, name) {
                (Role::Client, CLIENT_LATENCY) => self.calls.extend(xid.and_then(|xid| call(xid, text))),
                (Role::Server, SERVER_LATENCY) => self.in_server.extend(xid.zip(seconds(text, "execute-us"))),
                _ => {}
            }
        }
    }

    pub fn latencies(&self) -> BTreeMap<String, CallTimes> {
        let operations = BTreeSet::from_iter(self.calls.iter().map(|call| &call.operation));
        operations.into_iter().filter_map(|name| Some((name.clone(), self.times_of(name)?))).collect()
    }

    fn times_of(&self, operation: &str) -> Option<CallTimes> {
        let in_server = |call: &Call| self.in_server.get(&call.xid).copied();
        let mut calls = Vec::from_iter(self.calls.iter().filter(|call| call.operation == operation));
        if calls.iter().any(|call| in_server(call).is_some()) {
            calls.retain(|call| in_server(call).is_some());
        }
        // The server's time ends when its reply has been queued, and the client may have heard by then.
        let part = |of: &dyn Fn(&Call) -> Option<f64>| {
            times(calls.iter().filter_map(|call| Some(of(call)?.max(0.0))).collect())
        };
        Some(CallTimes {
            calls: calls.len(),
            queue: part(&|call| Some(call.whole - call.round_trip))?,
            network: part(&|call| Some(call.round_trip - in_server(call).unwrap_or(0.0)))?,
            server: part(&in_server),
        })
    }
}

fn call(xid: String, text: &str) -> Option<Call> {
    let operation = text.split(" backlog=").next()?.rsplit(' ').next()?.to_owned();
    Some(Call { xid, operation, round_trip: seconds(text, "rtt")?, whole: seconds(text, "execute")? })
}

fn times(mut all: Vec<f64>) -> Option<Times> {
    all.sort_by(f64::total_cmp);
    let at = |percent: usize| all.get((all.len() * percent).div_ceil(100).checked_sub(1)?).copied();
    Some(Times { mean: all.iter().sum::<f64>() / all.len() as f64, p50: at(50)?, p90: at(90)?, p99: at(99)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT: &str = "# tracer: nop\n\
        #           TASK-PID     CPU#  |||||  TIMESTAMP  FUNCTION\n\
        \x20kworker/u2:1-20 [000] ..... 4.000100: rpc_stats_latency: task:00000009@00000001 xid=0x0000000a nfsv4 READ backlog=50 rtt=3000 execute=3500\n\
        \x20kworker/u2:1-20 [000] ..... 4.000200: rpc_stats_latency: task:10@1 xid=0x0000000b nfsv4 READ backlog=9 rtt=9000 execute=9100\n\
        \x20a: b-1 [000] ..... 4.000300: nfs_initiate_read: fileid=00:14:2 offset=0\n";
    const SERVER: &str = "nfsd-70 [000] .... 5.1: svc_stats_latency: addr=10.0.0.2:700 xid=0x0000000a execute-us=2000\n\
        nfsd-71 [000] ..... 5.2: svc_stats_latency: xid=0x0000000b server=a client=b proc=COMPOUND execute-us=5000\n";

    fn in_ms(times: Times) -> [f64; 3] {
        [times.mean, times.p50, times.p99].map(|seconds| (seconds * 1e4).round() / 10.0)
    }

    #[test]
    fn calls_time_is_split_by_joining_both_sides_on_its_id() {
        let mut traces = Traces::default();
        traces.add(Role::Client, CLIENT);
        let alone = &traces.latencies()["READ"];
        assert_eq!((in_ms(alone.network), alone.server), ([6.0, 3.0, 9.0], None));
        traces.add(Role::Server, SERVER);
        let read = &traces.latencies()["READ"];
        let parts = [read.queue, read.network, read.server.unwrap()].map(in_ms);
        assert_eq!((read.calls, parts), (2, [[0.3, 0.1, 0.5], [2.5, 1.0, 4.0], [3.5, 2.0, 5.0]]));
        let counts = [("nfs_initiate_read".into(), 1), ("rpc_stats_latency".into(), 2)];
        assert_eq!(traces.events[&Role::Client], counts.into());
    }
}
