//! How an upgrade, a ranking and one cell's time read, in made-up runs.

use super::*;
use crate::store::tests::{new_run, plan};
use kmatrix_core::matrix::{Clock, Plan};
use kmatrix_core::outcome::RunStatus;
use kmatrix_core::record::{Sample, Trial};
use serde_json::{Value, json};

/// The brief output and the JSON of some rounds, in which `metrics` gives each cell's one sample.
fn told(
    plan: Plan,
    rounds: usize,
    metrics: impl Fn(usize) -> Vec<(&'static str, f64)>,
) -> (String, Value, RunStatus) {
    let (folder, cells) = (tempfile::tempdir().unwrap(), plan.cells.len());
    let mut writer = new_run(folder.path(), Plan { clock: Clock::Simulated, ..plan });
    let trial = |number: usize| {
        let metrics = metrics(number % cells).into_iter().map(|(name, value)| (name.into(), value)).collect();
        let sample =
            Sample { workload: "iozone".into(), test: "read".into(), turn: 1, metrics, ..Sample::default() };
        Trial {
            cell: number % cells,
            round: (1 + number / cells).try_into().unwrap(),
            samples: vec![sample],
            ..Trial::default()
        }
    };
    writer.add_trials(&Vec::from_iter((0..rounds * cells).map(trial))).unwrap();
    let summary = writer.run.summary().unwrap();
    let report = Report::within(&writer.run, &summary).unwrap();
    for format in [Format::Html, Format::Markdown, Format::Text, Format::Junit, Format::Tables] {
        render(&report, format, 100).unwrap();
    }
    (brief::render(&report, 400), json!(report), report.status)
}

/// The MiB/s with the old kernel on both sides, a new server, a new client, and the new kernel on both.
fn upgrade(speeds: [f64; 4]) -> (String, Value, RunStatus) {
    upgrade_after(4, speeds)
}

fn upgrade_after(rounds: usize, speeds: [f64; 4]) -> (String, Value, RunStatus) {
    let axes = "matrix: {client.kernel: [debian-6.1, debian-6.12], server.kernel: [debian-6.1, debian-6.12]}";
    let plan = Plan { asks_upgrade: true, ..plan(&format!("{axes}\nuntil: answers")) };
    told(plan, rounds, |cell| vec![("throughput", speeds[cell] * 1_048_576.0)])
}

#[test]
fn two_losses_that_are_each_too_small_add_up_to_a_regression_of_the_upgrade() {
    let (text, json, status) = upgrade([100.0, 96.0, 96.0, 92.0]);
    assert_eq!((status, &json["upgrade"][0]["verdict"]), (RunStatus::Regression, &json!("regression")));
    assert!((json["upgrade"][0]["change"].as_f64().unwrap() + 0.08).abs() < 1e-9);
    assert!(text.contains("Reading is 8.0 % slower with kernel 6.12 than with kernel 6.1."), "{text}");
    assert!(text.contains("- iozone read is slower: 100 → 92.0 MiB/s, 8.0 % slower"), "{text}");
}

#[test]
fn side_whose_upgrade_alone_does_less_harm_goes_first() {
    for (speeds, first, last_line) in [
        (
            [100.0, 100.0, 50.0, 100.0],
            json!("server"),
            "- The servers should go first. With only the clients upgraded, the worst is iozone read (50.0 % slower). \
             With only the servers upgraded, no test was shown to be slower.",
        ),
        ([100.0, 60.0, 90.0, 54.0], json!("client"), "- The clients should go first."),
        ([100.0, 80.0, 79.0, 63.0], Value::Null, "- Neither side is clearly better to go first."),
        ([100.0, 100.0, 120.0, 120.0], Value::Null, "- Either side can go first"),
    ] {
        let (text, json, _) = upgrade(speeds);
        assert!(text.lines().last().unwrap().starts_with(last_line), "{text}");
        assert_eq!(json["upgrade_first"], first);
    }
}

#[test]
fn no_order_is_advised_while_a_loss_that_could_change_it_is_undecided() {
    let (text, json, _) = upgrade_after(1, [100.0, 100.0, 50.0, 50.0]);
    let last_line = "- It is not known yet which side should go first. With only the clients upgraded, iozone read \
                     (50.0 % slower) is undecided. With only the servers upgraded, no test was shown to be slower.\n";
    assert!(text.contains(last_line) && json["upgrade_first"].is_null(), "{text}");
}

#[test]
fn upgrade_with_no_loss_says_what_is_ruled_out_and_one_with_a_finding_gets_no_second() {
    assert!(upgrade([100.0; 4]).0.contains("- In 1 test, a loss of more than 1 % is ruled out.\n"));
    assert_eq!(upgrade([100.0, 100.0, 50.0, 50.0]).1["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn ranking_shows_ties_and_gives_the_best_as_lines_for_real_machines() {
    let matrix = "until: best\nserver.sync: false\nmount: {vers: 3, readahead: 2M}\nmatrix: {mount.nconnect: [1, 2, 4]}";
    let (text, json, status) =
        told(plan(matrix), 4, |cell| vec![("throughput", [50.0, 100.0, 99.0][cell] * 1_048_576.0)]);
    assert_eq!((status, &json["ranking"]["cells"][1]["tied"]), (RunStatus::Clear, &json!(true)));
    insta::assert_snapshot!(text);
}

#[test]
fn first_line_of_a_run_that_compares_nothing_says_where_its_time_goes() {
    let metrics = |in_flight: f64| {
        let of_calls = [
            ("rpc.client.GETACL", 1000.0),
            ("rtt.client.GETACL", in_flight * 0.0005),
            ("queue.client.GETACL", 0.0),
        ];
        let of_cpu =
            [("cpu.client", 0.3), ("instructions.client", 200.0), ("instructions.client.user", 100.0)];
        [&[("throughput", 1.0), ("elapsed", 1.0), ("rpc.client.calls", 1000.0)][..], &of_calls, &of_cpu]
            .concat()
    };
    for (in_flight, parts) in [
        (1.0, "50 % in 1000 GETACL calls, 20 % in "),
        (8.0, "70 % in 1000 GETACL calls, 20 % in the client's kernel, 10 % in user space.\n"),
    ] {
        let (text, ..) = told(plan(""), 4, |_| metrics(in_flight));
        assert!(
            text.starts_with(&format!("m: no verdicts, after 4 rounds. iozone read takes 1000 ms: {parts}")),
            "{text}"
        );
    }
}

#[test]
fn screen_has_the_ten_gravest_findings_and_counts_the_rest() {
    let matrix = format!(
        "matrix: {{server.threads: {:?}}}\ncompare: server.threads\nuntil: leads",
        Vec::from_iter(1..=14)
    );
    let (text, json, _) =
        told(plan(&matrix), 4, |cell| vec![("throughput", 1e8 * 0.8_f64.powf(cell as f64))]);
    assert_eq!(
        (text.matches("REGRESSION").count(), json["findings"].as_array().unwrap().len()),
        (10, 13),
        "{text}"
    );
    assert!(text.contains("The mail has these in full, and 3 more that are less grave:"), "{text}");
}
