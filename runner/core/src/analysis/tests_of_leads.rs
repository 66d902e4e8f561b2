//! Whole runs under `until: leads`, on made-up trials.

use super::*;
use crate::matrix::Plan;
use crate::record::{Limits, Sample, Trial};
use crate::rounds::{Next, PastRounds};
use crate::stats::noise::{MODELS, NoisyHost};
use crate::stats::verdict::Verdict;
use std::collections::BTreeMap;

/// Cells 1 and 3 have the new kernel, and cells 2 and 3 have v4.2.
fn plan() -> Plan {
    crate::matrix::tests::plan(
        "matrix: {mount.vers: [3, 4.2], client.kernel: [debian-6.1, debian-6.12]}\nuntil: leads\nrepeats: 1\n\
         metrics: [throughput, rate, rpc.client.calls, instructions.client]\nthresholds: {fine_floor: 5%}\n\
         workloads: [iozone: {sizes: 1M, tests: [write, rewrite, read, reread]}]",
    )
}

struct Ended {
    /// As `test metric`.
    regressions: Vec<String>,
    /// By test and cell.
    boots: BTreeMap<(String, usize), u32>,
    is_decided: bool,
}

/// `planted` gives the factors on the speed and on the instructions, and the calls, of a round, a cell and a test.
fn run(planted: impl Fn(u32, usize, &str) -> [f64; 3]) -> Ended {
    let (plan, mut host, mut boots) = (plan(), NoisyHost::new(MODELS[0], 3), BTreeMap::new());
    let mut history = PastRounds::new(&plan);
    while let Next::Round(round, owed) = history.next(&plan, Limits::firm(plan.rounds, None)) {
        for (cell, tests) in owed {
            let sample = |(workload, test): (String, String)| {
                *boots.entry((test.clone(), cell)).or_default() += 1;
                let [speed, work, calls] = planted(round, cell, &test);
                let speed = speed * host.sample().exp();
                let figures = [
                    ("throughput", speed),
                    ("rate", speed),
                    ("rpc.client.calls", calls),
                    ("instructions.client", work * (host.sample() / 4.0).exp()),
                ];
                Sample {
                    workload,
                    test,
                    metrics: figures.map(|(name, it)| (name.into(), it)).into(),
                    ..Sample::default()
                }
            };
            history.add(
                &plan,
                Trial { cell, round, samples: tests.into_iter().map(sample).collect(), ..Trial::default() },
            );
        }
    }
    let verdicts = Verdicts::of(&plan, &pairs_within(&plan, history.summary()), u32::MAX);
    let regressions =
        verdicts.answers.iter().filter(|answer| answer.judgement.verdict == Verdict::Regression);
    let name = |answer: &Answer| {
        let subject = &verdicts.rows[answer.rows[0]].subject;
        format!("{} {}", subject.test, subject.figure.metric)
    };
    Ended { regressions: regressions.map(name).collect(), boots, is_decided: verdicts.is_decided(plan.until) }
}

const USUAL: [f64; 3] = [1.0, 1.0, 20.0];

#[test]
fn run_in_which_nothing_stands_out_ends_after_its_two_rounds() {
    let ended = run(|_, _, _| USUAL);
    assert!(ended.regressions.is_empty() && ended.is_decided);
    assert_eq!(Vec::from_iter(ended.boots.into_values()), [2; 16]);
}

#[test]
fn only_the_test_that_looks_worse_goes_on_and_its_time_is_judged_once() {
    let ended = run(|_, cell, test| if cell % 2 == 1 && test == "read" { [0.6, 1.3, 20.0] } else { USUAL });
    assert_eq!(ended.regressions, ["read throughput", "read instructions.client"]);
    assert!(
        ended.boots.iter().all(|((test, _), boots)| (*boots > 2) == (test == "read")),
        "{:?}",
        ended.boots
    );
}

#[test]
fn calls_that_differ_in_one_pair_are_followed_there_and_decided_by_repeating() {
    let ended = run(|_, cell, test| if cell == 3 && test == "read" { [1.0, 1.0, 400.0] } else { USUAL });
    assert_eq!(ended.regressions, ["read rpc.client.calls"]);
    // Eight counts at an alpha of 5 % need log₄(160) boots.
    assert_eq!(ended.boots[&("read".into(), 3)], 4);
}

#[test]
fn count_that_repeats_twice_by_chance_is_no_regression() {
    let ended = run(|round, cell, _| if cell == 3 && round <= 2 { [1.0, 1.0, 22.0] } else { USUAL });
    assert_eq!(ended.regressions, [""; 0]);
}

#[test]
fn calls_and_instructions_under_the_fine_floor_are_no_regression() {
    let ended = run(|_, cell, _| if cell % 2 == 1 { [1.0, 1.025, 103.0] } else { [1.0, 1.0, 100.0] });
    assert_eq!(ended.regressions, [""; 0]);
}

#[test]
fn pair_that_looks_far_worse_than_its_regression_is_followed_and_then_stands_for_it() {
    let plan = crate::matrix::tests::plan(
        "matrix: {mount.vers: [3, 4.0, 4.1, 4.2], client.kernel: [debian-6.1, debian-6.12]}\nuntil: leads\n\
         clock: simulated\nmetrics: [rpc.client.calls]\nworkloads: [iozone: {sizes: 1M, tests: [read]}]",
    );
    let mut history = PastRounds::new(&plan);
    let mut after = |rounds: std::ops::RangeInclusive<u32>| {
        for (round, cell) in rounds.flat_map(|round| (0..8).map(move |cell| (round, cell))) {
            let calls = [5.0, 6.0, 5.0, 6.0, 5.0, 6.0, 5.0, if round == 1 { 6.0 } else { 905.0 }][cell];
            let metrics = [("throughput".into(), 1.0), ("rpc.client.calls".into(), calls)].into();
            let sample =
                Sample { workload: "iozone".into(), test: "read".into(), metrics, ..Sample::default() };
            history.add(&plan, Trial { cell, round, samples: vec![sample], ..Trial::default() });
        }
        let verdicts = Verdicts::of(&plan, &pairs_within(&plan, history.summary()), u32::MAX);
        let effect = verdicts.basis(&verdicts.answers[0]).effect();
        let followed = verdicts.wanted(plan.until).into_iter().map(|row| row.subject.pair.indexes.cell);
        (effect.verdict, effect.to, Vec::from_iter(followed))
    };
    assert_eq!(after(1..=2), (Verdict::Regression, Some(6.0), vec![7]));
    assert_eq!(after(3..=29), (Verdict::Regression, Some(874.0), vec![]));
}
