//! Which cell stands against which.

use super::crowding::Crowding;
use super::series::Series;
use super::summary::{CellSummary, Point, Summary, WorkloadSummary};
use crate::matrix::{BOTH_SIDES, Plan};
use crate::metric::collector::rpc;
use crate::role::Role;
use crate::stats::Paired;
use crate::workload::suspect::Suspect;
use std::collections::{BTreeMap, HashMap};

/// A cell and its baseline.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// Places in the plans' cells.
    pub indexes: Paired<usize>,
    pub ids: Paired<&'a str>,
    pub cell: &'a CellSummary,
    pub baseline: &'a CellSummary,
    /// `None` for cells of two runs. Whatever befell the host between the runs befell all such pairs alike, so
    /// they are never pooled.
    pub step: Option<AxisStep<'a>>,
    /// The one that the plan foresaw.
    planned_obstacle: Option<&'a str>,
    /// Two runs may each have explored, and given one name to different programs.
    suspects: Paired<&'a BTreeMap<String, Suspect>>,
}

/// One value of an axis, against another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct AxisStep<'a> {
    pub axis: &'a str,
    pub value: &'a str,
    pub baseline: &'a str,
}

impl AxisStep<'_> {
    /// The side that the axis is a setting of.
    pub fn role(&self) -> Option<Role> {
        self.axis.split('.').next()?.parse().ok()
    }
}

/// The samples of both cells at one size.
#[derive(Clone, Copy)]
pub struct SizePair<'a> {
    pub point: Point,
    pub cell: &'a Series,
    pub baseline: &'a Series,
}

impl SizePair<'_> {
    /// Whether the client makes more calls for the same work, by a log ratio of more than `floor`.
    pub fn has_more_calls(&self, floor: f64) -> bool {
        let calls = self.cell.means_from(self.baseline, &rpc::CALLS.of(Role::Client, "calls"));
        calls.map(|it| it.for_the_same_work()).is_some_and(|[from, to]| to > from * floor.exp())
    }
}

/// A test that both cells of a pair have run.
pub struct SharedTest<'a> {
    /// The cell's.
    pub workload: &'a WorkloadSummary,
    pub test: &'a str,
    pub sizes: Vec<SizePair<'a>>,
}

pub fn pairs_within<'a, S>(plan: &'a Plan<S>, summary: &'a Summary) -> Vec<Pair<'a>> {
    let pairs = plan.pairs().map(|(comparison, baseline)| {
        let [value, first] = [comparison.cell, baseline].map(|cell| plan.value_of(cell, &comparison.axis));
        Pair {
            step: Some(AxisStep { axis: &comparison.axis, value, baseline: first }),
            planned_obstacle: comparison.obstacle.as_deref(),
            ..Pair::of((plan, summary, comparison.cell), (plan, summary, baseline))
        }
    });
    pairs.collect()
}

/// The new kernel on both sides against the old one on both, as if that were an axis.
pub fn pairs_of_upgrade<'a, S>(plan: &'a Plan<S>, summary: &'a Summary) -> Vec<Pair<'a>> {
    let pair = |cells: Paired<usize>| {
        let Paired { baseline, cell: value } = cells.map(|cell| plan.value_of(cell, "client.kernel"));
        let step = Some(AxisStep { axis: BOTH_SIDES, value, baseline });
        Pair { step, ..Pair::of((plan, summary, cells.cell), (plan, summary, cells.baseline)) }
    };
    plan.upgrade_pairs().into_iter().map(pair).collect()
}

/// Each cell of the later run against the earlier run's cell with the same id.
pub fn pairs_across<'a, S>(
    earlier: (&'a Plan<S>, &'a Summary),
    later: (&'a Plan<S>, &'a Summary),
) -> Vec<Pair<'a>> {
    let twins: HashMap<&str, usize> = earlier.0.cells.iter().map(|cell| cell.id.as_str()).zip(0..).collect();
    let cells = later.0.cells.iter().enumerate();
    cells
        .filter_map(|(index, cell)| {
            Some(Pair::of((later.0, later.1, index), (earlier.0, earlier.1, *twins.get(cell.id.as_str())?)))
        })
        .collect()
}

