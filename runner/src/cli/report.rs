//! `kmatrix report`

use super::accepting::AcceptFlags;
use super::{Exit, output};
use crate::context::Context;
use crate::report::runs::LoadedRuns;
use crate::report::{self, Format};
use crate::{bisect, store};
use kmatrix_core::error::{Error, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a run or of a bisection; with two runs, the baseline
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A later run, each cell of which is compared with the first run's of the same id
    #[arg(value_name = "DIR2")]
    second: Option<PathBuf>,
    /// Compare two runs even if their hosts or accelerators differ
    #[arg(long, requires = "second")]
    across_hosts: bool,
    #[arg(long, value_enum, default_value = "html")]
    format: Format,
    #[command(flatten)]
    accepted: AcceptFlags,
    /// Write to this file in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let Arguments { folder, second, format, .. } = arguments;
    let text = match (store::bisection::header_in(folder)?, format) {
        (None, _) => {
            let runs = LoadedRuns::load(folder, second.as_deref(), arguments.across_hosts)?;
            report::render(&runs.report(&arguments.accepted.ids()?)?, *format, output::width())?
        }
        (Some(_), Format::Junit | Format::Iozone) => {
            return Err(Error::Input(format!(
                "{} holds a bisection, which has no such report; give --format html, text or markdown",
                folder.display()
            )));
        }
        (Some(_), _) if second.is_some() => {
            return Err(Error::Input(format!(
                "{} holds a bisection, and only runs can be compared; give it alone",
                folder.display()
            )));
        }
        (Some(header), _) => {
            let results = bisect::recall(context, &header, folder)?.results;
            match format {
                Format::Html => results.html,
                Format::Markdown => results.text.lines().map(|line| format!("    {line}\n")).collect(),
                _ => results.text,
            }
        }
    };
    output::print_or_save(&text, arguments.out.as_deref())?;
    Ok(Exit::Success)
}
