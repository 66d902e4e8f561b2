//! `kmatrix check` on real kernels.

use crate::history::{COUNT, HARMLESS, History};
use crate::sandbox::{Finished, Sandbox, beside_hog};
use serde_json::Value;
use std::time::Instant;

/// Runs `check` with these arguments, and prints what a user would see.
fn checked(sandbox: &Sandbox, arguments: &str, out: &str) -> Finished {
    let start = Instant::now();
    let finished = sandbox.kmatrix(&format!("check {arguments} --out {out}"));
    let trials = sandbox.read_json_lines(&format!("{out}/trials.jsonl"));
    let seconds: f64 = trials.iter().map(|trial| trial["seconds"].as_f64().unwrap()).sum();
    println!(
        "$ kmatrix check {arguments}\n{}{seconds:.0} s of boots, {:.0?} in all\n",
        finished.stdout,
        start.elapsed()
    );
    finished
}

/// The answers that are regressions in a check that has failed.
fn regressions_in(sandbox: &Sandbox, out: &str) -> Vec<Value> {
    let json = sandbox.kmatrix(&format!("compare --json {out}")).exits(1).json();
    json["answers"].as_array().unwrap().iter().filter(|it| it["verdict"] == "regression").cloned().collect()
}

fn regressions(sandbox: &Sandbox, arguments: &str, out: &str) -> Vec<Value> {
    checked(sandbox, arguments, out).exits(1);
    regressions_in(sandbox, out)
}

/// Runs the command as it was printed.
fn bisected(sandbox: &Sandbox, answer: &Value) -> Finished {
    let arguments = answer["bisect"].as_str().unwrap().strip_prefix("kmatrix ").unwrap();
    sandbox.kmatrix(&format!("{arguments} --json")).exits(0)
}

#[test]
#[ignore = "slow: a check, and then a bisection"]
fn check_of_two_commits_names_the_side_and_its_command_finds_the_culprit() {
    let sandbox = crate::bisect_ranges::set_up();
    let arguments =
        "b c --repo linux --matrix m.yaml --side client --set rounds=2 --set metrics=[rpc.client.READ_PLUS]";
    let [answer] = &regressions(&sandbox, arguments, "run")[..] else { panic!() };
    assert_eq!([&answer["axis"], &answer["value"], &answer["baseline"]], ["client.kernel", "c", "b"]);
    assert_eq!(bisected(&sandbox, answer).json()["culprits"][0]["subject"], "culprit");
    let mail = sandbox.read("run/mail.txt");
    assert!(
        mail.starts_with("Subject: NFS with c against b: 1 regression\n")
            && mail.contains("  kmatrix bisect ")
    );
    let export = sandbox.export();
    let row = export.rows("metric=throughput cell=c round=1")[0];
    assert!(row["run"] == "run" && row["date"].ends_with('Z'));
    assert!(row["client_version"].starts_with("6.12."), "{row:?}");
    assert!(row["server_version"].starts_with("6.1."));
}

#[test]
#[ignore = "slow, builds kernels: builds a kernel, and the patches on it"]
fn check_builds_an_mbox_on_debians_source_and_its_command_finds_the_patch() {
    let sandbox = Sandbox::alone("workloads: [iozone: {sizes: 1M, tests: [read]}]");
    let history = History::get(&sandbox);
    let culprit = history.hash_of(COUNT);
    history.sh(&format!(
        "git format-patch --stdout good..{culprit} > '{}'",
        sandbox.path("series.mbox").display()
    ));
    let arguments = "debian-6.1 series.mbox --matrix m.yaml --set rounds=2 --set metrics=[rpc.client.READ]";
    let [answer] = &regressions(&sandbox, arguments, "run")[..] else { panic!() };
    assert_eq!(answer["axis"], "client.kernel");
    let patch = format!("series.mbox (\"[PATCH 22/22] {COUNT}\")");
    assert_eq!(bisected(&sandbox, answer).json()["culprits"][0]["subject"], patch);
}

