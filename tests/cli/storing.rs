//! What kmatrix writes appears whole, what it has lost is missed, and what is not its own is left alone.

use crate::sandbox::{Sandbox, sh};

/// From here on no file can grow past 1K, which fails a write half way as a full disk does.
fn fill_the_disk(sandbox: &mut Sandbox) {
    sandbox.launcher = ["sh", "-c", "trap '' XFSZ; ulimit -f 2; exec \"$@\"", "sh"].map(String::from).into();
}

fn all_names(sandbox: &Sandbox) -> String {
    sh(&sandbox.path(""), "find . | sort")
}

#[test]
fn on_a_full_disk_an_old_file_stays_and_nothing_new_appears() {
    let mut sandbox = Sandbox::of_fixture("history-1");
    sandbox.copy_fixture("format-1/import");
    sandbox.copy_fixture("format-1/shards");
    sandbox.write("page.html", "the old page");
    sandbox.write("linked.html", "the old page");
    sh(&sandbox.path(""), "mkdir empty; ln linked.html other-name.html");
    let before = all_names(&sandbox);
    fill_the_disk(&mut sandbox);
    for command in [
        "trend history --out page.html",
        "trend history --out linked.html",
        "trend history --out new.html",
        "report run --out page.html",
        "import iozone.txt --out imported",
        "import iozone.txt --out empty",
        "merge shard-1 shard-2 --out merged",
        "init new.yaml",
        "man empty",
    ] {
        sandbox.kmatrix(command).exits(4).says("File too large");
        assert_eq!(all_names(&sandbox), before, "{command}");
        assert_eq!(
            [sandbox.read("page.html"), sandbox.read("linked.html")],
            ["the old page"; 2],
            "{command}"
        );
    }
}

#[test]
fn out_may_be_standard_output_or_the_current_folder() {
    let sandbox = Sandbox::of_fixture("format-1/import");
    sandbox.kmatrix("report run --out /dev/stdout").exits(0).says("</html>");
    sh(&sandbox.path(""), "mkdir here");
    let mut import = sandbox.command("import ../iozone.txt --out .");
    assert!(import.current_dir(sandbox.path("here")).output().unwrap().status.success());
    sandbox.kmatrix("export here").exits(0).says("throughput");
}

#[test]
fn folder_that_has_lost_its_records_is_refused_and_gets_no_new_ones() {
    for (fixture, records, command) in [
        ("history-1", "history/journal.jsonl", "watch m.yaml --history history --repo linux --ref main"),
        ("history-1", "history/journal.jsonl", "watch --history history --prune 0s"),
        ("format-1/interrupted", "run/trials.jsonl", "run --resume run"),
        ("format-1/bisection-unfinished", "run/journal.jsonl", "bisect --resume run"),
    ] {
        let sandbox = Sandbox::of_fixture(fixture);
        sh(
            &sandbox.path(""),
            &format!("rm {records}; git init -qb main linux; git -C linux commit -qm a --allow-empty"),
        );
        sandbox.kmatrix(command).exits(2).says(&format!("{records} is missing"));
        assert!(!sandbox.path(records).exists(), "{command}");
    }
}

#[test]
fn history_with_results_and_an_emptied_journal_is_refused() {
    let sandbox = Sandbox::of_fixture("history-1");
    sandbox.write("history/journal.jsonl", "");
    sandbox.write("history/mail/0001-regression.txt", "");
    sandbox.kmatrix("watch --history history --prune 0s").exits(2).says("has lost the nights");
}

#[test]
fn pruning_a_history_takes_only_what_watch_made() {
    let sandbox = Sandbox::of_fixture("history-1");
    let theirs = ["runs/notes.txt", "runs/by-hand/run.json", "kernels/mine/vmlinuz"];
    for name in theirs.iter().chain(&["runs/0123456789ab-0123456789ab-012345.2/run.json"]) {
        sandbox.write(&format!("history/{name}"), "kept");
    }
    sandbox.kmatrix("watch --history history --prune 0s").exits(0).says("Removed 1 folder");
    assert_eq!(theirs.map(|name| sandbox.read(&format!("history/{name}"))), ["kept"; 3]);
}

#[test]
fn users_file_with_the_name_of_one_of_ours_is_not_emptied() {
    let sandbox = Sandbox::of_fixture("format-1/import");
    for (file, command) in [
        ("a/commands.jsonl", "import iozone.txt --out a"),
        ("c/.secrets.json", "import iozone.txt --out c"),
        ("b/journal.jsonl", "bisect m.yaml --kernels debian-6.1,debian-6.12 --out b"),
    ] {
        sandbox.write(file, "mine\n");
        sandbox.kmatrix(command).exits(2).says("is not empty");
        assert_eq!(sandbox.read(file), "mine\n");
    }
}
