//! Figures that were measured in different ways never end up in one run.

use crate::sandbox::{Sandbox, sh};
use serde_json::json;

#[test]
fn shards_that_measured_differently_are_not_merged() {
    for (file, from, to, refusal) in [
        (
            "run.json",
            r#""guest_cpu""#,
            r#""batches_packets": true, "guest_cpu""#,
            "with and without packets in batches",
        ),
        (
            "run.json",
            r#""inputs": {}"#,
            r#""build_rules": "by-era", "inputs": {}"#,
            "different versions of kmatrix",
        ),
        ("commands.jsonl", r#""kmatrix":"0.1.0""#, r#""kmatrix":"0.2.0""#, "different versions of kmatrix"),
        ("run.json", r#""accel": "tcg""#, r#""accel": "kvm""#, "different accelerators"),
    ] {
        let (sandbox, file) = (Sandbox::of_fixture("format-1/shards"), format!("shard-2/{file}"));
        sandbox.write(&file, sandbox.read(&file).replace(from, to));
        sandbox.kmatrix("merge shard-1 shard-2 --out again").exits(2).says(refusal);
        assert!(!sandbox.path("again").exists());
    }
}

/// A server with 1G has a limit of 128K of its own.
#[test]
fn first_releases_run_does_not_go_on_where_its_server_had_lowered_the_block_size() {
    for (asked, is_refused) in [(128 << 10, false), (256 << 10, true)] {
        let sandbox = Sandbox::of_fixture("format-1/interrupted");
        sandbox.move_to_this_host("run/run.json");
        let mut header = sandbox.header();
        let settings = &mut header["plan"]["cells"][0]["settings"];
        settings["mount"]["options"] = json!([format!("rsize={asked}")]);
        settings["server"]["own"]["guest"]["memory"] = json!(1 << 30);
        sandbox.write("run/run.json", header.to_string());
        let resumed = sandbox.kmatrix("run --resume run");
        if is_refused {
            resumed.exits(2).says("lower the block size").says("start it anew");
        } else {
            // It gets as far as looking for its kernel, on a host with no network.
            resumed.exits(4).says("kernel `debian-6.1`");
        }
        sandbox.kmatrix("export run").exits(0).says("throughput");
    }
}

#[test]
fn first_releases_unfinished_bisection_of_commits_does_not_go_on_with_other_builds() {
    let sandbox = Sandbox::of_fixture("format-1/bisection-finished");
    sh(
        &sandbox.path(""),
        "git init -q linux; git -C linux fast-import --quiet < history.fast-export
         sed -i \"s|/home/user/nfs|$(pwd -P)|g\" run/bisect.json; sed -i '$d' run/journal.jsonl; rm -f run/result.*",
    );
    let journal = sandbox.read("run/journal.jsonl");
    sandbox
        .kmatrix("bisect --resume run")
        .exits(2)
        .says("built its kernels with other flags")
        .says("start it anew");
    sandbox.kmatrix("report run --format text").exits(0).says("The bisection is undecided");
    assert_eq!(sandbox.read("run/journal.jsonl"), journal);
}
