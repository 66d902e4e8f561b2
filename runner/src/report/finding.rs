//! A finding in words: what a user would notice, and then each symptom with its figures.

use super::answer::{elsewhere, figures, moved_with, opening};
use super::model::Statement;
use super::phrases::{self, activity, test_name};
use super::wording::{at_most, tag};
use super::{Report, cases, names, why};
use crate::store::findings::reproducer_of;
use kmatrix_core::analysis::{Incident, Row, SeenIncident};
use kmatrix_core::outcome::{Finding, Shown, Symptom};
use kmatrix_core::record::bisection::Side;
use kmatrix_core::record::check::{Evidence, FindingKind, Topic};
use kmatrix_core::stats::Paired;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use serde::Serialize;

/// Of what ended a cell or made a kernel warn.
const MOST_CONSOLE_LINES: usize = 40;
/// A broken kernel may fail every case of a suite.
const MOST_SYMPTOMS: usize = 100;

#[derive(Serialize)]
pub struct FindingReport {
    pub id: String,
    pub kind: FindingKind,
    side: Option<Side>,
    pub sentence: String,
    pub symptoms: Vec<String>,
    /// Of the speed of the first symptom's test, where that is no symptom, and of its program.
    remarks: Vec<String>,
    pub accepted: bool,
    pub outside_nfs: bool,
    /// Within the run folder.
    pub reproducer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<String>,
    /// In a check: the command that finds its cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    bisect: Option<String>,
    #[serde(skip)]
    verdict: Verdict,
    #[serde(skip)]
    pub console: Vec<String>,
}

/// A failure that only the new kernel of a check has.
#[derive(Serialize)]
pub struct NewFailure {
    /// Such as `the failure "hang"`.
    what: String,
    bisect: String,
}

impl NewFailure {
    pub(super) fn all(report: &Report) -> Vec<Self> {
        let firsts = report.outcome.findings.iter().map(|finding| &finding.symptoms[0].evidence);
        let new =
            |it: &Evidence| Some(Self { what: it.topic.to_string(), bisect: report.bisect_command(it)? });
        firsts.filter(|it| it.is_of_a_failure()).filter_map(new).collect()
    }
}

impl Report<'_> {
    /// `None` unless the run is a check.
    pub(super) fn bisect_command(&self, evidence: &Evidence) -> Option<String> {
        let header = &self.runs.cell.header;
        let placement = header.host.as_ref().map(|host| host.placement.clone()).unwrap_or_default();
        Some(header.check.as_ref().filter(|_| !self.is_of_two_runs())?.bisect_command(evidence, &placement))
    }
}

