//! `kmatrix plan`

use super::{Exit, MatrixArguments, output};
use crate::context::Context;
use crate::report;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::Loaded;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    matrix: MatrixArguments,
    /// Print the cells and comparisons as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let Loaded { plan, warnings } = arguments.matrix.load(context)?;
    crate::trial::read_files(&plan)?;
    warnings.iter().for_each(|warning| context.warn(warning.clone()));
    if arguments.json {
        output::print_json(&report::plan::json(&plan, &warnings))?;
    } else {
        output::print(&report::plan::text(&plan, output::width()))?;
    }
    Ok(Exit::Success)
}
