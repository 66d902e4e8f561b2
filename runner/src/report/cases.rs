//! The cases of suites in words: each one's verdict, the findings among them, and the counts of each cell.

use super::wording::at_most;
use super::{Report, names};
use kmatrix_core::analysis::cases::{CaseChange, CaseRecord, CaseVerdict, JudgedCase, SuiteSummary};
use kmatrix_core::outcome::{Finding, Shown, Symptom};
use kmatrix_core::record::check::FindingKind;
use kmatrix_core::record::{CaseOutcome, WHOLE_SUITE};
use kmatrix_core::stats::Paired;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// In a sentence. The JSON and JUnit have them all.
const MOST_NAMES: usize = 12;

/// One case in one pair of cells.
#[derive(Serialize)]
pub struct CaseReport<'a> {
    pub workload: &'a str,
    pub name: &'a str,
    pub cell: &'a str,
    pub baseline: &'a str,
    pub verdict: CaseVerdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<CaseChange>,
    /// In the baseline, and in the cell.
    pub runs: [u32; 2],
    pub failures: [u32; 2],
    #[serde(skip_serializing_if = "str::is_empty")]
    pub output: &'a str,
}

/// What one suite came to in one cell, with each case counted once, by its first result.
#[derive(Serialize)]
pub struct SuiteCounts<'a> {
    workload: &'a str,
    cell: &'a str,
    passed: usize,
    warned: usize,
    skipped: usize,
    failed: usize,
    #[serde(skip)]
    pub sentence: String,
}

/// The cases that have one verdict, as the formats for people list them.
pub struct CaseGroup {
    pub tag: &'static str,
    /// The verdict whose colour it has.
    pub verdict: Verdict,
    pub sentence: String,
}

impl<'a> CaseReport<'a> {
    /// The worst first.
    pub(super) fn all(report: &Report<'a>) -> Vec<Self> {
        let of_case = |case: &JudgedCase<'a>| {
            let (Paired { baseline, cell }, both) =
                (report.outcome.pairs[case.pair].ids, case.records.as_ref());
            Self {
                workload: case.workload,
                name: case.name,
                cell,
                baseline,
                verdict: case.verdict,
                change: case.change,
                runs: both.map(CaseRecord::runs).before_and_after(),
                failures: both.map(CaseRecord::failures).before_and_after(),
                output: if both.cell.output.is_empty() { both.baseline.output } else { both.cell.output },
            }
        };
        let mut all = Vec::from_iter(report.outcome.cases.iter().map(of_case));
        all.sort_by_key(|case| case.verdict);
        all
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    at_most(names.into_iter().map(str::to_owned), MOST_NAMES).join(", ")
}

impl<'a> SuiteCounts<'a> {
    pub(super) fn all(report: &Report<'a>) -> Vec<Self> {
        let cells = report.summary.cells.iter().enumerate();
        cells
            .flat_map(|(index, cell)| cell.suites.iter().map(move |suite| Self::of(report, index, suite)))
            .collect()
    }

    fn of(report: &Report<'a>, cell: usize, suite: &'a SuiteSummary) -> Self {
        let mut first_runs: HashMap<&str, usize> = HashMap::new();
        let all = suite
            .runs
            .iter()
            .enumerate()
            .flat_map(|(run, it)| it.run.cases.iter().map(move |case| (run, case)));
        let firsts =
            Vec::from_iter(all.filter(|(run, case)| *first_runs.entry(&case.name).or_insert(*run) == *run));
        let with = |outcome| {
            firsts.iter().filter(move |(_, case)| case.outcome == outcome).map(|(_, case)| &*case.name)
        };
        let [passed, warned, skipped, failed] =
            [CaseOutcome::Passed, CaseOutcome::Warned, CaseOutcome::Skipped, CaseOutcome::Failed]
                .map(|it| with(it).count());
        let counts = [(passed, "passed"), (warned, "warned"), (skipped, "skipped"), (failed, "failed")];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
        let (plan, counts) = (report.plan(), Vec::from_iter(counts).join(", "));
        let mut sentence = format!("{} in cell {}: ", suite.workload, names::of_cell(plan, cell));
        sentence += if counts.is_empty() { "no results" } else { &counts };
        let is_compared = report.outcome.pairs.iter().any(|it| it.indexes.before_and_after().contains(&cell));
        sentence.extend(
            (failed > 0 && !is_compared).then(|| format!(" ({})", listed(with(CaseOutcome::Failed)))),
        );
        Self {
            workload: &suite.workload,
            cell: &plan.cells[cell].id,
            passed,
            warned,
            skipped,
            failed,
            sentence: sentence + ".",
        }
    }
}

