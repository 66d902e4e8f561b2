//! Benchmarks: kmatrix beside a peer, in the same run. They print figures and pass no judgement.
//! An argument picks those whose names contain it.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod answers;
mod builds;
#[path = "../e2e/history.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod history;
mod layout;
mod link;
mod peers;
mod plain_cell;
mod plugin;
#[path = "../sandbox/mod.rs"]
mod sandbox;
mod scale;
mod turnaround;

use std::path::PathBuf;

fn main() {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let benchmarks = [
        ("builds", builds::run as fn()),
        ("iozone", peers::iozone),
        ("fio", peers::fio),
        ("sweep", peers::sweep),
        ("layout", layout::run),
        ("turnaround", turnaround::run),
        ("answers", answers::run),
        ("plain-cell", plain_cell::run),
        ("plugin", plugin::run),
        ("iperf3", link::iperf3),
        ("backends", link::backends),
        ("scale", scale::run),
    ];
    assert!(benchmarks.iter().any(|(name, _)| name.contains(&only)), "no benchmark has `{only}` in its name");
    for (name, benchmark) in benchmarks {
        if name.contains(&only) {
            println!("\n## {name}\n");
            benchmark();
        }
    }
}

fn turns(usual: usize) -> usize {
    std::env::var("TURNS").map_or(usual, |turns| turns.parse().unwrap())
}

/// This build's program, and the one that `PEER` names.
fn both_builds() -> Option<[PathBuf; 2]> {
    let Some(peer) = std::env::var_os("PEER") else {
        println!("Skipped: set PEER to the path of another build of kmatrix.");
        return None;
    };
    Some([env!("CARGO_BIN_EXE_kmatrix").into(), peer.into()])
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = std::time::Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
