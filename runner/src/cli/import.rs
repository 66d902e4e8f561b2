//! `kmatrix import`

use super::Exit;
use kmatrix_core::error::Result;
use crate::store::{Invocation, Limits, Writer};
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

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    Writer::check_free(&arguments.out)?;
    let (header, trials) = crate::import::import(&arguments.files)?;
    let invocation = Invocation::now(Limits { rounds: header.plan.rounds, budget: None }, None);
    Writer::create(&arguments.out, header, &invocation)?.add_trials(&trials)?;
    super::run::present(&arguments.out)
}
