//! `kmatrix compare`

use super::{Exit, output};
use crate::context::Context;
use crate::report::compare::Compared;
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
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    let compared = Compared::load(&arguments.first, arguments.second.as_deref(), arguments.across_hosts)?;
    let verdicts = compared.verdicts();
    if arguments.json {
        output::print_json(&verdicts)?;
    } else {
        output::print(&compared.as_text(&verdicts, output::width()))?;
    }
    Ok(Exit::of(&compared.summary, &verdicts))
}
