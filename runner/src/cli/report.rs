//! `kmatrix report`

use super::{Exit, output};
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::{Blame, Result};
use crate::report::{Verdicts, formats, html, terminal};
use crate::store::Run;
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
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

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[arg(long, value_enum, default_value = "html")]
    format: Format,
    /// Write to this file in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let run = Run::open(&arguments.folder)?;
    let summary = Summary::of(&run)?;
    let text = match arguments.format {
        Format::Html => html::render(&run, &summary, &Verdicts::within(&run, &summary))?,
        Format::Markdown => formats::markdown(&run, &summary)?,
        Format::Text => formats::mail(&run, &summary)?,
        Format::Junit => formats::junit(&run, &summary)?,
        Format::Iozone => formats::iozone(&run, &summary),
        Format::Tables => {
            terminal::render(&run, &summary, &Verdicts::within(&run, &summary), output::width())
        }
    };
    match &arguments.out {
        Some(file) => std::fs::write(file, kmatrix_core::text::printable(&text))
            .or_host(format_args!("cannot write {}", file.display())),
        None => output::print(&text),
    }?;
    Ok(Exit::Success)
}
