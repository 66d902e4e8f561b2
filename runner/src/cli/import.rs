//! `kmatrix import`

use super::Exit;
use crate::context::Context;
use crate::import::Input;
use kmatrix_core::error::Result;
use kmatrix_core::stats::unpaired::FEWEST_RUNS;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Output of iozone, fio, bonnie++, dd, nfsstat, nfsiostat or mountstats, or a folder with the runs of one side
    #[arg(value_name = "FILE", required_unless_present = "before")]
    files: Vec<PathBuf>,
    /// Several runs of the baseline, for a verdict
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with = "files")]
    before: Vec<PathBuf>,
    /// Several runs to judge against those
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,
    /// The run folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let mut inputs = arguments.files.iter().map(|path| Input::at(path)).collect::<Result<Vec<_>>>()?;
    let sides = [("before", &arguments.before), ("after", &arguments.after)];
    for (name, paths) in sides.into_iter().filter(|(_, paths)| !paths.is_empty()) {
        inputs.push(Input::side(name, paths)?);
    }
    if let Some(starter) = crate::import::import(&inputs, &arguments.out)? {
        context.note(format!(
            "{} is a matrix with this mount's options and delay, to start from",
            starter.display()
        ));
    }
    if inputs.iter().filter(|input| matches!(input, Input::File(_))).count() >= 2 * FEWEST_RUNS {
        context
            .note("each file is a cell; if they are runs of two sides, --before and --after give a verdict");
    }
    // The import has gone well, whatever it shows. `kmatrix compare` has an exit code for that.
    super::results::present(&arguments.out, &super::results::ResultFlags::TABLES).map(|_| Exit::Success)
}
