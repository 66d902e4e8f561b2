//! Whole runs of made-up suites, through the real rounds and the real judge.

use super::{Next, PastRounds};
use crate::analysis::cases::{CaseChange, CaseVerdict};
use crate::matrix::Count;
use crate::outcome::{Outcome, RunStatus};
use crate::record::{
    CaseOutcome, CaseResult, EarlyEnd, EndPlace, Failure, FailureKind, Limits, SuiteRun, Trial, WHOLE_SUITE,
};
use crate::{sample, schedule};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Does {
    Pass,
    Fail,
    Skip,
    Vanish,
    Crash,
}

/// One run of one case.
#[derive(Clone, Copy)]
struct Occasion {
    case: usize,
    is_new: bool,
    is_whole: bool,
    round: u32,
    /// From 0 to 1: the first is drawn for each run, and the second for each case in each boot.
    luck: [f64; 2],
}

struct Model<F> {
    cases: usize,
    does: F,
    heeds_cases: bool,
    /// Whether it tells its results only at the end.
    is_junit: bool,
}

struct Judgement {
    status: RunStatus,
    /// Of the cases that are not the same.
    cases: BTreeMap<String, (CaseVerdict, Option<CaseChange>)>,
    rounds: u32,
    findings: Vec<String>,
}

fn tap<F: Fn(Occasion) -> Does>(cases: usize, does: F) -> Model<F> {
    Model { cases, does, heeds_cases: true, is_junit: false }
}

impl<F: Fn(Occasion) -> Does> Model<F> {
    fn run_once(
        &self,
        asked: &[String],
        occasion: Occasion,
        boot: u64,
        random: &mut fastrand::Rng,
    ) -> SuiteRun {
        let wanted = Vec::from_iter(asked.iter().map(|name| name.parse::<usize>().unwrap()));
        let mut run = SuiteRun { asked: asked.to_vec(), ..SuiteRun::default() };
        let is_whole = asked.is_empty() || !self.heeds_cases;
        for case in (0..self.cases).filter(|case| is_whole || wanted.contains(case)) {
            let luck = [random.f64(), fastrand::Rng::with_seed(boot.wrapping_add(case as u64)).f64()];
            let outcome = match (self.does)(Occasion { case, is_whole, luck, ..occasion }) {
                Does::Pass => CaseOutcome::Passed,
                Does::Fail => CaseOutcome::Failed,
                Does::Skip => CaseOutcome::Skipped,
                Does::Vanish => continue,
                Does::Crash => {
                    run.cases.retain(|_| !self.is_junit);
                    let last = run.cases.last().map(|it| it.name.clone());
                    let place = if self.is_junit { EndPlace::Anywhere } else { EndPlace::After(last) };
                    let failure = Failure::new(FailureKind::Vanished, "server", "suite", "gone".into());
                    run.ending = Some(EarlyEnd { failure, place, unreached: Vec::new() });
                    break;
                }
            };
            run.cases.push(CaseResult { name: case.to_string(), outcome, output: String::new() });
        }
        let count = run.cases.len();
        run.cases.retain(|it| asked.is_empty() || asked.contains(&it.name));
        SuiteRun { ran_others: run.cases.len() < count, ..run }
    }

    fn judged(&self, seed: u64) -> Judgement {
        let plan = crate::matrix::tests::plan(
            "matrix: {server.kernel: [debian-6.1, debian-6.12]}\nworkloads: [suite: {run: x}]",
        );
        let (mut history, mut random) = (PastRounds::new(&plan), fastrand::Rng::with_seed(seed));
        while let Next::Round(round, owed) = history.next(&plan, Limits::firm(Count::Auto, None)) {
            let requests = history.suite_requests(&plan, Count::Auto, round);
            for cell in owed.into_keys() {
                let steps = schedule::steps(&plan, &plan.cells[cell].settings, &|_, _| true);
                let steps = schedule::with_requests(steps, &requests.get(&cell).cloned().unwrap_or_default());
                let occasion = Occasion { case: 0, is_new: cell == 1, is_whole: true, round, luck: [0.0; 2] };
                let boot = random.u64(..);
                let samples = steps
                    .iter()
                    .map(|it| sample::of_suite(it, self.run_once(&it.asked, occasion, boot, &mut random)));
                history.add(&plan, Trial { cell, round, samples: samples.collect(), ..Trial::default() });
            }
        }
        let outcome = Outcome::of_trials(&plan, history.summary());
        let told = outcome.cases.iter().filter(|it| it.verdict != CaseVerdict::Same);
        Judgement {
            status: outcome.status,
            cases: told.map(|it| (it.name.to_owned(), (it.verdict, it.change))).collect(),
            rounds: history.summary().rounds(),
            findings: outcome
                .findings
                .iter()
                .map(|it| format!("{} {}", it.kind(), it.symptoms.len()))
                .collect(),
        }
    }
}

impl Judgement {
    fn told(&self) -> String {
        let told = |(name, (verdict, change)): (&String, &(CaseVerdict, Option<CaseChange>))| match change {
            Some(change) => format!("{name} {change:?}"),
            None => format!("{name} {verdict}"),
        };
        format!("{:?}: {}", self.status, Vec::from_iter(self.cases.iter().map(told)).join(", "))
    }
}

