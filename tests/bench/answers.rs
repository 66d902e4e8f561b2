//! The time until the stock matrix has its answers, beside that of another build, on a quiet host and on a busy one.

use crate::sandbox::{Finished, Sandbox, beside_hog};
use crate::{both_builds, median, seconds, turns};

/// Each build has its own copy of the stock matrix. The tests that are not judged are left out.
const ANSWERS: &str = "run ipv6 --accel tcg --set workloads.iozone.tests=[write,read]";

pub fn run() {
    let Some(builds) = both_builds() else { return };
    let sandbox = Sandbox::new("");
    let kmatrix = |build: usize, arguments: &str| Finished::of(sandbox.command_of(&builds[build], arguments));
    for build in [0, 1] {
        kmatrix(
            build,
            "run ipv6 --rounds 1 --set mount.vers=3 --set link.ip=4 --set workloads.iozone.sizes=64K",
        )
        .exits(0);
    }
    println!("| {} turns | this build | the peer | ratio |\n|---|---|---|---|", turns(3));
    for (name, is_busy) in [("a quiet host", false), ("beside two busy loops", true)] {
        let mut times: [Vec<f64>; 2] = Default::default();
        for (turn, build) in (0..turns(3)).flat_map(|turn| [(turn, turn % 2), (turn, 1 - turn % 2)]) {
            let answer = || {
                eprintln!(
                    "{}",
                    kmatrix(build, &format!("{ANSWERS} --brief --out run-{is_busy}-{build}-{turn}")).stdout
                )
            };
            times[build].push(beside_hog(is_busy, || beside_hog(is_busy, || seconds(answer))));
        }
        let [ours, theirs] = times.map(median);
        println!("| {name} | {ours:.1} s | {theirs:.1} s | {:.2} |", ours / theirs);
    }
}
