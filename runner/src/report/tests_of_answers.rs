//! How the answers of a made-up run read, in each output.

use super::*;
use crate::store::tests::{new_run, plan};
use kmatrix_core::analysis::Summary;
use kmatrix_core::record::{Sample, Trial};
use kmatrix_core::units::{Bytes, MIB};

/// Bit 0 of a cell's number is set for IPv6, and bit 1 for v4.2.
const TWO_AXES: &str = "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip\njudge: read";

struct MadeUp {
    run: Run,
    summary: Summary,
    _folder: tempfile::TempDir,
}

/// `figures` gives the MiB/s and the GETATTR calls of a cell, for a file of so many MiB.
fn trials(cells: usize, rounds: u32, figures: impl Fn(usize, u64) -> [f64; 2]) -> Vec<Trial> {
    let sample = |cell: usize, mebibytes: u64| {
        let [speed, calls] = figures(cell, mebibytes);
        let metrics =
            [("throughput", speed * MIB as f64), ("rpc.client.GETATTR", calls), ("rpc.client.calls", calls)];
        Sample {
            workload: "iozone".into(),
            test: "read".into(),
            size: Some(Bytes(mebibytes * MIB)),
            record: Some(Bytes(32768)),
            turn: 1,
            metrics: metrics.map(|(name, value)| (name.into(), value)).into(),
            ..Sample::default()
        }
    };
    let trial = |round: u32, cell: usize| Trial {
        cell,
        round,
        batch: round,
        samples: [1, 2, 4, 8, 16].map(|size| sample(cell, size)).into(),
        ..Trial::default()
    };
    (1..=rounds)
        .flat_map(|round| (0..cells).map(move |cell| (round, cell)))
        .map(|(r, c)| trial(r, c))
        .collect()
}

impl MadeUp {
    fn new(matrix: &str, trials: &[Trial]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = new_run(folder.path(), plan(matrix));
        writer.add_trials(trials).unwrap();
        writer.add_matrix(&format!("{matrix}\n")).unwrap();
        Self { summary: writer.run.summary().unwrap(), run: writer.run, _folder: folder }
    }

    fn report(&self) -> Report<'_> {
        Report::within(&self.run, &self.summary).unwrap()
    }

    fn as_text(&self, format: Format) -> String {
        render(&self.report(), format, 100).unwrap()
    }

    fn only_answer(&self) -> String {
        let [answer] = &self.report().answers[..] else { panic!() };
        format!("{}: {}", answer.effect.verdict.name(), answer.statement().in_full())
    }
}

fn slower_over_ipv6(rounds: u32) -> MadeUp {
    MadeUp::new(TWO_AXES, &trials(4, rounds, |cell, _| [[20.0, 4.0], [10.0, 55.0]][cell % 2]))
}

#[test]
fn brief_has_a_sentence_with_units_for_each_question_and_then_the_counts() {
    insta::assert_snapshot!(slower_over_ipv6(5).as_text(Format::Brief));
}

#[test]
fn mail_stands_alone() {
    let mail = slower_over_ipv6(5).as_text(Format::Text);
    assert!(mail.is_ascii() && mail.lines().all(|line| line.len() <= 72));
    insta::assert_snapshot!(mail);
}

#[test]
fn count_shows_in_the_first_round_and_is_marked_in_the_second() {
    let [first, second] = [1, 2].map(|rounds| counts::sentences(&slower_over_ipv6(rounds).report(), false));
    assert_eq!(first, ["iozone read of 16M, IPv6 against IPv4: GETATTR 4 → 55."]);
    assert_eq!(second, ["iozone read of 16M, IPv6 against IPv4: GETATTR 4 → 55 (repeats)."]);
}

#[test]
fn check_does_not_tell_one_call_more_among_hundreds() {
    let told = |calls: f64| {
        let trials = trials(4, 2, |cell, _| [20.0, [435.0, calls][cell % 2]]);
        counts::sentences(&MadeUp::new(&format!("{TWO_AXES}\nuntil: leads"), &trials).report(), false).len()
    };
    assert_eq!([told(436.0), told(450.0)], [0, 1]);
}

#[test]
fn undecided_answer_says_what_is_ruled_out() {
    let said = slower_over_ipv6(3).only_answer();
    assert!(
        said.starts_with("undecided: iozone read with IPv6, against IPv4: so far 20.0 → 10.0 MiB/s"),
        "{said}"
    );
    assert!(
        said.contains("Ruled out: a loss of more than") && said.contains("about 2 more rounds"),
        "{said}"
    );
}

