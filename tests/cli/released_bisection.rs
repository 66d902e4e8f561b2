//! A bisection that the release finished must come to the same result from its journal alone.

use crate::sandbox::{Sandbox, Toy};
use crate::superset::{assert_has_fields, assert_has_words};

/// A replay builds the two ends again, to see that they have not changed. Nothing boots, so a toy kernel
/// stands in for the two that the fixture's history hands over.
fn fixture() -> Sandbox {
    let toy = Toy::new();
    let kernel = toy.image("git: linux").with_file_name("");
    toy.0.copy_fixture("bisection-finished");
    toy.sh(&format!(
        "ln -s '{0}' old; ln -s '{0}' new
         rm -rf linux; git init -q linux; git -C linux fast-import --quiet < history.fast-export
         sed -i \"s|/home/user/nfs|$(pwd -P)|g\" run/bisect.json",
        kernel.display()
    ));
    let mut kernels = Vec::new();
    for end in ["good", "bad"] {
        let commit = toy.sh(&format!("git -C linux rev-parse {end}"));
        let folder = toy.image(&format!("git: linux, ref: {end}")).with_file_name("");
        kernels.extend(["client", "server"].map(|side| (format!("{side} {commit}"), folder.clone())));
    }
    toy.0.rekey_journal(&kernels);
    toy.0.move_to_this_host("run/bisect.json");
    toy.0
}

#[test]
fn finished_bisection_replays_to_the_same_result_with_no_boot() {
    let sandbox = fixture();
    let journal = sandbox.read("run/journal.jsonl");
    let result = sandbox.kmatrix("bisect --resume run --json").exits(0).json();
    assert_has_fields(&result, &sandbox.read_json("result.json"));
    assert_has_words(&sandbox.read("run/result.txt"), &sandbox.read("result.txt"));
    assert!(sandbox.read("run/report.html").contains("<circle"));
    assert_eq!(sandbox.read("run/journal.jsonl"), journal);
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
