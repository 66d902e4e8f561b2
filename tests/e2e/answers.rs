//! Answers on real boots, and the ways in which a host or a rival could bend them.

use crate::sandbox::{Sandbox, beside_hog, signal, wait_until};
use nix::sys::signal::Signal;
use std::time::Duration;

#[test]
fn count_that_repeats_is_answered_in_two_rounds_and_the_sweep_comes_after() {
    let sandbox = Sandbox::new(
        "mount: {vers: 3}\nmatrix: {mount.block_size: [256K, 32K]}\ncompare: mount.block_size\n\
         judge: write\nmetrics: rpc.client.WRITE\nrounds: auto\nuntil: answers",
    );
    let finished = sandbox.kmatrix("run m.yaml --out run --brief --strict").exits(1);
    let finished =
        finished.says("Writing makes 8.00 times more WRITE calls with 32K blocks than with 256K blocks.");
    assert_eq!(finished.stdout.matches("REGRESSION").count(), 1, "{}", finished.stdout);
    let trials = sandbox.read_json_lines("run/trials.jsonl");
    let trials = trials.iter().map(|trial| format!("{} {}", trial["round"], trial["samples"][0]["test"]));
    let expected = [r#"1 "write""#, r#"2 "write""#, r#"0 "read""#];
    assert_eq!(Vec::from_iter(trials.step_by(2)), expected);
    // The matrix in the mail stands alone.
    let plan = |file: &str| sandbox.kmatrix(&format!("plan {file} --json")).exits(0).json()["cells"].clone();
    assert_eq!(plan("run/matrix.yaml"), plan("m.yaml"));
}

/// Each command tells how far its guest's clock went since the last. The rival's turns take 3 s.
#[test]
#[ignore = "slow: a comparison on the real clock"]
fn guests_stand_still_during_a_rivals_turn() {
    let run = "now=$(cut -d. -f1 /proc/uptime); echo waited $((now - $(cat /tmp/then || echo $now))); \
               echo $now > /tmp/then; sleep $NAP";
    let sandbox = Sandbox::alone(&format!(
        "workloads: [command: {{run: '{run}', warm_up: false, env: {{NAP: 0}}}}]\nrepeats: 3\n\
         matrix: {{workloads.command.env.NAP: [0, 3]}}\ncompare: workloads.command.env.NAP"
    ));
    sandbox.run().exits(0);
    let output = sandbox.read("run/logs/round-1/1-0/client.command.out");
    let waits =
        Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("waited ")?.parse::<u32>().ok()));
    assert!(waits.len() == 3 && waits.iter().all(|seconds| *seconds < 3), "{output}");
}

#[test]
#[ignore = "slow: a whole comparison"]
fn answer_for_a_cell_that_leaves_busy_loops_behind_is_a_regression() {
    let spin = r#"[ $SPIN = 0 ] || [ -e /tmp/on ] || { touch /tmp/on; (sleep 1; cd /; nice -n 19 sh -c "while :; do :; done") >/dev/null 2>&1 & }"#;
    let sandbox = Sandbox::alone(&format!(
        "workloads: [command: {{server_setup: '{spin}', setup: '{spin}', env: {{SPIN: 0}}, writes: 2M,\
         run: dd if=/dev/zero of=f bs=1M count=2 conv=fsync}}]\n\
         matrix: {{workloads.command.env.SPIN: [0, 1]}}\ncompare: workloads.command.env.SPIN\nrepeats: 5\nrounds: auto"
    ));
    println!("{}", sandbox.kmatrix("run m.yaml --out run --brief").exits(1).stdout);
}

#[test]
#[ignore = "slow: ten whole runs"]
fn answers_on_meaningless_axes_raise_one_alarm_in_ten_runs_at_most() {
    let sandbox = Sandbox::alone(
        "workloads: [iozone: {sizes: [256K, 1M], tests: [write, read]}]\nrounds: auto\nrepeats: auto\n\
         matrix: {client.cmdline: [a=1, a=2], timeout.stall: [100s, 101s]}\n\
         compare: [client.cmdline, timeout.stall]\nuntil: answers\nbudget: 2m\nclock: real",
    );
    let raises_an_alarm = |number: &u32| {
        let run = format!("run{number}");
        let finished =
            beside_hog(number % 2 == 1, || sandbox.kmatrix(&format!("run m.yaml --brief --out {run}")));
        println!("{number}: {}", finished.stdout.lines().next().unwrap());
        let json = sandbox.kmatrix(&format!("compare {run} --json")).json();
        let all = ["answers", "comparisons"].map(|key| json[key].as_array().unwrap().clone()).concat();
        assert!(all.len() >= 12 && finished.code < Some(2), "{finished:?}");
        finished.code != Some(0)
            || all.iter().any(|it| it["verdict"] == "regression" || it["verdict"] == "improvement")
    };
    let alarms = Vec::from_iter((0..10).filter(raises_an_alarm));
    // Each run is also a kernel against itself, in which `why` must name nothing.
    let names_something = |number: &u32| {
        let why = sandbox.kmatrix(&format!("why run{number} --json")).exits(0).json();
        let all = ["answers", "comparisons"].map(|key| why[key].as_array().unwrap().clone()).concat();
        let could = all.iter().filter(|it| it["sides"]["client"]["has_enough_boots"] == true).count();
        let named = Vec::from_iter(all.iter().filter(|it| !it["side"].is_null() || !it["waiting"].is_null()));
        println!("{number}: why names something in {} of {could}", named.len());
        named.iter().for_each(|it| println!("{}", it["sentence"]));
        assert!(could > 0);
        !named.is_empty()
    };
    let namings = Vec::from_iter((0..10).filter(names_something));
    assert!(alarms.len() <= 1 && namings.len() <= 1, "{alarms:?} {namings:?}");
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_suspended_runner_is_no_hang_and_its_sample_is_taken_again() {
    let sandbox = Sandbox::alone(
        "workloads: [command: {run: touch f; sleep 2, warm_up: false}]\nrepeats: 2\nclock: real\ntimeout: {stall: 4s}",
    );
    let run = sandbox.start("run m.yaml --out run");
    wait_until("the guests are up", || {
        sandbox.read("run/debug.log").contains("every node is set up").then_some(())
    });
    std::thread::sleep(Duration::from_secs(1));
    signal(run.id(), Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(8));
    signal(run.id(), Signal::SIGCONT);
    run.finish().exits(0).says("the runner was suspended during");
    assert_eq!(sandbox.export().rows("metric=elapsed valid=true").len(), 2);
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_lost_qemu_is_made_good_by_resuming() {
    let mut sandbox = Sandbox::new("");
    sandbox.wrap_qemu("[ -e mended ] || exit 1");
    sandbox.run().exits(4);
    sandbox.write("mended", "");
    sandbox.kmatrix("run --resume run").exits(0).says("trying 1 cell again");
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 2);
}
