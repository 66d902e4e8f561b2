//! The boots after a run's rounds that record packets and traces: those asked for, and those that a wait calls for.

use super::Round;
use crate::store::Run;
use crate::store::recordings::Recordings;
use kmatrix_core::analysis::{self, Subject, Summary, Verdicts};
use kmatrix_core::error::Result;
use kmatrix_core::kconfig;
use kmatrix_core::matrix::{Plan, Profiling, Tests, Until};
use kmatrix_core::record::CaptureKind;
use kmatrix_core::stats::Paired;
use kmatrix_core::why::TimeSplit;
use kmatrix_core::workload::{applications, command};
use std::collections::{BTreeMap, BTreeSet};

/// Whether a cell's kernels are known to have tracepoints.
fn can_trace(run: &Run, plan: &Plan, cell: usize) -> bool {
    let has_tracing =
        |config: String| kconfig::options(&config).get("EVENT_TRACING").is_some_and(|value| value == "y");
    plan.cells[cell]
        .settings
        .all_guests()
        .all(|(_, guest)| run.kernel_config(&guest.kernel).is_some_and(has_tracing))
}

/// The tests in which calls take another time, in both cells of one pair for each.
fn to_be_timed(run: &Run, plan: &Plan, summary: &Summary) -> BTreeMap<usize, Tests> {
    let mut tests: BTreeMap<usize, Tests> = BTreeMap::new();
    let verdicts = Verdicts::of(plan, &analysis::pairs_within(plan, summary), u32::MAX);
    let recordings = Recordings::new(Paired { baseline: run, cell: run });
    let told = verdicts
        .answers
        .iter()
        .filter(|it| plan.until != Until::Leads || it.judgement.verdict.is_a_difference());
    for basis in
        told.map(|answer| verdicts.basis(answer)).filter(|basis| recordings.case(basis).needs_a_trace())
    {
        let Subject { pair, workload, test, .. } = *basis.subject();
        let cells = pair.indexes.before_and_after();
        for cell in cells.into_iter().filter(|_| cells.iter().all(|cell| can_trace(run, plan, *cell))) {
            tests.entry(cell).or_default().insert((workload.to_owned(), test.to_owned()));
        }
    }
    tests
}

/// In a run that compares nothing: the programs that mostly wait for their many calls. Only a trace tells whether that
/// time is the network's or the server's.
fn to_be_split(run: &Run, plan: &Plan, summary: &Summary) -> BTreeMap<usize, Tests> {
    const MOST_CELLS: usize = 4;
    const LONGEST_TRIAL_SECONDS: f64 = 60.0;
    const LEAST_WAITING: f64 = 0.25;
    const FEWEST_CALLS: f64 = 100.0;
    let recordings = Recordings::new(Paired { baseline: run, cell: run });
    let of_cell = |cell: usize| {
        let waits = |(workload, test, split): &(&str, &str, TimeSplit)| {
            let series = summary.cells[cell].workload(workload).into_iter().flat_map(|it| it.series());
            let mut packets = series
                .filter(|it| it.0 == *test)
                .filter_map(|it| it.2.mean_of(&"wire.client.tx_packets".into()));
            (*test == command::TEST || applications::has_test(test))
                && split.waiting() >= LEAST_WAITING
                && packets.any(|packets| packets >= FEWEST_CALLS)
        };
        let tests = recordings.times(summary, cell).into_iter().filter(waits);
        (cell, tests.map(|(workload, test, _)| (workload.to_owned(), test.to_owned())).collect())
    };
    let is_cheap = |cell: &usize| {
        summary.cells[*cell].round_seconds <= LONGEST_TRIAL_SECONDS && can_trace(run, plan, *cell)
    };
    let cells = (0..plan.cells.len()).filter(|_| plan.cells.len() <= MOST_CELLS && plan.until != Until::Best);
    cells.filter(is_cheap).map(of_cell).collect()
}

/// The round of them that is still to be run. `asked_for` comes on top of the plan's own.
pub fn owed(
    run: &Run,
    plan: &Plan,
    summary: &Summary,
    asked_for: &BTreeSet<CaptureKind>,
) -> Result<Option<Round>> {
    let mut capture = &plan.capture | asked_for;
    let mut tests = BTreeMap::from_iter((0..plan.cells.len()).map(|cell| (cell, plan.judged_tests(cell))));
    if capture.is_empty() {
        tests = match plan.pairs().next() {
            _ if plan.profile == Profiling::False => BTreeMap::new(),
            Some(_) => to_be_timed(run, plan, summary),
            None => to_be_split(run, plan, summary),
        };
        capture.insert(CaptureKind::Latency);
    }
    for trial in run.captures()? {
        let has_all = |kinds: &BTreeSet<CaptureKind>| {
            capture.iter().all(|kind| {
                kinds.contains(kind) || (*kind == CaptureKind::Latency && kinds.contains(&CaptureKind::Trace))
            })
        };
        for sample in
            trial.samples.into_iter().filter(|it| it.capture.as_ref().is_some_and(|it| has_all(&it.kinds)))
        {
            tests.entry(trial.cell).or_default().remove(&(sample.workload, sample.test));
        }
    }
    tests.retain(|cell, tests| !tests.is_empty() && summary.cells[*cell].failure.is_none());
    Ok((!tests.is_empty()).then(|| Round {
        suites: Default::default(),
        number: summary.rounds(),
        tests,
        point: None,
        last_batch: 0,
        capture,
    }))
}
