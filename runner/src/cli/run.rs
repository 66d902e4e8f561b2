//! `kmatrix run`

use super::progress::Progress;
use super::{Exit, Overrides, output};
use kmatrix_core::analysis::Summary;
use crate::provision::cache::Cache;
use crate::engine::{self, History, Next};
use kmatrix_core::error::{Error, Result};
use crate::event::Event;
use crate::hosts::{self, Part};
use crate::vm::{Hosting, Hypervisor};
use kmatrix_core::matrix::{self, Count, Plan};
use crate::report::{Verdicts, html, terminal};
use crate::store::{Invocation, Limits, Run, Shard, Writer};
use kmatrix_core::text::{quoted, slug};
use crate::trial::Lab;
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix file, or a stock matrix's name, such as ipv6
    #[arg(required_unless_present = "resume")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The run folder to make [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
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
    pub(super) hosting: Hosting,
    /// Look again for the newest build of each Debian series
    #[arg(long)]
    refresh: bool,
    /// Run only this part of the cells, for `kmatrix merge`
    #[arg(long, value_name = "I/N", conflicts_with = "executor")]
    shard: Option<Part>,
    /// Where the cells run
    #[arg(long, value_enum)]
    executor: Option<Executor>,
    /// How many jobs Slurm gets [default: one for each group of compared cells]
    #[arg(long, value_name = "N", requires = "executor", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) shards: Option<u16>,
    /// An option for sbatch, such as --sbatch=--partition=lab
    #[arg(long, value_name = "OPTION", requires = "executor", allow_hyphen_values = true)]
    pub(super) sbatch: Vec<String>,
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
    /// The matrix's folder.
    pub(super) fn home(&self) -> Result<PathBuf> {
        Ok(kmatrix_core::text::folder_of(&super::matrix_file(self.matrix.as_deref().unwrap_or(Path::new("")))?)
            .to_owned())
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    let (progress, folder) = (Progress::default(), OnceLock::<PathBuf>::new());
    let events = |event: Event| match (event, folder.get()) {
        (Event::RoundStored { round: 1, more: true }, Some(folder)) => {
            let shown = present(folder).and_then(|_| output::print("\nMore rounds follow.\n\n"));
            shown.unwrap_or_else(|error| progress.show(Event::Warning(error.to_string())));
        }
        (event, _) => progress.show(event),
    };
    // A mistake in the matrix is told before anything about the host.
    let plan = arguments
        .matrix
        .as_ref()
        .map(|file| matrix::load(&super::matrix_file(file)?, &arguments.overrides.set))
        .transpose()?;
    let cache = Cache::open(&events)?;
    let (lab, plan, mut writer, history, limits) = match (plan, &arguments.resume) {
        (Some(plan), _) if arguments.executor == Some(Executor::Slurm) => {
            return super::slurm::run(arguments, &cache, &plan);
        }
        (Some(plan), _) => begin(arguments, &cache, plan)?,
        (None, folder) => resume(arguments, &cache, folder.as_deref().unwrap_or(Path::new(".")))?,
    };
    let folder = folder.get_or_init(|| writer.run.folder.clone());
    events(Event::Note(format!("running into {}, under {}", folder.display(), writer.run.header.machines())));

    let resume_command = format!("kmatrix run --resume {}", quoted(&folder.to_string_lossy()));
    let ending = engine::run(&lab, &plan, &mut writer, history, limits)
        .inspect_err(|_| output::tell(&format!("Finished trials are kept. To go on: {resume_command}")))?;
    let exit = present(folder)?;
    if let Next::OutOfTime(round) = ending {
        let more = Span::seconds((round.as_secs() * 10).div_ceil(60).max(1) * 60);
        let round = Span::about(round);
        output::print(&format!(
            "The budget is used, and a round takes about {round}. To go further:\n  {resume_command} --budget {more}\n"
        ))?;
    }
    Ok(exit)
}

/// Prints a run's tables and verdicts, and writes its report.
pub(super) fn present(folder: &Path) -> Result<Exit> {
    let run = Run::open(folder)?;
    let summary = Summary::of(&run)?;
    let verdicts = Verdicts::within(&run, &summary);
    output::print(&terminal::render(&run, &summary, &verdicts, output::width()))?;
    let report = run.save_report(&html::render(&run, &summary, &verdicts)?)?;
    output::print(&format!(
        "\nThe report: {}\nEvery value: kmatrix export {}\n",
        report.display(),
        quoted(&folder.to_string_lossy())
    ))?;
    Ok(Exit::of(&summary, &verdicts))
}

