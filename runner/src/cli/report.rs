//! `kmatrix report`

use super::{Exit, output};
use crate::context::Context;
use crate::report::{self, Format};
use crate::store::Run;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::text::printable;
use std::path::PathBuf;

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

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    let text = report::render(&Run::open(&arguments.folder)?, arguments.format, output::width())?;
    match &arguments.out {
        Some(file) => {
            std::fs::write(file, printable(&text)).or_host(format_args!("cannot write {}", file.display()))
        }
        None => output::print(&text),
    }?;
    Ok(Exit::Success)
}
