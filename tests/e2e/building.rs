//! Real kernels, built from Debian's source. `tests/cli` has the quick tests of builds, on a toy source.

use crate::sandbox::{Finished, Sandbox, repository, sh};

/// As a client and as a server, each against Debian's own 6.1.
#[track_caller]
fn assert_passes_the_suite(kernel: &str, release: &str) -> Finished {
    let sandbox = Sandbox::alone(&format!(
        "kernels: {{own: {{{kernel}}}}}\nworkloads: [iozone: {{sizes: 1M}}]\ncompare: []\nprofile: false\n\
         matrix: {{client.kernel: [own, debian-6.1], server.kernel: [own, debian-6.1], mount.vers: [3, 4.2]}}\n\
         exclude: [{{client.kernel: own, server.kernel: own}}, {{client.kernel: debian-6.1, server.kernel: debian-6.1}}]"
    ));
    let finished = sandbox.run().exits(0).says(&format!("Kernel own: {release}."));
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 4 * 13);
    finished
}

#[test]
#[ignore = "slow, builds kernels: builds four kernels"]
fn every_debian_source_builds_with_no_settings_and_passes_the_suite_on_both_sides() {
    for series in ["5.10", "6.1", "6.12", "7.2"] {
        assert_passes_the_suite(&format!("debian_source: '{series}'"), series);
    }
}

#[test]
#[ignore = "slow, builds kernels: builds a kernel, with micromamba's gcc"]
fn oldest_debian_source_does_so_with_the_newest_gcc_and_binutils() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/newest-gcc");
    let install = format!(
        "[ -x '{folder}/bin/gcc' ] || micromamba create -qy -p '{folder}' -c conda-forge gcc binutils elfutils"
    );
    sh(&repository(), &install);
    let finished =
        assert_passes_the_suite(&format!("debian_source: '5.10', compiler: '{folder}/bin/gcc'"), "5.10");
    println!("{}", finished.says("-std=gnu11").stdout);
}

#[test]
#[ignore = "slow, builds kernels: builds two kernels"]
fn example_patchset_changes_rpc_counts_as_predicted() {
    let sandbox = Sandbox::alone("");
    let matrix = repository().join("matrices/patchset.yaml");
    sandbox.kmatrix(&format!("run '{}' --out run --rounds 1 --set repeats=1", matrix.display())).exits(0);
    let export = sandbox.export();
    for (cell, reads, writes) in [
        ("plain/plain", 128.0, 64.0),
        ("plain/patched", 128.0, 16.0),
        ("patched/plain", 64.0, 64.0),
        ("patched/patched", 16.0, 16.0),
    ] {
        let calls = |test: &str, operation: &str| {
            export.value(&format!("cell={cell} size=16777216 test={test} metric=rpc.client.{operation}"))
        };
        println!("{cell}: {} READ, {} WRITE", calls("read", "READ"), calls("write", "WRITE"));
        // Readahead takes a few smaller calls to reach its full size.
        assert!((reads..=reads + 4.0).contains(&calls("read", "READ")));
        assert_eq!(calls("write", "WRITE"), writes);
    }
}
