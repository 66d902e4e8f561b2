//! What a run has done so far, and from that what it does next. There is no other state, so a
//! resumed run goes on just as an unbroken one would.

use super::reruns::reruns;
use crate::analysis::{self, Pair, Ranking, Row, Summary, Verdicts};
use crate::matrix::{Count, Plan, Tests, Until};
use crate::record::{Limits, Trial};
use crate::workload::{SuiteRequests, suite};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Where `rounds: auto` gives up.
const MAX_AUTO_ROUNDS: u32 = 40;
/// Once this share of its budget is used, a check runs its leads first on the simulated clock too. A few short rounds
/// settle those, and one more of all that is open may not fit.
const HURRIES_FROM: f64 = 2.0 / 3.0;
/// A lead that so many values have not settled is likely to flip between two figures, and keeps nothing else waiting.
const STUBBORN_FROM: usize = 6;
/// The share of a trial's time that is taken to go into its boot and set-up, however few tests it runs.
const SHARE_OF_THE_BOOT: f64 = 0.3;

pub struct PastRounds {
    summary: Summary,
    /// Seconds, by the round that took them. What came before the first is under zero, as the sweep is.
    spent: BTreeMap<u32, f64>,
    pub last_batch: u32,
    /// The cells that have run the tests that are not judged.
    swept: BTreeSet<usize>,
    /// The cells that the host had cut short, until they have been booted again.
    revived: BTreeSet<usize>,
    /// The judged tests that failed in each cell's latest round, or were left out for one that did.
    failed: BTreeMap<usize, Tests>,
    /// How many judged tests each cell's latest round had.
    tests_run: BTreeMap<usize, usize>,
}

/// The cells of a round, each with the tests that it needs.
type Owed = BTreeMap<usize, Tests>;

#[derive(Debug, PartialEq)]
pub enum Next {
    /// Its number is [`Trial::SWEEP`] once only the tests that are not judged are left.
    Round(u32, Owed),
    Complete,
    /// Another round is wanted, would take this long, and does not fit in the budget.
    OutOfTime(Duration),
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn has_fresh_lead(leads: &[&Row]) -> bool {
    leads.iter().any(|row| row.judgement.pool.d.len() < STUBBORN_FROM)
}

impl PastRounds {
    #[cfg(test)]
    pub fn new<S>(plan: &Plan<S>) -> Self {
        Self::with(Summary::empty(plan.cells.len(), &plan.metrics))
    }

    /// `summary` has no trial yet.
    pub fn with(summary: Summary) -> Self {
        Self {
            summary,
            spent: BTreeMap::new(),
            last_batch: 0,
            swept: BTreeSet::new(),
            revived: BTreeSet::new(),
            failed: BTreeMap::new(),
            tests_run: BTreeMap::new(),
        }
    }

    pub fn add<S>(&mut self, plan: &Plan<S>, trial: Trial) {
        *self.spent.entry(trial.round).or_default() += trial.seconds;
        self.last_batch = self.last_batch.max(trial.batch);
        let is_sweep = trial.round == Trial::SWEEP
            || trial.samples.iter().any(|sample| !plan.judges(&sample.workload, &sample.test));
        self.swept.extend((is_sweep && trial.failure.is_none()).then_some(trial.cell));
        self.revived.remove(&trial.cell);
        if trial.round != Trial::SWEEP {
            let failed = trial.samples.iter().filter(|it| {
                it.metrics.is_empty() && it.suite.is_none() && plan.judges(&it.workload, &it.test)
            });
            self.failed.insert(trial.cell, failed.map(|it| (it.workload.clone(), it.test.clone())).collect());
            let tests = trial.samples.iter().map(|it| (&it.workload, &it.test));
            let judged = BTreeSet::from_iter(tests.filter(|(workload, test)| plan.judges(workload, test)));
            self.tests_run.insert(trial.cell, judged.len());
        }
        self.summary.add(trial);
    }

    /// Gives another try to the cells whose failure was the host's, and says how many there are.
    pub fn revive(&mut self) -> usize {
        let cells = self.summary.cells.iter_mut().zip(0..);
        self.revived.extend(cells.filter_map(|(cell, index)| cell.clear_host_failure().then_some(index)));
        self.revived.len()
    }

