//! `kmatrix watch` and `kmatrix trend` on real kernels.

use crate::history::{History, dawdle};
use crate::reports::in_browser;
use crate::sandbox::{Sandbox, sh, signal};
use nix::sys::signal::Signal;
use serde_json::Value;

/// One night, with its status, its exit code and the hashes of its culprits checked.
#[track_caller]
fn night(sandbox: &Sandbox, arguments: &str, status: &str, culprits: &[&str]) -> Value {
    let start = std::time::Instant::now();
    let finished = sandbox.kmatrix(&format!("{arguments} --json"));
    let code =
        ["regression", "undecided"].iter().zip([1, 5]).find(|(its, _)| **its == status).map_or(0, |it| it.1);
    let result = finished.exits(code).json();
    println!("{} in {:.0?}: {} {}", result["status"], start.elapsed(), result["culprits"], result["remarks"]);
    let named = Vec::from_iter(
        result["culprits"].as_array().unwrap().iter().map(|it| it["commit"].as_str().unwrap()),
    );
    assert_eq!((result["status"].as_str().unwrap(), &named[..]), (status, culprits), "{result:#}");
    result
}

fn mail_of(sandbox: &Sandbox, result: &Value) -> String {
    let mail = sandbox.read(result["mails"][0].as_str().unwrap());
    println!("{mail}");
    mail
}

const COUNT: &str = "--history history --side client --set metrics=[rpc.client.READ_PLUS]";

#[test]
#[ignore = "slow: six nights"]
fn watch_fetches_its_branch_tells_a_culprit_once_and_goes_on_from_it_when_accepted() {
    let sandbox = crate::bisect_ranges::set_up();
    let git = |script: &str| sh(&sandbox.path("linux"), script);
    git("git branch nightly b; git clone -q . ../clone");
    let watch = format!("watch m.yaml --repo clone --ref origin/nightly {COUNT}");
    night(&sandbox, &watch, "first", &[]);
    night(&sandbox, &watch, "unchanged", &[]);

    git("git branch -f nightly c");
    let culprit = git("git rev-parse culprit");
    let mail = mail_of(&sandbox, &night(&sandbox, &watch, "regression", &[&culprit]));
    assert!(
        mail.ends_with(&format!(
            "\nFixes: {culprit:.12} (\"culprit\")\n\n#regzbot introduced: {culprit:.12}\n"
        ))
    );
    // A kill just before the night's last line leaves the regression still to be told.
    let journal = sandbox.read("history/journal.jsonl");
    sandbox.write("history/journal.jsonl", &journal[..=journal.trim_end().rfind('\n').unwrap()]);
    assert_eq!(night(&sandbox, &watch, "regression", &[&culprit])["night"], 3);
    sandbox.kmatrix(&watch).exits(0).says("unchanged: ").says("Still there: regression 1");

    sandbox.kmatrix("watch --history history --accept 7").exits(2).says(&format!("1 or {culprit:.12}, all"));
    sandbox.kmatrix(&format!("watch --history history --accept {culprit:.8}")).exits(0).says("(\"c\")");
    git("git checkout -q nightly; git commit -q --allow-empty -m later");
    night(&sandbox, &watch, "ok", &[]);

    let trend = sandbox
        .kmatrix("trend history --format text")
        .exits(0)
        .says("Regression 1, from night 3, accepted")
        .stdout;
    sandbox.kmatrix("watch --history history --prune 1h").exits(0).says("Removed 0 folders");
    sandbox.kmatrix("watch --history history --prune 0s").exits(0).says("Removed 3 folders");
    assert_eq!(sandbox.kmatrix("trend history --format text").stdout, trend);
    night(&sandbox, &watch, "unchanged", &[]);
}