fn words_for(case: &JudgedCase) -> Option<(&'static str, Verdict, &'static str)> {
    Some(match (case.verdict, case.change) {
        (CaseVerdict::Regression | CaseVerdict::Same, _) => return None,
        (CaseVerdict::Fixed, _) => {
            ("fixed", Verdict::Improvement, "Failing only with {baseline}, and not with {cell}")
        }
        (CaseVerdict::Flaky, _) => {
            ("flaky", Verdict::Same, "Failing now and then, and no more often with {cell}")
        }
        (CaseVerdict::Known, _) => ("known", Verdict::Same, "Failing both with {baseline} and with {cell}"),
        (_, None) => (
            "undecided",
            Verdict::Undecided,
            "Differing between {baseline} and {cell}, which may yet be chance",
        ),
        (_, Some(CaseChange::Vanished)) => {
            ("vanished", Verdict::Undecided, "Run with {baseline}, and missing from the results with {cell}")
        }
        (_, Some(CaseChange::Unreached)) => {
            ("not run", Verdict::Undecided, "Without a result with {baseline} or with {cell}")
        }
        (_, Some(CaseChange::NewlySkipped)) => {
            ("skipped", Verdict::Changed, "Run with {baseline}, and skipped with {cell}")
        }
        (_, Some(CaseChange::NewlyWarns)) => {
            ("warns", Verdict::Changed, "Passing with a warning with {cell}, and with none with {baseline}")
        }
        (_, Some(CaseChange::New)) => {
            ("new", Verdict::Changed, "Failing with {cell}, and not run with {baseline}")
        }
    })
}

/// Of the cases that are neither the same nor a finding.
pub(super) fn groups(report: &Report) -> Vec<CaseGroup> {
    let mut by_kind: BTreeMap<_, (Vec<&JudgedCase>, BTreeSet<&str>)> = BTreeMap::new();
    for case in report.outcome.cases.iter().filter(|case| words_for(case).is_some()) {
        let sides = report.names_of(report.outcome.pairs[case.pair].ids).sides.as_ref().before_and_after();
        let (cases, names) = by_kind.entry((case.verdict, case.change, case.workload, sides)).or_default();
        cases.extend(names.insert(case.name).then_some(case));
    }
    let group = |((_, _, workload, [baseline, cell]), (cases, _)): (
        (_, _, &str, [&String; 2]),
        (Vec<&JudgedCase>, _),
    )| {
        let (tag, verdict, words) = words_for(cases[0])?;
        let words =
            Vec::from_iter(words.split("{cell}").map(|part| part.replace("{baseline}", baseline))).join(cell);
        let names = listed(cases.iter().map(|case| case.name));
        let sentence = format!("{words}, {} of {workload}: {names}.", counted(cases.len(), "case"));
        Some(CaseGroup { tag, verdict, sentence })
    };
    by_kind.into_iter().filter_map(group).collect()
}

