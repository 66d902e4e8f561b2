//! Made-up trials, and what the analysis must say of them.

use super::*;
use crate::matrix::Plan;
use crate::matrix::tests::plan;
use crate::metric::collector::instructions::COST;
use crate::metric::{Better, Headline, Metric, Unit, work};
use crate::record::{Failure, FailureKind, Sample, Status, Trial};
use crate::role::Role;
use crate::stats::verdict::Verdict;
use crate::units::{Bytes, KIB, MIB};

type Figures<'a> = &'a [(&'a str, f64)];

/// Cell 1 is compared with cell 0.
const TWO_CELLS: &str = "matrix: {link.ip: [4, 6]}\ncompare: link.ip";

fn sample(figures: Figures) -> Sample {
    Sample {
        workload: "iozone".into(),
        test: "read".into(),
        size: Some(Bytes(MIB)),
        turn: 1,
        metrics: figures.iter().map(|(name, value)| (Metric::from(*name), *value)).collect(),
        ..Sample::default()
    }
}

fn speed(value: f64) -> Sample {
    sample(&[("throughput", value)])
}

fn trial(cell: usize, round: u32, samples: Vec<Sample>) -> Trial {
    Trial { cell, round, batch: round, samples, ..Trial::default() }
}

fn summary_of(trials: impl IntoIterator<Item = Trial>) -> Summary {
    summary_judging(&[], trials)
}

fn summary_judging(metrics: &[Metric], trials: impl IntoIterator<Item = Trial>) -> Summary {
    let mut summary = Summary::empty(2, metrics);
    trials.into_iter().for_each(|trial| summary.add(trial));
    summary
}

/// The baseline's samples and the cell's, alike in each round.
fn repeated(rounds: u32, baseline: &[Sample], cell: &[Sample]) -> Summary {
    summary_of(
        (1..=rounds).flat_map(|round| [trial(0, round, baseline.to_vec()), trial(1, round, cell.to_vec())]),
    )
}

fn has_failed_cells(summary: &Summary) -> bool {
    !crate::outcome::Outcome::of_trials(&plan(TWO_CELLS), summary).failed_cells.is_empty()
}

fn first_series(summary: &Summary, cell: usize) -> &Series {
    summary.cells[cell].workloads[0].series().next().unwrap().2
}

fn all_rows<'a>(plan: &'a Plan, summary: &'a Summary) -> Vec<Row<'a>> {
    Verdicts::of(plan, &pairs_within(plan, summary), u32::MAX).rows
}

fn in_turns(samples: impl IntoIterator<Item = Sample>) -> Vec<Sample> {
    samples.into_iter().zip(1..).map(|(sample, turn)| Sample { turn, ..sample }).collect()
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

#[test]
fn only_samples_that_count_make_the_median_and_only_invalid_ones_are_faults() {
    for (status, median, rejected, has_faults) in [
        (Status::Valid, 20.0, 0, false),
        (Status::CacheBound, 20.0, 0, false),
        (Status::Cached, 15.0, 1, false),
        (Status::Invalid, 15.0, 1, true),
    ] {
        let samples = in_turns([speed(10.0), Sample { status, ..speed(900.0) }, speed(20.0)]);
        let summary = summary_of([trial(0, 1, samples)]);
        let series = first_series(&summary, 0);
        assert_eq!(
            (series.median(), series.rejected, series.worst, has_failed_cells(&summary)),
            (Some(median), rejected, status, has_faults),
        );
    }
}

#[test]
fn sample_without_its_headline_is_rejected() {
    let summary = summary_of([trial(0, 1, vec![sample(&[("elapsed", 1.0)])])]);
    let series = first_series(&summary, 0);
    assert_eq!((series.median(), series.rejected, series.metrics().count()), (None, 1, 0));
}

#[test]
fn first_failure_is_kept_and_an_unsupported_cell_is_no_fault() {
    for (kind, has_faults) in [(FailureKind::Hang, true), (FailureKind::Unsupported, false)] {
        let summary = summary_of([(1, kind), (2, FailureKind::Unsupported)].map(|(round, kind)| Trial {
            failure: Some(Failure::new(kind, "client", "boot", String::new())),
            logs: format!("round-{round}"),
            ..trial(0, round, Vec::new())
        }));
        let (failure, logs) = summary.cells[0].failure.as_ref().unwrap();
        assert_eq!((failure.kind, logs.as_str(), has_failed_cells(&summary)), (kind, "round-1", has_faults));
    }
}

#[test]
fn unlisted_call_counts_as_zero_but_any_other_missing_metric_as_unknown() {
    let samples = in_turns([
        sample(&[
            ("throughput", 1.0),
            ("rpc.client.calls", 9.0),
            ("rpc.client.OPEN", 6.0),
            ("cpu.client", 0.5),
        ]),
        sample(&[("throughput", 3.0), ("rpc.client.calls", 3.0)]),
    ]);
    let summary = summary_of([trial(0, 1, samples)]);
    for (name, mean) in [
        ("throughput", Some(2.0)),
        ("rpc.client.calls", Some(6.0)),
        ("rpc.client.OPEN", Some(3.0)),
        ("rpc.client.CLOSE", Some(0.0)),
        ("rpc.server.OPEN", None),
        ("cpu.client", Some(0.5)),
        ("cpu.server", None),
    ] {
        assert_eq!(first_series(&summary, 0).mean_of(&name.into()), mean, "{name}");
    }
}

#[test]
fn ratio_pairs_turns_and_drops_a_wild_one_and_the_partner_of_an_invalid_one() {
    let invalid = Sample { status: Status::Invalid, ..speed(1.0) };
    for (baseline, cell, ratio) in [
        (vec![speed(10.0), speed(100.0)], vec![speed(5.0), speed(50.0)], Some(0.5)),
        (vec![speed(10.0), speed(100.0)], vec![speed(20.0), invalid.clone()], Some(2.0)),
        (vec![speed(10.0); 5], [8.0, 8.0, 900.0, 8.0, 8.0].map(speed).into(), Some(0.8)),
        (vec![speed(10.0), invalid.clone()], vec![invalid.clone(), speed(10.0)], None),
    ] {
        let summary = repeated(1, &in_turns(baseline), &in_turns(cell));
        assert_eq!(first_series(&summary, 1).ratio(first_series(&summary, 0)).map(rounded), ratio);
    }
}

#[test]
fn cells_took_turns_unless_a_round_had_them_in_two_batches() {
    for (round, batch, took_turns) in [(1, 1, true), (1, 2, false), (2, 2, true)] {
        let summary = summary_of([trial(0, 1, Vec::new()), Trial { batch, ..trial(1, round, Vec::new()) }]);
        assert_eq!(summary.cells[1].took_turns_with(&summary.cells[0]), took_turns, "{round} {batch}");
    }
}

#[test]
fn verdict_follows_the_way_that_is_better_and_the_change_does_not() {
    let plan = plan(TWO_CELLS);
    for (better, value, rounds, verdict, change) in [
        (Better::Higher, 50.0, 12, Verdict::Regression, -0.5),
        (Better::Higher, 200.0, 12, Verdict::Improvement, 1.0),
        (Better::Lower, 50.0, 12, Verdict::Improvement, -0.5),
        (Better::Lower, 200.0, 12, Verdict::Regression, 1.0),
        (Better::Higher, 101.0, 12, Verdict::Same, 0.01),
        (Better::Higher, 50.0, 4, Verdict::Undecided, -0.5),
    ] {
        let headline =
            Headline { metric: work::RESULT.metric(), unit: Unit::Count, better, is_judged_alone: false };
        let result =
            |value| [Sample { headline: Some(headline.clone().into()), ..sample(&[("result", value)]) }];
        let summary = repeated(rounds, &result(100.0), &result(value));
        let found = &all_rows(&plan, &summary)[0];
        assert_eq!(
            (found.judgement.verdict, found.basis(None).effect().change.map(rounded)),
            (verdict, Some(change))
        );
        assert_eq!(found.judgement.is_open(), verdict == Verdict::Undecided);
    }
}

#[test]
fn later_rounds_than_asked_for_are_not_judged() {
    let (plan, summary) = (plan(TWO_CELLS), repeated(12, &[speed(2.0)], &[speed(1.0)]));
    let Row { subject, judgement } = &Verdicts::of(&plan, &pairs_within(&plan, &summary), 3).rows[0];
    assert_eq!(
        (judgement.verdict, judgement.pool.d.len(), subject.values_wanted(&judgement.pool)),
        (Verdict::Undecided, 3, Some(2))
    );
}

#[test]
fn cost_gets_a_verdict_for_each_role() {
    let costs = |client, server| {
        let headline = Some(Headline::of(COST.of(Role::Client, "")).into());
        [Sample { headline, ..sample(&[("cost.client", client), ("cost.server", server)]) }]
    };
    let (plan, summary) = (plan(TWO_CELLS), repeated(12, &costs(10.0, 10.0), &costs(10.0, 20.0)));
    let found = all_rows(&plan, &summary);
    assert_eq!(
        found
            .iter()
            .map(|found| (found.subject.figure.metric.name(), found.judgement.verdict))
            .collect::<Vec<_>>(),
        [("cost.client", Verdict::Same), ("cost.server", Verdict::Regression)]
    );
}

#[test]
fn test_is_judged_only_if_the_plan_asks_and_both_cells_measured_the_same_thing() {
    let of_rate =
        Sample { headline: Some(Headline::of(work::RATE.metric()).into()), ..sample(&[("rate", 1.0)]) };
    for (judge, cell, count) in [
        ("read", speed(1.0), 1),
        ("write", speed(1.0), 0),
        ("read", Sample { test: "write".into(), ..speed(1.0) }, 0),
        ("read", Sample { workload: "other".into(), ..speed(1.0) }, 0),
        ("read", of_rate, 0),
    ] {
        let (plan, summary) =
            (plan(&format!("{TWO_CELLS}\njudge: {judge}")), repeated(1, &[speed(1.0)], &[cell]));
        assert_eq!(all_rows(&plan, &summary).len(), count);
    }
}

#[test]
fn cells_that_each_have_one_size_are_compared_across_sizes() {
    let plan = plan(TWO_CELLS);
    let of_sizes = |sizes: &[u64]| -> Vec<Sample> {
        sizes.iter().map(|size| Sample { size: Some(Bytes(size * KIB)), ..speed(1.0) }).collect()
    };
    for (baseline, cell, paired) in [(&[4][..], &[8][..], 1), (&[4, 8], &[8, 16], 1), (&[4, 8], &[16], 0)] {
        let summary = repeated(1, &of_sizes(baseline), &of_sizes(cell));
        let found: usize = all_rows(&plan, &summary).iter().map(|found| found.subject.sizes.len()).sum();
        assert_eq!(found, paired, "{baseline:?} {cell:?}");
    }
}

#[test]
fn two_runs_are_paired_by_the_ids_of_their_cells() {
    let (earlier, later) = (plan("matrix: {mount.vers: [3, 4.2]}"), plan("matrix: {mount.vers: [4.2, 4.1]}"));
    let summary = Summary::empty(2, &[]);
    let pairs = pairs_across((&earlier, &summary), (&later, &summary));
    assert_eq!(
        pairs
            .iter()
            .map(|pair| (pair.indexes.before_and_after(), pair.ids.before_and_after()))
            .collect::<Vec<_>>(),
        [([1, 0], ["4.2"; 2])]
    );
}

/// The names of the movers among metrics that are given with their values before and after.
fn moved(changes: &[(&str, f64, f64)]) -> Vec<String> {
    let always = [("throughput", 1.0), ("rpc.client.calls", 1.0), ("rpc.server.calls", 1.0)];
    let before = changes.iter().map(|(name, before, _)| (*name, *before));
    let after = changes.iter().map(|(name, _, after)| (*name, *after));
    let (before, after): (Vec<_>, Vec<_>) =
        (always.into_iter().chain(before).collect(), always.into_iter().chain(after).collect());
    let summary = repeated(1, &[sample(&before)], &[sample(&after)]);
    let movers = movers_between(first_series(&summary, 1), first_series(&summary, 0));
    movers.iter().map(|mover| mover.metric.to_string()).collect()
}

#[test]
fn metric_is_a_mover_once_it_moves_by_more_than_it_does_anyway() {
    for (name, before, after, is_mover) in [
        ("rpc.client.READ", 1000.0, 1030.0, true),
        ("rpc.client.READ", 1000.0, 1010.0, false),
        ("rpc.client.OPEN", 1.0, 2.0, false),
        ("rpc.client.OPEN", 0.0, 2.0, true),
        ("rpc.client.calls", 10.0, 90.0, false),
        ("rpc.server.SEQUENCE", 10.0, 90.0, false),
        ("tcp.client.retrans", 0.0, 5.0, true),
        ("tcp.client.connections", 1.0, 8.0, false),
        ("disk.server.writes", 10.0, 20.0, true),
        ("mount.rsize", 1024.0, 1028.0, true),
        ("payload.client.READ", 100.0, 110.0, true),
        ("payload.client.GETATTR", 100.0, 900.0, false),
        ("rtt.client.COMMIT", 0.01, 0.02, true),
        ("rtt.client.COMMIT", 0.0001, 0.0002, false),
        ("cpu.server", 0.2, 0.4, true),
        ("cpu.server", 0.001, 0.004, false),
        ("cpu.server.softirq", 0.1, 0.9, false),
        ("throughput", 1.0, 9.0, false),
    ] {
        assert_eq!(moved(&[(name, before, after)]) == [name], is_mover, "{name} from {before} to {after}");
    }
}

#[test]
fn movers_come_largest_first_and_the_server_does_not_repeat_the_client() {
    let changes = [
        ("mount.rsize", 8.0, 1.0),
        ("rpc.client.READ", 100.0, 800.0),
        ("rpc.server.READ", 100.0, 800.0),
        ("rpc.server.GETATTR", 100.0, 200.0),
    ];
    assert_eq!(moved(&changes), ["rpc.client.READ", "mount.rsize", "rpc.server.GETATTR"]);
}

/// As the JSON has them.
fn lines_that_differ(role: Role, cell: &KernelFiles, baseline: &KernelFiles) -> Vec<String> {
    serde_json::from_value(serde_json::json!(kernel_differences(role, cell, baseline))).unwrap()
}

#[test]
fn option_that_a_config_lacks_is_off_and_those_about_nfs_come_first() {
    let config = |text: &str| KernelFiles { config: Some(text.into()), log: None };
    let baseline = config("CONFIG_HZ=100\n# CONFIG_KASAN is not set\nCONFIG_NFS_V4=y\nCONFIG_SMP=y\n");
    assert_eq!(
        lines_that_differ(
            Role::Server,
            &config(
                "CONFIG_ARCH_HAS_X=y\nCONFIG_HAVE_Y=y\nCONFIG_GCC_VERSION=9\nCONFIG_HZ=250\nCONFIG_SMP=y\n"
            ),
            &baseline
        ),
        ["server CONFIG_NFS_V4: y → n", "server CONFIG_HZ: 100 → 250"]
    );
    assert_eq!(lines_that_differ(Role::Server, &KernelFiles::default(), &baseline), [""; 0]);

    let many: String = (0..11).map(|number| format!("CONFIG_X{number}=y\n")).collect();
    assert_eq!(
        lines_that_differ(Role::Client, &config(&many), &config(""))[8..],
        ["and 3 more client options"]
    );
    let distant: String = (0..60).map(|number| format!("CONFIG_LOCKDEP{number}=y\n")).collect();
    assert_eq!(
        lines_that_differ(Role::Client, &config(&format!("{distant}CONFIG_NFS_V4=y\n")), &config("")),
        ["client CONFIG_NFS_V4: n → y", "and 60 more client options"]
    );
}

#[test]
fn log_line_is_a_difference_if_it_warns_or_is_about_nfs_and_not_only_its_numbers_differ() {
    let log = |text: &str| KernelFiles { config: None, log: Some(text.into()) };
    for (cell, baseline, expected) in [
        ("<4>[ 1.5] eth0: bad gso", "", Some("client log, only the cell: eth0: bad gso")),
        ("<4>[ 0.1] tsc: Unable to calibrate against PIT", "<4>[ 9.0] hrtimer: interrupt took 9 ns", None),
        ("", "<6>[ 1.5] NFS: state lost", Some("client log, only the baseline: NFS: state lost")),
        ("<6>[ 1.5] eth0 is up", "<6>[ 0.3] LSM: initializing lsm=lockdown,bpf", None),
        ("<6>[ 1.5] RPC: took 17 ms", "<6>[ 2.5] RPC: took 4 ms", None),
        ("<5>[ 0.0] Kernel command line: nfs.x=1", "", None),
    ] {
        assert_eq!(lines_that_differ(Role::Client, &log(cell), &log(baseline)), Vec::from_iter(expected));
    }
}

#[test]
fn log_line_can_name_the_side_that_has_it() {
    let log = |text: &str| KernelFiles { config: None, log: Some(text.into()) };
    let names = crate::stats::Paired { baseline: "6.1".into(), cell: "6.12".into() };
    let line = kernel_differences(Role::Client, &log(""), &log("<6>NFS: lost"))[0].with_names(&names);
    assert_eq!(line, "client log, only with 6.1: NFS: lost");
}

#[test]
fn second_line_for_a_round_is_left_out_and_noted() {
    let summary = summary_of([trial(0, 1, vec![speed(10.0)]), trial(0, 1, vec![speed(99.0)])]);
    assert_eq!((first_series(&summary, 0).median(), summary.cells[0].repeated_rounds.len()), (Some(10.0), 1));
}

#[test]
fn zero_throughput_is_a_whole_loss_and_there_is_no_ratio_to_it() {
    let plan = plan(TWO_CELLS);
    for (baseline, cell, verdict, change, ratio) in [
        (10.0, 0.0, Verdict::Regression, Some(-1.0), Some(0.0)),
        (0.0, 10.0, Verdict::Improvement, None, None),
        (0.0, 0.0, Verdict::Same, Some(0.0), None),
    ] {
        let summary = repeated(8, &[speed(baseline)], &[speed(cell)]);
        let effect = all_rows(&plan, &summary)[0].basis(None).effect();
        assert_eq!((effect.verdict, effect.change.map(rounded)), (verdict, change));
        assert_eq!(first_series(&summary, 1).ratio(first_series(&summary, 0)).map(rounded), ratio);
        assert!(effect.interval.iter().flatten().all(|end| end.is_finite()));
    }
}

/// Each round has the baseline's count of GETATTRs and the cell's, each with the MiB that it read.
fn with_calls(rounds: &[[(f64, f64); 2]]) -> (Plan, Summary) {
    let plan = plan(&format!("{TWO_CELLS}\nmetrics: rpc.client.GETATTR"));
    let trials = rounds.iter().zip(1..).flat_map(|(cells, round)| {
        cells.iter().enumerate().map(move |(cell, &(calls, mebibytes))| {
            let work = [
                ("throughput", 1.0),
                ("bytes", mebibytes * MIB as f64),
                ("rpc.client.calls", 100.0 * mebibytes),
            ];
            let listed = Some(("rpc.client.GETATTR", calls)).filter(|_| calls > 0.0);
            trial(cell, round, vec![sample(&Vec::from_iter(work.into_iter().chain(listed)))])
        })
    });
    let summary = summary_judging(&plan.metrics, trials);
    (plan, summary)
}

#[test]
fn count_shows_after_one_boot_and_is_judged_once_it_repeats() {
    let (grown, from_zero, timed) =
        ([(4.0, 1.0), (55.0, 1.0)], [(0.0, 1.0), (9.0, 1.0)], [(28.0, 7.0), (8.0, 2.0)]);
    for (rounds, count, verdict, change) in [
        (vec![grown], Some((4.0, 55.0, false)), Verdict::Undecided, Some(12.75)),
        (vec![grown; 2], Some((4.0, 55.0, true)), Verdict::Regression, Some(12.75)),
        (vec![grown, [(4.0, 1.0), (57.0, 1.0)]], Some((4.0, 56.0, false)), Verdict::Undecided, Some(12.998)),
        (vec![from_zero; 2], Some((0.0, 9.0, true)), Verdict::Regression, None),
        (vec![timed, [(32.0, 8.0), (12.0, 3.0)]], None, Verdict::Same, Some(0.0)),
        (vec![[(4.0, 1.0), (4.0, 1.0)], [(4.0, 1.0), (5.0, 1.0)]], None, Verdict::Undecided, Some(0.118)),
    ] {
        let (plan, summary) = with_calls(&rounds);
        let counts = count_changes(&pairs_within(&plan, &summary)[0]);
        assert_eq!(
            Vec::from_iter(counts.iter().map(|it| (it.from, it.to, it.repeats))),
            Vec::from_iter(count)
        );
        let effect = all_rows(&plan, &summary)[0].basis(None).effect();
        assert_eq!((effect.verdict, effect.change.map(rounded)), (verdict, change), "{rounds:?}");
    }
}

#[test]
fn count_that_does_not_repeat_takes_the_ordinary_test_with_the_floors_of_a_cost() {
    let rounds = Vec::from_iter((0..8).map(|round| [(1000.0, 1.0), (1030.0 + f64::from(round), 1.0)]));
    let (plan, summary) = with_calls(&rounds);
    assert_eq!(all_rows(&plan, &summary)[0].judgement.verdict, Verdict::Regression);
}

#[test]
fn what_moved_in_a_timed_test_is_for_the_same_work() {
    for (cell, expected) in [((80.0, 20.0), None), ((280.0, 35.0), Some((4.0, 8.0)))] {
        let (_, summary) = with_calls(&[[(280.0, 70.0), cell]]);
        let movers = movers_between(first_series(&summary, 1), first_series(&summary, 0));
        assert_eq!(Vec::from_iter(movers.iter().map(|it| (it.baseline, it.cell))), Vec::from_iter(expected));
    }
}

#[test]
fn one_more_call_is_named_where_calls_are_judged_and_is_jitter_elsewhere() {
    let with = |getattr: f64| {
        let calls = [
            ("rpc.client.calls", 1.0 + getattr),
            ("rpc.client.GETATTR", getattr),
            ("rpc.client.LOOKUP", 1.0),
        ];
        [sample(&[&calls[..], &[("throughput", 1.0)]].concat())]
    };
    let named = |metric: &str| {
        let (plan, summary) =
            (plan(&format!("{TWO_CELLS}\nmetrics: [{metric}]")), repeated(2, &with(0.0), &with(1.0)));
        let movers = all_rows(&plan, &summary)[0].basis(None).movers();
        Vec::from_iter(movers.iter().map(|it| format!("{} {} {}", it.metric, it.baseline, it.cell)))
    };
    assert_eq!([named("rpc.client.calls"), named("throughput")], [vec!["rpc.client.GETATTR 0 1"], vec![]]);
}
