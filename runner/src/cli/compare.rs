//! `kmatrix compare`

use super::accepting::AcceptFlags;
use super::{Exit, output};
use crate::context::Context;
use crate::report::runs::{self, LoadedRuns};
use crate::report::{self, Format, Report, brief};
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder; with two, the baseline
    #[arg(value_name = "DIR")]
    first: PathBuf,
    /// A later run, each cell of which is compared with the first run's of the same id
    #[arg(value_name = "DIR2")]
    second: Option<PathBuf>,
    /// Compare two runs even if their hosts or accelerators differ
    #[arg(long, requires = "second")]
    across_hosts: bool,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    /// Print a report in this format. By default that is brief at a terminal, and elsewhere each pair's verdict comes first
    #[arg(long, value_enum, conflicts_with = "json")]
    format: Option<Format>,
    /// Write the report to this file in place of standard output
    #[arg(long, value_name = "FILE", requires = "format")]
    out: Option<PathBuf>,
    #[command(flatten)]
    accepted: AcceptFlags,
    /// Exit with 5 if anything that the matrix waits for is undecided, or nothing was compared
    #[arg(long)]
    strict: bool,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    let runs = LoadedRuns::load(&arguments.first, arguments.second.as_deref(), arguments.across_hosts)?;
    let report = runs.report(&arguments.accepted.ids()?)?;
    match arguments.format {
        Some(format) => {
            let text = report::render(&report, format, output::width())?;
            output::print_or_save(&text, arguments.out.as_deref())?;
        }
        None => print(&report, arguments.json)?,
    }
    Ok(Exit::of(&report.outcome, arguments.strict))
}

/// As with no `--format`.
pub(super) fn print(report: &Report, as_json: bool) -> Result<()> {
    match output::is_terminal() || report.follows_leads() || report.ranking.is_some() {
        _ if as_json => output::print_json(report),
        true => output::print(&brief::render(report, output::width())),
        false => output::print(&runs::as_text(report, output::width())),
    }
}
