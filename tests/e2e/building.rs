//! Real kernels, built from Debian's source. `tests/cli` has the quick tests of builds, on a toy source.

use crate::sandbox::{Sandbox, repository};

#[test]
#[ignore = "slow: builds two kernels"]
fn kernels_built_from_the_base_config_pass_the_suite_on_both_sides() {
    let sandbox = Sandbox::alone(
        "kernels: {a: {debian_source: 6.1}, b: {debian_source: 6.12}}\nworkloads: [iozone: {sizes: 1M}]\ncompare: []\n\
         matrix: {client.kernel: [a, b], server.kernel: [a, b], mount.vers: [3, 4.2]}",
    );
    sandbox.run().exits(0).says("Kernel a: 6.1.").says("Kernel b: 6.12.");
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 8 * 13);
}

#[test]
#[ignore = "slow: builds two kernels"]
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
