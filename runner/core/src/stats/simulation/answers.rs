//! A matrix like the stock one: eight cells on three axes, two of them compared.

use super::{MAX_ROUNDS, PAIRS, SIZES, empty_row};
use crate::stats::judgement::{Judgement, Judgements, judge};
use crate::stats::noise::{MODELS, NoiseModel, NoisyHost};
use crate::stats::row::RowValues;
use crate::stats::verdict::{SMALL_EFFECT_PENALTY, Thresholds, Verdict};

const CELLS: usize = 8;

/// The factor on a cell's speed at one size.
type Plant = fn(usize, usize) -> f64;

fn when(holds: bool, factor: f64) -> f64 {
    if holds { factor } else { 1.0 }
}

const NOTHING: Plant = |_, _| 1.0;
const A_FIFTH: Plant = |cell, _| when(cell % 2 == 1, 0.8);
/// Each is seen on the first axis: at one size, in one pair, at one size of one pair, and that beside a gain.
const HALVINGS: [Plant; 4] = [
    |cell, size| when(cell % 2 == 1 && size == 0, 0.5),
    |cell, _| when(cell == 7, 0.5),
    |cell, size| when(cell == 7 && size == 0, 0.5),
    |cell, size| if cell == 7 && size == 0 { 0.5 } else { when(cell % 2 == 1, 1.25) },
];

#[derive(Clone, Copy)]
struct Matrix {
    tests: usize,
    until_answers: bool,
    /// It is in every test.
    plant: Plant,
}

/// Runs as `rounds: auto` does. Returns the judgements, and the last round in which the first answer was open.
fn run(model: NoiseModel, seed: u32, matrix: Matrix) -> (Judgements<usize>, u32) {
    let mut host = NoisyHost::new(model, seed.into());
    let thresholds = Thresholds { small_effect_penalty: Some(SMALL_EFFECT_PENALTY), ..Thresholds::TIME };
    let mut rows = vec![RowValues { thresholds, ..empty_row() }; PAIRS.len() * matrix.tests];
    let questions: Vec<Vec<usize>> = Vec::from_iter(0..rows.len()).chunks(4).map(Vec::from).collect();
    let (mut judged, mut last) = (judge(&rows, &questions, &thresholds), 0);
    for round in 1..=MAX_ROUNDS {
        let is_open = |row: &usize| match matrix.until_answers {
            true => judged.answers[row / 4].wants(*row),
            false => judged.rows[*row].is_open(),
        };
        let open: Vec<usize> = (0..rows.len()).filter(is_open).collect();
        if open.is_empty() {
            break;
        }
        last = if judged.answers[0].is_open() { round } else { last };
        let mut boots = [(); CELLS].map(|()| host.boot());
        host.dice.shuffle(&mut boots);
        for of_test in open.chunk_by(|a, b| a / PAIRS.len() == b / PAIRS.len()) {
            for size in 0..SIZES {
                let speeds: [f64; CELLS] =
                    std::array::from_fn(|cell| boots[cell] + host.sample() + (matrix.plant)(cell, size).ln());
                for &row in of_test {
                    let (cell, baseline) = PAIRS[row % PAIRS.len()];
                    rows[row].sizes.entry(size).or_default().insert(round, speeds[baseline] - speeds[cell]);
                }
            }
        }
        judged = judge(&rows, &questions, &thresholds);
    }
    (judged, last)
}

fn raises_an_alarm(judgement: &Judgement<usize>) -> bool {
    judgement.verdict.is_a_difference()
        || judgement.parts.iter().any(|part| part.estimate.verdict.is_a_difference())
}

fn false_alarms(model: NoiseModel, seeds: u32, tests: usize, until_answers: bool) -> f64 {
    let runs = (0..seeds).map(|seed| run(model, seed, Matrix { tests, until_answers, plant: NOTHING }).0);
    let alarms = runs.filter(|judged| judged.rows.iter().chain(&judged.answers).any(raises_an_alarm));
    alarms.count() as f64 / f64::from(seeds)
}

