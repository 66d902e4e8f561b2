//! `kmatrix report`

use super::{Exit, output};
use crate::context::Context;
use crate::report::compare::Compared;
use crate::report::{self, Format};
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder; with two, the baseline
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
    /// Write to this file in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    let compared = Compared::load(&arguments.folder, arguments.second.as_deref(), arguments.across_hosts)?;
    let text = report::render(&compared.summary, &compared.verdicts(), arguments.format, output::width())?;
    output::print_or_save(&text, arguments.out.as_deref())?;
    Ok(Exit::Success)
}
