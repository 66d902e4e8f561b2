//! Trends of made-up run folders.

use super::*;
use crate::store::tests::{new_run, plan};
use kmatrix_core::record::{Sample, Trial};
use kmatrix_core::units::MIB;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Of six rounds, on a day of December. Each of `speeds` is a cell's, in MiB/s.
fn run(parent: &Path, day: u32, host: &str, speeds: &[f64]) -> PathBuf {
    let folder = parent.join(format!("<b>{day}"));
    let axis = if speeds.len() > 1 { "matrix: {link.ip: [4, 6]}\ncompare: link.ip" } else { "" };
    let mut writer = new_run(&folder, plan(axis));
    for (round, (cell, speed)) in
        (1..=6).flat_map(|round| speeds.iter().enumerate().map(move |it| (round, it)))
    {
        let metrics = [("throughput".into(), speed * MIB as f64)].into();
        let samples =
            vec![Sample { workload: "iozone".into(), test: "read".into(), metrics, ..Sample::default() }];
        writer.add_trials(&[Trial { cell, round, samples, ..Trial::default() }]).unwrap();
    }
    let edit = |name: &str, from: &str, to: String| {
        let text = std::fs::read_to_string(folder.join(name)).unwrap();
        std::fs::write(folder.join(name), text.replacen(from, &to, 1)).unwrap();
    };
    edit("commands.jsonl", r#""started":"""#, format!(r#""started":"2026-12-{day:02}T01:00:00.5Z""#));
    edit("run.json", r#""name": "host""#, format!(r#""name": "{host}""#));
    folder
}

fn shown(folders: &[PathBuf], format: TrendFormat) -> String {
    Trend::load(folders).unwrap().render(format, 100).unwrap()
}

fn json_of(folders: &[PathBuf], format: TrendFormat) -> Value {
    serde_json::from_str(&shown(folders, format)).unwrap()
}

#[test]
fn runs_that_compare_nothing_give_their_medians_in_the_order_of_their_dates() {
    let parent = tempfile::tempdir().unwrap();
    let folders = [run(parent.path(), 2, "a", &[2.0]), run(parent.path(), 1, "a", &[20.0])];
    let text = shown(&folders, TrendFormat::Text);
    assert!(
        text.ends_with("iozone read\n  2026-12-01  <b>1  20.0 MiB/s\n  2026-12-02  <b>2  2.00 MiB/s\n"),
        "{text}"
    );
    let [figure] = &json_of(&folders, TrendFormat::Benchmark).as_array().unwrap().clone()[..] else {
        panic!()
    };
    assert_eq!(
        [&figure["name"], &figure["unit"], &figure["value"]],
        [&json!("iozone read"), &json!("ms/MiB"), &json!(500.0)]
    );
}

#[test]
fn answers_have_their_verdicts_and_a_halved_speed_costs_twice_as_much() {
    let parent = tempfile::tempdir().unwrap();
    let folders = [run(parent.path(), 1, "a", &[8.0, 8.0]), run(parent.path(), 2, "a", &[8.0, 4.0])];
    let series = &json_of(&folders, TrendFormat::Json)["series"][0];
    assert_eq!(series["title"], "iozone read, IPv6 against IPv4");
    assert_eq!([&series["points"][0]["standing"], &series["points"][1]["standing"]], ["clear", "worse"]);
    assert_eq!(json_of(&folders, TrendFormat::Benchmark)[0]["value"], 2.0);
}

#[test]
fn no_line_joins_two_hosts_and_each_format_says_so_and_names_stay_text() {
    let parent = tempfile::tempdir().unwrap();
    let folders = [(1, "a"), (2, "a"), (3, "b")].map(|(day, host)| run(parent.path(), day, host, &[8.0]));
    for format in [TrendFormat::Html, TrendFormat::Text, TrendFormat::Json] {
        assert!(shown(&folders, format).contains("2 different hosts"));
        assert!(!shown(&folders[..2], format).contains("different hosts"));
    }
    let page = shown(&folders, TrendFormat::Html);
    assert_eq!((page.matches("<polyline").count(), page.matches("<circle").count()), (2, 3));
    assert!(page.contains("&lt;b&gt;3") && !page.contains("<b>3"));
}
