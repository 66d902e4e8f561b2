//! `kmatrix why`

use super::{Exit, output};
use crate::report::runs::LoadedRuns;
use crate::report::why::{self, Selection, Why};
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Show where this cell's time goes, and explain its own comparisons
    #[arg(long, value_name = "ID")]
    cell: Option<String>,
    /// Only this test, workload or WORKLOAD.TEST
    #[arg(long, value_name = "TEST")]
    test: Option<String>,
    /// Print every answer and comparison as JSON
    #[arg(long)]
    json: bool,
    /// Print one cell's profile as folded stacks, for flame graph tools
    #[arg(long, conflicts_with = "json")]
    folded: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let run = LoadedRuns::load(&arguments.folder, None, false)?;
    let report = run.report(&Default::default())?;
    let selection = Selection { cell: arguments.cell.as_deref(), test: arguments.test.as_deref() };
    match (arguments.folded, arguments.json) {
        (true, _) => output::print(&why::folded(&report, selection)?)?,
        (false, true) => output::print_json(&Why::of(&report, selection)?)?,
        (false, false) => output::print(&why::as_text(&Why::of(&report, selection)?, output::width()))?,
    }
    Ok(Exit::Success)
}