fn median_rounds(model: NoiseModel, seeds: u32, plant: Plant) -> u32 {
    let matrix = Matrix { tests: 2, until_answers: true, plant };
    let mut rounds = Vec::from_iter((0..seeds).map(|seed| run(model, seed, matrix).1));
    rounds.sort_unstable();
    rounds[rounds.len() / 2]
}

/// Of the answers that have a halving in them: the share that end as the same or better, and as a regression.
fn fate_of(plant: Plant, model: NoiseModel, seeds: u32, tests: usize) -> [f64; 2] {
    let matrix = Matrix { tests, until_answers: true, plant };
    let runs = (0..seeds.div_ceil(u32::try_from(tests).unwrap())).map(|seed| run(model, seed, matrix).0);
    let verdicts =
        Vec::from_iter(runs.flat_map(|judged| judged.answers.into_iter().step_by(2)).map(|it| it.verdict));
    let share = |kinds: &[Verdict]| {
        verdicts.iter().filter(|verdict| kinds.contains(verdict)).count() as f64 / verdicts.len() as f64
    };
    [share(&[Verdict::Same, Verdict::Improvement]), share(&[Verdict::Regression])]
}

/// Prints the table, and gives its rows and the targets that are missed.
fn table(seeds: u32, numbers_of_tests: &[usize]) -> (Vec<String>, Vec<String>) {
    println!(
        "| Model | false alarms, until answers | until cells | rounds to `same` | to −20 % | halving hidden | found |"
    );
    println!("|---|---|---|---|---|---|---|");
    let (mut rows, mut misses) = (Vec::new(), Vec::new());
    for model in MODELS {
        let [of_answers, of_cells] = [true, false].map(|until_answers| {
            let each = numbers_of_tests.iter().map(|tests| false_alarms(model, seeds, *tests, until_answers));
            each.fold(0.0, f64::max)
        });
        let fates =
            numbers_of_tests.iter().flat_map(|tests| HALVINGS.map(|it| fate_of(it, model, seeds, *tests)));
        let [hidden, found] = fates.fold([0.0, 1.0], |worst, it| [it[0].max(worst[0]), it[1].min(worst[1])]);
        let [to_same, to_drop] = [NOTHING, A_FIFTH].map(|plant| median_rounds(model, seeds, plant));
        let [a, b, c, d] = [of_answers, of_cells, hidden, found].map(|it| format!("{:.1} %", it * 100.0));
        rows.push(format!("| {} | {a} | {b} | {to_same} | {to_drop} | {c} | {d} |", model.name));
        println!("{}", rows[rows.len() - 1]);
        let targets = [
            ("false alarms", of_answers.max(of_cells) <= 0.02),
            ("a halving is hidden", hidden <= 0.01),
            ("a halving is not found", found >= 0.80),
        ];
        misses.extend(
            targets.iter().filter(|(_, met)| !met).map(|(target, _)| format!("{}: {target}", model.name)),
        );
    }
    (rows, misses)
}

#[test]
fn few_seeds_give_exactly_these_answers() {
    let expected = [
        "| Q3 | 0.0 % | 0.0 % | 2 | 3 | 0.0 % | 100.0 % |",
        "| L8 | 0.0 % | 0.0 % | 2 | 3 | 0.0 % | 100.0 % |",
        "| L15 | 0.0 % | 0.0 % | 7 | 4 | 0.0 % | 100.0 % |",
        "| AR | 0.0 % | 0.0 % | 2 | 3 | 0.0 % | 100.0 % |",
        "| STEP | 0.0 % | 0.0 % | 2 | 3 | 0.0 % | 100.0 % |",
        "| OUT | 0.0 % | 0.0 % | 3 | 3 | 0.0 % | 100.0 % |",
        "| BI | 0.0 % | 0.0 % | 9 | 4 | 0.0 % | 100.0 % |",
        "| UGLY | 0.0 % | 0.0 % | 7 | 5 | 0.0 % | 100.0 % |",
    ];
    assert_eq!(table(4, &[2]), (expected.map(String::from).into(), Vec::new()));
}

#[test]
#[ignore = "slow: 200,000 simulated runs"]
fn answers_meet_their_targets_on_every_noise_model() {
    assert_eq!(table(2000, &[1, 2, 13]).1, [""; 0]);
}
