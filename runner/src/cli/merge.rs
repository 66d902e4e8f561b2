//! `kmatrix merge`

use super::Exit;
use kmatrix_core::error::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder of every shard
    #[arg(value_name = "DIR", required = true)]
    shards: Vec<PathBuf>,
    /// The run folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    crate::hosts::merge(&arguments.shards, &arguments.out)?;
    super::run::present(&arguments.out)
}