impl FindingReport {
    pub(super) fn of<'a>(report: &Report<'a>, finding: &Finding<'a>) -> Self {
        let first = &finding.symptoms[0];
        let (sentence, verdict, console) = match &first.shown {
            Shown::Figure { answer, .. } => {
                (of_figures(report, finding, *answer), report.answer(*answer).judgement.verdict, Vec::new())
            }
            Shown::Failure(seen) => {
                let console = at_most(seen.first.console.iter().cloned(), MOST_CONSOLE_LINES);
                (of_failure(report, first, &seen.first), Verdict::Regression, console)
            }
            Shown::Case(index) => {
                let (sentence, console) = cases::of_finding(report, finding, &report.outcome.cases[*index]);
                (sentence, Verdict::Regression, at_most(console, MOST_CONSOLE_LINES))
            }
        };
        let explained = finding.symptoms.iter().filter_map(|symptom| match &symptom.shown {
            Shown::Figure { explanation, .. } => Some((symptom.test(), explanation)),
            Shown::Failure(_) | Shown::Case(_) => None,
        });
        // A count needs no profile to explain it, so one that explains nothing is left out.
        let mut explained = explained.filter(|(_, it)| {
            it.side.is_some() || it.waiting.is_some() || finding.kind() > FindingKind::MoreBytes
        });
        Self {
            id: finding.id.clone(),
            kind: finding.kind(),
            side: finding.side,
            sentence,
            symptoms: at_most(
                finding
                    .symptoms
                    .iter()
                    .enumerate()
                    .map(|(at, it)| of_symptom(report, it, &finding.symptoms[..at])),
                MOST_SYMPTOMS,
            ),
            remarks: of_speed(report, finding).into_iter().chain(of_program(report, first)).collect(),
            accepted: finding.is_accepted,
            outside_nfs: finding.is_outside_nfs(),
            reproducer: Some(reproducer_of(&finding.id))
                .filter(|it| !report.is_of_two_runs() && report.runs.cell.folder.join(it).exists()),
            why: explained.find_map(|(test, it)| {
                let other = test.filter(|_| test != first.test());
                why::sentence_on(other.map(|(workload, test)| super::phrases::test_name(workload, test)), it)
            }),
            bisect: report.bisect_command(&first.evidence),
            verdict,
            console,
        }
    }

    pub fn statement(&self) -> Statement<'_> {
        let fails = self.verdict == Verdict::Regression && !self.accepted;
        Statement {
            tag: match () {
                () if self.accepted => "accepted",
                () if self.outside_nfs => "OUTSIDE NFS",
                () => tag(self.verdict),
            },
            verdict: if fails { Verdict::Regression } else { Verdict::Changed },
            sentence: &self.sentence,
            symptoms: &self.symptoms,
            remarks: &self.remarks,
            why: self.why.as_deref(),
            bisect: self.bisect.as_deref().filter(|_| fails),
            id: fails.then_some(&self.id),
        }
    }
}

/// It opens with the loss of speed, if the test of the first symptom has one.
fn of_figures<'a>(report: &Report<'a>, finding: &Finding<'a>, answer: usize) -> String {
    let (first, basis) = (&finding.symptoms[0], report.basis(answer));
    let (workload, test) = (basis.subject().workload, basis.subject().test);
    let predicate = |it: &Symptom| match &it.evidence.topic {
        Topic::Metric { metric, .. } => phrases::predicate(metric, it.evidence.change),
        Topic::Failure { .. } | Topic::Case { .. } => String::new(),
    };
    let mut later = finding.symptoms[1..].iter().filter(|it| it.evidence.kind() != first.evidence.kind());
    let predicate = match later.find(|it| {
        it.evidence.kind() == FindingKind::Slower && (it.test(), it.step()) == (first.test(), first.step())
    }) {
        Some(slower) => format!("{} and {}", predicate(slower), predicate(first)),
        None => predicate(first),
    };
    let (activity, Paired { baseline, cell }) =
        (activity(workload, test), &report.names_of(first.pairs[0].ids).sides);
    let subject = opening(&report.place_of(&basis), &activity, activity != test_name(workload, test));
    let outside = finding.is_outside_nfs().then_some(
        ". The cause is outside NFS, since its calls, their times and the work in NFS and RPC do not account for it",
    );
    format!("{subject} {predicate} with {cell} than with {baseline}{}.", outside.unwrap_or_default())
}

fn of_program(report: &Report, symptom: &Symptom) -> Option<String> {
    let suspect = report.plan().suspects.get(symptom.workload(report.plan())?)?;
    Some(format!("Exploring found this program: `{}`.", suspect.program.steps.join("; ")))
}

/// The speed in the pair that shows the first symptom best, whatever the verdict on that.
fn of_speed<'a>(report: &Report<'a>, finding: &Finding<'a>) -> Option<String> {
    let first = finding.symptoms.first().filter(|it| it.answer().is_some())?;
    if finding
        .symptoms
        .iter()
        .any(|it| it.evidence.kind() == FindingKind::Slower && it.test() == first.test())
    {
        return None;
    }
    let row = report.outcome.verdicts.rows.iter().find(|Row { subject, .. }| {
        (subject.pair.ids, Some((subject.workload, subject.test))) == (first.pairs[0].ids, first.test())
            && FindingKind::of_metric(&subject.figure.metric) == FindingKind::Slower
    })?;
    let state = match row.judgement.pool.verdict {
        Verdict::Undecided => "is undecided, so far",
        Verdict::Same => "is the same,",
        _ => "is",
    };
    Some(format!("Its speed {state} {}.", figures(&row.basis(None), true)))
}