type Start<'a> = (Lab<'a>, Plan, Writer, History, Limits);

fn begin<'a>(arguments: &Arguments, cache: &'a Cache, plan: Plan) -> Result<Start<'a>> {
    if let Some(folder) = &arguments.out {
        Writer::check_free(folder)?;
    }
    let (plan, shard) = match arguments.shard {
        Some(part) => {
            let (part, shard) = hosts::shard(&plan, part, &arguments.home()?);
            (part, Some(shard))
        }
        None => (plan, None),
    };
    let hypervisor = engine::hypervisor(&plan, arguments.hosting.accel, &arguments.hosting.placement)?;
    let (lab, writer) = create(arguments, cache, hypervisor, &plan, shard, arguments.out.clone())?;
    let (history, limits) = (History::new(plan.cells.len()), engine::limits(&writer.run)?);
    Ok((lab, plan, writer, history, limits))
}

/// Gets the kernels, and makes the run folder.
pub(super) fn create<'a>(
    arguments: &Arguments,
    cache: &'a Cache,
    hypervisor: Hypervisor,
    plan: &Plan,
    shard: Option<Shard>,
    folder: Option<PathBuf>,
) -> Result<(Lab<'a>, Writer)> {
    let limits =
        limits(arguments, Limits { rounds: plan.rounds, budget: Some(plan.budget) }, &History::new(0));
    let (lab, mut header) = engine::equip(cache, hypervisor, plan, arguments.refresh)?;
    header.shard = shard;
    header.host.take_if(|_| arguments.executor == Some(Executor::Slurm));
    let folder = folder.unwrap_or_else(|| new_folder(&plan.name));
    let writer = Writer::create(&folder, header, &Invocation::now(limits, engine::host::load()))?;
    for (index, spec) in plan.kernels().into_iter().enumerate() {
        lab.kernels[spec].config().iter().try_for_each(|config| writer.add_config(index, config))?;
    }
    Ok((lab, writer))
}

fn resume<'a>(arguments: &Arguments, cache: &'a Cache, folder: &Path) -> Result<Start<'a>> {
    let mut writer = Writer::lock(Run::open(folder)?)?;
    let refusal = |why: &str| Error::Input(format!("{} {why}", folder.display()));
    let imported = || refusal("holds imported results, so there is nothing to run");
    let plan = writer.run.header.plan.convert(Clone::clone).ok_or_else(imported)?;
    if !writer.run.header.merged.is_empty() {
        return Err(refusal("was merged from shards; resume those, and merge them again"));
    }
    let here = nix::unistd::gethostname().unwrap_or_default();
    let is_free =
        writer.run.header.host.as_ref().is_none_or(|host| arguments.anew_if_elsewhere && here != *host.name);
    if is_free && writer.run.header.shard.is_some() {
        writer.hand_to(engine::host::facts(
            &engine::hypervisor(&plan, arguments.hosting.accel, &arguments.hosting.placement)?,
            Some(&plan),
        ))?;
    }
    let header = &writer.run.header;
    let host = header.host.as_ref().ok_or_else(imported)?;
    let hypervisor = engine::hypervisor(
        &plan,
        engine::same_accel(host, arguments.hosting.accel)?,
        engine::same_placement(host, &arguments.hosting.placement)?,
    )?;
    let history = engine::history(&writer.run)?;
    let limits = limits(arguments, engine::limits(&writer.run)?, &history);
    let lab = engine::re_equip(cache, hypervisor, header, host, &plan)?;
    writer.add_invocation(&Invocation::now(limits, engine::host::load()))?;
    Ok((lab, plan, writer, history, limits))
}

/// The limits in force, changed by the flags.
fn limits(arguments: &Arguments, standing: Limits, history: &History) -> Limits {
    let budget = match (arguments.budget, arguments.rounds) {
        (Some(more), _) => Some(Span((history.spent() + more.0).min(Span::LONGEST))),
        (None, Some(Count::Fixed(_))) => None,
        (None, _) => standing.budget,
    };
    Limits { rounds: arguments.rounds.unwrap_or(standing.rounds), budget }
}

/// Claims the name by making the folder, since two runs may begin within a second.
pub(super) fn new_folder(name: &str) -> PathBuf {
    let stem =
        format!("kmatrix-runs/{}-{}", slug(name), jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let _ = std::fs::create_dir_all("kmatrix-runs");
    let taken = |folder: &String| {
        std::fs::create_dir(folder).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
    };
    let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|folder| !taken(folder)).unwrap_or_default().into()
}
