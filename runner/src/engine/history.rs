//! What a run has done so far, and from that what it does next. There is no other state, so a
//! resumed run goes on just as an unbroken one would.

use crate::matrix::{Count, Plan};
use crate::store::{Limits, Trial};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Where `rounds: auto` gives up.
const MAX_AUTO_ROUNDS: u32 = 40;

#[derive(Default)]
pub struct History {
    /// By round: the cells that have had their trial.
    finished: BTreeMap<u32, BTreeSet<usize>>,
    failed: BTreeSet<usize>,
    /// By cell: how long its next trial should take.
    forecast: BTreeMap<usize, f64>,
    spent: f64,
    pub last_batch: u32,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Round(u32, BTreeSet<usize>),
    Complete,
    /// Another round is wanted, would take this long, and does not fit in the budget.
    OutOfTime(Duration),
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl History {
    pub fn add(&mut self, trial: &Trial) {
        self.finished.entry(trial.round).or_default().insert(trial.cell);
        self.failed.extend(trial.failure.as_ref().map(|_| trial.cell));
        self.forecast.insert(trial.cell, trial.repeat_seconds);
        self.spent += trial.seconds;
        self.last_batch = self.last_batch.max(trial.batch);
    }

    pub fn spent(&self) -> Duration {
        duration(self.spent)
    }

    /// The cells that a round still has to run.
    fn owed(&self, plan: &Plan, rounds: Count, round: u32) -> BTreeSet<usize> {
        let alive = |cell: &usize| !self.failed.contains(cell);
        let judged = |cell: &usize| !crate::trial::steps(plan, &plan.cells[*cell].settings, false).is_empty();
        let cells: Vec<usize> = match rounds {
            _ if round == 1 => (0..plan.cells.len()).collect(),
            Count::Fixed(last) if round <= last => (0..plan.cells.len()).filter(judged).collect(),
            Count::Auto if round <= MAX_AUTO_ROUNDS => {
                let pairs = plan.pairs().map(|(comparison, baseline)| [comparison.cell, baseline]);
                pairs.filter(|pair| pair.iter().all(|cell| alive(cell) && judged(cell))).flatten().collect()
            }
            _ => Vec::new(),
        };
        let done = self.finished.get(&round);
        cells.into_iter().filter(|cell| alive(cell) && done.is_none_or(|done| !done.contains(cell))).collect()
    }

    pub fn next(&self, plan: &Plan, limits: Limits) -> Next {
        let current = self.finished.keys().next_back().copied().unwrap_or(1);
        // A round that was begun is finished, whatever the budget.
        let owed = self.owed(plan, limits.rounds, current);
        if !owed.is_empty() {
            return Next::Round(current, owed);
        }
        let owed = self.owed(plan, limits.rounds, current + 1);
        let forecast = duration(owed.iter().filter_map(|cell| self.forecast.get(cell)).sum());
        match limits.budget {
            _ if owed.is_empty() => Next::Complete,
            Some(budget) if self.spent() + forecast > budget.0 => Next::OutOfTime(forecast),
            _ => Next::Round(current + 1, owed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Failure, FailureKind};
    use crate::units::Span;

    /// Cell 1 is compared with cell 0, and cell 3 with cell 2.
    fn next(trials: &[Trial], rounds: Count, budget: u64) -> Next {
        let plan =
            crate::matrix::tests::plan("matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip");
        let mut history = History::default();
        trials.iter().for_each(|trial| history.add(trial));
        history.next(&plan, Limits { rounds, budget: Some(Span::seconds(budget)) })
    }

    fn first_round() -> Vec<Trial> {
        (0..4)
            .map(|cell| Trial { cell, round: 1, seconds: 10.0, repeat_seconds: 2.0, ..Trial::default() })
            .collect()
    }

    #[test]
    fn first_round_is_finished_whatever_the_budget() {
        assert_eq!(next(&first_round()[..2], Count::Auto, 0), Next::Round(1, [2, 3].into()));
    }

    #[test]
    fn round_that_would_overrun_the_budget_is_not_begun() {
        assert_eq!(next(&first_round(), Count::Auto, 47), Next::OutOfTime(Duration::from_secs(8)));
        assert_eq!(next(&first_round(), Count::Auto, 48), Next::Round(2, [0, 1, 2, 3].into()));
        assert_eq!(next(&first_round(), Count::Fixed(1), 999), Next::Complete);
    }

    #[test]
    fn failed_cell_ends_and_auto_spends_no_boots_on_its_partner() {
        let mut trials = first_round();
        let (node, during, title) = Default::default();
        trials[1].failure =
            Some(Failure { kind: FailureKind::Hang, node, during, title, excerpt: Vec::new() });
        assert_eq!(next(&trials, Count::Auto, 999), Next::Round(2, [2, 3].into()));
        assert_eq!(next(&trials, Count::Fixed(2), 999), Next::Round(2, [0, 2, 3].into()));
    }
}
