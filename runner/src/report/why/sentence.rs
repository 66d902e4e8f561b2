//! An explanation in one sentence, for under a verdict.

use crate::report::scale::readable;
use crate::report::wording::{from_to, percent};
use kmatrix_core::metric::Unit;
use kmatrix_core::role::Role;
use kmatrix_core::why::{CallFigures, Explanation, SideChange, Wait, WaitPlace, Waiting, WorkEstimate};

const MOST_GROUPS: usize = 5;
const MOST_FUNCTIONS: usize = 2;
/// A function with a smaller share of the change is left to the tables.
const LEAST_SHARE: f64 = 0.15;
/// With so many calls under way on average, they overlap.
const OVERLAPPING: f64 = 1.5;

pub fn signed(value: f64, unit: &Unit) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, readable(value, unit))
}

/// Such as `5.96 → 4.47 instructions/B (-25.0 %)`.
pub fn total(side: &SideChange) -> String {
    let WorkEstimate { baseline, cell, .. } = side.total;
    let change = (baseline > 0.0).then(|| format!(" ({})", percent(cell / baseline - 1.0)));
    from_to([baseline, cell], &side.whole_unit(), None) + &change.unwrap_or_default()
}

fn work(role: Role, side: &SideChange) -> String {
    let (unit, groups) = (side.whole_unit(), &side.groups[..side.groups.len().min(MOST_GROUPS)]);
    let each = |name: &str, estimate: &WorkEstimate| format!("{name} {}", signed(estimate.change(), &unit));
    let share = groups.iter().map(|group| group.estimate.change()).sum::<f64>() / side.total.change();
    // Where subsystems offset each other, a share of what is left would mean nothing.
    let share = (0.5..1.1).contains(&share).then(|| format!(" ({:.0} % of that)", share * 100.0));
    let large = side.functions.iter().filter(|it| it.estimate.change() / side.named_change() >= LEAST_SHARE);
    let functions = Vec::from_iter(large.take(MOST_FUNCTIONS).map(|it| each(&it.name, &it.estimate)));
    let functions = (!functions.is_empty()).then(|| format!("; above all in {}", functions.join(" and ")));
    format!(
        "on the {role}, {}: {}{}{}",
        total(side),
        Vec::from_iter(groups.iter().map(|group| each(&group.name, &group.estimate))).join(", "),
        share.unwrap_or_default(),
        functions.unwrap_or_default()
    )
}

fn milliseconds(times: [f64; 2]) -> String {
    from_to(times, &Unit::Seconds, None)
}

fn where_calls_wait(calls: &CallFigures, place: Option<WaitPlace>, found: &Explanation) -> String {
    let traced = found.latencies.get(&calls.operation);
    let in_server = traced.and_then(|[before, after]| Some([before.server?.p50, after.server?.p50]));
    let on_network = traced.map(|both| both.each_ref().map(|times| times.network.p50));
    match (place, in_server.zip(on_network)) {
        (Some(WaitPlace::Server), Some((times, _))) => {
            format!("in the server (median {})", milliseconds(times))
        }
        (Some(WaitPlace::Network), Some((_, times))) => {
            format!("on the network (median {})", milliseconds(times))
        }
        (Some(WaitPlace::Queue), _) => format!("in the client's queue ({})", milliseconds(calls.queue)),
        _ if found.side == Some(Role::Server) => {
            "in its round trip to the server, which is all that differs".into()
        }
        _ => "on the network or in the server".into(),
    }
}

fn waiting(waiting: &Waiting, found: &Explanation) -> String {
    let opening = if waiting.is_slower { "it is waiting, not work" } else { "it waits less" };
    let [before, after] = waiting.in_flight;
    let cause = match (waiting.kind, &waiting.calls) {
        (Wait::CallCount, Some(calls)) => {
            let more = if waiting.is_slower { "more" } else { "fewer" };
            format!(
                "there are {more} {} calls, {}",
                calls.operation,
                from_to(calls.count, &Unit::Calls, calls.per)
            )
        }
        (Wait::CallTime, Some(calls)) => {
            let place = where_calls_wait(calls, waiting.place, found);
            format!(
                "each {} takes {}, and the change is {place}",
                calls.operation,
                milliseconds(calls.time_of_one())
            )
        }
        (Wait::BetweenCalls, _) if before.max(after) >= OVERLAPPING => {
            let more = if after > before { "more" } else { "fewer" };
            format!("the client has {more} calls under way at once, {before:.1} → {after:.1} on average")
        }
        (Wait::BetweenCalls, _) => {
            "the calls do not account for it, so it is on the client, between them".into()
        }
        _ => return opening.into(),
    };
    format!("{opening}: {cause}")
}

/// For a difference that no side's work explains.
fn without_a_side(found: &Explanation) -> Option<String> {
    let named = found.sides.iter().find(|(_, side)| !side.groups.is_empty());
    let enough = found.sides.values().map(|side| side.has_enough_boots).reduce(|one, other| one || other)?;
    Some(match named {
        Some((role, side)) => {
            format!("the profiles do not explain it, though the {role} has {}.", total(side))
        }
        None if enough => "no subsystem differs by more than it does between boots.".into(),
        None => "it takes three boots of each cell to tell.".into(),
    })
}

/// `None` where there is nothing to go by. With no verdict to explain, it only says how the work differs.
pub fn sentence(found: &Explanation) -> Option<String> {
    sentence_on(None, found)
}

/// The same, naming the `test` that the figures are of.
pub fn sentence_on(test: Option<String>, found: &Explanation) -> Option<String> {
    let label = if found.has_verdict || found.waiting.is_some() { "Why" } else { "The work" };
    let words = match (&found.waiting, found.side) {
        (Some(wait), _) => format!("{}.", waiting(wait, found)),
        (None, None) => without_a_side(found)?,
        (None, Some(role)) => {
            let other = found.sides.iter().find(|(other, side)| **other != role && !side.groups.is_empty());
            let other = other.map(|(role, side)| {
                format!(" On the {role}, {}, most in {}.", total(side), side.groups[0].name)
            });
            let doubt = if found.is_slight { " That is little beside the change in time." } else { "" };
            format!("{}.{doubt}{}", work(role, &found.sides[&role]), other.unwrap_or_default())
        }
    };
    let test = test.map(|test| format!("in {test}, ")).unwrap_or_default();
    Some(format!("{label}: {test}{words}"))
}
