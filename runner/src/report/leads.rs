//! What is told of the undecided answers of a run that follows leads. It has dozens, and most say nothing.

use super::wording::at_most;
use super::{Report, names, phrases};
use kmatrix_core::analysis::{CountChange, Lead, Subject};
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use std::collections::BTreeSet;

const MOST_OPEN: usize = 3;
const SLIGHT: f64 = 0.01;

fn losses(report: &Report) -> Vec<Lead> {
    let leads = if report.follows_leads() { report.outcome.verdicts.leads() } else { Vec::new() };
    leads.into_iter().filter(|lead| lead.is_loss).collect()
}

/// What looks worse and is undecided: the clearest of each test that has no regression yet.
pub fn open(report: &Report) -> Vec<String> {
    let verdicts = &report.outcome.verdicts;
    let regressions =
        verdicts.answers.iter().filter(|answer| answer.judgement.verdict == Verdict::Regression);
    let mut told: Vec<&Subject> = regressions.map(|answer| verdicts.subject_of(answer)).collect();
    let mut lines = Vec::new();
    for lead in losses(report) {
        let subject @ Subject { pair, workload, test, figure, .. } = &verdicts.rows[lead.rows[0]].subject;
        if told.iter().all(|other| !other.shares_its_test_with(subject)) {
            let pairs = Vec::from_iter(lead.rows.iter().map(|row| &verdicts.rows[*row].subject.pair));
            let what = phrases::what(&figure.metric, &phrases::test_name(workload, test));
            let place =
                format!("{} {}", report.names_of(pair.ids).sides.cell, names::of_some_pairs(report, &pairs));
            let size = phrases::size(&figure.metric, subject.oriented(lead.d).exp_m1());
            lines.push(format!("{what} with {}: {size}", place.trim_end()));
            told.push(subject);
        }
    }
    lines
}

pub fn notes(report: &Report) -> Vec<String> {
    let verdicts = &report.outcome.verdicts;
    let undecided =
        Vec::from_iter(report.answers.iter().filter(|it| it.effect.verdict == Verdict::Undecided));
    if undecided.is_empty() {
        return Vec::new();
    }
    if !verdicts.rows.iter().any(|row| row.is_screened()) {
        return vec!["One round says nothing yet of what is worse.".into()];
    }
    let leads = BTreeSet::from_iter(losses(report).iter().map(|lead| lead.answer));
    let (all, worse) = (
        counted(undecided.len(), "undecided question"),
        undecided.iter().filter(|it| leads.contains(&it.index)).count(),
    );
    let open = Some(at_most(open(report), MOST_OPEN).join("; ")).filter(|list| !list.is_empty());
    let first = match worse {
        0 => "No undecided question looked worse.".to_owned(),
        _ => format!(
            "{worse} of {all} looked worse{}.",
            open.map(|list| format!(", including {list}")).unwrap_or_default()
        ),
    };
    let least = verdicts.least_loss_in_time().filter(|_| report.plan().follows_leads()).map(|loss| {
        format!(" A loss that shows in time alone is followed only from about {:.0} % on.", loss * 100.0)
    });
    vec![first + &least.unwrap_or_default()]
}

/// The counts of a test that runs for a set time differ a little between any two boots. They are told only beside a
/// verdict on that test and pair.
pub fn is_worth_telling(report: &Report, count: &CountChange) -> bool {
    let mut rows =
        report.shown().flat_map(|answer| report.outcome.verdicts.rows_of(report.answer(answer.index)));
    let is_of_it = |it: &Subject| {
        (it.pair.ids.cell, it.pair.ids.baseline, it.workload, it.test)
            == (count.cell, count.baseline, count.workload, count.test)
    };
    // On the simulated clock such a test may do the same work in both cells, and still make a call more or less.
    (count.per.is_none() && (count.to - count.from).abs() >= SLIGHT * count.from)
        || rows.any(|row| is_of_it(&row.subject))
}
