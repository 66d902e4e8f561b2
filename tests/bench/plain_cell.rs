//! A cell that asks for nothing special, from the command to its report, beside another build's.

use crate::sandbox::{Finished, Sandbox};
use crate::{both_builds, median, seconds, turns};

pub fn run() {
    let Some(builds) = both_builds() else { return };
    println!("| Median of {} turns | this build | the peer | ratio | middle half of the ratios |", turns(21));
    println!("|---|---|---|---|---|");
    for name in ["debian-6.1", "debian-6.12"] {
        let sandbox = Sandbox::new(&format!(
            "client: {{kernel: {name}}}\nserver: {{kernel: {name}}}\nworkloads: [iozone: {{sizes: 64K, tests: [write]}}]"
        ));
        let time = |build: usize| {
            seconds(|| {
                drop(Finished::of(sandbox.command_of(&builds[build], "run m.yaml --accel tcg")).exits(0))
            })
        };
        let turn = |number: usize| {
            let mut times = [0.0; 2];
            [number % 2, 1 - number % 2].into_iter().for_each(|build| times[build] = time(build));
            times
        };
        // The first turn fills each one's caches.
        let times = Vec::from_iter((0..=turns(21)).map(turn)).split_off(1);
        let [ours, theirs] = [0, 1].map(|build| median(times.iter().map(|turn| turn[build]).collect()));
        let mut ratios = Vec::from_iter(times.iter().map(|[ours, theirs]| ours / theirs));
        ratios.sort_by(f64::total_cmp);
        let [low, middle, high] = [1, 2, 3].map(|quarters| ratios[ratios.len() * quarters / 4]);
        println!("| `{name}` | {ours:.2} s | {theirs:.2} s | {middle:.2} | {low:.2} to {high:.2} |");
    }
}
