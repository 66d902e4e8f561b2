//! `kmatrix import`

use super::Exit;
use crate::context::Context;
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// iozone's output, fio's JSON, or bonnie++'s CSV
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The run folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    crate::import::import(&arguments.files, &arguments.out)?;
    super::results::present(&arguments.out, super::results::ResultFlags::TABLES)
}
