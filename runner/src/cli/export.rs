//! `kmatrix export`

use super::{Exit, output};
use kmatrix_core::error::Result;
use crate::store::Run;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::report::csv::write(&Run::open(&arguments.folder)?, output::Stdout)?;
    Ok(Exit::Success)
}
