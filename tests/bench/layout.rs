//! How far apart builds are that differ only in where their code lies. A bisection must not take that for a change.

use crate::history::{HARMLESS, History};
use crate::sandbox::Sandbox;

/// Commits before [`HARMLESS`]. Each of those adds a function that is never called.
const BUILDS: [u32; 4] = [16, 10, 5, 0];

pub fn run() {
    let sandbox = Sandbox::new("");
    let folder = History::get(&sandbox).folder;
    let kernel = |back: u32| format!("  k{back}: {{git: '{}', ref: {HARMLESS}~{back}}}\n", folder.display());
    let (kernels, names) = (BUILDS.map(kernel).concat(), BUILDS.map(|back| format!("k{back}")).join(", "));
    sandbox.write(
        "m.yaml",
        format!("kernels:\n{kernels}server: {{kernel: k16}}\nmatrix: {{client.kernel: [{names}]}}\nworkloads: [iozone: {{sizes: 1M, tests: [read]}}]"),
    );
    println!("| Three builds against a fourth | change | interval |\n|---|---|---|");
    for (measure, metric, rounds, repeats) in [("cost", "cost.client", 6, 8), ("time", "throughput", 24, 12)]
    {
        sandbox
            .kmatrix(&format!(
                "run m.yaml --out {measure} --rounds {rounds} --set measure={measure} --set repeats={repeats}"
            ))
            .exits(0);
        for line in sandbox.comparisons(measure, 0).iter().filter(|line| line["metric"] == metric) {
            let [change, low, high] = [&line["change"], &line["interval"][0], &line["interval"][1]]
                .map(|value| value.as_f64().unwrap() * 100.0);
            println!("| {metric}, {rounds} rounds | {change:+.2} % | {low:+.2} to {high:+.2} % |");
        }
    }
}
