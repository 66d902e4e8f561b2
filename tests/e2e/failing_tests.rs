//! Tests that fail in a guest whose cell goes on.

use crate::sandbox::Sandbox;
use serde_json::Value;

/// Each sample of a trial, with the signature of its failure or else its status.
fn results(trial: &Value) -> Vec<String> {
    assert!(trial["failure"].is_null(), "{}", trial["failure"]);
    let result = |sample: &Value| {
        let text = |key: &str| sample[key].as_str().unwrap();
        let signature = sample["failure"]["signature"].as_str();
        assert!(signature.is_none() || sample["metrics"] == serde_json::json!({}), "{sample}");
        format!("{} {}: {}", text("workload"), text("test"), signature.unwrap_or(text("status")))
    };
    trial["samples"].as_array().unwrap().iter().map(result).collect()
}

#[test]
fn each_way_to_fail_is_stored_with_its_test_and_spoils_no_later_one() {
    let sandbox = Sandbox::new(
        "mount: {vers: 3}\nworkloads:\n\
         - command: {name: litter, run: 'touch f; setsid sleep 600 & mkdir f'}\n\
         - command: {name: early, setup: 'exit 4', run: ls}\n\
         - command: {name: mute, run: ls, metric: {pattern: '(took)', better: lower}}\n\
         - command: {name: shrink, warm_up: false, server_setup: 'mount -o remount,size=1m .', run: 'test ! -e f'}\n\
         - iozone: {sizes: 2M, tests: [write, read]}\n\
         - iozone: {name: warm, sizes: [256K, 2M], tests: [write, read], remount: false}\n\
         - iozone: {name: small, sizes: 64K, tests: [write, read]}",
    );
    sandbox.run().exits(3).says("ENOSPC (No space left on device)");
    assert_eq!(
        results(&sandbox.read_json_lines("run/trials.jsonl")[0]),
        [
            "litter run: the command ended with exit status: 1 (EEXIST)",
            "early run: in its setup, the command ended with exit status: 4",
            "mute run: nothing in the command's output matches `(took)`",
            "shrink run: valid",
            "iozone write: ENOSPC",
            "iozone read: in its setup, ENOSPC",
            "warm write: ENOSPC",
            "warm read: invalid",
            "warm write: invalid",
            "warm read: invalid",
            "small write: valid",
            "small read: valid",
        ]
    );
    assert!(sandbox.read("run/logs/round-1/1-default/client.litter.out").contains("File exists"));
}

#[test]
#[ignore = "slow: two rounds of six guests"]
fn client_that_waits_for_a_failed_one_is_stopped_and_every_round_tries_again_in_step() {
    let sandbox = Sandbox::new(
        "client: {count: 2}\nrounds: 2\nrepeats: 2\nmatrix: {mount.vers: [4.2, 3]}\ncompare: mount.vers\nworkloads:\n\
         - command: {name: meet, run: 'case $CLIENT$MOUNT_OPTIONS in 1vers=3*) exit 9;; 2vers=3*) while touch f; do sleep 0.1; done;; esac; touch f'}\n\
         - metadata: {files: 5, tests: [create]}",
    );
    sandbox.run().exits(1).says("`meet` works with v4.2 and fails with v3");
    let trials = sandbox.read_json_lines("run/trials.jsonl");
    assert_eq!(trials.len(), 4);
    for trial in trials {
        let of_meet = match trial["cell"] == 0 {
            true => &["meet run: valid"; 2][..],
            false => &["meet run: the command ended with exit status: 9"],
        };
        assert_eq!(results(&trial), [of_meet, &["metadata create: valid"; 2]].concat());
    }
}

#[test]
#[ignore = "slow: waits for mounts that stay busy, and outlasts the stall limit"]
fn program_left_in_the_mount_or_one_that_only_computes_ends_no_cell() {
    let sandbox = Sandbox::alone(
        "timeout: {stall: 4s}\nworkloads:\n\
         - command: {name: busy, setup: 'sleep 600 &', run: ls}\n\
         - command: {name: kept, remount: false, warm_up: false, setup: 'sleep 600 &', run: ls}\n\
         - command: {name: think, warm_up: false, run: 'bash -c \"while ((SECONDS < 10)); do :; done\"; touch f'}",
    );
    sandbox.run().exits(3);
    assert_eq!(
        results(&sandbox.read_json_lines("run/trials.jsonl")[0]),
        [
            "busy run: it is still in use; have what runs in the background `cd /` first",
            "kept run: valid",
            "think run: valid"
        ]
    );
}
