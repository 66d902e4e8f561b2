//! A difference in time that work does not explain: more calls, longer ones, or time between them.

use super::{ComparedTest, PairRecords, SideChange};
use crate::analysis::Series;
use crate::matrix::Settings;
use crate::metric::amount::WorkUnit;
use crate::metric::collector::{cost_of, cpu, rpc};
use crate::metric::{Metric, Unit, work};
use crate::record::{CallTimes, Times};
use crate::role::Role;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// With no verdict, the time must differ by this ratio, the same way, in each of so many rounds.
const CLEAR_RATIO: f64 = 1.25;
const CLEAR_ROUNDS: usize = 3;
/// A smaller change is too near the noise to be put down to waiting.
const LEAST_RATIO: f64 = 1.1;
const LEAST_SIMULATED_RATIO: f64 = 1.02;
/// The client gives each operation's total time in whole milliseconds, and a simulated sample may take only a few.
const LEAST_SIMULATED_SECONDS: f64 = 0.004;
/// It is waiting where work explains less than this share of the change.
const MOST_WORK: f64 = 0.5;
/// A cause must account for this share of a change to be named.
pub const LEAST_SHARE: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// There are more of them in the slower cell.
    CallCount,
    CallTime,
    BetweenCalls,
    /// The test makes no calls.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitPlace {
    Queue,
    Network,
    Server,
    /// The network or the server.
    RoundTrip,
}

/// One operation as the client counted it, or several that stand in for each other.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CallFigures {
    pub operation: String,
    /// For a MiB or an operation, or where `per` is `None` for a sample.
    pub count: [f64; 2],
    pub per: Option<WorkUnit>,
    /// Mean seconds of one call.
    pub queue: [f64; 2],
    pub round_trip: [f64; 2],
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Waiting {
    pub is_slower: bool,
    pub kind: Wait,
    /// The operation whose time changed most.
    pub calls: Option<CallFigures>,
    /// Where calls take another time, the part of them that does.
    pub place: Option<WaitPlace>,
    /// How many calls are under way at once, on average.
    pub in_flight: [f64; 2],
    #[serde(skip)]
    pub side: Option<Role>,
}

/// Over the pairs, for each cell.
fn mean(case: &ComparedTest, of: impl Fn(&PairRecords, usize) -> Option<f64>) -> Option<[f64; 2]> {
    let mean = |cell| {
        Some(case.pairs.iter().map(|pair| of(pair, cell)).sum::<Option<f64>>()? / case.pairs.len() as f64)
    };
    Some([mean(0)?, mean(1)?]).filter(|_| !case.pairs.is_empty())
}

fn per_work(series: &Series, metric: &Metric) -> Option<f64> {
    Some(series.mean_of(metric)? / series.mean_work().map_or(1.0, |work| work.size))
}

pub(super) fn time_for_the_work(case: &ComparedTest) -> Option<[f64; 2]> {
    mean(case, |pair, cell| per_work(pair.series[cell], &work::ELAPSED.metric()))
}

/// How much more time the client's calls take in all, for the same work, as a share of the baseline's whole time.
pub fn growth_of_time_in_calls(cell: &Series, baseline: &Series) -> Option<f64> {
    let in_calls = |series: &Series| {
        let of_part = |part: &Metric| {
            Some(series.mean_of(part)? * per_work(series, &rpc::CALLS.of(Role::Client, part.detail()))?)
        };
        series
            .metrics()
            .filter(|it| it.is(&rpc::ROUND_TRIP) || it.is(&rpc::QUEUE))
            .filter_map(of_part)
            .sum::<f64>()
    };
    Some((in_calls(cell) - in_calls(baseline)) / per_work(baseline, &work::ELAPSED.metric())?)
}

fn change([before, after]: [f64; 2]) -> f64 {
    after - before
}

fn log_ratio([before, after]: [f64; 2]) -> f64 {
    (after / before).ln()
}

/// How many CPUs of one side were at work, on average. An appliance's number of CPUs is not known.
pub(super) fn busy_cpus(series: &Series, settings: &Settings, role: Role) -> Option<f64> {
    let Some((_, guest)) = settings.guests().find(|(its, _)| *its == role) else { return Some(0.0) };
    let nodes = if role == Role::Client { settings.client.count } else { 1 };
    let share = series.mean_of(&cpu::BUSY.of(role, "")).filter(|_| guest.appliance.is_none())?;
    Some(share * f64::from(guest.cpus * nodes))
}

fn is_clear_without_a_verdict(case: &ComparedTest) -> bool {
    let rounds =
        Vec::from_iter(case.pairs.iter().flat_map(|pair| pair.series[1].own_log_ratios(pair.series[0])));
    rounds.len() >= CLEAR_ROUNDS
        && [1.0, -1.0].iter().any(|way| rounds.iter().all(|d| d * way >= CLEAR_RATIO.ln()))
}

