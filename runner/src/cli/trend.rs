//! `kmatrix trend`

use super::{Exit, output};
use crate::report::trend::{Trend, TrendFormat};
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Histories of `kmatrix watch`, or run folders
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "html")]
    format: TrendFormat,
    /// Write to this file in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let text = Trend::load(&arguments.folders)?.render(arguments.format, output::width())?;
    output::print_or_save(&text, arguments.out.as_deref())?;
    Ok(Exit::Success)
}
