//! `kmatrix why`: the explanation of every answer and every comparison of a run.

mod chart;
mod sentence;
#[cfg(test)]
mod tests;
mod text;

pub(super) use chart::ChartSection;
pub(super) use sentence::{sentence, sentence_on};
pub use text::as_text;

use super::time::TestTime;
use super::{Report, names};
use crate::store::profiles;
use kmatrix_core::analysis::{Basis, Subject};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::fio::WHOLE_JOB;
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::role::Role;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::{shell_word, suggestion};
use kmatrix_core::why::{Explanation, flame};
use kmatrix_core::workload::names_test;
use kmatrix_core::workload::{command, is_known_test};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

/// An error names no more cells than this.
const CELLS_NAMED: usize = 50;

/// What the user has narrowed it down to.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub cell: Option<&'a str>,
    /// A test, a workload, or `WORKLOAD.TEST`.
    pub test: Option<&'a str>,
}

impl Selection<'_> {
    fn has_test(self, workload: &str, test: &str) -> bool {
        // Only the groups of a fio job have names that are not built in, and `job` stands for them all.
        let is_group = !is_known_test(test) && test != command::TEST;
        self.test.is_none_or(|name| {
            names_test(name, workload, test) || (is_group && names_test(name, workload, WHOLE_JOB))
        })
    }

    fn has(self, subject: &Subject) -> bool {
        self.has_test(subject.workload, subject.test)
            && self.cell.is_none_or(|cell| subject.pair.ids.before_and_after().contains(&cell))
    }

    fn check(self, report: &Report) -> Result<()> {
        let cells = &report.runs.cell.header.plan.cells;
        let ids = || cells.iter().map(|cell| cell.id.as_str());
        if let Some(id) = self.cell.filter(|id| !ids().any(|known| known == *id)) {
            return Err(Error::Input(format!(
                "--cell: there is no cell `{id}`; {}",
                suggestion(id, ids().take(CELLS_NAMED))
            )));
        }
        let workloads = cells.iter().flat_map(|cell| &cell.settings).flat_map(|settings| &settings.workloads);
        let tests = BTreeSet::from_iter(
            workloads.flat_map(|it| it.tests().into_iter().map(|test| (it.name.as_str(), test))),
        );
        match self.test.filter(|_| !tests.iter().any(|(workload, test)| self.has_test(workload, test))) {
            Some(name) => {
                let known = BTreeSet::from_iter(tests.iter().map(|(_, test)| *test));
                Err(Error::Input(format!(
                    "--test: the run has no test `{name}`; {}",
                    suggestion(name, known)
                )))
            }
            None => Ok(()),
        }
    }
}

/// As `why --json` prints it.
#[derive(Serialize)]
pub struct Why<'a> {
    /// These pool their pairs, so they are the sooner to name something. There are none for one cell.
    pub answers: Vec<Explained<'a>>,
    pub comparisons: Vec<Explained<'a>>,
    /// Of the chosen cell, or of each in a run that compares nothing.
    pub time: Vec<TestTime<'a>>,
    pub captures: Vec<Captured>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Explained<'a> {
    #[serde(flatten)]
    about: About<'a>,
    workload: &'a str,
    test: &'a str,
    /// In bytes, where it is about one size.
    size: Option<u64>,
    verdict: Verdict,
    sentence: Option<String>,
    #[serde(flatten)]
    explanation: Explanation,
    /// The verdict in words.
    #[serde(skip)]
    title: String,
    /// The baseline and the cell, as a person would name them.
    #[serde(skip)]
    names: [String; 2],
}

#[derive(Serialize, PartialEq, Eq, Hash, Clone)]
#[serde(untagged)]
enum About<'a> {
    Axis { axis: &'a str, value: String, baseline: String },
    Pair { cell: &'a str, baseline: &'a str },
}

/// One sample that was recorded.
#[derive(Serialize)]
pub struct Captured {
    cell: String,
    workload: String,
    test: String,
    size: Option<u64>,
    files: Vec<PathBuf>,
    /// As the clients counted them, by operation.
    calls: BTreeMap<String, f64>,
    notes: Vec<String>,
}

