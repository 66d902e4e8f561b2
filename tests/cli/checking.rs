//! What `check`, `watch` and `trend` refuse before any boot.

use crate::sandbox::{Sandbox, sh};

/// With a repository whose branch `net` has a folder of that name beside it.
fn set_up() -> Sandbox {
    let sandbox = Sandbox::without_guests("");
    sh(
        &sandbox.path(""),
        "git init -q -b main; git commit -q --allow-empty -m start; git branch net; mkdir net",
    );
    sandbox.write("a.deb", "");
    sandbox.write("debs/b.rpm", "");
    sandbox.write("a.patch", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n");
    sandbox
}

#[test]
fn check_says_what_is_wrong_with_a_kernel_as_it_was_typed() {
    let sandbox = set_up();
    for (arguments, words) in [
        ("debian-6.1 debain-6.12", "did you mean `debian-6.12`?"),
        ("main v9 --repo .", "has no commit `v9`"),
        ("main other --repo absent", "absent is not a git repository"),
        ("main net", "write ./net for the one, or net~0 for the other"),
        ("main base.yaml", "holds no patch"),
        ("a.patch main", "only NEW may be patches"),
        ("a.deb a.patch", "a is prebuilt, and cannot be patched"),
        ("a.deb,debs/b.rpm a.patch", "a is prebuilt, and cannot be patched"),
        ("debs a.patch", "debs is prebuilt, and cannot be patched"),
        ("a.deb,absent.deb main", "cannot read absent.deb"),
        ("debian-6.1 debian-6.12 --set mount.vers=5", "--set mount.vers"),
        ("debian-6.1 debian-6.12 --out .", "is not empty"),
    ] {
        sandbox.kmatrix(&format!("check {arguments}")).exits(2).says(words);
    }
}

#[test]
fn watch_and_trend_refuse_a_folder_that_is_no_history_or_of_a_later_format() {
    let sandbox = set_up();
    sandbox.write("later/history.json", r#"{"format": 99}"#);
    for (arguments, words) in [
        ("watch m.yaml --history . --ref main", "is not empty, and is no history"),
        ("watch m.yaml --history later --ref main", "has format 99"),
        ("watch m.yaml --history h --kernel debain-6.1", "did you mean `debian-6.1`?"),
        ("watch m.yaml --history h --ref mian", "has no commit `mian`"),
        ("watch m.yaml --history h --kernel debian-6.1", "was begun with --repo and --ref"),
        ("watch --history h --accept all", "has no pin yet"),
        ("watch --history net --prune 1d", "is not a history folder"),
        ("trend h", "no finished night yet"),
        ("trend later", "has format 99"),
        ("trend net", "is not a run folder"),
    ] {
        sandbox.kmatrix(arguments).exits(2).says(words);
    }
}

#[test]
fn first_tip_that_does_not_build_is_undecided_and_a_torn_journal_loses_no_night() {
    let sandbox = set_up();
    let night = || sandbox.kmatrix("watch m.yaml --history h --ref main --json").exits(5).json();
    assert_eq!((&night()["status"], &night()["pin"]), (&"undecided".into(), &serde_json::Value::Null));
    sandbox.write("h/journal.jsonl", sandbox.read("h/journal.jsonl") + r#"{"night":{"numb"#);
    assert_eq!(night()["night"], 3);
    // github-action-benchmark refuses an empty list.
    let figures = sandbox.kmatrix("trend h --format benchmark").exits(0).json();
    assert_eq!((&figures[0]["name"], &figures[0]["value"]), (&"open regressions".into(), &0.0.into()));
}
