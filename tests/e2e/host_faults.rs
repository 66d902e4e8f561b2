//! Trouble on the host: signals, a full disk, damaged files, and other runners.

use crate::failures::endless_run;
use crate::sandbox::{Finished, SIGNALS, Sandbox, Toy, assert_all_end, cache, ends_on, sh, wait_until};

/// A cache of its own, with Debian's 6.1 already in it.
fn with_own_cache(sandbox: &mut Sandbox) -> std::path::PathBuf {
    let kernel = sandbox.kernel("debian-6.1");
    let copy = format!(
        "mkdir -p cache/kernels; cp -R '{}' cache/kernels; cp -R '{}/pins' cache",
        kernel.display(),
        cache().display()
    );
    sh(&sandbox.path(""), &format!("{copy}; ln -s '{}/downloads' cache", cache().display()));
    sandbox.environment.push(("KMATRIX_CACHE", sandbox.path("cache").to_string_lossy().into_owned()));
    sandbox.path("cache/kernels").join(kernel.file_name().unwrap())
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_signal_in_a_build_leaves_no_compiler_running() {
    let toy = Toy::new();
    for which in SIGNALS {
        let build = toy.stalled_build();
        let workers = toy.workers();
        ends_on(build, which);
        assert_all_end(&workers);
    }
    toy.sh("rm stall");
    assert_eq!(toy.built("git: linux"), "read né=w, write new");
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_signal_while_unpacking_booting_or_measuring_loses_no_finished_trial() {
    let mut sandbox = Sandbox::alone("rounds: 1000");
    let kernel = with_own_cache(&mut sandbox);
    sandbox.environment.push(("TMPDIR", sandbox.path("tmp").to_string_lossy().into_owned()));
    sh(&sandbox.path(""), &format!("mkdir tmp; mv '{}' kernel", kernel.display()));
    for which in SIGNALS {
        let run = sandbox.start("run m.yaml --out run");
        wait_until("a module is unpacked", || {
            (!sh(&sandbox.path("cache"), "find . -path '*.partial/modules/*' || true").is_empty())
                .then_some(())
        });
        ends_on(run, which);
    }
    sandbox.kmatrix("run m.yaml --out run --rounds 1").exits(0);
    let finished = sandbox.read("run/trials.jsonl");
    for which in SIGNALS {
        let run = sandbox.start("run --resume run --rounds 2");
        let guests =
            wait_until("a pair starts", || Some(run.children()).filter(|children| children.len() == 2));
        ends_on(run, which);
        assert_all_end(&guests);
    }
    assert_eq!(sandbox.read("run/trials.jsonl"), finished);
    sandbox.kmatrix("run --resume run").exits(0).says("2 rounds");
    for which in SIGNALS {
        sh(&sandbox.path(""), "rm -r run");
        let (run, guests) = endless_run(&sandbox);
        ends_on(run, which);
        assert_all_end(&guests);
    }
    assert_eq!(sh(&sandbox.path(""), "find tmp -mindepth 1; find cache -name '*.partial'"), "");
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_full_disk_is_exit_4_and_the_run_goes_on_when_there_is_room() {
    let mut sandbox = Sandbox::new("");
    let script = r#"mount -t tmpfs -o size=2m none small; kmatrix=$1
        "$kmatrix" run m.yaml --out small/run; cat /dev/zero > small/filler || true
        "$kmatrix" run --resume small/run --rounds 2 || echo "exit $?"
        "$kmatrix" run m.yaml --out small/other || echo "new run: exit $?"
        KMATRIX_CACHE=small/cache "$kmatrix" plan ipv6 || echo "cache: exit $?"
        rm small/filler; "$kmatrix" run --resume small/run --rounds 2; cp -R small/run ."#;
    sandbox.write("small/.keep", "");
    sandbox.launcher = ["unshare", "-rm", "sh", "-ec", script, "sh"].map(str::to_owned).into();
    let finished =
        sandbox.kmatrix("").exits(0).says("\nexit 4").says("new run: exit 4").says("cache: exit 4");
    assert_eq!(
        finished
            .stderr
            .lines()
            .filter(|line| line.starts_with("error:") && line.contains("No space left"))
            .count(),
        3
    );
    sandbox.launcher.clear();
    assert_eq!(sandbox.export().rows("test=read metric=throughput valid=true").len(), 2);
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_torn_record_or_a_damaged_cache_entry_is_mended() {
    let mut sandbox = Sandbox::new("");
    let kernel = with_own_cache(&mut sandbox);
    sandbox.run().exits(0);
    sh(&sandbox.path("run"), "head -c 99 trials.jsonl > torn; cat torn >> trials.jsonl");
    assert_eq!(sandbox.export().rows("metric=throughput").len(), 2);
    // A module that is missing would pass for one that is built in.
    sh(
        &kernel,
        "rm modules/nfsv4; for image in ../../images/*/initramfs.cpio; do truncate -s 9999 $image; done",
    );
    let finished = sandbox.kmatrix("run --resume run --rounds 2").exits(0);
    assert_eq!(finished.stderr.matches("is damaged, and is made again").count(), 3);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 4);
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_two_runners_on_one_cache_and_one_folder_gives_the_folder_to_one() {
    let mut sandbox = Sandbox::new("");
    std::fs::remove_dir_all(with_own_cache(&mut sandbox)).unwrap();
    let mut codes = std::thread::scope(|scope| {
        let start = |out: &str| {
            let command = sandbox.command(&format!("run m.yaml --out {out}"));
            scope.spawn(|| Finished::of(command).code)
        };
        ["run", "run", "other"].map(start).map(|runner| runner.join().unwrap())
    });
    codes[..2].sort();
    assert_eq!(codes, [0, 2, 0].map(Some));
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 2);
}
