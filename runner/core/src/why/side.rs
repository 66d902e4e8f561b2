//! The work of one side in two cells, and the subsystems and functions in which it clearly differs.

use super::estimate::sort_by_change;
use super::functions::{self, FunctionChange};
use super::rates::Rates;
use super::{ComparedTest, WorkEstimate};
use crate::metric::{Divisor, Unit};
use crate::profile::subsystems::is_judged;
use crate::record::Profile;
use crate::role::Role;
use serde::Serialize;

/// Nothing is named on a side unless one subsystem has changed by this share of all the side's work.
const LEAST_FOR_A_SIDE: f64 = 0.02;
/// Then any subsystem or function that has changed by this share is.
const LEAST_FOR_A_NAME: f64 = 0.005;
const MOST_FUNCTIONS: usize = 40;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupChange {
    pub name: String,
    #[serde(flatten)]
    pub estimate: WorkEstimate,
}

#[derive(Debug, Clone, Serialize)]
pub struct SideChange {
    /// Instructions or seconds.
    pub unit: Unit,
    pub per: Divisor,
    /// Without what is `apart`.
    #[serde(flatten)]
    pub total: WorkEstimate,
    /// The fewest that any of the cells had, and whether that is enough to name anything.
    pub boots: usize,
    pub has_enough_boots: bool,
    /// Those that clearly differ.
    pub groups: Vec<GroupChange>,
    pub functions: Vec<FunctionChange>,
    /// The rest of the total.
    pub unclear: Vec<GroupChange>,
    /// The scheduler and timers, which grow with a sample's time, and user space.
    pub apart: Vec<GroupChange>,
}

impl SideChange {
    pub(super) fn of(case: &ComparedTest, role: Role) -> Option<Self> {
        let rates = Rates::of(case, role)?;
        let total = rates.by(|group| is_judged(group).then_some(())).remove(&())?;
        let [for_a_side, least] =
            [LEAST_FOR_A_SIDE, LEAST_FOR_A_NAME].map(|share| share * total.baseline.min(total.cell));
        let group = |(name, estimate): (&str, WorkEstimate)| GroupChange { name: name.to_owned(), estimate };
        let mut all = Vec::from_iter(rates.by(Some).into_iter().map(group));
        sort_by_change(&mut all, |group| &group.estimate);
        let (judged, apart): (Vec<_>, Vec<_>) = all.into_iter().partition(|group| is_judged(&group.name));

        let by_function = Vec::from_iter(rates.each().filter(|((name, _), ..)| *name != Profile::SMALL));
        let own = |group: &GroupChange| {
            Vec::from_iter(by_function.iter().filter(|((_, its), ..)| *its == group.name))
        };
        let in_group = |group: &GroupChange| {
            Vec::from_iter(own(group).into_iter().map(|((name, _), estimate, only)| FunctionChange {
                name: (*name).to_owned(),
                group: group.name.clone(),
                estimate: *estimate,
                only: *only,
            }))
        };
        // One steady function can show a change that the wander of the rest of its subsystem would hide.
        let is_clear = |group: &GroupChange, least: f64| {
            let is_most_of_it = |(_, function, _): &(_, WorkEstimate, _)| {
                function.is_clear(least)
                    && (0.5..2.0).contains(&(function.change() / group.estimate.change()))
            };
            group.estimate.is_clear(least) || own(group).into_iter().any(is_most_of_it)
        };
        let differs = judged.iter().any(|group| is_clear(group, for_a_side));
        let (groups, unclear): (Vec<_>, Vec<_>) =
            judged.into_iter().partition(|group| differs && is_clear(group, least));
        let behind = |group: &GroupChange| functions::behind(group.estimate.change(), in_group(group), least);
        let mut functions = Vec::from_iter(groups.iter().flat_map(behind));
        sort_by_change(&mut functions, |function| &function.estimate);
        functions.truncate(MOST_FUNCTIONS);
        Some(Self {
            unit: if rates.is_sampled { Unit::Seconds } else { Unit::Instructions },
            per: rates.per,
            total,
            boots: rates.boots().min().unwrap_or(0),
            has_enough_boots: WorkEstimate::can_tell(rates.boots()),
            groups,
            functions,
            unclear,
            apart,
        })
    }

    /// The sum over the subsystems that clearly differ.
    pub fn named_change(&self) -> f64 {
        self.groups.iter().map(|group| group.estimate.change()).sum()
    }

    pub fn whole_unit(&self) -> Unit {
        self.per.under(&self.unit)
    }
}
