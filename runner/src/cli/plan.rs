//! `kmatrix plan`

use super::{Exit, MatrixArguments, output};
use crate::context::Context;
use crate::report;
use kmatrix_core::error::Result;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    matrix: MatrixArguments,
    /// Print the cells and comparisons as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let plan = arguments.matrix.load(context)?;
    if arguments.json {
        output::print_json(&report::plan::json(&plan))?;
    } else {
        output::print(&report::plan::text(&plan, output::width()))?;
    }
    Ok(Exit::Success)
}
