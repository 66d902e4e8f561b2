//! `kmatrix run`

use super::hosting::HostingFlags;
use super::results::{ResultFlags, follow, present};
use super::{Exit, Overrides, output};
use crate::context::Context;
use crate::provision::{Provisioner, stock};
use crate::report;
use crate::run::shards::{SlurmOptions, SlurmRun};
use crate::run::{ActiveRun, RunOptions};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{self, Count, Plan};
use kmatrix_core::record::CaptureKind;
use kmatrix_core::rounds::shard::{ShardNumber, shard};
use kmatrix_core::text::folder_of;
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix file, or a stock matrix's name, such as ipv6
    #[arg(required_unless_present = "resume")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The run folder to make [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Finish the run in this folder, or take it to more rounds
    #[arg(long, value_name = "DIR", conflicts_with_all = ["matrix", "set", "out", "refresh", "shard", "executor"])]
    resume: Option<PathBuf>,
    /// How many rounds the run has in all, or `auto`. A number lifts the matrix's budget
    #[arg(long, value_name = "N")]
    rounds: Option<Count>,
    /// How long this command may measure, such as 5m. A round that was begun is always finished
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    #[command(flatten)]
    results: ResultFlags,
    #[command(flatten)]
    hosting: HostingFlags,
    /// Record these of one more sample of each judged test: pcap, trace or latency
    #[arg(long, hide_short_help = true, value_name = "KINDS", value_delimiter = ',')]
    capture: Vec<CaptureKind>,
    /// Look again for the newest build of each Debian series
    #[arg(long, hide_short_help = true)]
    refresh: bool,
    /// Run only this part of the cells, for `kmatrix merge`
    #[arg(long, hide_short_help = true, value_name = "I/N", conflicts_with = "executor")]
    shard: Option<ShardNumber>,
    /// Where the cells run
    #[arg(long, hide_short_help = true, value_enum)]
    executor: Option<Executor>,
    /// How many jobs Slurm gets [default: one for each group of compared cells]
    #[arg(long, hide_short_help = true, value_name = "N", requires = "executor", value_parser = clap::value_parser!(u16).range(1..))]
    shards: Option<u16>,
    /// An option for sbatch, such as --sbatch=--partition=lab
    #[arg(
        long,
        hide_short_help = true,
        value_name = "OPTION",
        requires = "executor",
        allow_hyphen_values = true
    )]
    sbatch: Vec<String>,
    /// For a job of Slurm's, which may land on another node than the last try
    #[arg(long, hide = true, requires = "resume")]
    anew_if_elsewhere: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    Local,
    /// As a job array, on nodes that see --out and the cache under the same paths
    Slurm,
}

impl Arguments {
    /// In a new run `--capture` is the matrix's key, so that built kernels get what it needs.
    fn sets(&self) -> Vec<String> {
        let capture =
            (!self.capture.is_empty()).then(|| format!("capture={}", serde_json::json!(self.capture)));
        self.overrides.set.iter().cloned().chain(capture).collect()
    }

    fn unused_flags(&self) -> impl Iterator<Item = &'static str> {
        let of_slurm = [("--shards", self.shards.is_some()), ("--sbatch", !self.sbatch.is_empty())];
        let is_local = self.executor != Some(Executor::Slurm);
        of_slurm.into_iter().filter(move |(_, is_given)| *is_given && is_local).map(|(flag, _)| flag)
    }

    fn options(&self) -> RunOptions {
        let Self { rounds, budget, refresh, .. } = *self;
        RunOptions {
            out: self.out.clone(),
            rounds,
            budget,
            hosting: self.hosting.hosting(),
            refresh,
            capture: self.capture.iter().copied().collect(),
            ..RunOptions::default()
        }
    }
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    // A mistake in an id is told before any boot.
    arguments.results.accepted.ids()?;
    let options = arguments.options();
    let Some(typed) = &arguments.matrix else {
        let (provisioner, folder) =
            (Provisioner::open(context)?, arguments.resume.clone().unwrap_or_default());
        return follow(
            ActiveRun::resume(&provisioner, &folder, arguments.anew_if_elsewhere, &options)?,
            &arguments.results,
            context,
        );
    };
    // A mistake in the matrix is told before anything about the host.
    let file = stock::matrix_file(context, typed)?;
    let sets = arguments.sets();
    let (plan, home) =
        (matrix::load(&file, &sets)?.telling(|warning| context.warn(warning)), folder_of(&file));
    report::plan::how_to_compare(&plan).into_iter().for_each(|hint| context.note(hint));
    arguments
        .unused_flags()
        .for_each(|flag| context.warn(format!("{flag} has no effect without --executor slurm")));
    let options = RunOptions { matrix: Some(matrix::whole_text(&file, &sets)?), ..options };
    let provisioner = Provisioner::open(context)?;
    let active = match arguments.shard {
        _ if arguments.executor == Some(Executor::Slurm) => {
            return on_slurm(arguments, &options, &provisioner, &plan, home);
        }
        Some(part) => {
            let (plan, shard) = shard(&plan, part, home);
            ActiveRun::begin(&provisioner, plan, Some(shard), &options)?
        }
        None => ActiveRun::begin(&provisioner, plan, None, &options)?,
    };
    follow(active, &arguments.results, context)
}

fn on_slurm(
    arguments: &Arguments,
    options: &RunOptions,
    provisioner: &Provisioner,
    plan: &Plan,
    home: &Path,
) -> Result<Exit> {
    let slurm = SlurmOptions { shards: arguments.shards, sbatch_flags: arguments.sbatch.clone() };
    let run = SlurmRun::prepare(provisioner, plan, home, options, slurm)?;
    let again =
        format!("Finished trials are kept. The same command with --out {} goes on.", run.out.display());
    run.run_jobs().inspect_err(|_| output::tell(&again))?;
    run.merge()?;
    present(&run.out, &arguments.results)
}
