//! The simulated clock: its arithmetic, how well it repeats, and when a run gets it.

use crate::history::{History, dawdle};
use crate::sandbox::{Row, Sandbox, beside_hog, qemu};
use serde_json::Value;
use std::collections::BTreeMap;

#[track_caller]
fn assert_within(share: f64, found: f64, expected: f64) {
    println!("{found} where {expected} is expected");
    assert!((found / expected - 1.0).abs() <= share, "{found} is not {expected}");
}

#[test]
fn links_carry_what_tcp_can_at_their_rates_and_a_delay_is_added_to_each_call() {
    let sandbox = Sandbox::new(
        "mount: {vers: 3}\nworkloads:\n- tcp-stream: {tests: send, duration: 300ms}\n\
         - iozone: {sizes: 256K, record: 4K, direct: true, tests: random-read}\n\
         matrix: {link: [{rate: 100Mbit}, {rate: 1Gbit}, {rate: 1Gbit, delay: 1ms}]}",
    );
    sandbox.run().exits(0).says("on the simulated clock");
    let export = sandbox.export();
    assert!(export.0.iter().all(|row| row["clock"] == "simulated" && row["valid"] == "true"));
    let by_cell = |filter: &str| {
        let rows = export.rows(filter);
        let cells = sandbox.header()["plan"]["cells"].as_array().unwrap().clone();
        let value = |cell: Value| {
            rows.iter().find(|row| cell["id"] == row["cell"]).unwrap()["value"].parse::<f64>().unwrap()
        };
        <[f64; 3]>::try_from(Vec::from_iter(cells.into_iter().map(value))).unwrap()
    };
    // Each frame takes 1538 bytes of the wire, and has 1448 of data.
    let [slow, fast, _] = by_cell("test=send metric=throughput");
    assert_within(0.03, slow, 1e8 / 8.0 * 1448.0 / 1538.0);
    assert_within(0.03, fast, 1e9 / 8.0 * 1448.0 / 1538.0);
    let ([_, near, far], [.., calls]) =
        (by_cell("test=random-read metric=elapsed"), by_cell("test=random-read metric=rpc.client.calls"));
    assert_within(0.03, far - near, calls * 0.001);
}

