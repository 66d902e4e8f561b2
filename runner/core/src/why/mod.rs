//! Why two cells differ: on which side, in which subsystems and functions, or what they wait for.
//!
//! Every array of two has the baseline's first.

mod estimate;
pub mod flame;
mod functions;
mod indexed;
mod rates;
mod side;
#[cfg(test)]
mod tests;
mod time;
mod tracepoints;
mod waiting;

pub use estimate::WorkEstimate;
pub use functions::{FunctionChange, Only};
pub use indexed::IndexedProfile;
pub use side::{GroupChange, SideChange};
pub use time::{OperationTime, TimeSplit};
pub use tracepoints::EventChange;
pub use waiting::{CallFigures, LEAST_SHARE, Wait, WaitPlace, Waiting, growth_of_time_in_calls};

use crate::analysis::{Point, Series};
use crate::matrix::Settings;
use crate::metric::{Metric, Per};
use crate::record::{CallTimes, Capture};
use crate::role::Role;
use crate::stats::verdict::Verdict;
use serde::Serialize;
use std::collections::BTreeMap;
use std::rc::Rc;

/// More boots than this would add little to an estimate, and take long to read.
pub const MOST_BOOTS: usize = 12;
/// Likewise for the pairs of an answer.
pub const MOST_PAIRS: usize = 8;

/// A change in work that is less than this share of the change in time is slight.
const LEAST_SHARE_OF_TIME: f64 = 0.2;

/// How many boots of each cell are read for a case of so many pairs.
pub fn boots_for(pairs: usize) -> usize {
    (2 * MOST_BOOTS / pairs.max(1)).clamp(3, MOST_BOOTS)
}

/// One test, in one pair of cells or in all the pairs that an answer pools.
pub struct ComparedTest<'a> {
    pub workload: &'a str,
    pub test: &'a str,
    /// Set where the difference is at one size.
    pub size: Option<Point>,
    pub metric: Metric,
    pub verdict: Verdict,
    pub pairs: Vec<PairRecords<'a>>,
}

pub struct PairRecords<'a> {
    /// At the case's size, or else at the largest.
    pub series: [&'a Series; 2],
    pub settings: [Option<&'a Settings>; 2],
    /// Set where the two have all but this side alike.
    pub differs_only_in: Option<Role>,
    /// One for each boot.
    pub profiles: [Vec<Rc<IndexedProfile>>; 2],
    pub captures: [Option<Capture>; 2],
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Explanation {
    /// Where most of the difference lies. Less work is not where a regression lies, nor more an improvement.
    pub side: Option<Role>,
    /// Whether a verdict says that there is a difference to explain.
    #[serde(skip)]
    pub has_verdict: bool,
    /// Whether the work that is named is too little to be all of the difference in time.
    #[serde(skip)]
    pub is_slight: bool,
    pub sides: BTreeMap<Role, SideChange>,
    /// Set where it is not work that makes the difference in time.
    pub waiting: Option<Waiting>,
    /// Of each operation that both cells' captures have.
    pub latencies: BTreeMap<String, [CallTimes; 2]>,
    /// Those whose counts differ in the captures.
    pub tracepoints: Vec<EventChange>,
}

impl ComparedTest<'_> {
    fn has_other_speed(&self) -> bool {
        self.verdict.is_a_difference() && self.metric.depends_on_clock()
    }

    fn side_at_work(&self, sides: &BTreeMap<Role, SideChange>) -> Option<Role> {
        let fits = |(role, side): &(&Role, &SideChange)| match self.verdict {
            _ if side.groups.is_empty() => false,
            Verdict::Same | Verdict::Undecided => true,
            _ if self.metric.per() == Per::Work && self.metric.role() != Some(**role) => false,
            verdict => (side.named_change() > 0.0) == verdict.is_worse(),
        };
        let largest = sides
            .iter()
            .filter(fits)
            .max_by(|a, b| a.1.named_change().abs().total_cmp(&b.1.named_change().abs()));
        largest.map(|(role, _)| *role)
    }

    /// Whether calls take another time, and only a trace can say where.
    pub fn needs_a_trace(&self) -> bool {
        let waiting = waiting::differing_time(self).and_then(|_| self.explain().waiting);
        self.verdict != Verdict::Same && waiting.is_some_and(|it| it.place == Some(WaitPlace::RoundTrip))
    }

    pub fn explain(&self) -> Explanation {
        let sides = BTreeMap::from_iter(
            Role::ALL.into_iter().filter_map(|role| Some((role, SideChange::of(self, role)?))),
        );
        // Percentiles cannot be pooled, so the first pair that has captures stands for all.
        let captures =
            self.pairs.iter().find_map(|pair| pair.captures[0].as_ref().zip(pair.captures[1].as_ref()));
        let mut latencies = BTreeMap::new();
        if let Some((baseline, cell)) = captures {
            for (operation, before) in &baseline.latencies {
                let both = cell.latencies.get(operation).map(|after| [before.clone(), after.clone()]);
                latencies.extend(both.map(|both| (operation.clone(), both)));
            }
        }
        let waiting = Waiting::of(self, &sides, &latencies);
        let of_work = self.side_at_work(&sides);
        let is_slight = |(role, time): (Role, [f64; 2])| {
            (sides[&role].named_change() / sides[&role].total.baseline).abs()
                < LEAST_SHARE_OF_TIME * (time[1] / time[0]).ln().abs()
        };
        Explanation {
            side: waiting.as_ref().map_or(of_work, |waiting| waiting.side),
            has_verdict: self.verdict.is_a_difference(),
            is_slight: of_work
                .zip(waiting::time_for_the_work(self))
                .is_some_and(|it| self.has_other_speed() && is_slight(it)),
            tracepoints: captures.map(|captures| tracepoints::changes(captures.into())).unwrap_or_default(),
            sides,
            waiting,
            latencies,
        }
    }
}

impl Explanation {
    pub fn names_something(&self) -> bool {
        self.waiting.is_some() || self.sides.values().any(|side| !side.groups.is_empty())
    }
}

/// The one side in which two cells' settings differ, if all else is alike.
pub fn sole_difference([one, other]: [&Settings; 2]) -> Option<Role> {
    let is_rest_alike = (&one.link, &one.mount, &one.workloads, &one.tools)
        == (&other.link, &other.mount, &other.workloads, &other.tools);
    match (is_rest_alike, one.client == other.client, one.server == other.server) {
        (true, false, true) => Some(Role::Client),
        (true, true, false) => Some(Role::Server),
        _ => None,
    }
}