#[test]
#[ignore = "slow: the stock suite"]
fn check_finds_the_getattr_storm_between_a_new_client_and_an_old_server() {
    let sandbox = Sandbox::alone("");
    let found = regressions(&sandbox, "debian-6.1 debian-7.2", "run");
    let storm =
        found.iter().find(|it| it["test"] == "stat-btime" && it["metric"] == "rpc.client.calls").unwrap();
    assert_eq!([&storm["axis"], &storm["part"]["cell"]], ["client.kernel", "4.2/debian-7.2/debian-6.1"]);
    assert!(storm["to"].as_f64().unwrap() > 400.0 && sandbox.read("run/mail.txt").contains("GETATTR"));
    // The client asks for the birth time since 6.17. Which later series Debian still has changes with time.
    let culprit = bisected(&sandbox, storm).json()["culprits"][0]["commit"].as_str().unwrap().to_owned();
    let series = Vec::from_iter(culprit["debian-".len()..].split('.').map(|it| it.parse::<u32>().unwrap()));
    assert!(series >= vec![6, 17], "{culprit}");
}

#[test]
#[ignore = "slow: the stock suite, ten times"]
fn check_of_a_kernel_against_itself_raises_one_alarm_in_ten_at_most() {
    let sandbox = Sandbox::alone("");
    let codes = (0..10).map(|run| {
        let check = || checked(&sandbox, "debian-6.12 debian-6.12", &format!("run{run}")).code;
        beside_hog(run % 2 == 1, || beside_hog(run % 2 == 1, check))
    });
    assert!(codes.filter(|code| *code != Some(0)).count() <= 1);
}

#[test]
#[ignore = "slow, builds kernels: four kernel builds, and the stock suite three times"]
fn check_of_builds_that_differ_only_in_unused_functions_finds_nothing() {
    let sandbox = Sandbox::alone("");
    let repo = History::get(&sandbox).folder;
    for back in [0, 5, 10] {
        checked(
            &sandbox,
            &format!("good {HARMLESS}~{back} --repo '{}'", repo.display()),
            &format!("run{back}"),
        )
        .exits(0);
    }
}

#[test]
#[ignore = "slow: eight cells"]
fn check_calls_twelve_more_bytes_for_each_folder_entry_a_change() {
    let sandbox = Sandbox::new("");
    let folder = "metadata: {name: folder, files: 400, size: 0, tests: [readdir-stat]}";
    let counts = "metrics=[rpc.client.calls,wire.client.rpc_bytes]";
    checked(&sandbox, &format!("debian-6.12 debian-7.2 --set 'workloads=[{folder}]' --set {counts}"), "run")
        .exits(0)
        .says("On v4.2, listing a folder moves 5.9 % more bytes with client 7.2");
    assert!(sandbox.read("run/mail.txt").lines().next().unwrap().contains(": no regression found, 1 change"));
}

