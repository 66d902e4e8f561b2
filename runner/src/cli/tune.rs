//! `kmatrix tune`

use super::hosting::HostingFlags;
use super::results::{how_to_go_further, tell_how_to_resume};
use super::{Exit, MatrixArguments, compare, output};
use crate::context::Context;
use crate::provision::{Provisioner, stock};
use crate::report::{self, runs::LoadedRuns};
use crate::run::{ActiveRun, RunOptions};
use kmatrix_core::error::Result;
use kmatrix_core::matrix;
use kmatrix_core::units::Span;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    matrix: MatrixArguments,
    /// The run folder to make [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How long it may measure, such as 5m. The first round is always finished
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// Print the ranking as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 5 if the best is not confirmed
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    hosting: HostingFlags,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let (file, own) =
        (stock::matrix_file(context, &arguments.matrix.matrix)?, &arguments.matrix.overrides.set);
    // A ranking explains nothing, so it does without profiles. The user's own settings come after ours, and win.
    let no_profile = (!matrix::givens(&file, own)?("profile")).then_some("profile=false");
    let sets = no_profile.into_iter().chain(["rounds=auto"]).map(str::to_owned).chain(own.iter().cloned());
    let sets = Vec::from_iter(sets.chain(["until=best".to_owned()]));
    let plan = matrix::load(&file, &sets)?.telling(|warning| context.warn(warning));
    let options = RunOptions {
        out: arguments.out.clone(),
        budget: arguments.budget,
        hosting: arguments.hosting.hosting(),
        matrix: Some(matrix::whole_text(&file, &sets)?),
        ..RunOptions::default()
    };
    let active = ActiveRun::begin(&Provisioner::open(context)?, plan, None, &options)?;
    let folder = active.folder().to_owned();
    let ending = active.run_quietly().inspect_err(|_| tell_how_to_resume(&folder))?;

    let run = LoadedRuns::load(&folder, None, false)?;
    let report = run.report(&Default::default())?;
    let page = report::save(&report)?;
    compare::print(&report, arguments.json)?;
    output::tell(
        format!("\nThe report: {}\n{}", page.display(), how_to_go_further(&folder, &ending)).trim_end(),
    );
    Ok(Exit::of(&report.outcome, arguments.strict))
}
