//! The answer for an upgrade as a whole: the new kernel on both sides against the old one on both, and which side
//! should get it first.

use super::{Finding, Judged, Outcome, Shown, Symptom, place};
use crate::analysis::{Answer, Pair, Row, Verdicts};
use crate::matrix::Plan;
use crate::record::bisection::Side;
use crate::record::check::FindingKind;
use crate::role::Role;
use crate::stats::verdict::Verdict;

/// One way is no better than the other unless its loss is smaller by this share.
const ALIKE: f64 = 0.25;

pub struct Upgrade<'a> {
    /// On each test's own figure.
    pub verdicts: Verdicts<'a>,
    /// The places among the findings of the failures that the new kernel has on both sides.
    pub breaks: Vec<usize>,
    /// With only the clients upgraded, and with only the servers.
    pub halfway: [Halfway; 2],
    /// `None` where neither order is clearly the better, or where that is still open.
    pub first: Option<Role>,
    /// Whether a loss that has no verdict yet could change the order.
    pub is_order_open: bool,
}

/// The time in which one side has the new kernel, and the other the old one.
pub struct Halfway {
    pub role: Role,
    /// The place among the findings of its gravest failure.
    pub breaks: Option<usize>,
    /// The place among the outcome's rows of its largest loss in speed.
    pub worst: Option<usize>,
    /// The same, among the losses that have no verdict yet.
    pub undecided: Option<usize>,
}

/// Losses that are each too small to tell may add up. So a regression that only both sides together have becomes one of
/// the run's own answers, and with that a finding.
pub(super) fn judge<'a, S>(run: &mut Judged<'a, '_, S>, verdicts: &mut Verdicts<'a>) -> Verdicts<'a> {
    let upgrade = Verdicts::of_upgrade(run.plan, run.summary, u32::MAX);
    let is_loss = |answer: &&Answer| answer.judgement.verdict == Verdict::Regression;
    let test =
        |all: &Verdicts<'a>, answer: &Answer| Some(all.subject_of(answer)).map(|it| (it.workload, it.test));
    let known = Vec::from_iter(verdicts.answers.iter().filter(is_loss).map(|it| test(verdicts, it)));
    for answer in upgrade.answers.iter().filter(is_loss).filter(|it| !known.contains(&test(&upgrade, it))) {
        verdicts.adopt(&upgrade, answer);
        for Row { subject, .. } in upgrade.rows_of(answer) {
            if run.pairs.iter().all(|pair| pair.ids != subject.pair.ids) {
                run.pairs.push(subject.pair);
            }
        }
    }
    upgrade
}

/// A warning stops nobody's work.
fn failures<'a, 'b>(outcome: &'b Outcome<'a>) -> impl Iterator<Item = (usize, &'b Symptom<'a>)> {
    let is_grave = |(_, finding): &(usize, &Finding)| finding.kind() < FindingKind::Warning;
    let findings = outcome.findings.iter().enumerate().filter(is_grave);
    findings.flat_map(|(place, finding)| finding.symptoms.iter().map(move |symptom| (place, symptom)))
}

impl Halfway {
    fn of<S>(plan: &Plan<S>, outcome: &Outcome, role: Role) -> Self {
        let is_halfway = |pair: &Pair| {
            pair.step.is_some_and(|step| step.role() == Some(role))
                && place::side_of(plan, pair) != Some(Side::Both)
        };
        let Verdicts { rows, answers } = &outcome.verdicts;
        let is_slower = |row: &usize| {
            let Row { subject, judgement } = &rows[*row];
            is_halfway(&subject.pair)
                && FindingKind::of_metric(&subject.figure.metric) == FindingKind::Slower
                && judgement.verdict != Verdict::Same
                && subject.thresholds.lean(judgement.estimate().typical()) == Verdict::Regression
        };
        let loss = |row: &usize| rows[*row].judgement.estimate().typical();
        let worst_of = |verdict: Verdict| {
            let own = answers.iter().filter(|answer| answer.judgement.verdict == verdict);
            let losses = own.flat_map(|answer| answer.rows.iter().copied()).filter(is_slower);
            losses.max_by(|a, b| loss(a).total_cmp(&loss(b)))
        };
        Self {
            role,
            breaks: failures(outcome).find(|(_, it)| it.pairs.iter().any(is_halfway)).map(|(place, _)| place),
            worst: worst_of(Verdict::Regression),
            undecided: worst_of(Verdict::Undecided),
        }
    }

    /// As a log ratio: that which is shown, and that which there would be if the undecided losses were true.
    fn harms(&self, outcome: &Outcome) -> [f64; 2] {
        let loss = |row: usize| outcome.verdicts.rows[row].judgement.estimate().typical();
        let shown = if self.breaks.is_some() { f64::INFINITY } else { self.worst.map_or(0.0, loss) };
        [shown, shown.max(self.undecided.map_or(0.0, loss))]
    }
}

impl<'a> Upgrade<'a> {
    pub(super) fn of<S>(plan: &Plan<S>, outcome: &Outcome<'a>, verdicts: Verdicts<'a>) -> Self {
        let upgraded = Vec::from_iter(plan.upgrade_pairs().into_iter().map(|pair| pair.cell));
        let cells = Vec::from_iter(outcome.pairs.iter().filter(|pair| upgraded.contains(&pair.indexes.cell)));
        let stays = |symptom: &Symptom| match symptom.shown {
            Shown::Failure(seen) => cells
                .iter()
                .flat_map(|pair| &pair.cell.incidents)
                .any(|it| it.first.signature == seen.first.signature),
            _ => symptom.pairs.iter().any(|pair| upgraded.contains(&pair.indexes.cell)),
        };
        let mut breaks =
            Vec::from_iter(failures(outcome).filter(|(_, it)| stays(it)).map(|(place, _)| place));
        breaks.dedup();
        let halfway = Role::ALL.map(|role| Halfway::of(plan, outcome, role));
        let harms = halfway.each_ref().map(|it| it.harms(outcome));
        let is_better = |own: f64, other: f64| own < (1.0 - ALIKE) * other;
        let surely = [0, 1].into_iter().find(|own| is_better(harms[*own][1], harms[1 - own][0]));
        let perhaps = [0, 1].into_iter().any(|own| is_better(harms[own][0], harms[1 - own][1]));
        let (first, is_order_open) = (surely.map(|own| halfway[own].role), surely.is_none() && perhaps);
        Self { verdicts, breaks, first, is_order_open, halfway }
    }
}
