//! Runs that are stopped, killed, resumed and taken further.

use crate::failures::endless_run;
use crate::sandbox::{Sandbox, assert_all_end, signal, wait_until};
use nix::sys::signal::Signal;

#[test]
fn sigkill_leaves_no_qemu_and_resume_completes_the_run_offline() {
    let mut sandbox = Sandbox::new("matrix: {mount.vers: [3, 4.2]}");
    // The second cell must be under way when the first is stored, so they run one after the other.
    let run = sandbox.start("run m.yaml --out run --jobs 1");
    let finished = wait_until("a trial is stored", || {
        Some(sandbox.read("run/trials.jsonl")).filter(|text| text.ends_with('\n'))
    });
    let guests =
        wait_until("the next pair starts", || Some(run.children()).filter(|children| children.len() == 2));
    signal(run.id(), Signal::SIGKILL);
    assert_eq!(run.finish().code, None);
    assert_all_end(&guests);

    // The run folder is all that a resume needs.
    std::fs::remove_file(sandbox.path("m.yaml")).unwrap();
    sandbox.go_offline();
    sandbox.kmatrix("run --resume run").exits(0);
    assert!(sandbox.read("run/trials.jsonl").starts_with(&finished));
    let export = sandbox.export();
    let cells: Vec<_> = export.rows("test=read metric=throughput").iter().map(|row| &row["cell"]).collect();
    assert_eq!(cells, ["3", "4.2"]);
}

#[test]
fn budget_ends_a_run_with_the_command_that_takes_it_further() {
    let mut sandbox = Sandbox::new("rounds: 5\nbudget: 1s\njudge: [read]");
    sandbox.run().exits(0).says("kmatrix run --resume run --budget");
    sandbox.go_offline();
    sandbox.kmatrix("run --resume run --rounds 2").exits(0).says("2 rounds");
    let export = sandbox.export();
    let samples: Vec<_> = export
        .rows("metric=throughput")
        .iter()
        .map(|row| format!("{} {}", row["round"], row["test"]))
        .collect();
    assert_eq!(samples, ["1 write", "1 read", "2 read"]);
}

#[test]
fn qemu_is_in_its_sandbox_and_an_interrupt_is_exit_130_and_leaves_none() {
    let sandbox = Sandbox::new("");
    let (run, guests) = endless_run(&sandbox);
    for status in guests.map(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap()) {
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
        assert!(!status.contains("Seccomp_filters:\t0"), "{status}");
    }
    sandbox.kmatrix("run --resume run").exits(2).says("another kmatrix");
    signal(run.id(), Signal::SIGINT);
    run.finish().exits(130).says("--resume run");
    assert_all_end(&guests);
}
