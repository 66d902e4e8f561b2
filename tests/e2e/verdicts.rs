//! Verdicts and instruction counts on real boots.

use crate::history::{History, dawdle};
use crate::sandbox::{Sandbox, beside_hog};

/// A wide alpha lets the run stop after three rounds. The stored run in `tests/fixtures` has the usual one.
#[test]
fn planted_loss_is_a_regression_with_the_read_count_named_first() {
    let sandbox = Sandbox::new(
        "link: {delay: 30ms}\nmount: {vers: 3}\nworkloads: [iozone: {sizes: 1M, tests: [read]}]\n\
         matrix: {mount.readahead: [128K, 32K]}\ncompare: mount.readahead\nrounds: auto\nthresholds: {alpha: 20%}",
    );
    sandbox.run().exits(1).says("REGRESSION: 32K against 128K, iozone read: -");
    let [finding] = &sandbox.comparisons("run", 1)[..] else { panic!() };
    println!("{finding}");
    assert!(finding["change"].as_f64().unwrap() < -0.2 && finding["rounds"].as_u64().unwrap() < 40);
    assert_eq!(finding["moved"][0]["metric"], "rpc.client.READ");
}

#[test]
fn cost_gives_instructions_a_byte_beside_the_simulated_times() {
    let sandbox = Sandbox::new("measure: cost\nworkloads: [iozone: {sizes: [1M, 4M], tests: [write, read]}]");
    sandbox.kmatrix("plan m.yaml --set client.cpus=2").exits(2).says("cannot be counted");
    sandbox.run().exits(0).says("median instructions/B");
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput clock=simulated valid=true").len(), 4);
    let [by_qemu, by_plugin] = ["cost", "instructions"]
        .map(|it| export.value(&format!("test=read size=4194304 metric={it}.client")));
    assert!((0.5..1.0).contains(&(by_plugin / by_qemu)), "{by_plugin} of {by_qemu}");
    for filter in ["test=read metric=cost.client", "test=write metric=cost.server"] {
        let [small, large] = export.values(filter)[..] else { panic!() };
        println!("{filter}: {small:.2} at 1M, {large:.2} at 4M");
        assert!((1.0..50.0).contains(&large) && (0.5..2.0).contains(&(small / large)));
    }
}

/// Writes a matrix that compares a built client with one whose reads take about 5 % more instructions.
pub fn with_slower_reads(sandbox: &Sandbox, settings: &str) {
    let history = History::get(sandbox);
    history.insert("fs/nfs/file.c", "\tnfs_start_io_read(inode);\n", &dawdle("iov_iter_count(to) / 12"));
    sandbox.write("slower.diff", history.sh("git diff; git checkout -q .") + "\n");
    let source = format!("git: '{}', ref: good", history.folder.display());
    sandbox.write(
        "m.yaml",
        format!(
            "kernels: {{plain: {{{source}}}, patched: {{{source}, patches: slower.diff}}}}\nserver: {{kernel: plain}}\n\
             matrix: {{client.kernel: [plain, patched]}}\n{settings}"
        ),
    );
}

#[test]
#[ignore = "slow, builds kernels: two kernel builds"]
fn cost_finds_five_per_cent_more_work_in_the_clients_read_path_within_five_rounds() {
    let sandbox = Sandbox::alone("");
    with_slower_reads(&sandbox, "measure: cost\nrepeats: 2\nworkloads: [iozone: {sizes: 4M, tests: [read]}]");
    sandbox.run().exits(1);
    let findings = sandbox.comparisons("run", 1);
    findings.iter().for_each(|finding| println!("{finding}"));
    let [client, server] = &findings[..] else { panic!() };
    assert_eq!((&client["metric"], &client["verdict"]), (&"cost.client".into(), &"regression".into()));
    assert!(
        (0.035..0.065).contains(&client["change"].as_f64().unwrap())
            && client["rounds"].as_u64().unwrap() <= 5
    );
    assert_ne!(server["verdict"], "regression");
}

#[test]
#[ignore = "slow: twenty whole comparisons"]
fn kernel_compared_with_itself_is_the_same() {
    let sandbox = Sandbox::alone(
        "kernels: {one: {debian_source: 6.1}, twin: {debian_source: 6.1}}\nserver: {kernel: one}\n\
         workloads: [iozone: {sizes: 1M, tests: [read]}]\nmatrix: {client.kernel: [one, twin]}\nrounds: auto\nrepeats: auto\nclock: real",
    );
    let verdict = |number: u32| {
        let finished =
            beside_hog(number % 2 == 1, || sandbox.kmatrix(&format!("run m.yaml --out run{number}")));
        let row = &sandbox.kmatrix(&format!("compare --json run{number}")).json()["comparisons"][0];
        println!("{number}: {} after {} rounds", row["verdict"], row["rounds"]);
        // Any other exit code than 0 is a false alarm, whatever the row says.
        if finished.code == Some(0) { row["verdict"].as_str().unwrap() } else { "regression" }.to_owned()
    };
    let verdicts: Vec<String> = (0..20).map(verdict).collect();
    let count = |verdict: &str| verdicts.iter().filter(|found| *found == verdict).count();
    assert!(count("regression") + count("improvement") <= 1 && count("same") >= 14, "{verdicts:?}");
}
