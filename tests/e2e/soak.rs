//! Hundreds of boots by one runner.

use crate::sandbox::{Sandbox, sh, wait_until};

const BOOTS: usize = 300;

#[test]
#[ignore = "slow: 300 boots"]
fn soak_has_no_failure_and_no_growth_in_descriptors_threads_memory_or_files() {
    let mut sandbox = Sandbox::alone(&format!(
        "rounds: {BOOTS}\nbudget: 24h\nworkloads: [iozone: {{sizes: 64K, tests: [write]}}]"
    ));
    sandbox.write("tmp/.keep", "");
    sandbox.environment.push(("TMPDIR", sandbox.path("tmp").to_string_lossy().into_owned()));
    let (run, start) = (sandbox.start("run m.yaml --out run"), std::time::Instant::now());
    let process = std::path::PathBuf::from(format!("/proc/{}", run.id()));
    // Each is read while a pair boots.
    let reading = |round: usize| {
        wait_until("the next pair starts", || {
            sandbox.path(&format!("run/logs/round-{round}/1-default/server.log")).exists().then_some(())
        });
        std::thread::sleep(std::time::Duration::from_millis(300));
        let status = std::fs::read_to_string(process.join("status")).unwrap();
        let field = |name: &str| {
            status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap()
        };
        [std::fs::read_dir(process.join("fd")).unwrap().count(), field("Threads:"), field("VmRSS:")]
    };
    let readings: Vec<[usize; 3]> = (1..=BOOTS).map(reading).collect();
    let least = |rounds: &[[usize; 3]]| {
        [0, 1, 2].map(|kind| rounds.iter().map(|reading| reading[kind]).min().unwrap())
    };
    let (early, late) = (least(&readings[10..20]), least(&readings[BOOTS - 10..]));
    println!(
        "descriptors, threads and KiB: {early:?} at first, {late:?} at last, after {:.0?}",
        start.elapsed()
    );
    run.finish().exits(0);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), BOOTS);
    // The results themselves are kept in memory, at some bytes a sample.
    assert!(late[..2] == early[..2] && late[2] < early[2] + 1024);
    assert_eq!(sh(&sandbox.path("tmp"), "ls -A"), ".keep");
}
