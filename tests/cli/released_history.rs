//! A stored history of `watch` still opens whole. `tests/fixtures/history-1/README.md` says what it holds.

use crate::sandbox::Sandbox;
use crate::superset::assert_has_fields;

const FIXTURE: &str = "history-1";

#[test]
fn stored_history_gives_its_trend() {
    let sandbox = Sandbox::of_fixture(FIXTURE);
    let trend = |format| sandbox.kmatrix(&format!("trend history --format {format}")).exits(0);
    trend("text").says("Regression 2, from night 7");
    assert_has_fields(&trend("json").json(), &sandbox.read_json("trend.json"));
}

#[test]
fn open_regression_of_a_stored_history_can_be_accepted_and_the_journal_only_grows() {
    let sandbox = Sandbox::of_fixture(FIXTURE);
    let journal = sandbox.read("history/journal.jsonl");
    sandbox.kmatrix("watch --history history --accept 1").exits(2).says("are: 2 or 9cd11df4dd0b, all");
    sandbox.kmatrix("watch --history history --accept 9cd11df4").exits(0).says("bac2ae9507d6");
    sandbox.kmatrix("trend history --format text").says("Regression 2, from night 7, accepted");
    assert!(sandbox.read("history/journal.jsonl").starts_with(&journal));
}

#[test]
fn regression_with_no_symptoms_is_a_damaged_line() {
    let sandbox = Sandbox::of_fixture(FIXTURE);
    let mut lines = sandbox.read_json_lines("history/journal.jsonl");
    lines.last_mut().unwrap()["night"]["state"]["regressions"][0]["symptoms"] = serde_json::json!([]);
    sandbox.write("history/journal.jsonl", String::from_iter(lines.iter().map(|line| format!("{line}\n"))));
    sandbox.kmatrix("trend history").exits(2).says(&format!("journal.jsonl:{} is damaged", lines.len()));
}
