//! Outputs. Each is made from the run folder alone, and can be made again.

pub mod bisection;
pub mod csv;
mod details;
pub mod formats;
pub mod grid;
pub mod html;
mod plot;
pub mod terminal;
#[cfg(test)]
mod tests;
mod verdicts;

pub use verdicts::Verdicts;

use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use crate::store::{Run, Status};
use kmatrix_core::text::counted;

/// Reasons listed for a cell; the export has them all.
const MAX_REASONS: usize = 6;

/// A failure, a kernel's warning, samples that do not count, or a doubt about an import.
#[derive(serde::Serialize)]
pub struct Trouble {
    pub cell: usize,
    pub text: String,
    pub console: Vec<String>,
    pub is_fault: bool,
}

pub fn troubles(run: &Run, summary: &Summary) -> Vec<Trouble> {
    let mut all = Vec::new();
    for (index, (cell, results)) in run.header.plan.cells.iter().zip(&summary.cells).enumerate() {
        let mut add = |text: String, console: &[String], is_fault: bool| {
            all.push(Trouble {
                cell: index,
                text: format!("cell {}: {text}", cell.id),
                console: console.to_vec(),
                is_fault,
            })
        };
        results.caveat.iter().for_each(|caveat| add(format!("warning: {caveat}"), &[], false));
        let series = results
            .workloads
            .iter()
            .flat_map(|workload| workload.series().map(move |series| (&workload.name, series)));
        let mut rejected: Vec<_> = series.filter(|(_, (.., series))| series.rejected > 0).collect();
        rejected.sort_by_key(|(_, (.., series))| series.worst != Status::Invalid);
        for (workload, (test, (size, _), series)) in rejected.iter().take(MAX_REASONS) {
            let size = size.map(|size| format!(" of {size}")).unwrap_or_default();
            add(
                format!("{workload} {test}{size}, {}: {}", counted(series.rejected, "sample"), series.note),
                &[],
                series.worst == Status::Invalid,
            );
        }
        if rejected.len() > MAX_REASONS {
            add(
                format!("and {} more, which `kmatrix export` lists", rejected.len() - MAX_REASONS),
                &[],
                false,
            );
        }
        for (warning, logs) in &results.warnings {
            let console = run.folder.join(logs).join(format!("{}.log", warning.node));
            add(
                format!(
                    "the {} kernel warned ({}); console: {}",
                    warning.node,
                    warning.report.title(),
                    console.display()
                ),
                &warning.report.lines,
                false,
            );
        }
        results.failure.iter().for_each(|(failure, logs)| {
            add(failure.describe(&run.folder.join(logs)), &failure.excerpt, failure.is_fault())
        });
    }
    all
}

fn repeat_command(run: &Run) -> Result<String> {
    Ok(run.invocations()?.first().map(|first| first.command(run.header.host.is_some())).unwrap_or_default())
}
