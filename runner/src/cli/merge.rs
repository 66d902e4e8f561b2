//! `kmatrix merge`

use super::Exit;
use crate::context::Context;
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
    #[command(flatten)]
    results: super::results::ResultFlags,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    crate::run::shards::merge(&arguments.shards, &arguments.out, context)?;
    super::results::present(&arguments.out, &arguments.results)
}
