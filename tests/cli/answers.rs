//! What `compare` makes of stored runs: their answers, and the exit code under `--strict`.

use crate::sandbox::Sandbox;

#[test]
fn strict_fails_what_is_undecided_or_not_compared_and_other_codes_come_first() {
    for (name, lenient, strict) in
        [("cost", 0, 5), ("interrupted", 0, 5), ("regression", 1, 1), ("faults", 3, 3)]
    {
        let sandbox = Sandbox::of_fixture(&format!("format-1/{name}"));
        sandbox.kmatrix("compare run").exits(lenient);
        sandbox.kmatrix("compare run --strict").exits(strict);
    }
    // With a wider alpha, its rounds are enough to show that a run is the same as itself.
    let sandbox = Sandbox::of_fixture("format-1/regression");
    let mut header = sandbox.header();
    header["plan"]["thresholds"]["alpha"] = 0.2.into();
    sandbox.write("run/run.json", header.to_string());
    sandbox.kmatrix("compare run run --strict").exits(0).says("Answers: 2 same");
}

#[test]
fn answer_over_a_single_pair_is_that_pairs_verdict() {
    let json = Sandbox::of_fixture("format-1/regression").kmatrix("compare run --json").exits(1).json();
    let (answer, pair) = (&json["answers"][0], &json["comparisons"][0]);
    for field in ["verdict", "change", "interval", "workload", "test", "metric"] {
        assert_eq!(answer[field], pair[field], "{field}");
    }
    assert_eq!([&answer["axis"], &answer["value"], &answer["baseline"]], ["mount.readahead", "32K", "128K"]);
    let reads = json["counts"].as_array().unwrap().iter().find(|count| count["metric"] == "rpc.client.READ");
    let reads = reads.unwrap();
    assert!(reads["to"].as_f64() > reads["from"].as_f64() && reads["repeats"] == true, "{reads}");
}

#[test]
fn finding_is_accepted_by_its_id_or_by_a_file_as_people_save_it() {
    let sandbox = Sandbox::of_fixture("format-1/regression");
    let json = sandbox.kmatrix("compare run --json").exits(1).json();
    let id = json["findings"][0]["id"].as_str().unwrap();
    assert!(json["status"] == "regression" && id.starts_with("slower-iozone-read-"), "{id}");
    sandbox.write("intended.txt", format!("\u{feff}# Less readahead\r\n\r\n  {id}  on purpose\r\n"));
    for accept in [&format!("slower-other-000000,{id}"), "intended.txt"] {
        let json = sandbox.kmatrix(&format!("compare run --json --accept {accept}")).exits(0).json();
        assert!(json["findings"][0]["accepted"] == true && json["status"] == "clear", "{json}");
    }
    sandbox.kmatrix("compare run --accept slower-other-000000").exits(1);
    sandbox.kmatrix("compare run --accept intendd.txt").exits(2).says("`intendd.txt` is no file");
    sandbox.write("intended.txt", format!("{id}\nreadahead\n"));
    sandbox.kmatrix("compare run --accept intended.txt").exits(2).says("intended.txt:2: `readahead`");
}