#[test]
fn halving_at_one_size_of_one_pair_is_the_answer() {
    let halved = |cell: usize, size: u64| [if (cell, size) == (1, 4) { 10.0 } else { 20.0 }, 4.0];
    let said = MadeUp::new(TWO_AXES, &trials(4, 16, halved)).only_answer();
    let expected =
        "regression: On v3 at 4M, iozone read is 50.0 % slower with IPv6 than with IPv4: 20.0 → 10.0 MiB/s";
    assert!(said.starts_with(expected), "{said}");
}

#[test]
fn slight_difference_in_one_pair_takes_more_rounds_beside_answers_but_not_in_a_run_stored_without_them() {
    let rounds_to_a_verdict = |speed: f64, was_released: bool| {
        (1..20).find(|rounds| {
            let figures = |cell: usize, _| [if cell == 1 { speed } else { 20.0 }, 4.0];
            let mut made_up = MadeUp::new(TWO_AXES, &trials(4, *rounds, figures));
            made_up.run.header.plan.thresholds.small_effect_penalty.take_if(|_| was_released);
            made_up.report().comparisons[0].effect.verdict.is_a_difference()
        })
    };
    assert_eq!([true, false].map(|was_released| rounds_to_a_verdict(17.5, was_released)), [Some(7), Some(9)]);
    assert_eq!([true, false].map(|was_released| rounds_to_a_verdict(10.0, was_released)), [Some(7); 2]);
}

#[test]
fn two_runs_are_named_by_what_differs_in_every_format() {
    let [earlier, later] = [("link: {mtu: 1500}", 20.0), ("link: {mtu: 9000}", 10.0)]
        .map(|(matrix, speed)| MadeUp::new(matrix, &trials(1, 6, |_, _| [speed, 4.0])));
    let report =
        Report::of((&later.run, &later.summary), Some((&earlier.run, &earlier.summary)), &Default::default())
            .unwrap();
    for format in [Format::Html, Format::Junit, Format::Text, Format::Markdown, Format::Brief] {
        let text = render(&report, format, 200).unwrap();
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.contains("link mtu 9000") && words.contains("link mtu 1500"), "{text}");
        assert!(!words.contains("against default"), "{text}");
    }
}

#[test]
fn trial_that_was_taken_after_a_resume_is_not_called_paired() {
    let mut trials = trials(4, 2, |_, _| [20.0, 4.0]);
    assert!(MadeUp::new(TWO_AXES, &trials).report().paired);
    (trials[7].batch, trials[7].resumes) = (3, Some(1));
    let resumed = MadeUp::new(TWO_AXES, &trials);
    assert!(!resumed.report().paired);
    assert!(resumed.report().notes[0].starts_with("Round 2 is not paired for v4.2, IPv6 against v4.2, IPv4"));
}

#[test]
fn zero_throughput_prints_no_infinity_on_either_side() {
    for stalled in [0, 1] {
        let run = MadeUp::new(
            TWO_AXES,
            &trials(4, 6, |cell, _| [if cell % 2 == stalled { 0.0 } else { 9.0 }, 4.0]),
        );
        for format in <Format as clap::ValueEnum>::value_variants() {
            let text = run.as_text(*format);
            let mut words = text.split(|c: char| !c.is_alphabetic());
            assert!(!words.any(|word| word == "inf" || word == "NaN"), "{text}");
        }
    }
}

#[test]
fn figures_agree_with_the_paired_change_where_the_cells_own_medians_would_not() {
    let speeds = [[10.0, 9.0], [20.0, 29.0], [30.0, 27.0]];
    let of_round = |(speeds, round): (&[f64; 2], u32)| {
        trials(2, 1, |cell, _| [speeds[cell], 4.0]).into_iter().map(move |trial| Trial { round, ..trial })
    };
    let trials = Vec::from_iter(speeds.iter().zip(1..).flat_map(of_round));
    let said = MadeUp::new("matrix: {link.ip: [4, 6]}\ncompare: link.ip", &trials).only_answer();
    assert!(said.contains("20.0 → 18.0 MiB/s, 10.0 % slower"), "{said}");
}

