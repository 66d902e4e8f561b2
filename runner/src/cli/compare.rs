//! `kmatrix compare`

use super::{Exit, output};
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use crate::report::{Verdicts, grid::paragraph};
use crate::store::Run;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run folder; with two, the baseline
    #[arg(value_name = "DIR")]
    first: PathBuf,
    /// A later run, each cell of which is compared with the first run's of the same id
    #[arg(value_name = "DIR2")]
    second: Option<PathBuf>,
    /// Compare two runs even if their hosts or accelerators differ
    #[arg(long, requires = "second")]
    across_hosts: bool,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let load = |folder: &PathBuf| Run::open(folder).and_then(|run| Ok((Summary::of(&run)?, run)));
    let (first, second) = (load(&arguments.first)?, arguments.second.as_ref().map(load).transpose()?);
    let verdicts = match &second {
        None => Verdicts::within(&first.1, &first.0),
        Some(second) => {
            Verdicts::across((&first.1, &first.0), (&second.1, &second.0), arguments.across_hosts)?
        }
    };
    let (summary, run) = second.as_ref().unwrap_or(&first);
    if arguments.json {
        output::print_json(&verdicts)?;
    } else {
        let troubles: String =
            crate::report::troubles(run, summary).into_iter().map(|trouble| trouble.text + "\n").collect();
        output::print(
            &(paragraph(&run.header.provenance()[0], output::width())
                + &verdicts.as_text(output::width())
                + &troubles),
        )?;
    }
    Ok(Exit::of(summary, &verdicts))
}
