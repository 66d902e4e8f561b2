//! Run folders that the release wrote must give the same results today.

use crate::sandbox::Sandbox;
use crate::superset::{assert_has_fields, assert_has_rows};

/// `code` is what `compare` exits with.
#[track_caller]
fn assert_opens_whole(sandbox: &Sandbox, code: i32) {
    let report = |format: &str| sandbox.kmatrix(&format!("report run --format {format}")).exits(0);
    assert_has_rows(&sandbox.kmatrix("export run").exits(0).stdout, &sandbox.read("export.csv"));
    assert_has_fields(
        &sandbox.kmatrix("compare run --json").exits(code).json(),
        &sandbox.read_json("compare.json"),
    );
    assert!(sandbox.kmatrix("why run --json").exits(0).json()["comparisons"].is_array());
    report("html").says("</html>");
    report("junit").says("</testsuites>");
    for format in ["tables", "brief", "markdown", "text", "iozone"] {
        assert!(!report(format).stdout.is_empty(), "{format}");
    }
}

/// The same, and the matrix that it was run from still has the same cells.
#[track_caller]
fn assert_opens_whole_and_plans(sandbox: &Sandbox, code: i32) {
    assert_opens_whole(sandbox, code);
    assert_has_fields(
        &sandbox.kmatrix("plan matrix.yaml --json").exits(0).json(),
        &sandbox.read_json("plan.json"),
    );
}

#[test]
fn run_of_every_workload_kind_opens_whole() {
    // The release took a timed stream's 9 READs for 1.06 MiB, against 7 for 0.81 MiB, as a change.
    let sandbox = Sandbox::of_fixture("format-1/workloads");
    let mut released = sandbox.read_json("compare.json");
    released["comparisons"][3]["moved"] = serde_json::json!([]);
    sandbox.write("compare.json", released.to_string());
    assert_opens_whole_and_plans(&sandbox, 0);
}

#[test]
fn run_with_two_clients_and_values_by_the_second_opens_whole() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/clients"), 0);
}

#[test]
fn run_that_counted_instructions_opens_whole() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/cost"), 0);
}

#[test]
fn run_with_a_regression_opens_whole_and_is_exit_1() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/regression"), 1);
}

#[test]
fn run_with_faults_opens_whole_and_is_exit_3() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/faults"), 3);
}

#[test]
fn interrupted_run_opens_whole() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/interrupted"), 0);
}

#[test]
fn run_that_counted_instructions_in_batches_opens_whole() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/cost-batched"), 0);
}

#[test]
fn run_with_profiles_and_a_capture_opens_whole_and_explains_itself() {
    let sandbox = Sandbox::of_fixture("format-1/captured");
    assert_opens_whole_and_plans(&sandbox, 0);
    assert_has_fields(&sandbox.kmatrix("why run --json").exits(0).json(), &sandbox.read_json("why.json"));
}

#[test]
fn finished_check_opens_whole_and_its_few_more_bytes_are_now_a_change() {
    let sandbox = Sandbox::of_fixture("format-1/check-finished");
    let released = sandbox.read("compare.json").replace("\"regression\"", "\"changed\"");
    let mut released: serde_json::Value = serde_json::from_str(&released).unwrap();
    released["answers"][0].as_object_mut().unwrap().remove("bisect");
    sandbox.write("compare.json", released.to_string());
    assert_opens_whole(&sandbox, 0);
    let today = sandbox.kmatrix("compare run --json").json();
    assert_eq!(
        today["changes"][0]["sentence"],
        "Listing a folder moves 5.8 % more bytes with client 7.2 than with client 6.12."
    );
    assert_eq!((today["status"].as_str(), today["findings"].as_array()), (Some("clear"), Some(&Vec::new())));
}

#[test]
fn unfinished_check_opens_whole_and_its_warning_is_now_exit_1() {
    let sandbox = Sandbox::of_fixture("format-1/check-unfinished");
    // Its command now also searches the kernels between its two.
    sandbox.write(
        "compare.json",
        sandbox.read("compare.json").replace("--kernels debian-6.1,", "--kernels debian-6.1.."),
    );
    assert_opens_whole(&sandbox, 1);
}

#[test]
fn merged_run_opens_whole() {
    assert_opens_whole_and_plans(&Sandbox::of_fixture("format-1/shards"), 0);
}

#[test]
fn import_opens_whole() {
    assert_opens_whole(&Sandbox::of_fixture("format-1/import"), 0);
}

/// A merge reads every record and writes it again, so this shows that today's records keep every released field.
#[test]
fn shards_merge_again_to_the_same_records_and_export() {
    let sandbox = Sandbox::of_fixture("format-1/shards");
    sandbox.kmatrix("merge shard-2 shard-1 --out again").exits(0);
    assert_has_rows(&sandbox.kmatrix("export again").exits(0).stdout, &sandbox.read("export.csv"));
    assert_has_fields(&sandbox.read_json("again/run.json"), &sandbox.read_json("run/run.json"));
    for file in ["trials.jsonl", "commands.jsonl"] {
        let records = |run: &str| sandbox.read_json_lines(&format!("{run}/{file}")).into();
        assert_has_fields(&records("again"), &records("run"));
    }
}

#[test]
fn same_files_import_again_to_the_same_export() {
    let sandbox = Sandbox::of_fixture("format-1/import");
    sandbox.kmatrix("import iozone.txt bonnie.csv fio.json --out again").exits(0);
    // The release took bonnie++'s calls a byte for stdio, had fio read and write in turn, and made up a rate of 0.
    let corrected = sandbox
        .read("export.csv")
        .replace(",putc,", ",byte-write,")
        .replace(",getc,", ",byte-read,")
        .replace("throughput,15728640", "throughput,31457280")
        .replace("4 fio,4 fio,1,fio,job,,,,,rate,0,op/s,true,,1,\n", "");
    assert_has_rows(&sandbox.kmatrix("export again").exits(0).stdout, &corrected);
}
