//! What went wrong in a run's cells, in the words that every format uses.

use super::{Report, names};
use kmatrix_core::analysis::CellSummary;
use kmatrix_core::record::Status;
use kmatrix_core::record::check::FindingKind;
use kmatrix_core::text::counted;
use std::collections::HashSet;
use std::path::PathBuf;

/// Reasons listed for a cell; the export has them all.
const MAX_REASONS: usize = 6;

/// A failure, a kernel's warning, samples that do not count, a setting that did not take, or a doubt about an import.
#[derive(Clone, Default, PartialEq)]
pub struct Trouble {
    pub cell: usize,
    /// The cell's id, which people search logs for, and its name by its settings.
    id: String,
    name: String,
    text: String,
    console_file: Option<PathBuf>,
    pub console: Vec<String>,
    pub is_fault: bool,
}

impl Trouble {
    /// With no path, for a reader on another machine.
    pub fn in_words(&self) -> String {
        format!("cell {}: {}", self.name, self.text)
    }

    /// Whether it is a test's failure that a finding tells of. One with a console adds the way to that.
    pub fn only_repeats_a_finding(&self, report: &Report) -> bool {
        self.is_fault && self.console_file.is_none() && !report.outcome.failed_cells.contains(&self.cell)
    }

    /// It is one line, however long, since people search logs for these.
    fn line(&self, cell: &str) -> String {
        let file = self.console_file.as_ref().map(|file| format!("; console: {}", file.display()));
        format!("cell {cell}: {}{}\n", self.text, file.unwrap_or_default())
    }

    pub fn line_by_id(&self) -> String {
        self.line(&self.id)
    }

    pub fn line_by_name(&self) -> String {
        self.line(&self.name)
    }
}

pub fn of(report: &Report) -> Vec<Trouble> {
    let (plan, mut all) = (report.plan(), Vec::new());
    for (index, (cell, results)) in plan.cells.iter().zip(&report.summary.cells).enumerate() {
        let about = |text: String| Trouble {
            cell: index,
            id: cell.id.clone(),
            name: names::of_cell(plan, index),
            text,
            ..Trouble::default()
        };
        let console_of =
            |logs: &str, node: &str| report.runs.cell.folder.join(logs).join(format!("{node}.log"));
        let unmet = results.settings.iter().filter_map(|(name, read_back)| read_back.complaint(name));
        let repeated = results.repeated_rounds.iter().map(|round| {
            format!("trials.jsonl has its round {round} more than once, and only the first counts")
        });
        let warnings = results.caveat.iter().chain(&results.remarks).cloned().chain(unmet).chain(repeated);
        all.extend(warnings.map(|warning| about(format!("warning: {warning}"))));
        let mut reasons = rejections(results);
        let more = reasons.split_off(reasons.len().min(MAX_REASONS)).len();
        all.extend(
            reasons
                .into_iter()
                .map(|(reason, status)| Trouble { is_fault: status == Status::Invalid, ..about(reason) }),
        );
        all.extend((more > 0).then(|| about(format!("and {more} more, which `kmatrix export` lists"))));
        all.extend(results.incidents.iter().filter(|seen| seen.first.kind == FindingKind::Warning).map(
            |seen| Trouble {
                console_file: Some(console_of(&seen.logs, &seen.first.node)),
                console: seen.first.console.clone(),
                ..about(format!("the {} kernel warned ({})", seen.first.node, seen.first.title))
            },
        ));
        let mut titles = HashSet::new();
        for stored in results.suites.iter().flat_map(|suite| &suite.runs) {
            let ending = stored.run.ending.as_ref().map(|ending| &ending.failure);
            all.extend(ending.filter(|failure| titles.insert(&failure.signature)).map(|failure| Trouble {
                console_file: Some(console_of(&stored.logs, &failure.node)),
                console: failure.excerpt.clone(),
                is_fault: true,
                ..about(failure.in_words())
            }));
        }
        all.extend(results.failure.iter().map(|(failure, logs)| Trouble {
            console_file: failure.is_fault().then(|| console_of(logs, &failure.node)),
            console: failure.excerpt.clone(),
            is_fault: failure.is_fault(),
            ..about(failure.in_words())
        }));
    }
    all
}

pub fn as_text(report: &Report) -> String {
    of(report).iter().map(Trouble::line_by_id).collect()
}

/// Why samples of each test and size do not count, with the worst status among them. Invalid ones are first.
fn rejections(cell: &CellSummary) -> Vec<(String, Status)> {
    let mut found = Vec::new();
    for workload in &cell.workloads {
        for (test, (size, _), series) in workload.series().filter(|(.., series)| series.rejected > 0) {
            let size = size.map(|size| format!(" of {size}")).unwrap_or_default();
            let samples = counted(series.rejected, "sample");
            found.push((format!("{} {test}{size}, {samples}: {}", workload.name, series.note), series.worst));
        }
    }
    found.sort_by_key(|(_, status)| *status != Status::Invalid);
    found
}
