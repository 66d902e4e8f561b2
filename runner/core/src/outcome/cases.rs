//! The evidence of the cases of suites.

use super::finding::{Finding, Shown, Symptom};
use super::{Judged, place};
use crate::analysis::cases::{CaseVerdict, JudgedCase};
use crate::analysis::{Pair, kind_of_ending};
use crate::metric::Unit;
use crate::record::WHOLE_SUITE;
use crate::record::check::{BestCell, Evidence, FindingKind, Standing, Topic};
use crate::workload::suite;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

/// More cases than this that newly fail in one suite are taken to have one cause.
const MOST_APART: usize = 8;

/// One for each case that differs or may differ, and one for each suite, which says that it has run.
pub(super) fn judge<'a, S>(run: &Judged<'a, '_, S>, cases: &[JudgedCase<'a>]) -> Vec<Symptom<'a>> {
    let mut by_topic: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        let standing = match case.verdict {
            CaseVerdict::Regression => Standing::Worse,
            CaseVerdict::Fixed => Standing::Better,
            _ if case.is_open() => Standing::Open,
            _ => Standing::Clear,
        };
        let name = if standing == Standing::Clear { WHOLE_SUITE } else { case.name };
        let value = run.pairs[case.pair].step.filter(|_| standing == Standing::Worse).map(|step| step.value);
        let alike = by_topic.entry((standing, case.workload, name, value)).or_default();
        alike.extend((standing == Standing::Worse || alike.is_empty()).then_some(index));
    }
    let symptom = |((standing, workload, name, _), mut alike): ((Standing, &str, &str, _), Vec<usize>)| {
        let pairs = Vec::from_iter(alike.iter().map(|index| (&run.pairs[cases[*index].pair], 1.0)));
        alike.swap(0, place::best(run.plan, &pairs));
        let (best, pairs) =
            (&cases[alike[0]], Vec::from_iter(alike.iter().map(|index| run.pairs[cases[*index].pair])));
        let evidence = Evidence {
            topic: Topic::Case { workload: workload.to_owned(), case: name.to_owned() },
            standing,
            d: if standing == Standing::Worse { 1.0 } else { 0.0 },
            change: None,
            interval: None,
            figures: None,
            unit: Unit::Count,
            per: None,
            place: place_of(run, &pairs[0], best),
            failure_kind: Some(
                best.records.cell.ending.map_or(FindingKind::Fails, |(it, _)| kind_of_ending(it)),
            ),
            outside_nfs: false,
        };
        Symptom { evidence, pairs, shown: Shown::Case(alike[0]) }
    };
    by_topic.into_iter().map(symptom).collect()
}

/// The `--set` for a case that fails only in a run of the whole suite.
pub(super) fn among_the_others(workload: &str) -> String {
    format!("workloads.{workload}.alone=false")
}

fn place_of<S>(run: &Judged<S>, pair: &Pair, case: &JudgedCase) -> BestCell {
    let mut place = place::of(run.plan, pair);
    let needs_the_others = case.verdict == CaseVerdict::Regression && case.differs_only_among_others();
    place.pins.extend(needs_the_others.then(|| among_the_others(case.workload)));
    BestCell { failed_test: Some((case.workload.to_owned(), suite::TEST.to_owned())), ..place }
}

/// A finding for each case, so that to accept one is to accept no other.
pub(super) fn findings<'a, S>(losses: Vec<Symptom<'a>>, run: &Judged<S>) -> Vec<Finding<'a>> {
    let mut by_suite: BTreeMap<_, Vec<Symptom>> = BTreeMap::new();
    for symptom in losses {
        let Evidence { place, failure_kind, .. } = &symptom.evidence;
        let key =
            (place.failed_test.clone(), *failure_kind, place.side, symptom.step().map(|step| step.value));
        by_suite.entry(key).or_default().push(symptom);
    }
    let finding = |symptoms: Vec<Symptom<'a>>| {
        let ids = Vec::from_iter(symptoms.iter().map(|symptom| symptom.id(run.is_check)));
        let id = match &ids[..] {
            [only] => only.clone(),
            _ => format!("fails-{}-cases-{}", ids.len(), hex::encode(&Sha256::digest(ids.join("\n"))[..3])),
        };
        let is_accepted = run.accepted.contains(&id) || ids.iter().all(|id| run.accepted.contains(id));
        Finding { id, side: symptoms[0].evidence.place.side, symptoms, is_accepted }
    };
    let groups = by_suite.into_values().flat_map(|alike| match alike.len() {
        ..=MOST_APART => alike.into_iter().map(|symptom| vec![symptom]).collect(),
        _ => vec![alike],
    });
    groups.map(finding).collect()
}

/// Those in which a suite has crashed or hung with no verdict to answer for it, or with the rest of its cases unknown.
pub(super) fn failed_cells<S>(run: &Judged<S>) -> BTreeSet<usize> {
    let has_failed = |index: &usize| {
        let own =
            Vec::from_iter(run.pairs.iter().filter(|it| {
                it.indexes.cell == *index || (it.step.is_some() && it.indexes.baseline == *index)
            }));
        run.summary.cells[*index].suites.iter().any(|suite| {
            let of_partners = own
                .iter()
                .flat_map(|pair| [pair.cell, pair.baseline])
                .filter_map(|it| it.suite(&suite.workload));
            let mut wholes = of_partners.flat_map(|it| &it.runs).filter(|stored| stored.run.is_whole());
            let is_listed =
                wholes.any(|it| it.run.ending.as_ref().is_none_or(|ending| !ending.unreached.is_empty()));
            !is_listed && suite.runs.iter().any(|stored| stored.run.ending.is_some())
        })
    };
    (0..run.summary.cells.len()).filter(has_failed).collect()
}
