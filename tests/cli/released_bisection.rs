//! A bisection that the release finished must come to the same result from its journal alone.

use crate::sandbox::{Finished, Sandbox, Toy, sh};
use crate::superset::assert_has_fields;
use serde_json::{Value, json};
use std::path::PathBuf;

/// What the fixture was asked, apart from its commits. It had the export that was then the default.
const QUESTION: &str = "matrix.yaml --set server.export=tmpfs --side both --metric rpc.client.READ_PLUS";

/// As if its kernels were built by today's rules, so that it can go on. A replay builds the two ends again, to see that
/// they have not changed. Nothing boots, so a toy kernel stands in for the two that the fixture's history hands over.
fn fixture() -> Sandbox {
    let toy = Toy::new();
    let kernel = toy.image("git: linux").with_file_name("");
    toy.0.copy_fixture("format-1/bisection-finished");
    toy.sh(&format!(
        "ln -s '{0}' old; ln -s '{0}' new
         rm -rf linux; git init -q linux; git -C linux fast-import --quiet < history.fast-export
         sed -i \"s|/home/user/nfs|$(pwd -P)|g\" run/bisect.json",
        kernel.display()
    ));
    toy.0.move_to_this_host("run/bisect.json");
    let mut header = toy.0.read_json("run/bisect.json");
    header["build_rules"] = "by-era".into();
    toy.0.write("run/bisect.json", header.to_string());
    toy.0.rekey_journal(&kernels_on_this_host(&toy.0));
    toy.0
}

/// Each by its name in the journal and its key. A resumed bisection that knows of no build makes them again.
fn kernels_on_this_host(sandbox: &Sandbox) -> Vec<(String, PathBuf)> {
    let records = sandbox.read_json_lines("run/journal.jsonl");
    sandbox
        .write_journal(&Vec::from_iter(records.iter().filter(|record| record["built"].is_null()).cloned()));
    sandbox.kmatrix("bisect --resume run").exits(0);
    let anew = sandbox.read_json_lines("run/journal.jsonl");
    sandbox.write_journal(&records);
    sh(&sandbox.path(""), "rm run/result.*");
    let named = |built: &Value| Some((built["kernel"].as_str()?.into(), built["key"].as_str()?.into()));
    anew.iter().filter_map(|record| named(&record["built"])).collect()
}

/// On another host, with an empty cache, no network and none of its kernels.
fn bare() -> Sandbox {
    let sandbox = Sandbox::of_fixture("format-1/bisection-finished");
    sh(
        &sandbox.path(""),
        "git init -q linux; git -C linux fast-import --quiet < history.fast-export
         sed -i \"s|/home/user/nfs|$(pwd -P)|g\" run/bisect.json",
    );
    sandbox
}

#[test]
fn finished_bisection_opens_with_no_kernel_and_then_even_with_no_repository() {
    let sandbox = bare();
    let journal = sandbox.read("run/journal.jsonl");
    for _ in ["with the repository", "without it"] {
        let result = sandbox.kmatrix("bisect --resume run --json").exits(0).json();
        assert_has_fields(&result, &sandbox.read_json("result.json"));
        sandbox.kmatrix("report run").exits(0).says("<circle");
        sandbox.kmatrix("report run --format text").exits(0).says("NFS regression bisected to");
        sh(&sandbox.path(""), "rm -rf linux");
    }
    assert_eq!(sandbox.read("run/journal.jsonl"), journal);
}

#[test]
fn unfinished_bisection_reports_how_far_it_came() {
    let sandbox = Sandbox::of_fixture("format-1/bisection-unfinished");
    sandbox
        .kmatrix("report run --format text")
        .exits(0)
        .says("The bisection is undecided")
        .says("--resume goes on");
    sandbox.kmatrix("report run --format junit").exits(2).says("holds a bisection");
}

#[test]
fn bisection_whose_budget_ends_before_its_last_round_is_undecided_and_exit_5() {
    let sandbox = fixture();
    let mut journal = sandbox.read_json_lines("run/journal.jsonl");
    journal.pop();
    sandbox.write_journal(&journal);
    let result = sandbox.kmatrix("bisect --resume run --budget 1us --json").exits(5).json();
    assert_eq!(result["outcome"], "undecided");
}

#[test]
fn same_command_with_the_same_folder_is_taken_for_the_same_bisection() {
    let command = format!("bisect {QUESTION} --repo linux --good good --bad bad --out run --json");
    for sandbox in [bare as fn() -> Sandbox, fixture].into_iter().map(|make| make()) {
        assert_has_fields(&sandbox.kmatrix(&command).exits(0).json(), &sandbox.read_json("result.json"));
    }
}

/// The folder is named by a hash of the stored question. With another, an upgrade in the middle of a
/// `git bisect` would lose the journal.
#[test]
fn bisect_step_keeps_its_journal_where_the_release_did() {
    let sandbox = fixture();
    let began = json!({"secs_since_epoch": 1_700_000_000, "nanos_since_epoch": 0});
    sandbox.write("hashed", json!([sandbox.read_json("run/bisect.json")["question"], began]).to_string());
    let hash = sh(&sandbox.path(""), "sha256sum hashed | cut -c-16");
    let linux = sandbox.path("linux");
    sh(&linux, "git checkout -q bad; git bisect start bad good; touch -d @1700000000 .git/BISECT_START");

    // It makes the folder, and then stops because no guest boots.
    let mut step = sandbox.command(&format!("bisect-step ../{QUESTION}"));
    step.current_dir(&linux);
    Finished::of(step).exits(128);
    assert_eq!(sh(&linux, "ls .git/kmatrix"), hash);
}