/// Such as `2 known failures, 395 cases the same`. A case counts once, by its worst verdict.
pub(super) fn tally(report: &Report) -> Vec<String> {
    let mut worst: HashMap<(&str, &str), (CaseVerdict, Option<CaseChange>)> = HashMap::new();
    for case in &report.outcome.cases {
        let own = (case.verdict, case.change);
        worst.entry((case.workload, case.name)).and_modify(|it| *it = own.min(*it)).or_insert(own);
    }
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for (verdict, change) in worst.into_values() {
        *counts.entry((verdict, change.filter(|_| verdict == CaseVerdict::Undecided))).or_default() += 1;
    }
    let words = |(kind, count): ((CaseVerdict, Option<CaseChange>), usize)| {
        let (noun, rest) = match kind {
            (CaseVerdict::Regression, _) => return None,
            (CaseVerdict::Fixed, _) => ("fixed case", ""),
            (CaseVerdict::Flaky, _) => ("flaky case", ""),
            (CaseVerdict::Known, _) => ("known failure", ""),
            (CaseVerdict::Same, _) => ("case", " the same"),
            (_, None) => ("undecided case", ""),
            (_, Some(CaseChange::Vanished)) => ("vanished case", ""),
            (_, Some(CaseChange::Unreached)) => ("case", " not run"),
            (_, Some(CaseChange::NewlySkipped)) => ("newly skipped case", ""),
            (_, Some(CaseChange::NewlyWarns)) => ("case", " with a new warning"),
            (_, Some(CaseChange::New)) => ("new case", " failing"),
        };
        Some(counted(count, noun) + rest)
    };
    counts.into_iter().filter_map(words).collect()
}

fn case_of<'r, 'a>(report: &'r Report<'a>, symptom: &Symptom) -> Option<&'r JudgedCase<'a>> {
    if let Shown::Case(index) = symptom.shown { report.outcome.cases.get(index) } else { None }
}

/// The finding's sentence, and the lines that its first case printed or that the kernel did.
pub(super) fn of_finding<'a>(
    report: &Report<'a>,
    finding: &Finding<'a>,
    case: &JudgedCase,
) -> (String, Vec<String>) {
    let (first, count) = (&finding.symptoms[0], finding.symptoms.len());
    let Paired { baseline, cell } = &report.names_of(first.pairs[0].ids).sides;
    let subject = match count {
        1 if case.name == WHOLE_SUITE => format!("the suite `{}`", case.workload),
        1 => format!("the case `{}` of {}", case.name, case.workload),
        _ => format!("each of {count} cases of {}", case.workload),
    };
    let ending = case.records.cell.ending.map(|(failure, _)| failure);
    let fails = match (finding.kind(), ending) {
        (FindingKind::Crash, Some(failure)) => format!("crashes the {}", failure.node),
        (FindingKind::Hang, _) => "hangs".to_owned(),
        (_, Some(_)) => "ends early".to_owned(),
        _ if case.records.cell.failures() < case.records.cell.runs() => "sometimes fails".to_owned(),
        _ => "fails".to_owned(),
    };
    let opening =
        super::answer::opening(&names::of_some_pairs(report, &Vec::from_iter(&first.pairs)), &subject, true);
    let sentence = match case.records.baseline.failures() {
        0 => format!("{opening} passes with {baseline} and {fails} with {cell}."),
        _ => format!("{opening} fails more often with {cell} than with {baseline}."),
    };
    (sentence, ending.map_or_else(Vec::new, |failure| failure.excerpt.clone()))
}

pub(super) fn of_symptom<'a>(report: &Report<'a>, symptom: &Symptom<'a>) -> String {
    let Some(case @ JudgedCase { name, records: Paired { baseline, cell }, .. }) = case_of(report, symptom)
    else {
        return String::new();
    };
    let among = if case.differs_only_among_others() && case.has_run_alone() {
        " It passes when it runs alone."
    } else {
        ""
    };
    let printed = match (cell.ending, cell.output) {
        (Some((failure, _)), _) => format!(" The {}: {}.", failure.node, failure.title),
        (None, "") => String::new(),
        (None, output) => format!(" It printed: {}", output.replace('\n', " / ")),
    };
    format!(
        "{name} failed in {} of {}, over {}, and in {} of the baseline's {}.{among}{printed}",
        cell.failures(),
        counted(cell.runs() as usize, "run"),
        counted(cell.by_round.len(), "boot"),
        baseline.failures(),
        baseline.runs()
    )
}
