//! What the outputs say of a made-up run.

use super::*;
use crate::store::tests::{new_run, plan};
use kmatrix_core::metric::work::THROUGHPUT;
use kmatrix_core::record::{Sample, Status, Trial};
use kmatrix_core::units::{Bytes, MIB};

fn sample(test: &str, turn: u32, mib_per_second: f64, status: Status) -> Sample {
    Sample {
        workload: "iozone".into(),
        test: test.into(),
        size: Some(Bytes(MIB)),
        record: Some(Bytes(32768)),
        turn,
        status,
        note: if status.counts() { String::new() } else { "served from cache: 0 of 9".into() },
        metrics: [(THROUGHPUT.metric(), mib_per_second * MIB as f64)].into(),
        ..Sample::default()
    }
}

fn run_of(matrix: &str, cells: [Vec<Sample>; 2]) -> (tempfile::TempDir, Run) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = new_run(folder.path(), plan(matrix));
    let trials = cells.into_iter().enumerate().map(|(cell, samples)| Trial {
        cell,
        round: 1,
        samples,
        ..Trial::default()
    });
    writer.add_trials(&trials.collect::<Vec<_>>()).unwrap();
    (folder, writer.run)
}

const TWO_FAMILIES: &str = "matrix: {link.ip: [4, 6]}\ncompare: link.ip";

#[test]
fn invalid_sample_is_left_out_with_its_partner_and_shown_with_its_reason() {
    let baseline = vec![
        sample("read", 1, 10.0, Status::Valid),
        sample("read", 2, 30.0, Status::Valid),
        sample("reread", 1, 10.0, Status::Valid),
    ];
    let cell = vec![
        sample("read", 1, 5.0, Status::Valid),
        sample("read", 2, 1500.0, Status::Invalid),
        sample("reread", 1, 1500.0, Status::Cached),
    ];
    let (_folder, run) = run_of(TWO_FAMILIES, [baseline, cell]);
    let summary = run.summary().unwrap();
    let report = Report::within(&run, &summary).unwrap();
    let text = terminal::render(&report, 80);
    assert_eq!(report.tally, "1 failed cell, 2 undecided");
    assert!(text.contains("cell 6: iozone read of 1M, 1 sample: served from cache: 0 of 9"), "{text}");
    assert_eq!(report.comparisons[0].effect.change.map(|change| (change * 100.0).round()), Some(-50.0));
}

#[test]
fn tables_fit_the_terminal_and_lose_no_column() {
    let all = || {
        plan("").cells[0].settings.workloads[0]
            .tests()
            .iter()
            .map(|test| sample(test, 1, 123.0, Status::Valid))
            .collect()
    };
    let (_folder, run) = run_of(TWO_FAMILIES, [all(), all()]);
    for width in [40, 80, 200] {
        let summary = run.summary().unwrap();
        let text = terminal::render(&Report::within(&run, &summary).unwrap(), width);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        assert_eq!((text.matches(" 123").count(), text.matches(" 1.00").count()), (26, 13), "{text}");
    }
}

#[test]
fn users_text_stays_text_in_the_export() {
    let one = || vec![sample("read", 1, 1.0, Status::Valid)];
    let (_folder, run) = run_of("matrix: {client.cmdline: ['=HYPERLINK(1)', 'a,\"b\"']}", [one(), one()]);
    let mut out = Vec::new();
    csv::write(&run, &mut out).unwrap();
    insta::assert_snapshot!(String::from_utf8(out).unwrap().replace(&run.name(), "RUN"));
}

#[test]
fn lead_in_one_pair_is_told_with_that_pairs_time_and_without_the_counts_that_wander() {
    let matrix = "matrix: {mount.vers: [3, 4.1, 4.2], link.ip: [4, 6]}\ncompare: link.ip\nuntil: leads\n\
                  metrics: [throughput, rpc.client.calls]\nthresholds: {fine_floor: 5%}";
    let folder = tempfile::tempdir().unwrap();
    let mut writer = new_run(folder.path(), plan(matrix));
    for (round, cell) in (1..=8).flat_map(|round| (0..6).map(move |cell| (round, cell))) {
        let counted = |test: &str, speed: f64, bytes: f64, calls: f64| {
            let mut sample = sample(test, 1, speed, Status::Valid);
            let counts = [("bytes", bytes), ("rpc.client.calls", calls), ("rpc.client.READ", calls)];
            sample.metrics.extend(counts.map(|(name, value)| (name.into(), value)));
            sample
        };
        let (is_hit, wander) = (cell == 5, (cell % 2) as f64);
        let read = counted("read", if is_hit { 5.0 } else { 10.0 }, 1e6, if is_hit { 400.0 } else { 4.0 });
        let timed = counted("reread", 10.0, 1e8 + 1e7 * wander, 1000.0 + 130.0 * wander);
        writer.add_trials(&[Trial { cell, round, samples: vec![read, timed], ..Trial::default() }]).unwrap();
    }
    let summary = writer.run.summary().unwrap();
    let report = Report::within(&writer.run, &summary).unwrap();
    let text = brief::render(&report, 500);
    assert!(
        text.contains("4 → 400")
            && text.contains("On v4.2, reading makes 100 times more calls with IPv6 than with IPv4. Its speed is undecided, so far 10.0 → 5.00 MiB/s, 50.0 % slower"),
        "{text}"
    );
    assert!(report.counts.iter().any(|count| count.test == "reread"));
    assert!(!text.contains("Over all") && !text.contains("reread"), "{text}");
}
