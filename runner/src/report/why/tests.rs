//! What `why` and the reports say of a made-up run with profiles.

use super::*;
use crate::report::{Format, render};
use crate::store::Run;
use crate::store::tests::{new_run, plan};
use kmatrix_core::metric::Divisor;
use kmatrix_core::record::{Profile, Sample, TestProfile, Trial};

const ALL: Selection = Selection { cell: None, test: None };

/// With IPv6 the server is half as fast, and spends that in a function whose name is markup.
fn run(period: Option<f64>) -> (tempfile::TempDir, Run) {
    run_with(period, None)
}

/// A reread may have these speeds too, and no profile.
fn run_with(period: Option<f64>, reread: Option<[f64; 2]>) -> (tempfile::TempDir, Run) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = new_run(folder.path(), plan("matrix: {link.ip: [4, 6]}\ncompare: link.ip"));
    for (round, cell) in (1..=if reread.is_some() { 9 } else { 6 }).flat_map(|round| [(round, 0), (round, 1)])
    {
        let (workload, test, logs) = ("iozone".to_owned(), "read".to_owned(), format!("logs/{round}-{cell}"));
        let metrics = [("throughput".into(), [2e7, 1e7][cell])].into();
        let sample = Sample { workload: workload.clone(), test: test.clone(), metrics, ..Sample::default() };
        let reread = reread.map(|speeds| Sample {
            test: "reread".into(),
            metrics: [("throughput".into(), speeds[cell])].into(),
            ..sample.clone()
        });
        let functions = [
            ("nfsd", "nfsd"),
            ("<b>slow", "nfsd"),
            ("tcp_ack", "network stack"),
            ("schedule", "scheduler and timers"),
        ];
        let test = TestProfile {
            workload,
            test,
            size: None,
            record: None,
            side: Role::Server,
            work: 1e4,
            per: Divisor::Byte,
            chains: vec![if period.is_some() { vec![0, 1] } else { vec![1] }, vec![2], vec![3]],
            counts: vec![[100, 22_000][cell], 30_000 + 100 * u64::from(round), 4000],
        };
        let functions = functions.map(|(name, group)| (name.into(), group.into())).into();
        std::fs::create_dir_all(folder.path().join(&logs)).unwrap();
        profiles::write(
            &folder.path().join(&logs),
            &Profile { period, functions, ran: Default::default(), tests: vec![test] },
        )
        .unwrap();
        writer
            .add_trials(&[Trial {
                cell,
                round,
                batch: round,
                logs,
                samples: [sample].into_iter().chain(reread).collect(),
                ..Trial::default()
            }])
            .unwrap();
    }
    (folder, writer.run)
}

#[test]
fn text_has_the_sentence_and_then_the_subsystems_with_their_functions() {
    let (_folder, run) = run(None);
    let summary = run.summary().unwrap();
    insta::assert_snapshot!(as_text(&Why::of(&Report::within(&run, &summary).unwrap(), ALL).unwrap(), 100));
}

#[test]
fn each_report_says_why_under_the_regression_and_keeps_a_functions_name_as_text() {
    let (_folder, run) = run(Some(1e-9));
    let summary = run.summary().unwrap();
    let report = |format| render(&Report::within(&run, &summary).unwrap(), format, 200).unwrap();
    for format in [Format::Brief, Format::Tables, Format::Text, Format::Markdown, Format::Html] {
        assert!(report(format).contains("Why: on the server, 3.0"));
    }
    let html = report(Format::Html);
    assert!(html.contains("title=\"&lt;b&gt;slow: 0.0100 → 2.20 ns") && !html.contains("<b>slow"), "{html}");
}

#[test]
fn finding_that_is_explained_by_a_lesser_symptom_says_which_test_that_is() {
    let (_folder, run) = run_with(None, Some([2e7, 0.9e7]));
    let summary = run.summary().unwrap();
    let json = serde_json::to_string(&Report::within(&run, &summary).unwrap().findings).unwrap();
    assert!(json.contains("Why: in iozone read, on the server, 3.0"), "{json}");
}

#[test]
fn damaged_profile_is_named_and_the_other_boots_still_explain() {
    let (folder, run) = run(None);
    std::fs::write(folder.path().join("logs/2-1/profile.json.gz"), "torn").unwrap();
    let summary = run.summary().unwrap();
    let why = Why::of(&Report::within(&run, &summary).unwrap(), ALL).unwrap();
    assert!(why.notes[0].contains("logs/2-1/profile.json.gz is damaged"), "{:?}", why.notes);
    assert_eq!(why.comparisons[0].explanation.sides[&Role::Server].boots, 5);
}

#[test]
fn unknown_cell_or_test_is_refused_with_a_suggestion() {
    let (_folder, run) = run(None);
    let summary = run.summary().unwrap();
    let error =
        |selection| Why::of(&Report::within(&run, &summary).unwrap(), selection).err().unwrap().to_string();
    assert!(error(Selection { test: Some("raed"), ..ALL }).contains("`read`"));
    assert!(error(Selection { cell: Some("5"), ..ALL }).contains("no cell `5`"));
}