impl<'a> Pair<'a> {
    fn of<S>(cell: (&'a Plan<S>, &'a Summary, usize), baseline: (&'a Plan<S>, &'a Summary, usize)) -> Self {
        let both = Paired { baseline, cell };
        Self {
            indexes: both.map(|(.., index)| index),
            ids: both.map(|(plan, _, index)| plan.cells[index].id.as_str()),
            cell: &cell.1.cells[cell.2],
            baseline: &baseline.1.cells[baseline.2],
            step: None,
            planned_obstacle: None,
            suspects: both.map(|(plan, ..)| &plan.suspects),
        }
    }

    /// Why the two must get no verdict: a setting in which they should differ did not take effect.
    pub fn obstacle(&self) -> Option<String> {
        let unmet = |[own, other]: [&CellSummary; 2]| {
            let differs =
                |name: &String, asked: &String| other.settings.get(name).is_none_or(|it| it.asked != *asked);
            let (name, _) =
                own.settings.iter().find(|(name, it)| it.found.is_some() && differs(name, &it.asked))?;
            Some(format!("they should differ in `{name}`, which did not take effect"))
        };
        let planned = self.planned_obstacle.map(str::to_owned);
        planned.or_else(|| unmet([self.cell, self.baseline])).or_else(|| unmet([self.baseline, self.cell]))
    }

    /// Why only their counts can be compared.
    pub fn crowding(&self) -> Option<String> {
        Crowding::obstacle(self.cell.crowding, self.baseline.crowding)
    }

    pub fn is_cut_short_by_the_host(&self) -> bool {
        self.cell.is_cut_short_by_the_host() || self.baseline.is_cut_short_by_the_host()
    }

    /// The tests that have failed in one of the two and never in the other: in fewer than so many `boots` of each, or
    /// too seldom to rule out chance. A test that fails by chance on any kernel must get the boots to show that.
    pub fn tests_to_try_again(&self, boots: usize, alpha: f64) -> impl Iterator<Item = &'a (String, String)> {
        /// A test that fails more seldom than once in so many boots is given up.
        const RAREST: usize = 8;
        let of_one = move |[own, other]: [&'a CellSummary; 2]| {
            own.incidents.iter().filter_map(move |seen| {
                let failed @ (workload, test) = seen.first.test.as_ref()?;
                let wanted =
                    if seen.may_be_chance([own, other], alpha) { RAREST * (seen.boots + 1) } else { boots };
                let is_spared = other.incidents_in(workload, test).next().is_none();
                (is_spared && (1..wanted).contains(&other.boots_of(workload, test))).then_some(failed)
            })
        };
        let both = [[self.cell, self.baseline], [self.baseline, self.cell]];
        both.into_iter().take(if self.has_failed() { 0 } else { 2 }).flat_map(of_one)
    }

    pub fn has_failed(&self) -> bool {
        self.cell.failure.is_some() || self.baseline.failure.is_some()
    }

    fn run_alike(&self, workload: &str) -> bool {
        let [before, after] =
            self.suspects.map(|all| all.get(workload).map(|it| &it.program)).before_and_after();
        before == after
    }

    /// Those in which both cells measured the same thing.
    pub fn shared_tests(&self) -> Vec<SharedTest<'a>> {
        let mut shared = Vec::new();
        let workloads =
            self.cell.workloads.iter().filter_map(|ours| Some((ours, self.baseline.workload(&ours.name)?)));
        for (ours, theirs) in
            workloads.filter(|(ours, theirs)| ours.headline == theirs.headline && self.run_alike(&ours.name))
        {
            for (test, points) in &ours.tests {
                let sizes = Vec::from_iter(points.iter().filter_map(|(point, series)| {
                    let baseline = theirs.get(test, theirs.counterpart(ours, *point))?;
                    Some(SizePair { point: *point, cell: series, baseline })
                }));
                shared.extend((!sizes.is_empty()).then_some(SharedTest { workload: ours, test, sizes }));
            }
        }
        shared
    }
}
