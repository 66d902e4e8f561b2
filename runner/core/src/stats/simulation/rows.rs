//! One pair of cells with many tests.

use super::{MAX_ROUNDS, SIZES, empty_row};
use crate::stats::judgement::{self, Judgement};
use crate::stats::noise::{MODELS, NoiseModel, NoisyHost};
use crate::stats::row::RowValues;
use crate::stats::verdict::{Thresholds, Verdict};

const ROWS: usize = 52;

fn judge(rows: &[RowValues<usize>]) -> Vec<Judgement<usize>> {
    judgement::judge(rows, &[], &Thresholds::TIME).rows
}

/// What is planted in the first row: a factor on its speed, at all its sizes or at the first.
#[derive(Clone, Copy)]
struct Plant(f64, usize);

/// Runs as `rounds: auto` does. Returns the judgements, and the round in which the first row was last run.
fn run(model: NoiseModel, seed: u64, Plant(factor, sizes): Plant) -> (Vec<Judgement<usize>>, u32) {
    let mut host = NoisyHost::new(model, seed);
    let mut rows = vec![empty_row(); ROWS];
    let (mut judgements, mut last) = (judge(&rows), 0);
    for round in 1..=MAX_ROUNDS {
        let (first, second) = (host.boot(), host.boot());
        let between_boots = if host.dice.bool() { first - second } else { second - first };
        let open: Vec<usize> = (0..ROWS).filter(|row| judgements[*row].is_open()).collect();
        // With something planted, only that row's fate is asked.
        if open.is_empty() || (sizes > 0 && open[0] != 0) {
            break;
        }
        last = round;
        for (row, size) in open.into_iter().flat_map(|row| (0..SIZES).map(move |size| (row, size))) {
            let planted = if row == 0 && size < sizes { -factor.ln() } else { 0.0 };
            rows[row]
                .sizes
                .entry(size)
                .or_default()
                .insert(round, between_boots + host.sample() - host.sample() + planted);
        }
        judgements = judge(&rows);
    }
    (judgements, last)
}

/// Prints the table, and gives its rows and the targets that are missed.
fn table(seeds: u32) -> (Vec<String>, Vec<String>) {
    println!(
        "| Model | false alarms | −20 % found | in rounds | −10 % found | −10 % `same` | +20 % found | −30 % at one size |\n|---|---|---|---|---|---|---|---|"
    );
    let (mut rows, mut misses) = (Vec::new(), Vec::new());
    for model in MODELS {
        let runs = |plant: Plant| (0..seeds).map(move |seed| run(model, seed.into(), plant));
        let share = |count: usize| count as f64 / f64::from(seeds);
        let firsts = |plant: Plant| {
            runs(plant).map(|(judgements, rounds)| (judgements[0].verdict, rounds)).collect::<Vec<_>>()
        };
        let called = |results: &[(Verdict, u32)], verdict: Verdict| {
            share(results.iter().filter(|(found, _)| *found == verdict).count())
        };

        let alarms = share(
            runs(Plant(1.0, 0))
                .filter(|(all, _)| all.iter().any(|one| one.verdict <= Verdict::Improvement))
                .count(),
        );
        let [large, small, gain, lone] =
            [Plant(0.8, SIZES), Plant(0.9, SIZES), Plant(1.2, SIZES), Plant(0.7, 1)].map(firsts);
        let rounds = large.iter().map(|(_, rounds)| f64::from(*rounds)).sum::<f64>() / f64::from(seeds);
        let [large, missed, small, gain, lone] = [
            called(&large, Verdict::Regression),
            called(&small, Verdict::Same),
            called(&small, Verdict::Regression),
            called(&gain, Verdict::Improvement),
            called(&lone, Verdict::Regression),
        ];
        let [a, b, c, d, e, f] =
            [alarms, large, small, missed, gain, lone].map(|share| format!("{:.1} %", share * 100.0));
        rows.push(format!("| {} | {a} | {b} | {rounds:.1} | {c} | {d} | {e} | {f} |", model.name));
        println!("{}", rows[rows.len() - 1]);

        let among = |names: &str| names.split(' ').any(|name| name == model.name);
        let quiet = among("Q3 L8 AR STEP OUT");
        let targets = [
            ("false alarms", alarms <= 0.02),
            ("a 20 % drop", model.name == "L15" || (large >= 0.95 && rounds <= 17.0)),
            ("a 10 % drop", !quiet || (small >= 0.88 && missed <= 0.03)),
            ("a 20 % gain", !quiet || gain >= 0.95),
            ("a drop at one size", !among("Q3 L8") || lone >= 0.80),
        ];
        misses.extend(
            targets.iter().filter(|(_, met)| !met).map(|(target, _)| format!("{}: {target}", model.name)),
        );
    }
    (rows, misses)
}

#[test]
fn few_seeds_give_exactly_these_verdicts() {
    let expected = [
        "| Q3 | 0.0 % | 100.0 % | 13.0 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| L8 | 0.0 % | 100.0 % | 13.0 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| L15 | 0.0 % | 100.0 % | 17.2 | 75.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| AR | 0.0 % | 100.0 % | 13.0 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| STEP | 0.0 % | 100.0 % | 13.2 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| OUT | 0.0 % | 100.0 % | 13.0 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| BI | 0.0 % | 100.0 % | 16.0 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
        "| UGLY | 0.0 % | 100.0 % | 13.5 | 100.0 % | 0.0 % | 100.0 % | 100.0 % |",
    ];
    assert_eq!(table(4), (expected.map(String::from).into(), Vec::new()));
}

#[test]
#[ignore = "slow: 80,000 simulated runs"]
fn verdicts_meet_their_targets_on_every_noise_model() {
    assert_eq!(table(2000).1, [""; 0]);
}