    /// For time that went into no trial.
    pub fn charge(&mut self, seconds: f64) {
        *self.spent.entry(0).or_default() += seconds;
    }

    pub fn spent(&self) -> Duration {
        duration(self.spent.values().sum())
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn is_alive(&self, cell: usize) -> bool {
        self.summary.cells[cell].failure.is_none()
    }

    fn sweep_of(&self, plan: &Plan, cell: usize) -> Tests {
        if self.swept.contains(&cell) { Tests::new() } else { plan.unjudged_tests(cell) }
    }

    /// The cells that have had fewer whole rounds than this, and those that they are compared with.
    fn short_of(&self, plan: &Plan, rounds: u32) -> BTreeSet<usize> {
        let is_short = |cell: &usize| {
            let boots = self.summary.cells[*cell].boots.range(1..);
            self.is_alive(*cell)
                && boots.clone().any(|(_, boot)| boot.is_lost)
                && boots.filter(|(_, boot)| !boot.is_lost).count() < rounds as usize
        };
        with_partners(plan, &(0..plan.cells.len()).filter(is_short).collect())
    }

    /// The cases that each cell runs in this round, where that is not all of a suite.
    pub fn suite_requests(&self, plan: &Plan, rounds: Count, round: u32) -> BTreeMap<usize, SuiteRequests> {
        match (rounds, round) {
            (Count::Auto, 2..=MAX_AUTO_ROUNDS) => reruns(plan, &self.summary, round - 1),
            _ => BTreeMap::new(),
        }
    }

    /// What a round still has to run. The sweep shares the boots of the last round, where that is known ahead, or
    /// of the first, where there are no answers to wait for.
    fn owed(&self, plan: &Plan, Limits { rounds, budget, .. }: Limits, round: u32) -> Owed {
        let least = match rounds {
            Count::Fixed(last) => last,
            Count::Auto if plan.until == Until::Leads => analysis::SCREENING_ROUNDS,
            Count::Auto => 1,
        };
        let cells = if round <= least { (0..plan.cells.len()).collect() } else { self.short_of(plan, least) };
        let mut owed: Owed = cells.into_iter().map(|cell| (cell, plan.judged_tests(cell))).collect();
        if rounds == Count::Auto {
            // A suite runs whole only once.
            owed.iter_mut().for_each(|(cell, tests)| {
                tests.retain(|(name, _)| self.summary.cells[*cell].suite(name).is_none())
            });
        }
        for (cell, requests) in self.suite_requests(plan, rounds, round) {
            owed.entry(cell)
                .or_default()
                .extend(requests.into_keys().map(|name| (name, suite::TEST.to_owned())));
        }
        if rounds == Count::Fixed(round) || plan.pairs().next().is_none() {
            owed.iter_mut().for_each(|(cell, tests)| tests.extend(self.sweep_of(plan, *cell)));
        }
        if rounds == Count::Auto && (least + 1..=MAX_AUTO_ROUNDS).contains(&round) {
            let pairs = analysis::pairs_within(plan, &self.summary);
            let mut want = |pair: &Pair, test: (String, String)| {
                for cell in pair.indexes.before_and_after() {
                    owed.entry(cell).or_default().insert(test.clone());
                }
            };
            let verdicts = Verdicts::of(plan, &pairs, round - 1);
            let spent_before: f64 = self.spent.range(..round).map(|(_, seconds)| seconds).sum();
            let is_late = budget.is_some_and(|it| spent_before > HURRIES_FROM * it.0.as_secs_f64());
            let upgrade = Verdicts::of_upgrade(plan, &self.summary, round - 1);
            // A check that follows leads spends no round on a gain of the upgrade.
            let is_wanted = |row: &&Row| {
                plan.until != Until::Leads || row.judgement.estimates().any(|it| it.typical() > 0.0)
            };
            let wanted = |until: Until| {
                let of_upgrade = upgrade.wanted(until).into_iter().filter(is_wanted);
                Vec::from_iter(verdicts.wanted(until).into_iter().chain(of_upgrade))
            };
            let urgent = (is_late && plan.until == Until::Leads).then(|| wanted(Until::Leads));
            let rows = urgent.filter(|rows| has_fresh_lead(rows)).unwrap_or_else(|| wanted(plan.waits_for()));
            for Row { subject, .. } in rows {
                want(&subject.pair, (subject.workload.to_owned(), subject.test.to_owned()));
            }
            let boots = plan.thresholds.fewest_rounds(1) as usize;
            for pair in &pairs {
                pair.tests_to_try_again(boots, plan.thresholds.alpha / pairs.len() as f64)
                    .for_each(|test| want(pair, test.clone()));
            }
            if plan.until == Until::Best {
                let ranking = Ranking::of(plan, &self.summary, round - 1);
                owed.extend(ranking.wanted().map(|cell| (cell, plan.judged_tests(cell))));
            }
        }
        owed.retain(|cell, tests| {
            !tests.is_empty() && self.is_alive(*cell) && !self.summary.cells[*cell].boots.contains_key(&round)
        });
        // A boot that is made anyway tries them again, since one failure may have been chance.
        owed.iter_mut()
            .for_each(|(cell, tests)| tests.extend(self.failed.get(cell).into_iter().flatten().cloned()));
        owed
    }

    /// How long the sweep will take, if its samples go as fast as the judged ones did.
    fn sweep_seconds(&self, plan: &Plan, sweep: &Owed) -> f64 {
        let of_cell = |(&cell, tests): (&usize, &Tests)| {
            let steps = |wanted: &dyn Fn(&str, &str) -> bool| {
                crate::schedule::steps(plan, &plan.cells[cell].settings, wanted).len() as f64
            };
            let unjudged = steps(&|workload, test| tests.contains(&(workload.to_owned(), test.to_owned())));
            let judged = steps(&|workload, test| plan.judges(workload, test));
            self.summary.cells[cell].round_seconds * unjudged / judged.max(1.0)
        };
        sweep.iter().map(of_cell).sum()
    }

    /// How long a cell's next trial will take. A round of the few tests that are still open is far shorter than the last.
    fn trial_seconds(&self, cell: usize, tests: &Tests) -> f64 {
        let share =
            self.tests_run.get(&cell).map_or(1.0, |last| (tests.len() as f64 / *last as f64).min(1.0));
        self.summary.cells[cell].round_seconds * (1.0 - (1.0 - SHARE_OF_THE_BOOT) * (1.0 - share))
    }

    /// Whether a check could give no verdict yet, or would leave out a loss that a few more rounds may confirm.
    fn is_too_early_to_end(&self, plan: &Plan, current: u32) -> bool {
        if current < analysis::SCREENING_ROUNDS {
            return true;
        }
        let verdicts = Verdicts::of(plan, &analysis::pairs_within(plan, &self.summary), current);
        !verdicts.is_decided(Until::Leads) && has_fresh_lead(&verdicts.wanted(Until::Leads))
    }

    /// What follows the round that is now complete, leaving the sweep aside. `reserved` is kept from the budget.
    fn after(&self, plan: &Plan, limits: Limits, current: u32, reserved: f64) -> Next {
        let owed = self.owed(plan, limits, current + 1);
        let forecast = duration(owed.iter().map(|(cell, tests)| self.trial_seconds(*cell, tests)).sum());
        let end = self.spent() + forecast + duration(reserved);
        let fits = limits.budget.is_none_or(|budget| {
            end <= budget.0
                || limits.allows_overtime && end <= budget.0 * 2 && self.is_too_early_to_end(plan, current)
        });
        match owed.is_empty() {
            true => Next::Complete,
            false if fits || owed.keys().any(|cell| self.revived.contains(cell)) => {
                Next::Round(current + 1, owed)
            }
            false => Next::OutOfTime(forecast),
        }
    }

    pub fn next(&self, plan: &Plan, limits: Limits) -> Next {
        // A round that was begun is finished, whatever the budget. A revived cell waits for its partners.
        let current = self.summary.rounds().max(1);
        let mut owed = self.owed(plan, limits, current);
        if !self.revived.is_empty() {
            let waiting = with_partners(plan, &self.revived);
            owed.retain(|cell, _| !waiting.contains(cell) || self.summary.cells[*cell].boots.is_empty());
        }
        if !owed.is_empty() {
            return Next::Round(current, owed);
        }
        let alive = (0..plan.cells.len()).filter(|cell| self.is_alive(*cell));
        let mut sweep: Owed = alive.map(|cell| (cell, self.sweep_of(plan, cell))).collect();
        sweep.retain(|_, tests| !tests.is_empty());
        // Answers can be had within a short budget, so they get all of it.
        let reserved = if plan.until == Until::Cells { self.sweep_seconds(plan, &sweep) } else { 0.0 };
        match self.after(plan, limits, current, reserved) {
            Next::Complete | Next::OutOfTime(_) if !sweep.is_empty() => Next::Round(Trial::SWEEP, sweep),
            next => next,
        }
    }
}

fn with_partners(plan: &Plan, cells: &BTreeSet<usize>) -> BTreeSet<usize> {
    let pairs = plan.pairs().map(|(comparison, baseline)| [comparison.cell, baseline]);
    pairs.filter(|pair| pair.iter().any(|cell| cells.contains(cell))).flatten().chain(cells.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Failure, FailureKind, Sample};
    use crate::units::Span;

    /// Cell 1 is compared with cell 0, and cell 3 with cell 2.
    fn plan(tests: &str, more: &str) -> Plan {
        crate::matrix::tests::plan(&format!(
            "matrix: {{mount.vers: [3, 4.2], link.ip: [4, 6]}}\ncompare: link.ip\njudge: read\nrepeats: 1\n\
             workloads: [iozone: {{sizes: 64K, tests: {tests}}}]\n{more}"
        ))
    }

    fn history(plan: &Plan, trials: &[Trial]) -> PastRounds {
        let mut history = PastRounds::new(plan);
        trials.iter().for_each(|trial| history.add(plan, trial.clone()));
        history
    }

    fn said(plan: &Plan, history: &PastRounds, rounds: Count, budget: u64) -> String {
        match history.next(plan, Limits::firm(rounds, Some(Span::seconds(budget)))) {
            Next::Round(round, cells) => {
                let has = |test: &str| cells.values().flatten().any(|(_, its)| its == test);
                let sweep = if has("write") {
                    [", all sweep", " and the sweep"][usize::from(has("read"))]
                } else {
                    ""
                };
                format!("round {round} of {:?}{sweep}", cells.keys())
            }
            end => format!("{end:?}"),
        }
    }

    fn next(trials: &[Trial], rounds: Count, budget: u64) -> String {
        let plan = plan("read", "");
        said(&plan, &history(&plan, trials), rounds, budget)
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
    fn round_of_the_few_open_tests_is_begun_where_a_whole_one_would_not_fit() {
        let plan =
            crate::matrix::tests::plan("matrix: {link.ip: [4, 6]}\ncompare: link.ip\nclock: simulated");
        let mut trials = [round(1, [1.0; 4]), round(2, [1.0; 4])].map(|all| all[..2].to_vec()).concat();
        for trial in &mut trials {
            let sample = |(_, test): (String, String)| {
                let speed = if (trial.cell, &*test) == (1, "read") { 0.5 } else { 1.0 };
                Sample { test, metrics: [("throughput".into(), speed)].into(), ..trial.samples[0].clone() }
            };
            trial.samples = plan.judged_tests(0).into_iter().map(sample).collect();
        }
        // The two rounds took 40 s, and a third of all thirteen tests would take 4 s.
        let next = [41, 42].map(|budget| said(&plan, &history(&plan, &trials), Count::Auto, budget));
        assert!(next[0].starts_with("OutOfTime(1.4") && next[1] == "round 3 of [0, 1]", "{next:?}");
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
    fn test_that_failed_in_every_cell_ends_none_and_is_tried_in_the_next_round() {
        let plan = crate::matrix::tests::plan(
            "matrix: {link.ip: [4, 6]}\ncompare: link.ip\nworkloads: [iozone: {sizes: 64K, tests: [write, read]}]",
        );
        let steps = crate::schedule::steps(&plan, &plan.cells[0].settings, &|_, test| test == "write");
        let failure = Failure::new(FailureKind::Error, "client", "", "EIO".into());
        let mut trials = round(1, [1.0; 4])[..2].to_vec();
        for trial in &mut trials {
            trial.samples.push(crate::sample::failed(
                steps.last().unwrap(),
                failure.clone(),
                crate::matrix::Measure::Time,
            ));
        }
        let Next::Round(2, owed) = history(&plan, &trials).next(&plan, Limits::firm(Count::Auto, None))
        else {
            panic!()
        };
        let both = Tests::from(["read", "write"].map(|test| ("iozone".to_owned(), test.to_owned())));
        assert_eq!(owed, [(0, both.clone()), (1, both)].into());
    }

    #[test]
    fn auto_spends_boots_only_on_what_is_undecided() {
        let trials: Vec<Trial> = (1..=7)
            .flat_map(|number| round(number, [1.0, 0.5, 1.0, [0.7, 1.4][number as usize % 2]]))
            .collect();
        assert_eq!(next(&trials, Count::Auto, 999), "round 8 of [2, 3]");
    }

    #[test]
    fn check_with_little_time_left_runs_only_what_looks_worse_and_that_round_is_then_complete() {
        let plan = plan("read", "until: leads\nclock: simulated");
        // Cell 1 is far slower than its baseline, and cell 3 is too noisy to be cleared.
        let mut trials = [round(1, [1.0, 0.5, 1.0, 0.9]), round(2, [1.0, 0.5, 1.0, 1.1])].concat();
        let next = |trials: &[Trial], budget| said(&plan, &history(&plan, trials), Count::Auto, budget);
        assert_eq!([next(&trials, 999), next(&trials, 85)], ["round 3 of [0, 1, 2, 3]", "round 3 of [0, 1]"]);
        trials.extend(round(3, [1.0, 0.5, 1.0, 1.0]).into_iter().take(2));
        assert!(next(&trials, 85).starts_with("OutOfTime"), "{}", next(&trials, 85));
    }

    #[test]
    fn overtime_is_for_the_second_round_and_for_what_looks_worse_up_to_twice_the_budget() {
        let plan = plan("read", "until: leads\nclock: simulated");
        let goes_on = |trials: &[Trial], budget| {
            let firm = Limits::firm(Count::Auto, Some(Span::seconds(budget)));
            [firm, Limits { allows_overtime: true, ..firm }]
                .map(|limits| matches!(history(&plan, trials).next(&plan, limits), Next::Round(..)))
        };
        // A first round took 40 s, and a second is expected to take 8 s.
        let first = round(1, [1.0; 4]);
        assert_eq!([goes_on(&first, 24), goes_on(&first, 23)], [[false, true], [false, false]]);
        // Cell 3 is too noisy to be cleared, which is worth no overtime.
        let with = |speed| [round(1, [1.0, speed, 1.0, 0.9]), round(2, [1.0, speed, 1.0, 1.1])].concat();
        assert_eq!([0.5, 1.0, 2.0].map(|speed| goes_on(&with(speed), 60)[1]), [true, false, false]);
    }

    #[test]
    fn run_that_waits_for_answers_stops_before_its_pairs_are_decided() {
        let trials: Vec<Trial> = (1..=3).flat_map(|number| round(number, [1.0; 4])).collect();
        for (until, next) in [("until: answers", "Complete"), ("until: cells", "round 4 of [0, 1, 2, 3]")] {
            let plan = plan("read", until);
            assert_eq!(said(&plan, &history(&plan, &trials), Count::Auto, 999), next);
        }
    }

    #[test]
    fn sweep_comes_last_and_has_its_time_kept_for_it_and_runs_whatever_the_budget() {
        let (plan, first) = (plan("[write, read]", ""), round(1, [1.0; 4]));
        let swept = Vec::from_iter(first.iter().map(|trial| Trial {
            round: 0,
            samples: Vec::new(),
            ..trial.clone()
        }));
        for (trials, rounds, budget, next) in [
            (&[][..], Count::Auto, 999, "round 1 of [0, 1, 2, 3]"),
            (&[], Count::Fixed(1), 999, "round 1 of [0, 1, 2, 3] and the sweep"),
            (&[], Count::Fixed(2), 999, "round 1 of [0, 1, 2, 3]"),
            (&first, Count::Fixed(2), 999, "round 2 of [0, 1, 2, 3] and the sweep"),
            (&first, Count::Auto, 56, "round 2 of [0, 1, 2, 3]"),
            (&first, Count::Auto, 55, "round 0 of [0, 1, 2, 3], all sweep"),
            (&first, Count::Fixed(9), 0, "round 0 of [0, 1, 2, 3], all sweep"),
            (&[first.clone(), swept.clone()].concat(), Count::Auto, 87, "OutOfTime(8s)"),
            (&[first.clone(), swept.clone()].concat(), Count::Fixed(2), 999, "round 2 of [0, 1, 2, 3]"),
        ] {
            assert_eq!(said(&plan, &history(&plan, trials), rounds, budget), next);
        }
    }

    #[test]
    fn answers_get_the_whole_budget_and_the_sweep_follows() {
        let plan = plan("[write, read]", "until: answers");
        let history = history(&plan, &round(1, [1.0; 4]));
        assert_eq!(said(&plan, &history, Count::Auto, 48), "round 2 of [0, 1, 2, 3]");
        assert_eq!(said(&plan, &history, Count::Auto, 47), "round 0 of [0, 1, 2, 3], all sweep");
    }

    #[test]
    fn resuming_revives_a_cell_that_the_host_lost_in_a_round_with_its_partner_and_not_one_that_hung() {
        let (plan, mut trials) = (plan("read", ""), round(1, [1.0; 4]));
        for (cell, kind) in [(1, FailureKind::Machine), (3, FailureKind::Hang)] {
            trials[cell].failure = Some(Failure::new(kind, "client", "", String::new()));
            trials[cell].samples.clear();
        }
        let mut history = history(&plan, &trials);
        assert_eq!(said(&plan, &history, Count::Auto, 999), "Complete");
        assert_eq!(history.revive(), 1);
        for rounds in [Count::Auto, Count::Fixed(1)] {
            assert_eq!(said(&plan, &history, rounds, 0), "round 2 of [0, 1]");
        }
        round(2, [1.0; 4]).into_iter().take(2).for_each(|trial| history.add(&plan, trial));
        assert_eq!(said(&plan, &history, Count::Fixed(1), 999), "Complete");
        assert!(history.summary().cells[1].failure.is_none());
    }

    /// The tests that a check runs next, late in its budget. All rounds have `write`, whose speeds with a new client
    /// are given, and the first two have `read`.
    fn tests_of_a_late_check(writes: &[f64], reads: [f64; 4]) -> BTreeSet<String> {
        let axes =
            "matrix: {client.kernel: [debian-6.1, debian-6.12], server.kernel: [debian-6.1, debian-6.12]}";
        let text = format!("{axes}\nworkloads: [iozone: {{sizes: 64K, tests: [write, read]}}]\nuntil: leads");
        let plan =
            Plan { asks_upgrade: true, ..crate::matrix::tests::plan(&format!("{text}\nclock: simulated")) };
        let mut trials = Vec::new();
        for (number, write) in (1..).zip(writes) {
            for (mut trial, of_read) in
                round(number, [1.0, 1.0, *write, 1.0]).into_iter().zip(round(number, reads))
            {
                trial.samples[0].test = "write".into();
                trial.samples.extend(of_read.samples.into_iter().filter(|_| number <= 2));
                trials.push(trial);
            }
        }
        let limits = Limits::firm(Count::Auto, Some(Span::seconds(1)));
        let owed = history(&plan, &trials).owed(&plan, limits, u32::try_from(writes.len()).unwrap() + 1);
        owed.into_values().flatten().map(|(_, test)| test).collect()
    }

    #[test]
    fn late_check_follows_a_loss_of_the_upgrade_beside_its_other_leads() {
        assert_eq!(
            Vec::from_iter(tests_of_a_late_check(&[0.5, 0.5], [1.0, 0.96, 0.96, 0.92])),
            ["read", "write"]
        );
    }

    #[test]
    fn lead_that_does_not_settle_stops_keeping_the_others_waiting() {
        let (flips, reads) = ([0.5, 0.5, 1.0, 0.5, 1.0, 0.5], [1.0, 1.0, 1.2, 1.0]);
        assert_eq!(Vec::from_iter(tests_of_a_late_check(&flips[..2], reads)), ["write"]);
        assert_eq!(Vec::from_iter(tests_of_a_late_check(&flips, reads)), ["read", "write"]);
    }
}
