//! What went wrong in a run's cells, in the words that every format uses.

use super::names;
use crate::store::Run;
use kmatrix_core::analysis::{CellSummary, Summary};
use kmatrix_core::record::Status;
use kmatrix_core::text::counted;

/// Reasons listed for a cell; the export has them all.
const MAX_REASONS: usize = 6;

/// A failure, a kernel's warning, samples that do not count, a setting that did not take, or a doubt about an import.
#[derive(serde::Serialize)]
pub struct Trouble {
    pub cell: usize,
    /// It starts with the cell's id, which people search logs for.
    pub text: String,
    /// The same, with the cell named by its settings.
    pub named: String,
    pub console: Vec<String>,
    pub is_fault: bool,
}

pub fn troubles(run: &Run, summary: &Summary) -> Vec<Trouble> {
    let mut all = Vec::new();
    for (index, (cell, results)) in run.header.plan.cells.iter().zip(&summary.cells).enumerate() {
        let mut add = |text: String, console: &[String], is_fault: bool| {
            let named = format!("cell {}: {text}", names::of_cell(&run.header.plan, index));
            let text = format!("cell {}: {text}", cell.id);
            all.push(Trouble { cell: index, text, named, console: console.to_vec(), is_fault });
        };
        let unmet = results.settings.iter().filter_map(|(name, read_back)| read_back.complaint(name));
        for warning in results.caveat.iter().chain(&results.remarks).cloned().chain(unmet) {
            add(format!("warning: {warning}"), &[], false);
        }
        for round in &results.repeated_rounds {
            add(
                format!(
                    "warning: trials.jsonl has its round {round} more than once, and only the first counts"
                ),
                &[],
                false,
            );
        }
        let mut reasons = rejections(results);
        let more = reasons.split_off(reasons.len().min(MAX_REASONS)).len();
        for (reason, status) in reasons {
            add(reason, &[], status == Status::Invalid);
        }
        if more > 0 {
            add(format!("and {more} more, which `kmatrix export` lists"), &[], false);
        }
        for (warning, logs) in &results.warnings {
            let (node, title) = (&warning.node, warning.report.title());
            let console = run.folder.join(logs).join(format!("{node}.log"));
            let text = format!("the {node} kernel warned ({title}); console: {}", console.display());
            add(text, &warning.report.lines, false);
        }
        if let Some((failure, logs)) = &results.failure {
            add(failure.describe(&run.folder.join(logs)), &failure.excerpt, failure.is_fault());
        }
    }
    all
}

/// One line each, however long: people search logs for these.
pub fn as_text(run: &Run, summary: &Summary) -> String {
    troubles(run, summary).into_iter().map(|trouble| trouble.text + "\n").collect()
}

pub fn by_name(run: &Run, summary: &Summary) -> String {
    troubles(run, summary).into_iter().map(|trouble| trouble.named + "\n").collect()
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