#[test]
#[ignore = "slow, builds kernels: builds a kernel, and the patches on it"]
fn check_fails_on_a_patch_that_only_warns_and_its_command_finds_the_patch() {
    let sandbox = Sandbox::alone("workloads: [iozone: {sizes: 256K, tests: [write, read]}]");
    let mut history = History::get(&sandbox);
    history.sh("git checkout -q -f --detach good");
    history.edits(2, &["fs/nfs/symlink.c"]);
    history.insert(
        "fs/nfs/file.c",
        "\tNFS_I(mapping->host)->write_io += copied;",
        "\tWARN_ON_ONCE(copied);\n",
    );
    history.commit("NFS: warn of a write");
    history.edits(1, &["fs/nfs/symlink.c"]);
    history.sh(&format!("git format-patch --stdout good.. > '{}'", sandbox.path("series.mbox").display()));
    checked(
        &sandbox,
        "debian-6.1 series.mbox --matrix m.yaml --set rounds=2 --set metrics=[rpc.client.calls]",
        "run",
    )
    .exits(1)
    .says("WARNING in nfs_write_end");
    let mail = sandbox.read("run/mail.txt");
    println!("{mail}");
    assert!(mail.lines().next().unwrap().contains(": 1 regression"));
    let json = sandbox.kmatrix("compare --json run").exits(1).json();
    let [finding] = &json["findings"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert_eq!([&finding["kind"], &finding["side"]], ["warning", "client"]);
    let culprits = &bisected(&sandbox, finding).json()["culprits"];
    println!("{culprits:#}");
    assert_eq!(culprits[0]["subject"], "series.mbox (\"[PATCH 3/4] NFS: warn of a write\")");
}

/// A patch after a real regression, with the side and the workload that must show it.
struct Planted {
    name: &'static str,
    side: &'static str,
    workload: &'static str,
    file: &'static str,
    /// The code goes before this.
    anchor: &'static str,
    code: &'static str,
}

const PLANTED: [Planted; 6] = [
    Planted {
        name: "less-readahead",
        side: "client",
        workload: "streaming",
        file: "fs/nfs/super.c",
        anchor: "\t\tserver->super = s;\n",
        code: "s->s_bdi->ra_pages = s->s_bdi->io_pages = 8;",
    },
    // As with a large folio, a small write dirties the cached pages around it.
    Planted {
        name: "large-folios",
        side: "client",
        workload: "mixed",
        file: "fs/nfs/file.c",
        anchor: "\tNFS_I(mapping->host)->write_io += copied;",
        code: "for (offset = 0; offset < 16; offset++) {
                   page = pagecache_get_page(mapping, ((pos >> PAGE_SHIFT) & ~15) + offset, FGP_LOCK | FGP_NOWAIT, 0);
                   if (!page) continue;
                   if (PageUptodate(page) && !PagePrivate(page) && nfs_page_length(page) == PAGE_SIZE)
                       nfs_updatepage(file, page, 0, PAGE_SIZE);
                   unlock_page(page);
                   put_page(page);
               }",
    },
    Planted {
        name: "slow-io-uring",
        side: "client",
        workload: "uring",
        file: "fs/nfs/file.c",
        anchor: "\tdprintk(\"NFS: read(%pD2, %zu@%lu)",
        code: "if (!is_sync_kiocb(iocb)) usleep_range(1500, 1600);",
    },
    Planted {
        name: "small-first-readdir",
        side: "client",
        workload: "folder",
        file: "fs/nfs/dir.c",
        anchor: "\tnfs_set_dtsize(desc, dir_ctx->dtsize);",
        code: "if (!ctx->pos) dir_ctx->dtsize = PAGE_SIZE;",
    },
    // Each use of a cached file looks at all the others.
    Planted {
        name: "file-cache-walk",
        side: "server",
        workload: "open-files",
        file: "fs/nfsd/filecache.c",
        anchor: "\tinode = d_inode(fhp->fh_dentry);\n\tcred = get_current_cred();",
        code: "if (atomic_read(&nfsd_file_rhltable.ht.nelems) > 32) {
                   struct rhashtable_iter iter;
                   rhltable_walk_enter(&nfsd_file_rhltable, &iter);
                   rhashtable_walk_start(&iter);
                   while (!IS_ERR_OR_NULL(nf = rhashtable_walk_next(&iter))) barrier();
                   rhashtable_walk_stop(&iter);
                   rhashtable_walk_exit(&iter);
               }",
    },
    // The pause in which NFSv2 gathers writes once held up the later versions too.
    Planted {
        name: "write-gathering",
        side: "server",
        workload: "direct",
        file: "fs/nfsd/vfs.c",
        anchor: "\tif (stable && use_wgather) {",
        code: "if (stable) msleep(10);",
    },
];

#[test]
#[ignore = "slow, builds kernels: seven kernel builds, and the stock suite six times"]
fn check_catches_five_of_six_real_kinds_of_regression_on_the_right_side() {
    let sandbox = Sandbox::alone("");
    let (history, mut missed) = (History::get(&sandbox), Vec::<&&str>::new());
    let only = std::env::var("CASE").unwrap_or_default();
    let cases = Vec::from_iter(
        PLANTED.iter().filter(|it| only.is_empty() || only.split(' ').any(|word| it.name.contains(word))),
    );
    assert!(!cases.is_empty(), "CASE names no patch");
    for Planted { name, side, workload, file, anchor, code } in cases {
        history.sh("git checkout -q -f good");
        history.insert(file, anchor, &format!("{code}\n"));
        sandbox.write(&format!("{name}.patch"), history.sh("git diff; echo '-- '") + "\n");
        let finished =
            checked(&sandbox, &format!("good {name}.patch --repo '{}'", history.folder.display()), name);
        let found = if finished.code == Some(0) { Vec::new() } else { regressions_in(&sandbox, name) };
        assert!(
            found.iter().all(|answer| answer["axis"] == format!("{side}.kernel")),
            "{name} is put on the wrong side"
        );
        missed.extend(found.iter().all(|answer| answer["workload"] != *workload).then_some(name));
    }
    println!("missed: {missed:?}");
    assert!(missed.is_empty());
}
