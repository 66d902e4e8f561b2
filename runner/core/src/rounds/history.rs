//! What a run has done so far, and from that what it does next. There is no other state, so a
//! resumed run goes on just as an unbroken one would.

use crate::analysis::{self, Summary};
use crate::matrix::{Count, Plan, Tests};
use crate::record::{Limits, Trial};
use std::collections::BTreeMap;
use std::time::Duration;

/// Where `rounds: auto` gives up.
const MAX_AUTO_ROUNDS: u32 = 40;

pub struct History {
    summary: Summary,
    spent: f64,
    pub last_batch: u32,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// Its number, and the tests that each cell needs.
    Round(u32, BTreeMap<usize, Tests>),
    Complete,
    /// Another round is wanted, would take this long, and does not fit in the budget.
    OutOfTime(Duration),
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl History {
    pub fn new(cells: usize) -> Self {
        Self { summary: Summary::empty(cells), spent: 0.0, last_batch: 0 }
    }

    pub fn add(&mut self, trial: Trial) {
        self.spent += trial.seconds;
        self.last_batch = self.last_batch.max(trial.batch);
        self.summary.add(trial);
    }

    pub fn spent(&self) -> Duration {
        duration(self.spent)
    }

    /// What a round still has to run. The first runs every test, and later ones only those that are judged.
    fn owed(&self, plan: &Plan, rounds: Count, round: u32) -> BTreeMap<usize, Tests> {
        let mut owed: BTreeMap<usize, Tests> = BTreeMap::new();
        if round == 1 || matches!(rounds, Count::Fixed(last) if round <= last) {
            let tests =
                |cell: usize| (cell, if round == 1 { plan.tests(cell) } else { plan.judged_tests(cell) });
            owed.extend((0..plan.cells.len()).map(tests).filter(|(_, tests)| !tests.is_empty()));
        } else if rounds == Count::Auto && round <= MAX_AUTO_ROUNDS {
            let findings = analysis::findings(plan, &analysis::pairs_within(plan, &self.summary), round - 1);
            for finding in findings.iter().filter(|finding| finding.wants_more()) {
                for cell in finding.pair.indexes {
                    owed.entry(cell)
                        .or_default()
                        .insert((finding.workload.to_owned(), finding.test.to_owned()));
                }
            }
        }
        owed.retain(|cell, _| {
            self.summary.cells[*cell].failure.is_none()
                && !self.summary.cells[*cell].batches.contains_key(&round)
        });
        owed
    }

    pub fn next(&self, plan: &Plan, limits: Limits) -> Next {
        let current = self
            .summary
            .cells
            .iter()
            .filter_map(|cell| cell.batches.keys().next_back())
            .max()
            .copied()
            .unwrap_or(1);
        // A round that was begun is finished, whatever the budget.
        let owed = self.owed(plan, limits.rounds, current);
        if !owed.is_empty() {
            return Next::Round(current, owed);
        }
        let owed = self.owed(plan, limits.rounds, current + 1);
        let forecast = duration(owed.keys().map(|cell| self.summary.cells[*cell].round_seconds).sum());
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
    use crate::record::{Failure, FailureKind, Sample};
    use crate::units::Span;

    /// Cell 1 is compared with cell 0, and cell 3 with cell 2.
    fn next(trials: &[Trial], rounds: Count, budget: u64) -> String {
        let plan = crate::matrix::tests::plan(
            "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip\njudge: read",
        );
        let mut history = History::new(4);
        trials.iter().for_each(|trial| history.add(trial.clone()));
        match history.next(&plan, Limits { rounds, budget: Some(Span::seconds(budget)) }) {
            Next::Round(round, cells) => format!("round {round} of {:?}", cells.keys()),
            end => format!("{end:?}"),
        }
    }

    fn round(round: u32, speeds: [f64; 4]) -> Vec<Trial> {
        let sample = |speed| Sample {
            workload: "iozone".into(),
            test: "read".into(),
            metrics: [("throughput".into(), speed)].into(),
            ..Sample::default()
        };
        (0..4)
            .map(|cell| Trial {
                cell,
                round,
                seconds: 10.0,
                repeat_seconds: 2.0,
                samples: vec![sample(speeds[cell])],
                ..Trial::default()
            })
            .collect()
    }

    #[test]
    fn first_round_is_finished_whatever_the_budget() {
        assert_eq!(next(&round(1, [1.0; 4])[..2], Count::Auto, 0), "round 1 of [2, 3]");
    }

    #[test]
    fn round_that_would_overrun_the_budget_is_not_begun() {
        let first = round(1, [1.0; 4]);
        assert_eq!(
            [next(&first, Count::Auto, 47), next(&first, Count::Auto, 48)],
            ["OutOfTime(8s)", "round 2 of [0, 1, 2, 3]"]
        );
        assert_eq!(next(&first, Count::Fixed(1), 999), "Complete");
    }

    #[test]
    fn failed_cell_ends_and_auto_spends_no_boots_on_its_partner() {
        let mut trials = round(1, [1.0; 4]);
        trials[1].failure = Some(Failure::new(FailureKind::Hang, "client", "", String::new()));
        assert_eq!(
            [next(&trials, Count::Auto, 999), next(&trials, Count::Fixed(2), 999)],
            ["round 2 of [2, 3]", "round 2 of [0, 2, 3]"]
        );
    }

    #[test]
    fn auto_spends_boots_only_on_what_is_undecided() {
        let trials: Vec<Trial> = (1..=7)
            .flat_map(|number| round(number, [1.0, 0.5, 1.0, [0.7, 1.4][number as usize % 2]]))
            .collect();
        assert_eq!(next(&trials, Count::Auto, 999), "round 8 of [2, 3]");
    }
}