/// Only that clock gives a cost.
fn is_simulated(case: &ComparedTest) -> bool {
    mean(case, |pair, cell| pair.series[cell].mean_of(&cost_of(Role::Client))).is_some()
}

/// The time for the work, where it differs enough to be put down to waiting.
pub(super) fn differing_time(case: &ComparedTest) -> Option<[f64; 2]> {
    let [elapsed, _] = mean(case, |pair, cell| pair.series[cell].mean_of(&work::ELAPSED.metric()))?;
    let least = match is_simulated(case) {
        true => LEAST_SIMULATED_RATIO.max(1.0 + LEAST_SIMULATED_SECONDS / elapsed),
        false => LEAST_RATIO,
    };
    time_for_the_work(case).filter(|time| {
        log_ratio(*time).abs() >= least.ln() && (case.has_other_speed() || is_clear_without_a_verdict(case))
    })
}

/// Whether something measures the work, and all that does says that it has not changed with the `time`.
fn is_not_work(case: &ComparedTest, sides: &BTreeMap<Role, SideChange>, time: [f64; 2]) -> bool {
    let [client, server] = Role::ALL.map(|role| {
        mean(case, |pair, cell| {
            let time = per_work(pair.series[cell], &work::ELAPSED.metric())?;
            Some(time * busy_cpus(pair.series[cell], pair.settings[cell]?, role)?)
        })
    });
    let each = client.zip(server).map(<[_; 2]>::from);
    let busy = each.map(|[client, server]| [client[0] + server[0], client[1] + server[1]]);
    // A sampled profile is of time, which the CPUs' own figures give more exactly.
    let profiled =
        Vec::from_iter(sides.values().filter(|side| busy.is_none() || side.unit == Unit::Instructions));
    let totals = profiled
        .iter()
        .map(|side| [side.total.baseline, side.total.cell])
        .reduce(|a, b| [a[0] + b[0], a[1] + b[1]]);
    // More instructions lengthen only that part of the time in which a CPU is at work.
    let at_work = busy.map_or(time[0], |busy| busy[0].min(time[0]));
    let of_profiles = totals.map(|totals| at_work * log_ratio(totals).exp_m1());
    // An emulated CPU is busy for a while each time it wakes, so waiting adds to both sides' time at work. Beside
    // counted instructions, that time shows work only if it does on one side alone.
    let of_cpus = match each.filter(|_| totals.is_some()) {
        Some(each) => {
            each.map(change).into_iter().max_by(|a, b| (a / change(time)).total_cmp(&(b / change(time))))
        }
        None => busy.map(change),
    };
    let shares = [of_cpus, of_profiles].map(|more| Some(more? / change(time)));
    shares.iter().any(Option::is_some) && shares.into_iter().flatten().all(|share| share < MOST_WORK)
}

impl CallFigures {
    fn of(case: &ComparedTest, operation: &str) -> Option<Self> {
        let time = |family: &crate::metric::Family| {
            mean(case, |pair, cell| {
                Some(pair.series[cell].mean_of(&family.of(Role::Client, operation)).unwrap_or(0.0))
            })
        };
        Some(Self {
            operation: operation.to_owned(),
            count: mean(case, |pair, cell| {
                per_work(pair.series[cell], &rpc::CALLS.of(Role::Client, operation))
            })?,
            per: case.pairs[0].series[0].mean_work().map(|work| work.unit),
            queue: time(&rpc::QUEUE)?,
            round_trip: time(&rpc::ROUND_TRIP)?,
        })
    }

    pub fn time_of_one(&self) -> [f64; 2] {
        [0, 1].map(|cell| self.queue[cell] + self.round_trip[cell])
    }

    fn change_in_time_of_all(&self) -> f64 {
        change([0, 1].map(|cell| self.count[cell] * self.time_of_one()[cell]))
    }

    /// Operations that stand in for each other, as READ_PLUS does for READ, become one. Those are the ones whose
    /// numbers change most, where some rise and some fall.
    fn with_stand_ins_pooled(all: Vec<Self>) -> Vec<Self> {
        let has_moved = |calls: &Self| log_ratio(calls.count).abs() >= LEAST_RATIO.ln();
        let most = all.iter().filter(|it| has_moved(it)).map(|it| change(it.count).abs()).fold(0.0, f64::max);
        let is_pooled = |calls: &Self| has_moved(calls) && change(calls.count).abs() >= LEAST_SHARE * most;
        let goes = |way: f64| all.iter().any(|it| is_pooled(it) && change(it.count) * way > 0.0);
        if !(goes(1.0) && goes(-1.0)) {
            return all;
        }
        let (pooled, mut rest): (Vec<Self>, Vec<Self>) = all.into_iter().partition(is_pooled);
        let count = [0, 1].map(|cell| pooled.iter().map(|it| it.count[cell]).sum::<f64>());
        let mean = |of: fn(&Self) -> [f64; 2]| {
            [0, 1]
                .map(|cell| pooled.iter().map(|it| of(it)[cell] * it.count[cell]).sum::<f64>() / count[cell])
        };
        rest.push(Self {
            operation: Vec::from_iter(pooled.iter().map(|it| it.operation.as_str())).join(" or "),
            count,
            per: pooled[0].per,
            queue: mean(|it| it.queue),
            round_trip: mean(|it| it.round_trip),
        });
        rest
    }