fn fails_if(holds: bool) -> Does {
    if holds { Does::Fail } else { Does::Pass }
}

#[test]
fn each_kind_of_case_gets_its_verdict_and_only_a_new_failure_fails_the_run() {
    let does = |it: Occasion| match it.case {
        1 => Does::Fail,
        2 => fails_if(!it.is_new),
        3 => fails_if(it.round == 1 + u32::from(it.is_new)),
        4 if it.is_new => Does::Skip,
        5 => fails_if(it.is_new),
        _ => Does::Pass,
    };
    let all = tap(6, does).judged(1);
    assert_eq!(all.told(), "Regression: 1 known, 2 fixed, 3 flaky, 4 NewlySkipped, 5 regression");
    assert_eq!((all.rounds, &all.findings[..]), (8, &["fails 1".to_owned()][..]));
    assert_eq!(tap(5, does).judged(1).status, RunStatus::Clear);
    let alike = tap(2, does).judged(1);
    assert_eq!((alike.told(), alike.rounds), ("Clear: 1 known".into(), 1));
}

#[test]
fn case_that_vanishes_leaves_the_run_undecided() {
    let judged = tap(3, |it| if it.is_new && it.case == 1 { Does::Vanish } else { Does::Pass }).judged(1);
    assert_eq!((judged.told(), judged.rounds), ("Undecided: 1 Vanished".into(), 2));
}

#[test]
fn case_that_fails_only_among_the_others_is_a_regression() {
    assert_eq!(
        tap(3, |it| fails_if(it.is_new && it.is_whole && it.case == 2)).judged(1).told(),
        "Regression: 2 regression"
    );
}

#[test]
fn case_that_the_suite_cannot_run_alone_gets_the_whole_suite_again() {
    let does = |it: Occasion| if it.is_whole { fails_if(it.is_new && it.case == 2) } else { Does::Vanish };
    assert_eq!(tap(3, does).judged(1).told(), "Regression: 2 regression");
}

#[test]
fn crashes_are_put_down_to_their_cases_and_the_cases_behind_them_are_judged() {
    let does = |it: Occasion| match it.case {
        0 | 7 if it.is_new => Does::Crash,
        9 => fails_if(it.is_new),
        _ => Does::Pass,
    };
    let all = "Regression: 0 regression, 7 regression, 9 regression";
    assert_eq!(tap(10, does).judged(1).told(), all);
    assert_eq!(tap(10, does).judged(1).findings, ["crash 1", "crash 1", "fails 1"]);
    assert_eq!(Model { is_junit: true, ..tap(10, does) }.judged(1).told(), all);
    assert_eq!(
        Model { heeds_cases: false, ..tap(3, does) }.judged(1).told(),
        "Regression: 0 regression, 1 Unreached, 2 Unreached"
    );
}

#[test]
fn suite_that_crashes_both_kernels_and_has_no_list_fails_its_cells() {
    let judged = tap(3, |it| if it.case == 1 { Does::Crash } else { Does::Pass }).judged(1);
    assert_eq!(judged.told(), format!("Failed: {WHOLE_SUITE} known"));
}

#[test]
fn many_new_failures_are_one_finding() {
    assert_eq!(tap(300, |it| fails_if(it.is_new)).judged(1).findings, ["fails 300"]);
}

/// The false alarms in so many runs of 1,000 cases, of which 20 fail by chance on both kernels.
fn false_alarms(runs: u64, by_boot: bool) -> usize {
    let does = |it: Occasion| {
        fails_if(it.case < 20 && it.luck[usize::from(by_boot)] < [0.01, 0.05, 0.2, 0.5][it.case % 4])
    };
    (0..runs).filter(|seed| tap(1000, does).judged(*seed).status != RunStatus::Clear).count()
}

/// In how many such runs a further case is found, which has failed once and goes on to fail one time in five.
fn finds(runs: u64) -> usize {
    let does = |it: Occasion| match it.case {
        ..20 => fails_if(it.luck[0] < [0.01, 0.05, 0.2, 0.5][it.case % 4]),
        20 => fails_if(it.is_new && (it.round == 1 || it.luck[0] < 0.2)),
        _ => Does::Pass,
    };
    (0..runs).filter(|seed| tap(1000, does).judged(*seed).cases["20"].0 == CaseVerdict::Regression).count()
}

#[test]
fn flaky_cases_raise_no_alarm_and_hide_no_rare_failure() {
    assert_eq!([false_alarms(5, false), false_alarms(5, true), finds(5)], [0, 0, 5]);
}

#[test]
#[ignore = "slow: 3,000 simulated runs"]
fn cases_meet_their_targets_among_flaky_ones() {
    let (by_run, by_boot, found) = (false_alarms(1000, false), false_alarms(1000, true), finds(1000));
    println!("In 1,000 runs each: {by_run} and {by_boot} false alarms, and {found} finds");
    assert!(by_run <= 20 && by_boot <= 20 && found >= 900);
}