#[test]
#[ignore = "slow: three nights"]
fn open_regression_keeps_the_clock_that_it_was_found_on() {
    let mut sandbox = crate::bisect_ranges::set_up();
    let git = |sandbox: &Sandbox, script: &str| sh(&sandbox.path("linux"), script);
    // Until it is mended, this QEMU fails the clock's test.
    let (mended, qemu) = (sandbox.path("mended").display().to_string(), crate::sandbox::qemu());
    let script = format!("[[ -e '{mended}' ]] || set -- \"${{@/shift=0/shift=1}}\"\nexec '{qemu}' \"$@\"");
    sandbox.write_program("qemu", &format!("#!/bin/bash\n{script}\n"));
    sandbox.set_path("KMATRIX_QEMU", &sandbox.path("qemu"));
    let watch = format!("watch m.yaml --repo linux --ref nightly {COUNT}");
    git(&sandbox, "git branch nightly b");
    night(&sandbox, &watch, "first", &[]);
    git(&sandbox, "git branch -f nightly c");
    night(&sandbox, &watch, "regression", &[&git(&sandbox, "git rev-parse culprit")]);
    sandbox.write("mended", "");
    git(&sandbox, "git checkout -q nightly; git commit -q --allow-empty -m later");
    sandbox.kmatrix(&watch).says("Still there: regression 1");
    let clocks =
        sh(&sandbox.path("history"), r#"cat runs/*/run.json | grep -o '"clock": *"[a-z]*"' | sort -u"#);
    assert!(clocks.contains("real") && !clocks.contains("simulated"), "{clocks}");
}

/// No guest boots in the second night's bisection. This gives the folder in which the third night finds the culprit.
fn bisection_after_a_broken_one(by_day: &str) -> String {
    let mut sandbox = crate::bisect_ranges::set_up();
    let git = |sandbox: &Sandbox, script: &str| sh(&sandbox.path("linux"), script);
    sandbox.wrap_qemu(
        r#"[[ ! -e history/bisections || -e mended ]] || set -- "${@/console=/rdinit=/absent console=}""#,
    );
    let watch = format!("watch m.yaml --repo linux --ref nightly {COUNT}");
    git(&sandbox, "git branch nightly b");
    night(&sandbox, &watch, "first", &[]);
    git(&sandbox, "git branch -f nightly c");
    night(&sandbox, &watch, "undecided", &[]);
    sh(&sandbox.path(""), &format!("touch mended; {by_day}"));
    let result = night(&sandbox, &watch, "regression", &[&git(&sandbox, "git rev-parse culprit")]);
    result["regressions"][0]["bisection"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "slow: three nights"]
fn bisection_whose_guests_did_not_boot_goes_on_in_its_folder_on_the_next_night() {
    assert!(!bisection_after_a_broken_one("").ends_with(".2"));
}

#[test]
#[ignore = "slow: three nights"]
fn bisection_that_cannot_go_on_is_begun_anew_on_the_next_night() {
    // To the bisection, this looks like a new compiler.
    let other_builds = r#"sed -i '/^{"built"/s/"key":"/&0/' history/bisections/*/journal.jsonl"#;
    assert!(bisection_after_a_broken_one(other_builds).ends_with(".2"));
}

#[test]
#[ignore = "slow: five nights"]
fn watch_follows_a_named_kernel_from_its_own_copies_of_each_build() {
    let sandbox = Sandbox::new("");
    let night_with = |series: &str, status: &str| {
        let watch =
            format!("watch m.yaml --kernel distro --set 'kernels.distro={{debian: {series}}}' {COUNT}");
        let result = sandbox.kmatrix(&format!("{watch} --json")).json();
        assert_eq!(result["status"], status, "{result:#}");
        result
    };
    let first = night_with("6.1", "first");
    let result = night_with("6.12", "regression");
    let folder = |result: &Value| format!("history/kernels/{}", result["tip"].as_str().unwrap());
    assert_eq!(result["culprits"][0]["commit"], result["tip"]);
    let mail = mail_of(&sandbox, &result);
    assert!(mail.contains("NFS is worse with\n  6.12.") && !mail.contains("Fixes:"));

    // The tip's copy is made again. The pin's cannot be, so the night is recorded and the pin can be moved.
    let damage = |result: &Value| sh(&sandbox.path(&folder(result)), "truncate -s 1K vmlinuz");
    damage(&first);
    night_with("6.1", "fixed");
    damage(&first);
    assert!(night_with("5.10", "undecided")["remarks"].to_string().contains("--accept all"));
    sandbox.kmatrix("trend history --format text").exits(0).says("undecided");
    sandbox.kmatrix("watch --history history --accept all").exits(0);
    let after = night_with("5.10", "ok");
    assert_eq!(after["pin"], after["tip"]);
}

const MATRIX: &str = "server: {kernel: debian-6.1}\nworkloads: [iozone: {sizes: 2M, tests: [write, read]}]\n\
                      metrics: [throughput, rpc.client.calls]\nrepeats: 4\nthresholds: {floor: 15%}";

#[test]
#[ignore = "slow, builds kernels: nine nights, with kernel builds"]
fn watch_gives_the_right_status_and_culprits_on_eight_nights_of_a_real_branch() {
    let sandbox = Sandbox::alone("");
    sandbox.write("m.yaml", MATRIX);
    let mut repo = History::get(&sandbox);
    let watch = format!(
        "watch m.yaml --repo '{}' --ref nightly --history history --budget 10m",
        repo.folder.display()
    );
    let commit = |repo: &mut History, subject: &str| {
        repo.commit(subject);
        let hash = repo.sh("git rev-parse HEAD");
        repo.edits(1, &["fs/nfs/getroot.c"]);
        hash
    };
    repo.sh("git for-each-ref --format='delete %(refname)' refs/kmatrix | git update-ref --stdin");
    repo.sh("git checkout -q -B nightly good");
    repo.edits(1, &["fs/nfs/symlink.c"]);
    night(&sandbox, &watch, "first", &[]);

    repo.edits(2, &["fs/nfs/symlink.c"]);
    night(&sandbox, &watch, "ok", &[]);

    repo.edits(1, &["fs/nfs/symlink.c"]);
    repo.insert(
        "fs/nfs/super.c",
        "\t\tserver->super = s;\n",
        "\t\ts->s_bdi->ra_pages = s->s_bdi->io_pages = 8;\n",
    );
    let first = commit(&mut repo, "NFS: read ahead less");
    let killed = sandbox.start(&watch);
    let probed = || {
        sh(
            &sandbox.path(""),
            "cat history/bisections/*/journal.jsonl 2>/dev/null | grep -c '^{\"round' || true",
        )
    };
    wait_for_long("the bisection has begun", || probed().parse::<u32>().unwrap() >= 2);
    sandbox.kmatrix(&watch).exits(2).says("another kmatrix is running in it");
    signal(killed.id(), Signal::SIGKILL);
    killed.finish();
    let journal = sandbox.read("history/journal.jsonl");
    let mail = mail_of(&sandbox, &night(&sandbox, &watch, "regression", &[&first]));
    assert!(mail.contains(&format!("#regzbot introduced: {first:.12}\n")));

    repo.edits(1, &["fs/nfs/symlink.c"]);
    night(&sandbox, &watch, "known", &[&first]);

    // After this only the history's own refs keep the pin.
    repo.sh("git checkout -q --detach good");
    repo.edits(1, &["net/sunrpc/timer.c"]);
    repo.sh("git rebase -q --onto HEAD good nightly; git reflog expire --expire=now --all; git prune --expire=now");
    let rebased = repo.sh("git log --format=%H --grep='read ahead less' good..nightly");
    assert_eq!(night(&sandbox, &watch, "known", &[&rebased])["culprits"][0]["found_as"], first);

    repo.sh("echo '#error unfinished' >> fs/nfs/io.c");
    repo.commit("NFS: begin something");
    assert!(night(&sandbox, &watch, "undecided", &[])["remarks"][0].as_str().unwrap().contains("unfinished"));

    repo.sh("git revert -n HEAD");
    repo.commit("NFS: mend the build");
    repo.insert("fs/nfs/file.c", "\tNFS_I(mapping->host)->write_io += copied;", &dawdle("copied * 50"));
    let second = commit(&mut repo, "NFS: dawdle over each written page");
    mail_of(&sandbox, &night(&sandbox, &watch, "regression", &[&second]));

    repo.sh(&format!("git revert -n {rebased}"));
    commit(&mut repo, "NFS: read ahead as before");
    mail_of(&sandbox, &night(&sandbox, &watch, "fixed", &[&rebased]));

    repo.edits(1, &["fs/nfs/symlink.c"]);
    night(&sandbox, &watch, "known", &[&second]);

    assert!(sandbox.read("history/journal.jsonl").starts_with(&journal));
    println!("{}", sandbox.kmatrix("trend history --format text").exits(0).stdout);
    sandbox.kmatrix("trend history --out trend.html").exits(0);
    let page = in_browser(&sandbox, "trend.html");
    assert!([&rebased, &second].iter().all(|hash| page.contains(&format!(": {hash:.12}</text>"))));
    if let Some(folder) = std::env::var_os("KEEP_HISTORY") {
        sh(&sandbox.path(""), &format!("cp -r history '{}'", folder.display()));
    }
}

/// Builds come first, so it may take longer than other waits.
fn wait_for_long(what: &str, has_happened: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened() {
        assert!(start.elapsed().as_secs() < 3600, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}