impl<'a> Why<'a> {
    pub fn of(report: &Report<'a>, selection: Selection) -> Result<Self> {
        selection.check(report)?;
        let mut seen = HashSet::new();
        let mut explain = |about: About<'a>, basis: Basis<'a, '_>, title| {
            let Subject { workload, test, pair, .. } = *basis.subject();
            // A test may have a verdict on each of several metrics, of which the worst comes first.
            (selection.has(basis.subject()) && seen.insert((about.clone(), workload, test))).then(|| {
                let explanation = report.recordings.case(&basis).explain();
                let names = report.names_of(pair.ids).sides.clone().before_and_after();
                let (size, sentence) =
                    (basis.size.and_then(|(size, _)| Some(size?.0)), sentence(&explanation));
                Explained {
                    about,
                    workload,
                    test,
                    size,
                    verdict: basis.estimate.verdict,
                    sentence,
                    explanation,
                    title,
                    names,
                }
            })
        };
        let mut answers = Vec::new();
        for answer in report.answers.iter().filter(|_| selection.cell.is_none()) {
            let about = About::Axis {
                axis: answer.axis,
                value: answer.value.clone(),
                baseline: answer.baseline.clone(),
            };
            answers.extend(explain(about, report.basis(answer.index), answer.sentence.clone()));
        }
        let mut comparisons = Vec::new();
        for line in &report.comparisons {
            let about = About::Pair { cell: line.cell, baseline: line.baseline };
            let cells = names::against(&report.names_of(line.ids()).whole);
            let title = format!("{cells}, {}: {}.", line.subject(), line.amount());
            comparisons.extend(explain(about, line.basis(report), title));
        }
        let chosen = report.plan().cells.iter().position(|cell| Some(cell.id.as_str()) == selection.cell);
        let mut time =
            chosen.map_or_else(|| report.times_unless_compared(), |cell| report.times([cell].into_iter()));
        time.retain(|it| selection.has_test(it.workload, it.test));
        let mut notes = report.recordings.problems();
        if time.iter().any(TestTime::lacks_a_trace) {
            let folder = shell_word(&report.runs.cell.folder.to_string_lossy());
            notes.push(format!("To tell the network's time from the server's: kmatrix run --resume {folder} --capture latency"));
        }
        if report.comparisons.is_empty() {
            notes.extend(report.notes.iter().filter(|_| time.is_empty()).cloned());
        } else if comparisons.is_empty() && time.is_empty() {
            notes.push(
                "No comparison is about that: only judged tests of compared cells are explained.".into(),
            );
        } else if !comparisons.is_empty() && comparisons.iter().all(|it| it.explanation.sides.is_empty()) {
            notes.push("The run has no profiles, so it cannot name a subsystem or a function.".into());
        }
        Ok(Self { answers, comparisons, time, captures: captured(report, selection), notes })
    }
}

fn captured(report: &Report, selection: Selection) -> Vec<Captured> {
    let (run, mut all) = (report.runs.cell, Vec::new());
    for trial in report.recordings.captures().cell {
        let cell = &run.header.plan.cells[trial.cell].id;
        for sample in trial.samples.iter().filter(|sample| selection.has_test(&sample.workload, &sample.test))
        {
            let Some(capture) =
                sample.capture.as_ref().filter(|_| selection.cell.is_none_or(|id| id == cell))
            else {
                continue;
            };
            let calls = sample.metrics.iter().filter(|(metric, calls)| {
                metric.is(&rpc::CALLS)
                    && metric.role() == Some(Role::Client)
                    && metric.detail() != "calls"
                    && **calls > 0.0
            });
            all.push(Captured {
                cell: cell.clone(),
                workload: sample.workload.clone(),
                test: sample.test.clone(),
                size: sample.size.map(|size| size.0),
                files: capture.files.iter().map(|name| run.folder.join(&trial.logs).join(name)).collect(),
                calls: calls.map(|(metric, calls)| (metric.detail().to_owned(), *calls)).collect(),
                notes: capture.notes.clone(),
            });
        }
    }
    all
}

/// One cell's profiles as folded stacks, which flame graph tools read.
pub fn folded(report: &Report, selection: Selection) -> Result<String> {
    selection.check(report)?;
    let cells = &report.runs.cell.header.plan.cells;
    let chosen = cells.iter().position(|cell| selection.cell.map_or(cells.len() == 1, |id| id == cell.id));
    let chosen = chosen.ok_or_else(|| {
        let ids = Vec::from_iter(cells.iter().take(CELLS_NAMED).map(|cell| cell.id.as_str()));
        Error::Input(format!("--folded is of one cell; choose it with --cell: {}", ids.join(", ")))
    })?;
    let mut lines = BTreeMap::new();
    for boot in report.summary.cells[chosen].boots.values() {
        if let Some(profile) = profiles::read(&report.runs.cell.folder.join(&boot.logs))? {
            flame::fold(&profile, |workload, test| selection.has_test(workload, test), &mut lines);
        }
    }
    if lines.is_empty() {
        return Err(Error::Input(format!("the cell `{}` has no profile of that", cells[chosen].id)));
    }
    Ok(lines.iter().map(|(chain, count)| format!("{chain} {count}\n")).collect())
}
