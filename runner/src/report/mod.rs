//! Outputs. Each is made from the run folder alone, and can be made again.

pub mod bisection;
pub mod compare;
pub mod csv;
mod details;
mod figures;
pub mod grid;
pub mod html;
mod iozone;
mod junit;
mod mail;
mod markdown;
pub mod plan;
mod plot;
mod scale;
pub mod terminal;
#[cfg(test)]
mod tests;
mod troubles;
mod verdicts;

pub use verdicts::Verdicts;

use crate::store::Run;
use kmatrix_core::error::Result;
use troubles::troubles;

/// The doc comments are the help of `--format`.
#[derive(Clone, Copy, clap::ValueEnum)]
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
    /// What `kmatrix run` printed
    Tables,
}

/// `width` is the terminal's, for the formats that fit it.
pub fn render(run: &Run, format: Format, width: usize) -> Result<String> {
    let summary = run.summary()?;
    let verdicts = || Verdicts::within(run, &summary);
    match format {
        Format::Html => html::render(run, &summary, &verdicts()),
        Format::Markdown => markdown::render(run, &summary, &verdicts()),
        Format::Text => mail::render(run, &summary, &verdicts()),
        Format::Junit => junit::render(run, &summary, &verdicts()),
        Format::Iozone => Ok(iozone::render(run, &summary)),
        Format::Tables => Ok(terminal::render(run, &summary, &verdicts(), width)),
    }
}

fn repeat_command(run: &Run) -> Result<String> {
    Ok(run.invocations()?.first().map(|first| first.command(run.header.host.is_some())).unwrap_or_default())
}
