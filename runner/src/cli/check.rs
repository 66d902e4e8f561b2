//! `kmatrix check`

use super::accepting::AcceptFlags;
use super::results::{how_to_go_further, tell_how_to_resume};
use super::suite::SuiteFlags;
use super::{Exit, compare, output};
use crate::check::{self, CheckedMatrix};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::report::{self, runs::LoadedRuns};
use crate::run::RunOptions;
use crate::store;
use kmatrix_core::error::Result;
use kmatrix_core::record::exploring::Exploring;
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: CheckFlags,
    /// The workloads and settings. It needs no kernels
    #[arg(long, value_name = "M", default_value = CheckedMatrix::STOCK)]
    matrix: PathBuf,
    /// How long it may measure, builds aside [default: the matrix's. The stock suite has 10m, or up to 20m on a slow host]
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// How much of the budget goes into random programs, or 0 [default: 40 % with the stock suite, up to 20m]
    #[arg(long, value_name = "TIME")]
    explore: Option<Span>,
}

/// Those that `explore` has too.
#[derive(clap::Args)]
#[group(skip)]
pub(super) struct CheckFlags {
    /// A kernel's name, its .deb or .rpm files (with commas between, or as a folder), or a revision of --repo
    old: String,
    /// The same, or a folder or an mbox of patches for OLD
    new: String,
    /// The git repository, which is only read [default: the current folder]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    #[command(flatten)]
    suite: SuiteFlags,
    /// The seed of the random programs [default: a new one]
    #[arg(long, hide_short_help = true, value_name = "N")]
    seed: Option<u64>,
    /// The run folder to make [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Look again for the newest build of each Debian series
    #[arg(long, hide_short_help = true)]
    refresh: bool,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    accepted: AcceptFlags,
    /// Exit with 5 if something still looks worse at the end, and is undecided
    #[arg(long)]
    strict: bool,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    check(&arguments.flags, &arguments.matrix, [arguments.budget, arguments.explore], context)
}

pub(super) fn check(
    arguments: &CheckFlags,
    matrix: &Path,
    [budget, explore]: [Option<Span>; 2],
    context: &Context,
) -> Result<Exit> {
    context.cancel_on_signals()?;
    let accepted = arguments.accepted.ids()?;
    let mut suite = arguments.suite.open(context, matrix, false, explore)?;
    suite.asks_upgrade = matrix != Path::new(super::explore::MATRIX);
    let options = RunOptions {
        out: arguments.out.clone(),
        budget,
        exploring: Some(Exploring::with_seed(arguments.seed.unwrap_or_else(|| fastrand::u32(..).into()))),
        hosting: arguments.suite.hosting.hosting(),
        refresh: arguments.refresh,
        ..RunOptions::default()
    };
    let typed = [arguments.old.as_str(), &arguments.new];
    let active =
        check::begin(&Provisioner::open(context)?, &suite, typed, arguments.repo.as_deref(), options)?;
    let folder = active.folder().to_owned();
    store::Run::open(&folder)?.accept(&accepted)?;
    let ending = active.run_quietly().inspect_err(|_| tell_how_to_resume(&folder))?;

    let run = LoadedRuns::load(&folder, None, false)?;
    let mut report = run.report(&accepted)?;
    let page = report::save_with_reproducers(&mut report)?;
    compare::print(&report, arguments.json)?;
    let mail = folder.join(store::MAIL);
    let further = how_to_go_further(&folder, &ending);
    output::tell(
        format!("\nThe mail: {}\nThe report: {}\n{further}", mail.display(), page.display()).trim_end(),
    );
    Ok(Exit::of(&report.outcome, arguments.strict))
}