#[test]
fn idle_time_is_skipped_and_a_disk_keeps_to_its_limit() {
    // Without the skipping, this sleep would be a hang.
    let sandbox = Sandbox::new(
        "server: {export: ext4, disk: {bandwidth: 2M}}\ntimeout: {stall: 20s}\nworkloads:\n\
         - command: {run: 'touch file; sleep 600', warm_up: false}\n- iozone: {sizes: 8M, tests: write}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_within(0.001, export.value("workload=command metric=elapsed valid=true"), 600.0);
    assert_within(0.03, export.value("test=write metric=throughput valid=true"), 2.0 * 1024.0 * 1024.0);
}

#[test]
fn run_that_cannot_have_the_simulated_clock_says_why_and_one_that_asks_for_it_is_refused() {
    let mut sandbox = Sandbox::new("workloads: [iozone: {sizes: 64K, tests: read}]");
    sandbox.kmatrix("run m.yaml --out simulated").exits(0);
    let two_cpus = sandbox.kmatrix("run m.yaml --out run --set client.cpus=2").exits(0);
    two_cpus.says("on the real clock (it cannot be simulated for a guest with several CPUs)");
    assert_eq!(sandbox.export().rows("metric=throughput clock=real valid=true").len(), 1);
    sandbox.kmatrix("compare run simulated --across-hosts").exits(2).says("cannot be compared");
    let asked = sandbox.kmatrix("plan m.yaml --set client.cpus=2 --set clock=simulated").exits(2);
    asked.says("the clock cannot be simulated for a guest with several CPUs");

    // This QEMU takes two nanoseconds for an instruction.
    sandbox.write_program("qemu", &format!("#!/bin/bash\nexec '{}' \"${{@/shift=0/shift=1}}\"\n", qemu()));
    sandbox.set_path("KMATRIX_QEMU", &sandbox.path("qemu"));
    sandbox
        .kmatrix("run m.yaml --out refused --set clock=simulated")
        .exits(4)
        .says("50,000 instructions took 100");
}

#[test]
#[ignore = "slow: the stock suite, ten times on two versions"]
fn every_stock_test_repeats_and_a_busy_host_moves_none() {
    let sandbox = Sandbox::alone("");
    let run = "run regressions --set client.kernel=debian-6.12 --set server.kernel=debian-6.12 --set server.export=ext4";
    sandbox.kmatrix(&format!("{run} --out run --rounds 5")).exits(0);
    beside_hog(true, || beside_hog(true, || sandbox.kmatrix("run --resume run --rounds 10").exits(0)));
    let (export, mut speeds) = (sandbox.export(), BTreeMap::<String, [Vec<f64>; 10]>::new());
    let is_headline =
        |row: &&Row| row["metric"] == "rate" || ["streaming", "direct"].contains(&&*row["workload"]);
    for row in
        export.rows("metric=throughput").into_iter().chain(export.rows("metric=rate")).filter(is_headline)
    {
        let name = format!("v{} {} {}", row["cell"], row["workload"], row["test"]);
        speeds.entry(name).or_default()[row["round"].parse::<usize>().unwrap() - 1]
            .push(row["value"].parse().unwrap());
    }
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let is_steady = |(name, boots): &(&String, &[Vec<f64>; 10])| {
        let values = (*boots).clone().map(|mut samples| {
            samples.sort_by(f64::total_cmp);
            mean(&samples[samples.len() / 3..samples.len() - samples.len() / 3])
        });
        let spread = (values.iter().map(|it| (it / mean(&values) - 1.0).powi(2)).sum::<f64>() / 9.0).sqrt();
        let shift = mean(&values[5..]) / mean(&values[..5]) - 1.0;
        println!("{name}: varies by {:.2} %, and by {:+.2} % under load", spread * 100.0, shift * 100.0);
        // Its pipeline stalls or not by where the scheduler's ticks fall.
        let limit = if name.contains("streaming") { 0.05 } else { 0.02 };
        spread <= limit && shift.abs() <= limit
    };
    assert_eq!(speeds.len(), 2 * 17);
    assert_eq!(Vec::from_iter(speeds.iter().filter(|it| !is_steady(it)).map(|(name, _)| name)), [""; 0]);
}

/// Runs a built 6.1 against itself with each of these pieces of code put before its anchor, and gives the comparison.
fn patched(sandbox: &Sandbox, side: &str, changes: &[(&str, &str, &str)], settings: &str) -> Value {
    let history = History::get(sandbox);
    history.sh("git checkout -q -f good");
    changes.iter().for_each(|(file, anchor, code)| history.insert(file, anchor, code));
    sandbox.write("change.diff", history.sh("git diff; git checkout -q .") + "\n");
    let source = format!("git: '{}', ref: good", history.folder.display());
    let other = if side == "client" { "server" } else { "client" };
    sandbox.write(
        "m.yaml",
        format!(
            "kernels: {{plain: {{{source}}}, patched: {{{source}, patches: change.diff}}}}\n{other}: {{kernel: plain}}\n\
             matrix: {{{side}.kernel: [plain, patched]}}\n{settings}"
        ),
    );
    let _ = std::fs::remove_dir_all(sandbox.path("run"));
    println!("{}", sandbox.kmatrix("run m.yaml --out run --brief").stdout);
    sandbox.kmatrix("compare --json run").json()
}

#[test]
#[ignore = "slow, builds kernels: two kernel builds"]
fn sleep_of_100_microseconds_in_each_call_is_a_regression_that_waits_in_the_server() {
    let sandbox = Sandbox::alone("");
    let sleep = ("fs/nfsd/nfssvc.c", "\t*statp = proc->pc_func(rqstp);", "\tusleep_range(100, 100);\n");
    let found = patched(&sandbox, "server", &[sleep], "workloads: [metadata: {files: 100, tests: create}]");
    assert_eq!([&found["status"], &found["findings"][0]["kind"]], ["regression", "slower"]);
    let why = &sandbox.kmatrix("why --json run").exits(0).json()["comparisons"][0];
    assert_eq!([&why["side"], &why["waiting"]["kind"]], ["server", "call-time"]);
}

const DIRECT_READS: &str =
    "mount: {vers: 3}\nworkloads: [iozone: {sizes: 1M, record: 4K, direct: true, tests: read}]";
const IN_A_DIRECT_READ: [&str; 2] = ["fs/nfs/direct.c", "\ttask_io_account_read(count);"];

#[test]
#[ignore = "slow, builds kernels: two kernel builds"]
fn three_per_cent_more_time_is_found_with_the_floor_at_two() {
    let (sandbox, [file, anchor]) = (Sandbox::alone(""), IN_A_DIRECT_READ);
    let settings = format!("{DIRECT_READS}\nthresholds: {{floor: 2%}}");
    let found = &patched(&sandbox, "client", &[(file, anchor, &dawdle("2600"))], &settings)["comparisons"][0];
    assert!(
        found["verdict"] == "regression" && (-0.035..-0.02).contains(&found["change"].as_f64().unwrap()),
        "{found}"
    );
}

#[test]
#[ignore = "slow, builds kernels: two kernel builds"]
fn another_way_to_copy_is_no_finding_and_more_copying_is() {
    let (sandbox, [file, anchor]) = (Sandbox::alone(""), IN_A_DIRECT_READ);
    let settings = "metrics: [throughput, instructions.client]\nthresholds: {fine_floor: 5%}\n\
                    workloads: [iozone: {sizes: 4M, tests: [write, read]}]\nclient: {kernel: debian-6.1}";
    // The first takes `rep movsq`, the second unrolled loops, for memcpy, memset, clear_page and the copies from user space.
    sandbox.write("m.yaml", format!("server: {{kernel: debian-6.1}}\n{settings}\nmatrix: {{client.cmdline: [a=1, clearcpuid=rep_good]}}\ncompare: client.cmdline"));
    println!("{}", sandbox.kmatrix("run m.yaml --out routines --brief").exits(0).stdout);
    assert!(sandbox.comparisons("routines", 0).iter().all(|row| row["verdict"] == "same"));

    let copies = "\t{ static char from[1 << 18], to[1 << 18]; memcpy(to, from, sizeof to); barrier_data(to); barrier_data(from); }\n";
    let found = patched(&sandbox, "client", &[(file, anchor, copies)], DIRECT_READS);
    assert_eq!(found["status"], "regression");
}
