//! Throughput while the plugin counts, beside that without it.

use crate::sandbox::Sandbox;
use crate::{median, turns};

const TESTS: [&str; 2] = ["write", "read"];

pub fn run() {
    let sandbox =
        Sandbox::new("workloads: [iozone: {sizes: 8M, tests: [write, read]}]\nrepeats: 4\nclock: real");
    let mut ratios: [Vec<f64>; 2] = Default::default();
    for turn in 0..turns(15) {
        let mut speeds = [[0.0; 2]; 2];
        for counts in [turn % 2, 1 - turn % 2] {
            let _ = std::fs::remove_dir_all(sandbox.path("run"));
            sandbox
                .kmatrix(&format!(
                    "run m.yaml --out run --accel tcg --set profile={}",
                    ["false", "auto"][counts]
                ))
                .exits(0);
            let export = sandbox.export();
            assert_eq!(export.rows("metric=instructions.client").len(), 8 * counts);
            speeds[counts] =
                TESTS.map(|test| median(export.values(&format!("test={test} metric=throughput"))));
        }
        (0..2).for_each(|test| ratios[test].push(speeds[1][test] / speeds[0][test]));
    }
    println!("| {} turns | with ÷ without, the median | the middle half |\n|---|---|---|", turns(15));
    for (test, mut ratios) in TESTS.into_iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        let [low, high] = [1, 3].map(|quarter| ratios[quarter * ratios.len() / 4]);
        println!("| {test} | {:.3} | {low:.2} to {high:.2} |", median(ratios));
    }
}
