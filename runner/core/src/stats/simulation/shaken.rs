//! Runs on the simulated clock: figures that repeat closely, and some that flip between two values from boot to boot.

use super::{MAX_ROUNDS, PAIRS};
use crate::stats::judgement::{Judgements, judge};
use crate::stats::noise::{MODELS, NoisyHost};
use crate::stats::row::{self, RowValues};
use crate::stats::verdict::{SMALL_EFFECT_PENALTY, Thresholds, Verdict};

/// The standard deviations of tests between boots, in turn. They are as those of the stock suite, from its best to its worst.
const SPREADS: [f64; 10] = [0.002, 0.003, 0.005, 0.005, 0.007, 0.008, 0.01, 0.012, 0.02, 0.03];
/// How far apart the two values of a test that flips are.
const FLIP: f64 = 0.15;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    /// One, or all of [`PAIRS`].
    pairs: usize,
    tests: usize,
    /// The last so many tests flip.
    flipping: usize,
    /// Whether they flip only in the first pair.
    in_one_pair: bool,
}

const fn shape(name: &'static str, pairs: usize, tests: usize, flipping: usize, in_one_pair: bool) -> Shape {
    Shape { name, pairs, tests, flipping, in_one_pair }
}

const SHAPES: [Shape; 7] = [
    shape("1 pair, 1 test that flips", 1, 1, 1, false),
    shape("1 pair, 20 tests", 1, 20, 0, false),
    shape("1 pair, 20 tests, 2 flip", 1, 20, 2, false),
    shape("1 pair, 20 tests, all flip", 1, 20, 20, false),
    shape("8 pairs, 80 tests", 8, 80, 0, false),
    shape("8 pairs, 80 tests, 8 flip", 8, 80, 8, false),
    shape("8 pairs, 80 tests, 8 flip in one pair", 8, 80, 8, true),
];

/// Runs as `rounds: auto` does, with a `loss` in the first test of the first pair's cell. It gives the judgements, and the
/// last round in which that test's first answer was open.
fn run(shape: Shape, seed: u32, loss: f64) -> (Judgements<usize>, u32) {
    let mut host = NoisyHost::new(MODELS[0], seed.into());
    let thresholds = Thresholds {
        small_effect_penalty: (shape.pairs > 1).then_some(SMALL_EFFECT_PENALTY),
        ..Thresholds::TIME
    };
    let empty = RowValues { sizes: [(0, Default::default())].into(), thresholds, ..super::empty_row() };
    let mut rows = vec![empty; shape.pairs * shape.tests];
    let kinds = Vec::from_iter((0..rows.len()).map(|row| (row / shape.pairs, 0)));
    let each = shape.pairs.min(4);
    let questions: Vec<Vec<usize>> = Vec::from_iter(0..rows.len()).chunks(each).map(Vec::from).collect();
    let (mut judged, mut last) = (judge(&rows, &questions, &thresholds), 0);
    for round in 1..=MAX_ROUNDS {
        let open = Vec::from_iter((0..rows.len()).filter(|row| judged.answers[row / each].wants(*row)));
        if open.is_empty() {
            break;
        }
        last = if judged.answers[0].is_open() { round } else { last };
        for of_test in open.chunk_by(|a, b| a / shape.pairs == b / shape.pairs) {
            let test = of_test[0] / shape.pairs;
            let times: [f64; 8] = std::array::from_fn(|cell| {
                let flips = test >= shape.tests - shape.flipping && !shape.in_one_pair;
                let planted =
                    f64::from((test, cell) == (0, 1)) * loss + f64::from(flips && host.dice.bool()) * FLIP;
                planted + SPREADS[(test + 4) % SPREADS.len()] * host.normal()
            });
            for &row in of_test {
                let (cell, baseline) = PAIRS[row % shape.pairs];
                let flips =
                    shape.in_one_pair && row % shape.pairs == 0 && test >= shape.tests - shape.flipping;
                let [after, before] =
                    [cell, baseline].map(|it| times[it] + f64::from(flips && host.dice.bool()) * FLIP);
                rows[row].sizes.entry(0).or_default().insert(round, after - before);
            }
        }
        row::give_precision(&mut rows, &kinds, &questions, thresholds.alpha);
        judged = judge(&rows, &questions, &thresholds);
    }
    (judged, last)
}

/// Prints the table, and gives its rows and the shapes that miss a target.
fn table(seeds: u32) -> (Vec<String>, Vec<&'static str>) {
    println!(
        "| Run | false regressions | false improvements | rounds to `same` | −10 % found | in rounds |\n|---|---|---|---|---|---|"
    );
    let (mut rows, mut misses) = (Vec::new(), Vec::new());
    for shape in SHAPES {
        let [clean, planted] =
            [0.0, 0.105].map(|loss| Vec::from_iter((0..seeds).map(|seed| run(shape, seed, loss))));
        let share = |count: usize| count as f64 / f64::from(seeds);
        let [regressions, improvements] = [Verdict::Regression, Verdict::Improvement].map(|verdict| {
            share(
                clean
                    .iter()
                    .filter(|(it, _)| it.rows.iter().chain(&it.answers).any(|it| it.verdict == verdict))
                    .count(),
            )
        });
        let found =
            share(planted.iter().filter(|(it, _)| it.answers[0].verdict == Verdict::Regression).count());
        let [to_same, to_found] = [&clean, &planted].map(|runs| {
            let mut rounds = Vec::from_iter(runs.iter().map(|(_, rounds)| *rounds));
            rounds.sort_unstable();
            rounds[rounds.len() / 2]
        });
        let [a, b, c] = [regressions, improvements, found].map(|it| format!("{:.1} %", it * 100.0));
        rows.push(format!("| {} | {a} | {b} | {to_same} | {c} | {to_found} |", shape.name));
        println!("{}", rows[rows.len() - 1]);
        // A loss in a test that itself flips by more than that is not always found.
        let is_met =
            regressions.max(improvements) <= 0.02 && (found >= 0.95 || shape.flipping == shape.tests);
        misses.extend((!is_met).then_some(shape.name));
    }
    (rows, misses)
}

#[test]
fn few_seeds_give_exactly_these_verdicts_on_shaken_boots() {
    let expected = [
        "| 1 pair, 1 test that flips | 0.0 % | 0.0 % | 14 | 100.0 % | 7 |",
        "| 1 pair, 20 tests | 0.0 % | 0.0 % | 2 | 100.0 % | 4 |",
        "| 1 pair, 20 tests, 2 flip | 0.0 % | 0.0 % | 2 | 100.0 % | 4 |",
        "| 1 pair, 20 tests, all flip | 0.0 % | 0.0 % | 19 | 100.0 % | 37 |",
        "| 8 pairs, 80 tests | 0.0 % | 0.0 % | 2 | 100.0 % | 6 |",
        "| 8 pairs, 80 tests, 8 flip | 0.0 % | 0.0 % | 2 | 100.0 % | 7 |",
        "| 8 pairs, 80 tests, 8 flip in one pair | 0.0 % | 0.0 % | 2 | 100.0 % | 6 |",
    ];
    assert_eq!(table(3).0, expected);
}

#[test]
#[ignore = "slow: 28,000 simulated runs"]
fn shaken_boots_meet_their_targets_with_rows_that_flip() {
    assert_eq!(table(2000).1, [""; 0]);
}
