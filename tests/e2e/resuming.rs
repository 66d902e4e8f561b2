//! What the release left unfinished must go on with today's program.

use crate::sandbox::Sandbox;

#[test]
fn run_that_the_release_began_is_finished() {
    let sandbox = Sandbox::new("");
    sandbox.copy_fixture("format-1/interrupted");
    sandbox.move_to_this_host("run/run.json");
    // Debian has newer builds of the series by now.
    let mut header = sandbox.header();
    header["kernels"][0]["identity"] = sandbox.kernel_identity("debian-6.1");
    sandbox.write("run/run.json", header.to_string());
    let released = sandbox.read("run/trials.jsonl");

    sandbox.kmatrix("run --resume run").exits(0).says("2 rounds");
    assert!(sandbox.read("run/trials.jsonl").starts_with(&released));
    let export = sandbox.export();
    let samples = export.rows("metric=throughput valid=true clock=real");
    let samples: Vec<_> = samples.iter().map(|row| format!("{} {}", row["round"], row["test"])).collect();
    assert_eq!(samples, ["1 write", "1 read", "2 write", "2 read"]);
}

#[test]
fn bisection_that_the_release_began_is_finished() {
    let sandbox = Sandbox::new("");
    sandbox.copy_fixture("format-1/bisection-unfinished");
    sandbox.move_to_this_host("run/bisect.json");
    let kernels = [
        ("client debian-6.1", "debian-6.1"),
        ("client debian-6.12", "debian-6.12"),
        ("server of the matrix", "debian-6.1"),
    ];
    sandbox.rekey_journal(&kernels.map(|(name, kernel)| (name.to_owned(), sandbox.kernel(kernel))));
    let released = sandbox.read("run/journal.jsonl");

    let result = sandbox.kmatrix("bisect --resume run --json").exits(0).json();
    assert_eq!(
        (&result["outcome"], &result["culprits"][0]["commit"]),
        (&"found".into(), &"debian-6.12".into())
    );
    let journal = sandbox.read("run/journal.jsonl");
    assert!(journal.starts_with(&released) && journal != released);
    // The release's boots count, and were not made again.
    assert_eq!(result["boots"], journal.matches("\"repeat_seconds\"").count());
}

#[test]
#[ignore = "slow: a whole bisection"]
fn bisection_goes_on_with_the_build_that_it_recorded_when_its_series_has_moved_on() {
    let sandbox = Sandbox::new("workloads: [iozone: {sizes: 256K, tests: [read]}]");
    let question = "m.yaml --kernels debian-6.1,debian-6.12 --side client --metric rpc.client.READ_PLUS";
    sandbox.kmatrix(&format!("bisect {question} --out run --budget 1s")).exits(5);
    // The bad end now stands for a kernel that does not have the change.
    let mut header = sandbox.read_json("run/bisect.json");
    let kernels = &mut header["question"]["between"]["kernels"];
    kernels[1]["source"] = kernels[0]["source"].clone();
    sandbox.write("run/bisect.json", header.to_string());
    let result = sandbox.kmatrix("bisect --resume run --json").exits(0).json();
    assert_eq!(result["culprits"][0]["commit"], "debian-6.12");
}

#[test]
fn costs_that_a_release_counted_are_not_mixed_with_those_of_the_simulated_wire() {
    let sandbox = Sandbox::new("measure: cost\nworkloads: [iozone: {sizes: 64K, tests: [read]}]");
    sandbox.kmatrix("run m.yaml --out new").exits(0);

    // A release's header names no clock.
    let mut header = sandbox.read_json("new/run.json");
    ["host", "plan"]
        .iter()
        .for_each(|part| drop(header[part].as_object_mut().unwrap().remove("clock").unwrap()));
    sandbox.write("run/run.json", header.to_string());
    sandbox.write("run/commands.jsonl", sandbox.read("new/commands.jsonl"));
    sandbox.write("run/trials.jsonl", "");
    sandbox.kmatrix("run --resume run").exits(2).says("without the simulated wire").says("start it anew");
    assert_eq!(sandbox.read("run/trials.jsonl"), "");
    sandbox.kmatrix("compare run new --across-hosts").exits(2).says("cannot be compared");
}
