//! A judged round of the stock matrix, beside that of another build: its time, and the noise in `d`.

use crate::sandbox::{Finished, Sandbox};
use crate::{both_builds, median, seconds, turns};
use std::collections::BTreeMap;

/// Each build has its own copy of the stock matrix.
const ONE_JUDGED_ROUND: &str = "run ipv6 --rounds 1 --accel tcg --set workloads.iozone.tests=[write,read]";

/// The standard deviation from round to round, pooled over the rows.
fn spread(rows: &BTreeMap<String, Vec<f64>>) -> f64 {
    let variance = |d: &Vec<f64>| {
        let mean = d.iter().sum::<f64>() / d.len() as f64;
        d.iter().map(|d| (d - mean).powi(2)).sum::<f64>() / (d.len() - 1) as f64
    };
    (rows.values().map(variance).sum::<f64>() / rows.len() as f64).sqrt()
}

pub fn run() {
    let Some(builds) = both_builds() else { return };
    let sandbox = Sandbox::new("");
    let mut times: [Vec<f64>; 2] = Default::default();
    let mut rows: [BTreeMap<String, Vec<f64>>; 2] = Default::default();
    for turn in 0..turns(7) {
        for build in [turn % 2, 1 - turn % 2] {
            let folder = format!("run-{build}-{turn}");
            let kmatrix =
                |arguments: &str| Finished::of(sandbox.command_of(&builds[build], arguments)).exits(0);
            if turn == 0 {
                kmatrix(
                    "run ipv6 --rounds 1 --set mount.vers=3 --set link.ip=4 --set workloads.iozone.sizes=64K",
                );
            }
            times[build].push(seconds(|| drop(kmatrix(&format!("{ONE_JUDGED_ROUND} --out {folder}")))));
            for row in sandbox.comparisons(&folder, 0).iter().filter(|row| row["size"].is_null()) {
                let name = format!("{} {} {}", row["cell"], row["baseline"], row["test"]);
                rows[build].entry(name).or_default().push(row["change"].as_f64().unwrap().ln_1p());
            }
        }
    }
    let ([ours, theirs], [our_noise, their_noise]) = (times.map(median), rows.each_ref().map(spread));
    println!("| {} turns | this build | the peer | ratio |\n|---|---|---|---|", turns(7));
    println!("| median time | {ours:.1} s | {theirs:.1} s | {:.2} |", ours / theirs);
    println!(
        "| noise of d | {:.1} % | {:.1} % | {:.2} |",
        our_noise * 100.0,
        their_noise * 100.0,
        our_noise / their_noise
    );
}
