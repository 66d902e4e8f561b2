//! A year of quiet nights, and a creep, on each model of a noisy host. A night has ten minutes, one test and one
//! sample a boot, which is the least that a matrix can have and gives the most false alarms.

use super::world::{Patch, World};
use crate::record::watch::NightStatus;
use crate::stats::noise::{MODELS, NoiseModel};

const CREEP: Patch = Patch::Scales([0.97; 2]);
const A_WEEK: u32 = 7;
/// A creep that is not caught by then counts as caught on this night.
const LAST_NIGHT: u32 = 28;

fn pinned(model: NoiseModel, seed: u32) -> World {
    let mut world = World::new(model, seed.into(), "[read]");
    world.night();
    world
}

/// The false alerts, and the nights that ended undecided.
fn quiet_nights(model: NoiseModel, seed: u32, nights: u32) -> [u32; 2] {
    let (mut world, mut counts) = (pinned(model, seed), [0; 2]);
    for _ in 0..nights {
        world.add_harmless(1);
        let status = world.night().unwrap().status;
        counts[0] += u32::from(status == NightStatus::Regression);
        counts[1] += u32::from(status == NightStatus::Undecided);
    }
    counts
}

fn night_that_catches_a_creep(model: NoiseModel, seed: u32) -> u32 {
    let mut world = pinned(model, seed);
    let is_caught = |_: &u32| {
        world.commit("creep", CREEP);
        world.night().unwrap().status == NightStatus::Regression
    };
    (1..LAST_NIGHT).find(is_caught).unwrap_or(LAST_NIGHT)
}

/// The table's row, and whether it meets the targets.
fn row(model: NoiseModel, seeds: u32, nights: u32) -> (String, bool) {
    let mean = |sum: u32| f64::from(sum) / f64::from(seeds);
    let years = Vec::from_iter((0..seeds).map(|seed| quiet_nights(model, seed, nights)));
    let [alerts, undecided] = [0, 1].map(|kind| mean(years.iter().map(|year| year[kind]).sum()));
    let creeps = Vec::from_iter((0..seeds).map(|seed| night_that_catches_a_creep(model, seed)));
    let (night, in_a_week) =
        (mean(creeps.iter().sum()), mean(creeps.iter().map(|it| u32::from(*it <= A_WEEK)).sum()));
    let undecided = 100.0 * undecided / f64::from(nights);
    let text = format!(
        "| {} | {alerts:.2} | {undecided:.1} % | {night:.1} | {:.1} % |",
        model.name,
        100.0 * in_a_week
    );
    (text, alerts <= 2.0 * f64::from(nights) / 365.0 && night <= f64::from(A_WEEK))
}

fn check(models: &[NoiseModel], seeds: u32, nights: u32) {
    let rows = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(models.iter().map(|model| scope.spawn(move || row(*model, seeds, nights))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    println!(
        "| Model | false alerts | quiet nights undecided | creep caught on night | within a week |\n|---|---|---|---|---|"
    );
    rows.iter().for_each(|(text, _)| println!("{text}"));
    assert!(rows.iter().all(|(_, is_met)| *is_met));
}

#[test]
fn few_seeds_raise_no_false_alert_and_catch_a_creep_as_it_passes_the_floor() {
    for (model, seed) in MODELS[..2].iter().flat_map(|model| [(*model, 0), (*model, 1)]) {
        assert_eq!(quiet_nights(model, seed, 10), [0, 0], "{}, seed {seed}", model.name);
    }
    let nights = [0, 1].map(|model| [0, 1].map(|seed| night_that_catches_a_creep(MODELS[model], seed)));
    assert_eq!(nights, [[2, 3], [2, 3]]);
}

#[test]
#[ignore = "slow: 1,600 simulated years"]
fn watch_meets_its_targets_on_every_noise_model() {
    check(&MODELS, 200, 365);
}
