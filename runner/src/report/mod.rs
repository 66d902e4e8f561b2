//! Outputs. Each is made from the run folder alone, and can be made again.

mod answer;
pub mod bisection;
pub mod brief;
pub mod compare;
mod comparison;
mod counts;
pub mod csv;
mod details;
mod figures;
pub mod grid;
pub mod html;
mod intervals;
mod iozone;
mod junit;
mod mail;
mod markdown;
mod names;
pub mod plan;
mod plot;
mod scale;
mod setup;
pub mod terminal;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_answers;
pub mod troubles;
mod verdicts;
pub mod why;
mod wording;

pub use verdicts::Verdicts;

use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use troubles::troubles;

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
pub fn render(summary: &Summary, verdicts: &Verdicts, format: Format, width: usize) -> Result<String> {
    let run = verdicts.runs[0];
    match format {
        Format::Html => html::render(run, summary, verdicts),
        Format::Markdown => markdown::render(run, summary, verdicts),
        Format::Text => mail::render(run, summary, verdicts),
        Format::Junit => junit::render(run, summary, verdicts),
        Format::Iozone => Ok(iozone::render(run, summary)),
        Format::Tables => Ok(terminal::render(run, summary, verdicts, width)),
        Format::Brief => Ok(brief::render(summary, verdicts, width)),
    }
}

fn repeat_command(run: &Run) -> Result<String> {
    Ok(run.invocations()?.first().map(|first| first.command(run.header.host.is_some())).unwrap_or_default())
}
