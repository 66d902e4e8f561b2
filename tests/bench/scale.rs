//! The runner's own memory, and how each command that boots nothing grows with their input.

use crate::sandbox::{Sandbox, repository, sh};
use crate::{median, turns};
use std::io::Write;
use std::time::{Duration, Instant};

/// Seconds, and the process's own peak memory in MB.
fn watch(sandbox: &Sandbox, arguments: &str) -> [f64; 2] {
    let (start, run, mut peak) = (Instant::now(), sandbox.start(arguments), 0.0);
    let high_water = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).ok()?;
        status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()
    };
    // The line goes when the process ends.
    while let Some(kib) = high_water() {
        peak = kib * 1024e-6;
        std::thread::sleep((start.elapsed() / 200).max(Duration::from_micros(200)));
    }
    let seconds = start.elapsed().as_secs_f64();
    let finished = run.finish();
    // A comparison may show a regression.
    assert!(matches!(finished.code, Some(0 | 1)), "{finished:?}");
    [seconds, peak]
}

/// The medians for a tenth and for the whole, which take turns. The tenth is the mean of ten runs, so that both
/// meet as much of the host's noise.
fn tenth_and_whole(whole: usize, measure: impl Fn(usize) -> [f64; 2]) -> [[f64; 2]; 2] {
    let tenth = || {
        let runs: Vec<[f64; 2]> = (0..10).map(|_| measure(whole / 10)).collect();
        [0, 1].map(|kind| runs.iter().map(|run| run[kind] / 10.0).sum())
    };
    let all: Vec<[[f64; 2]; 2]> = (0..turns(3)).map(|_| [tenth(), measure(whole)]).collect();
    [0, 1].map(|size| [0, 1].map(|kind| median(all.iter().map(|turn| turn[size][kind]).collect())))
}

fn print_growth(what: &str, [small, large]: [[f64; 2]; 2]) {
    let growth = |kind: usize| large[kind] / small[kind];
    println!(
        "| {what} | {:.2} s, {:.0} MB | {:.2} s, {:.0} MB | {:.1} ×, {:.1} × |",
        small[0],
        small[1],
        large[0],
        large[1],
        growth(0),
        growth(1)
    );
}

pub fn run() {
    let sandbox =
        Sandbox::new("workloads: [iozone: {}]\nmatrix: {mount.vers: [3, 4.2]}\ncompare: mount.vers");
    println!(
        "The runner's peak memory in a round of two cells: {:.0} MB\n",
        watch(&sandbox, "run m.yaml --out run")[1]
    );
    println!("| | a tenth | whole | growth in time and memory |\n|---|---|---|---|");

    let plan = |cells: usize| {
        let axis = |from: usize, count: usize| format!("{:?}", (from..from + count).collect::<Vec<_>>());
        let axes = format!("server.threads: {}, link.mtu: {}", axis(1, 100), axis(1500, cells / 100));
        sandbox.write(
            "wide.yaml",
            format!("extends: base.yaml\nmatrix: {{{axes}}}\ncompare: [server.threads, link.mtu]"),
        );
        watch(&sandbox, "plan wide.yaml")
    };
    print_growth("`plan` of 10,000 cells", tenth_and_whole(10_000, plan));

    of_a_run(&sandbox);
    of_imports(&sandbox);
}

fn of_a_run(sandbox: &Sandbox) {
    let (first, samples) =
        (sandbox.read("run/trials.jsonl"), sandbox.export().rows("metric=throughput").len());
    let fill = |wanted: usize| {
        let mut file =
            std::io::BufWriter::new(std::fs::File::create(sandbox.path("run/trials.jsonl")).unwrap());
        for round in 1..=wanted.div_ceil(samples) {
            let renumbered = first.replace("\"round\":1,", &format!("\"round\":{round},"));
            assert!(round == 1 || renumbered != first);
            file.write_all(renumbered.as_bytes()).unwrap();
        }
        file.flush().unwrap();
    };
    let commands = [
        "export run",
        "compare run",
        "why run",
        "report run --out report.html",
        "report run --format junit",
        "trend run",
    ];
    let usual = commands.map(|command| (command, 30_000));
    for (command, samples) in usual.into_iter().chain([("report run --out report.html", 1_000_000)]) {
        let measure = |wanted: usize| {
            fill(wanted);
            watch(sandbox, command)
        };
        print_growth(&format!("`{command}`, {samples} samples"), tenth_and_whole(samples, measure));
    }
}

fn of_imports(sandbox: &Sandbox) {
    for tool in ["iozone", "fio", "fio-text", "bonnie", "dd", "counts", "nfsiostat"] {
        let sample = std::fs::read_to_string(repository().join("fuzz/seeds/import").join(tool)).unwrap();
        let import = |copies: usize| {
            sandbox.write("results.txt", format!("{sample}\n").repeat(copies));
            sh(&sandbox.path(""), "rm -rf imported");
            watch(sandbox, "import results.txt --out imported")
        };
        print_growth(&format!("`import` of 500 copies of {tool}"), tenth_and_whole(500, import));
    }
    let mut random = fastrand::Rng::with_seed(1);
    sandbox.write("binary", Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(20_000_000)));
    let refuse = || crate::seconds(|| drop(sandbox.kmatrix("import binary --out refused").exits(2)));
    println!(
        "\nA binary file of 20 MB is refused in {:.2} s.",
        median((0..turns(3)).map(|_| refuse()).collect())
    );
}