fn of_failure<'a>(report: &Report<'a>, symptom: &Symptom<'a>, incident: &Incident) -> String {
    let Paired { baseline, cell } = &report.names_of(symptom.pairs[0].ids).sides;
    let place = names::of_some_pairs(report, &Vec::from_iter(&symptom.pairs));
    let Incident { kind, node, signature, title, .. } = incident;
    let Some((workload, test)) = symptom.test() else {
        let (what, detail) = match kind {
            FindingKind::Warning => ("'s kernel warns", signature),
            FindingKind::Crash => (" crashes", signature),
            FindingKind::Hang => (" hangs", title),
            _ => (" fails", title),
        };
        return format!(
            "{} with {cell}, and not with {baseline}: {detail}.",
            opening(&place, &format!("the {node}{what}"), true)
        );
    };
    let activity = activity(workload, test);
    let subject = opening(&place, &activity, activity != test_name(workload, test));
    let role = symptom.step().and_then(|step| step.role()).map(|role| format!("{role} ")).unwrap_or_default();
    let fails = if *kind == FindingKind::WrongData { "gives wrong data" } else { "fails" };
    let cell = cell.strip_prefix(&role).filter(|rest| !rest.contains(' ')).unwrap_or(cell);
    format!("{subject} works with {baseline} and {fails} with {cell}.")
}

/// `earlier` are those that are told before it, whose calls need not be told again.
fn of_symptom<'a>(report: &Report<'a>, symptom: &Symptom<'a>, earlier: &[Symptom]) -> String {
    let cell = &report.names_of(symptom.pairs[0].ids).sides.cell;
    let with =
        earlier.first().filter(|first| first.step() != symptom.step()).map(|_| format!(" with {cell}"));
    let answer = match &symptom.shown {
        Shown::Figure { answer, .. } => *answer,
        Shown::Case(_) => return cases::of_symptom(report, symptom),
        Shown::Failure(seen) => return of_incident(symptom, seen, &with.unwrap_or_default()),
    };
    let basis = report.basis(answer);
    let (subject, place) = (basis.subject(), report.place_of(&basis));
    let predicate = phrases::predicate(&subject.figure.metric, symptom.evidence.change);
    let is_new_place = earlier
        .first()
        .and_then(Symptom::answer)
        .is_some_and(|first| report.place_of(&report.basis(first)) != place);
    let place = if is_new_place && !place.is_empty() { format!(" {place}") } else { String::new() };
    let test = test_name(subject.workload, subject.test);
    let mut sentences =
        vec![format!("{test} {predicate}{}{place}: {}.", with.unwrap_or_default(), figures(&basis, false))];
    if earlier.iter().all(|it| it.test() != symptom.test()) {
        sentences.extend(moved_with(&basis).into_iter().chain(elsewhere(
            report,
            report.answer(answer),
            &basis,
        )));
    }
    sentences.join(" ")
}

fn of_incident(symptom: &Symptom, SeenIncident { first, boots, .. }: &SeenIncident, with: &str) -> String {
    let pair = &symptom.pairs[0];
    let (what, [own, other]) = match (&first.test, &first.ended_during) {
        (Some((workload, test)), _) => {
            (test_name(workload, test), [pair.cell, pair.baseline].map(|it| it.boots_of(workload, test)))
        }
        (None, during) => {
            let during = during.as_ref().map(|during| format!(", during {during}")).unwrap_or_default();
            (format!("The {}{during}", first.node), [pair.cell, pair.baseline].map(|it| it.whole_boots()))
        }
    };
    let title = first.console.first().filter(|_| first.kind == FindingKind::Warning).unwrap_or(&first.title);
    format!(
        "{what}{with}: {title}. That came in {boots} of {}, and in none of the baseline's {other}.",
        counted(own, "boot")
    )
}
