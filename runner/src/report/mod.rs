//! Outputs. Each is made from the run folder alone, and can be made again.

mod answer;
pub mod bisection;
pub mod brief;
mod cases;
mod counts;
pub mod csv;
mod details;
mod exploring;
mod figures;
mod finding;
pub mod grid;
pub mod html;
mod intervals;
mod iozone;
mod junit;
mod leads;
mod mail;
mod markdown;
mod model;
mod names;
pub mod night;
pub mod night_mail;
mod phrases;
pub mod plan;
mod plot;
mod ranking;
mod row;
pub mod runs;
mod scale;
mod settings;
mod setup;
pub mod terminal;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_agreement;
#[cfg(test)]
mod tests_of_answers;
#[cfg(test)]
mod tests_of_tickets;
mod time;
pub mod trend;
pub mod troubles;
mod upgrade;
pub mod why;
mod wording;

pub use model::Report;

use crate::store::{self, Run};
use grid::hanging;
use kmatrix_core::error::Result;
use kmatrix_core::text::printable;
use kmatrix_core::workload::AnyWorkload;
use std::path::PathBuf;

/// The doc comments are the help of `--format`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One file that works offline
    Html,
    /// For a pull request
    Markdown,
    /// 72 columns, for a mailing list
    Text,
    Junit,
    /// In iozone's own layout
    Iozone,
    /// What `kmatrix run --tables` printed
    Tables,
    /// What `kmatrix run --brief` printed
    Brief,
}

/// `width` is the terminal's, for the formats that fit it.
pub fn render(report: &Report, format: Format, width: usize) -> Result<String> {
    match format {
        Format::Html => html::render(report),
        Format::Markdown => markdown::render(report),
        Format::Text => mail::render(report),
        Format::Junit => junit::render(report),
        Format::Iozone => Ok(iozone::render(report.runs.cell, report.summary)),
        Format::Tables => Ok(terminal::render(report, width)),
        Format::Brief => Ok(brief::render(report, width)),
    }
}

/// Writes the report into the run's folder, and for a check the mail too. It gives the report's path.
pub fn save(report: &Report) -> Result<PathBuf> {
    let run = report.runs.cell;
    if let Some(check) = &run.header.check {
        let [old, new] = check.kernels.each_ref().map(|kernel| &kernel.name);
        let subject = mail::header(&format!("NFS with {new} against {old}: {}", report.tally), &[]);
        run.save_derived(store::MAIL, &printable(&(subject + &mail::render(report)?)))?;
    }
    run.save_derived(store::REPORT, &html::render(report)?)
}

/// The same at the end of a run, when each finding also gets the matrix that shows it.
pub fn save_with_reproducers(report: &mut Report) -> Result<PathBuf> {
    let run = report.runs.cell;
    let settings = run.header.plan.cells.iter().flat_map(|cell| &cell.settings);
    let workloads = Vec::from_iter(settings.flat_map(|it| &it.workloads));
    let files = Vec::from_iter(workloads.iter().flat_map(|workload| workload.files()));
    for (finding, shown) in report.outcome.findings.iter().zip(&mut report.findings) {
        if let Some(matrix) = finding.reproducer(&run.header.plan, &run.matrix_file(), &files) {
            run.save_reproducer(&finding.id, &matrix)?;
            shown.reproducer = Some(store::findings::reproducer_of(&finding.id));
        }
        let workload = finding.symptoms[0].workload(&run.header.plan);
        if let Some(AnyWorkload::Program(program)) =
            workloads.iter().find(|it| Some(&*it.name) == workload).map(|it| &it.kind)
        {
            let heading = hanging("", &shown.sentence, 76);
            run.save_program(
                &finding.id,
                &program.listing().to_c(&Vec::from_iter(heading.lines().map(str::to_owned))),
            )?;
        }
    }
    save(report)
}

fn repeat_command(run: &Run) -> Result<String> {
    Ok(run.invocations()?.first().map(|first| first.command(run.header.host.is_some())).unwrap_or_default())
}