    /// Calls back up behind a slow part, so the furthest one that has changed is the cause. `way` is 1 or −1.
    fn place(&self, latencies: &BTreeMap<String, [CallTimes; 2]>, way: f64) -> WaitPlace {
        let is_longer = log_ratio(self.round_trip) * way >= LEAST_RATIO.ln();
        if !(change(self.round_trip) * way > 0.0
            && (is_longer || change(self.round_trip) * way > change(self.queue) * way))
        {
            return WaitPlace::Queue;
        }
        let traced = latencies.get(&self.operation);
        let Some((traced, server)) = traced.zip(traced.and_then(times_in_server)) else {
            return WaitPlace::RoundTrip;
        };
        let network = traced.each_ref().map(|it| it.network);
        let [in_server, on_network] = [server, network].map(|times| change(times.map(|it| it.mean)) * way);
        let most_by_server = in_server.max(most_wait_for_a_thread(latencies, way));
        if has_changed(server, way) && in_server >= LEAST_SHARE * on_network {
            WaitPlace::Server
        } else if has_changed(network, way) && most_by_server < LEAST_SHARE * on_network {
            WaitPlace::Network
        } else {
            WaitPlace::RoundTrip
        }
    }
}

fn times_in_server([before, after]: &[CallTimes; 2]) -> Option<[Times; 2]> {
    Some([before.server?, after.server?])
}

fn has_changed(times: [Times; 2], way: f64) -> bool {
    log_ratio(times.map(|it| it.p50)) * way >= CLEAR_RATIO.ln()
}

/// A call that waits for a server's thread does so in the network's part. At worst it waits behind every call
/// of each operation whose time in the server has changed.
fn most_wait_for_a_thread(latencies: &BTreeMap<String, [CallTimes; 2]>, way: f64) -> f64 {
    let behind = |traced: &[CallTimes; 2]| {
        let [before, after] = times_in_server(traced).filter(|times| has_changed(*times, way))?;
        let for_each = ((after.mean - before.mean) * way).max((after.p50 - before.p50) * way);
        Some(for_each * traced[0].calls.max(traced[1].calls) as f64)
    };
    latencies.values().filter_map(behind).sum()
}

impl Waiting {
    pub(super) fn of(
        case: &ComparedTest,
        sides: &BTreeMap<Role, SideChange>,
        latencies: &BTreeMap<String, [CallTimes; 2]>,
    ) -> Option<Self> {
        let time = differing_time(case).filter(|time| is_not_work(case, sides, *time))?;
        let way = change(time).signum();
        let metrics = case.pairs.iter().flat_map(|pair| pair.series).flat_map(Series::metrics);
        let operations =
            BTreeSet::from_iter(metrics.filter(|metric| metric.is(&rpc::ROUND_TRIP)).map(Metric::detail));
        let all = operations.into_iter().filter_map(|operation| CallFigures::of(case, operation));
        let all = CallFigures::with_stand_ins_pooled(all.collect());
        let in_flight = [0, 1].map(|cell| {
            all.iter().map(|it| it.count[cell] * it.time_of_one()[cell]).sum::<f64>() / time[cell]
        });
        let waiting = |kind, calls, place, side| {
            Some(Self { is_slower: way > 0.0, kind, calls, place, in_flight, side })
        };
        if all.is_empty() {
            return waiting(Wait::Other, None, None, None);
        }
        if all.iter().map(CallFigures::change_in_time_of_all).filter(|it| it * way > 0.0).sum::<f64>()
            / change(time)
            < LEAST_SHARE
        {
            return waiting(Wait::BetweenCalls, None, None, Some(Role::Client));
        }
        let calls = all
            .into_iter()
            .max_by(|a, b| (a.change_in_time_of_all() * way).total_cmp(&(b.change_in_time_of_all() * way)))?;
        let only_in = case.pairs[0].differs_only_in;
        if log_ratio(calls.count) * way >= LEAST_RATIO.ln().max(LEAST_SHARE * log_ratio(time).abs()) {
            return waiting(Wait::CallCount, Some(calls), None, only_in);
        }
        let place = calls.place(latencies, way);
        let side = match place {
            WaitPlace::Queue => Some(Role::Client),
            WaitPlace::Server => Some(Role::Server),
            WaitPlace::Network => None,
            // A client can lengthen a round trip too, by what it asks for, but it is not where the time goes.
            WaitPlace::RoundTrip => only_in.filter(|role| *role == Role::Server),
        };
        waiting(Wait::CallTime, Some(calls), Some(place), side)
    }
}
