//! The evidence of crashes, hangs, failed tests, wrong data and warnings: which of them only a cell has, and not its
//! baseline.

use super::finding::{Shown, Symptom};
use super::{Judged, place};
use crate::analysis::{CellSummary, Incident, Pair, SeenIncident};
use crate::metric::Unit;
use crate::record::Status;
use crate::record::check::{BestCell, Evidence, FindingKind, Standing, Topic};
use std::collections::BTreeSet;

fn has(cell: &CellSummary, signature: &str) -> bool {
    cell.incidents.iter().any(|seen| seen.first.signature == signature)
}

/// Whether a cell came as far as another one's incident, and did well there.
fn is_spared(cell: &CellSummary, incident: &Incident) -> bool {
    match &incident.test {
        Some((workload, test)) => {
            cell.has_figure_of(workload, test) && cell.incidents_in(workload, test).next().is_none()
        }
        None if incident.kind == FindingKind::Warning => {
            cell.workloads.len() + cell.suites.len() > 0 && !has(cell, &incident.signature)
        }
        None => cell.whole_boots() > 0 && cell.failure.is_none(),
    }
}

/// The evidence of each incident in each pair, by topic and with the worst first. With it come the cells that have a
/// fault which is not theirs alone.
pub(super) fn judge<'a, S>(run: &Judged<'a, '_, S>) -> (Vec<Symptom<'a>>, BTreeSet<usize>) {
    let is_first = |pair: &&Pair| {
        pair.step.is_none() || run.pairs.iter().all(|it| it.indexes.cell != pair.indexes.baseline)
    };
    let is_in_a_first =
        |signature: &str| run.pairs.iter().filter(is_first).any(|pair| has(pair.baseline, signature));
    let is_in_a_cell = |signature: &str| run.pairs.iter().any(|pair| has(pair.cell, signature));
    let alpha = run.plan.thresholds.alpha / run.pairs.len() as f64;
    let mut all: Vec<Symptom> = Vec::new();
    for pair in &run.pairs {
        let of_cell =
            pair.cell.incidents.iter().map(|seen| (seen, Standing::Worse, [pair.cell, pair.baseline]));
        let of_baseline =
            pair.baseline.incidents.iter().map(|seen| (seen, Standing::Better, [pair.baseline, pair.cell]));
        for (seen, standing, [own, other]) in of_cell.chain(of_baseline) {
            let is_alone = is_spared(other, &seen.first);
            let (standing, d) = match (seen.first.kind, standing) {
                // A warning may come on one boot in several, so a kernel has it if it does in any cell.
                (FindingKind::Warning, Standing::Worse)
                    if !is_alone || is_in_a_first(&seen.first.signature) =>
                {
                    continue;
                }
                (FindingKind::Warning, Standing::Better)
                    if !is_alone || is_in_a_cell(&seen.first.signature) =>
                {
                    continue;
                }
                (FindingKind::Warning, Standing::Better) => (standing, 0.0),
                _ if !is_alone && other.is_cut_short_by_the_host() => (Standing::Open, 0.0),
                _ if !is_alone => (Standing::Clear, 0.0),
                (_, Standing::Worse) if seen.may_be_chance([own, other], alpha) => (Standing::Open, 0.0),
                _ if seen.may_be_chance([own, other], alpha) => (Standing::Clear, 0.0),
                (_, Standing::Worse) => (standing, 1.0),
                _ => (standing, -1.0),
            };
            all.push(symptom(run, pair, seen, standing, d));
        }
    }
    let failed_cells = failed_cells(run, &all);
    all.sort_by_key(|Symptom { evidence, .. }| {
        (evidence.topic.clone(), evidence.standing, evidence.place.side)
    });
    all.dedup_by(|next, kept| {
        let key = |it: &Symptom<'a>| {
            (
                it.evidence.topic.clone(),
                it.evidence.standing,
                it.step(),
                it.evidence.place.failed_test.clone(),
            )
        };
        let is_same = key(next) == key(kept);
        if is_same && kept.pairs.iter().all(|pair| pair.indexes != next.pairs[0].indexes) {
            kept.pairs.append(&mut next.pairs);
        }
        is_same
    });
    (all, failed_cells)
}

fn symptom<'a, S>(
    run: &Judged<S>,
    pair: &Pair<'a>,
    seen: &'a SeenIncident,
    standing: Standing,
    d: f64,
) -> Symptom<'a> {
    let mut place = BestCell { failed_test: seen.first.test.clone(), ..place::of(run.plan, pair) };
    let workload = seen.first.test.as_ref().map(|(workload, _)| workload.as_str());
    place.pins.extend(place::program_pin(run.plan, workload, Some(&seen.first.signature)));
    let evidence = Evidence {
        topic: Topic::Failure { failure: seen.first.signature.clone() },
        standing,
        d,
        change: None,
        interval: None,
        figures: None,
        unit: Unit::Count,
        per: None,
        place,
        failure_kind: Some(seen.first.kind),
        outside_nfs: false,
    };
    Symptom { evidence, pairs: vec![*pair], shown: Shown::Failure(seen) }
}

/// `all` has one symptom for each incident in each pair.
fn failed_cells<S>(run: &Judged<S>, all: &[Symptom]) -> BTreeSet<usize> {
    let is_found_in = |cell: usize, incident: &Incident| {
        all.iter().any(|it| {
            let is_it = matches!(it.shown, Shown::Failure(seen) if (&seen.first.signature, &seen.first.test) == (&incident.signature, &incident.test));
            is_it && it.evidence.standing == Standing::Worse && it.pairs[0].indexes.cell == cell
        })
    };
    // With the new kernel on both sides, each of a cell's baselines may have the fault that was found in it.
    let is_found = |cell: usize, incident: &Incident| {
        let mut own = run.pairs.iter().filter(|pair| pair.indexes.cell == cell && pair.step.is_some());
        is_found_in(cell, incident) || own.any(|pair| is_found_in(pair.indexes.baseline, incident))
    };
    let has_failed = |(cell, index): &(&CellSummary, usize)| {
        let mut incidents =
            cell.incidents.iter().map(|seen| &seen.first).filter(|it| it.kind != FindingKind::Warning);
        let has_unexplained_samples = cell.workloads.iter().any(|workload| {
            let mut invalid = workload.series().filter(|(.., series)| series.worst == Status::Invalid);
            invalid.any(|(test, ..)| cell.incidents_in(&workload.name, test).next().is_none())
        });
        cell.is_cut_short_by_the_host()
            || has_unexplained_samples
            || incidents.any(|it| !is_found(*index, it))
    };
    run.summary.cells.iter().zip(0..).filter(has_failed).map(|(_, index)| index).collect()
}