#[test]
fn longer_time_and_lower_rate_are_both_called_slower() {
    let said = |metric: &str, change: f64| phrases::predicate(&metric.into(), Some(change));
    assert_eq!(
        [said("elapsed", 0.298), said("elapsed", 3.85), said("rate", -0.286)],
        ["is slower (29.8 % more time)", "is 4.85 times slower", "is 28.6 % slower"]
    );
    assert_eq!(
        [said("elapsed", -0.5), said("throughput", 0.06)],
        ["is faster (50.0 % less time)", "is 6.0 % faster"]
    );
    assert_eq!(said("wire.client.rpc_bytes", 0.058), "moves 5.8 % more bytes");
    assert_eq!(said("instructions.server", 0.2), "takes 20.0 % more work on the server");
    assert_eq!(phrases::range(&"rate".into(), [-0.03, 0.021]), "3.0 % slower to 2.1 % faster");
}

#[test]
fn gain_beside_a_part_that_looks_slower_is_not_contradicted() {
    let speed =
        |cell: usize, size: u64| [if (cell, size) == (1, 4) { 10.0 } else { [20.0, 26.0][cell % 2] }, 4.0];
    let said = MadeUp::new(TWO_AXES, &trials(4, 7, speed)).only_answer();
    assert!(
        said.starts_with("undecided: On v3 at 4M, iozone read with IPv6, against IPv4: so far"),
        "{said}"
    );
    assert!(
        said.contains("Over all: 20.0 → 26.0 MiB/s, 30.0 % faster") && !said.contains("gain of"),
        "{said}"
    );
}

#[test]
fn pairs_that_are_the_same_do_not_water_down_the_figure_of_those_that_are_not() {
    let matrix = format!("{TWO_AXES}\nmetrics: [rpc.client.calls]");
    let made_up = MadeUp::new(&matrix, &trials(4, 12, |cell, _| [20.0, if cell == 3 { 400.0 } else { 4.0 }]));
    assert_eq!(
        made_up.report().findings[0].sentence,
        "On v4.2, reading makes 100 times more calls with IPv6 than with IPv4."
    );
}

#[test]
fn no_regression_lies_inside_its_band() {
    let made_up = MadeUp::new(TWO_AXES, &trials(4, 12, |cell, _| [[20.0, 18.8][cell % 2], 4.0]));
    let plot = serde_json::to_value(intervals::IntervalPlot::of(&made_up.report())).unwrap();
    let (group, answer) = (&plot["groups"][0], &plot["groups"][0]["answer"]);
    assert!(answer["verdict"] == "regression" && answer["at"].as_f64() < group["band"][0].as_f64(), "{plot}");
}

#[test]
fn line_break_in_a_name_begins_no_header() {
    assert!(
        mail::header("NFS with a\r\nBcc: x\u{2028}y", &[]).starts_with("Subject: NFS with a Bcc: x y\nMIME-")
    );
}

#[test]
fn screen_of_a_check_with_many_findings_has_two_in_full_and_the_mail_has_all() {
    let told_in_full = |findings: usize| {
        let tests = [
            ("write", "ACCESS"),
            ("rewrite", "COMMIT"),
            ("read", "LOOKUP"),
            ("reread", "OPEN"),
            ("random-read", "SEEK"),
        ];
        let of_test = |sample: &Sample, (test, operation): &(&str, &str)| {
            let mut metrics = sample.metrics.clone();
            let calls = metrics.remove(&"rpc.client.GETATTR".into()).unwrap();
            metrics.insert(format!("rpc.client.{operation}").as_str().into(), calls);
            Sample { test: (*test).into(), metrics, ..sample.clone() }
        };
        let mut all = trials(2, 12, |cell, _| [20.0, [4.0, 400.0][cell]]);
        for trial in &mut all {
            trial.samples = tests[..findings].iter().map(|test| of_test(&trial.samples[0], test)).collect();
        }
        let matrix = "matrix: {link.ip: [4, 6]}\ncompare: link.ip\nmetrics: [rpc.client.calls]\nuntil: leads\n\
            workloads.iozone.tests: [write, rewrite, read, reread, random-read]";
        let made_up = MadeUp::new(matrix, &all);
        let [screen, mail] = [Format::Brief, Format::Text].map(|format| made_up.as_text(format));
        assert_eq!(screen.matches("REGRESSION").count(), findings, "{screen}");
        assert_eq!(screen.contains("--format text"), findings > 4, "{screen}");
        [screen, mail].map(|text| text.matches("--accept").count())
    };
    assert_eq!([told_in_full(4), told_in_full(5)], [[4, 4], [2, 5]]);
}
