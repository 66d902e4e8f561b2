//! `kmatrix export`

use super::{Exit, output};
use crate::context::Context;
use crate::store::Run;
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    crate::report::csv::write(&Run::open(&arguments.folder)?, output::Stdout)?;
    Ok(Exit::Success)
}
