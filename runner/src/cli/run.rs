//! `kmatrix run`

use super::progress::Progress;
use super::{Exit, Overrides, output};
use crate::cache::Cache;
use crate::engine::{self, History, Next};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::machine::{Accel, AccelChoice, Hypervisor};
use crate::matrix::{self, Count};
use crate::report::{Summary, terminal};
use crate::store::{Invocation, Limits, Run, Writer};
use crate::text::{quoted, slug};
use crate::trial::Lab;
use crate::units::Span;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix file
    #[arg(required_unless_present = "resume")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The run folder to make [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Finish the run in this folder, or take it to more rounds
    #[arg(long, value_name = "DIR", conflicts_with_all = ["matrix", "set", "out", "refresh"])]
    resume: Option<PathBuf>,
    /// How many rounds the run has in all, or `auto`. A number lifts the matrix's budget
    #[arg(long, value_name = "N")]
    rounds: Option<Count>,
    /// How long this command may measure, such as 5m. A round that was begun is always finished
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// How guests run
    #[arg(long, value_enum, default_value = "auto")]
    accel: AccelChoice,
    /// Look again for the newest build of each Debian series
    #[arg(long)]
    refresh: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    let (progress, folder) = (Progress::default(), OnceLock::<PathBuf>::new());
    let events = |event: Event| match (event, folder.get()) {
        (Event::RoundStored { round: 1, more: true }, Some(folder)) => {
            let shown = print_tables(folder).and_then(|_| output::print("\nMore rounds follow.\n\n"));
            shown.unwrap_or_else(|error| progress.show(Event::Warning(error.to_string())));
        }
        (event, _) => progress.show(event),
    };
    // A mistake in the matrix is told before anything about the host.
    let plan =
        arguments.matrix.as_ref().map(|file| matrix::load(file, &arguments.overrides.set)).transpose()?;
    let cache = Cache::open(&events)?;
    let (lab, mut writer, history, limits) = match (plan, &arguments.resume) {
        (Some(plan), _) => begin(arguments, &cache, plan)?,
        (None, folder) => resume(arguments, &cache, folder.as_deref().unwrap_or(Path::new(".")))?,
    };
    let folder = folder.get_or_init(|| writer.run.folder.clone());
    events(Event::Note(format!(
        "running into {}, under {}",
        folder.display(),
        writer.run.header.host.machines()
    )));

    let resume_command = format!("kmatrix run --resume {}", quoted(&folder.to_string_lossy()));
    let ending = engine::run(&lab, &mut writer, history, limits)
        .inspect_err(|_| output::tell(&format!("Finished trials are kept. To go on: {resume_command}")))?;
    let exit = print_tables(folder)?;
    output::print(&format!("\nEvery value: kmatrix export {}\n", quoted(&folder.to_string_lossy())))?;
    if let Next::OutOfTime(round) = ending {
        let more = Span::seconds((round.as_secs() * 10).div_ceil(60).max(1) * 60);
        let round = Span::about(round);
        output::print(&format!(
            "The budget is used, and a round takes about {round}. To go further:\n  {resume_command} --budget {more}\n"
        ))?;
    }
    Ok(exit)
}

fn print_tables(folder: &Path) -> Result<Exit> {
    let run = Run::open(folder)?;
    let summary = Summary::of(&run)?;
    output::print(&terminal::render(&run, &summary, output::width()))?;
    let mut failures = summary.cells.iter().filter_map(|cell| cell.failure.as_ref());
    Ok(match failures.any(|(failure, _)| failure.kind == crate::store::FailureKind::NoMachine) {
        true => Exit::HostCannot,
        false if summary.has_faults() => Exit::CellFailed,
        false => Exit::Success,
    })
}

type Start<'a> = (Lab<'a>, Writer, History, Limits);

fn begin<'a>(arguments: &Arguments, cache: &'a Cache, plan: matrix::Plan) -> Result<Start<'a>> {
    if let Some(folder) = &arguments.out {
        Writer::check_free(folder)?;
    }
    let history = History::default();
    let limits = limits(arguments, Limits { rounds: plan.rounds, budget: Some(plan.budget) }, &history);
    let (lab, header) = engine::equip(cache, Hypervisor::detect(arguments.accel)?, plan, arguments.refresh)?;
    let folder = arguments.out.clone().unwrap_or_else(|| new_folder(&header.plan.name));
    Ok((lab, Writer::create(&folder, header, &invocation(limits))?, history, limits))
}

fn resume<'a>(arguments: &Arguments, cache: &'a Cache, folder: &Path) -> Result<Start<'a>> {
    let mut writer = Writer::lock(Run::open(folder)?)?;
    let header = &writer.run.header;
    let accel = if header.host.accel == Accel::Kvm { AccelChoice::Kvm } else { AccelChoice::Tcg };
    if ![accel, AccelChoice::Auto].contains(&arguments.accel) {
        return Err(Error::Input(format!(
            "the run began under {}; leave --accel out, or start a new run",
            header.host.accel.name()
        )));
    }
    let history = engine::history(&writer.run)?;
    let planned = Limits { rounds: header.plan.rounds, budget: Some(header.plan.budget) };
    let limits =
        limits(arguments, writer.run.invocations()?.last().map_or(planned, |last| last.limits), &history);
    let lab = engine::re_equip(cache, Hypervisor::detect(accel)?, header)?;
    writer.add_invocation(&invocation(limits))?;
    Ok((lab, writer, history, limits))
}

/// The limits in force, changed by the flags.
fn limits(arguments: &Arguments, standing: Limits, history: &History) -> Limits {
    let budget = match (arguments.budget, arguments.rounds) {
        (Some(more), _) => Some(Span(history.spent() + more.0)),
        (None, Some(Count::Fixed(_))) => None,
        (None, _) => standing.budget,
    };
    Limits { rounds: arguments.rounds.unwrap_or(standing.rounds), budget }
}

/// Claims the name by making the folder, since two runs may begin within a second.
fn new_folder(name: &str) -> PathBuf {
    let stem =
        format!("kmatrix-runs/{}-{}", slug(name), jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let _ = std::fs::create_dir_all("kmatrix-runs");
    let taken = |folder: &String| {
        std::fs::create_dir(folder).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
    };
    let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|folder| !taken(folder)).unwrap_or_default().into()
}

fn invocation(limits: Limits) -> Invocation {
    Invocation {
        started: jiff::Timestamp::now().to_string(),
        kmatrix: env!("CARGO_PKG_VERSION").into(),
        arguments: std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect(),
        folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        load: engine::host::load(),
        limits,
    }
}
