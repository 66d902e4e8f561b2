//! From cells to a round of trials. Runs and bisections differ only in which round they ask for next.

use crate::context::Extent;
use crate::provision::kernel;
use crate::runtime::share_out;
use crate::store;
use crate::trial::{self, BootSharing, PlannedTrial, RunContext, SharedBoots};
use crate::vm::host;
use crate::vm::placement::Core;
use kmatrix_core::analysis::Point;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Plan, Tests};
use kmatrix_core::record::{CaptureKind, Placement, Trial};
use kmatrix_core::rounds::batches::{batches, cells_at_once};
use kmatrix_core::schedule::{self, Step, SuiteRequests};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

/// On the simulated clock a cell's guests wait for each other thousands of times a second. A second cell fills those gaps,
/// which are long on a busy host.
const CELLS_PER_CORE: usize = 2;

pub struct Round {
    pub number: u32,
    /// The cells, each with the tests that it needs.
    pub tests: BTreeMap<usize, Tests>,
    /// What a cell runs of its suites, where that is not one whole run of each.
    pub suites: BTreeMap<usize, SuiteRequests>,
    /// Set where only one size is wanted.
    pub point: Option<Point>,
    pub last_batch: u32,
    /// Unless it is empty, the round is not timed, and records these of one sample of each test.
    pub capture: BTreeSet<CaptureKind>,
}

impl Round {
    fn folder_name(&self) -> String {
        match self.number {
            _ if !self.capture.is_empty() => "capture".into(),
            Trial::SWEEP => "sweep".into(),
            number => format!("round-{number}"),
        }
    }
}

impl std::fmt::Display for Round {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.number {
            _ if !self.capture.is_empty() => f.write_str("capturing"),
            Trial::SWEEP => f.write_str("the tests that are not judged"),
            number => write!(f, "round {number}"),
        }
    }
}

/// Logs go under `folder`, and each batch's trials to `keep` as soon as it ends.
pub fn run_round(
    run: &RunContext,
    plan: &Plan,
    round: &Round,
    folder: &Path,
    keep: &mut (dyn FnMut(Vec<Trial>) -> Result<()> + Send),
) -> Result<()> {
    kernel::hold(&run.provisioner, &run.kernels, folder)?;
    let (jobs, batches) =
        if plan.is_simulated() { side_by_side(run, plan, round) } else { in_turns(run, plan, round) };
    let settings = Vec::from_iter(round.tests.keys().map(|cell| &plan.cells[*cell].settings));
    let is_capture = !round.capture.is_empty();
    let sharing = if is_capture { BootSharing::EveryGuest } else { BootSharing::ForVerdicts };
    let (keep, shared_boots) = (Mutex::new(keep), SharedBoots::new(run, &settings, sharing, is_capture));
    // The same data for all, and new data in each round.
    let seed = fastrand::u64(..);
    let (task, begun) = (
        run.context().begin(round.to_string(), Extent::Steps(steps_in(run, plan, round, &batches))),
        AtomicU64::new(0),
    );
    let progress = |more: u64, doing: String| task.advance(begun.fetch_add(more, Ordering::Relaxed), doing);
    share_out(&jobs, batches.into_iter().zip(1..), |cores, (batch, part)| {
        let planned = plan_trials(run, plan, round, folder, &batch, (part, seed))?;
        let finished = trial::run_batch(run, &planned, cores, &shared_boots, &progress)?;
        let (mut trials, profiles): (Vec<Trial>, Vec<_>) = finished.into_iter().unzip();
        for (trial, profile) in trials.iter_mut().zip(profiles) {
            profile
                .iter()
                .try_for_each(|profile| store::profiles::write(&folder.join(&trial.logs), profile))?;
            (trial.seconds, trial.repeat_seconds) =
                (trial.seconds / jobs.len() as f64, trial.repeat_seconds / jobs.len() as f64);
        }
        keep.lock().unwrap_or_else(PoisonError::into_inner)(trials)
    })
}

/// Cells that are booted together.
struct Batch {
    cells: Vec<usize>,
    tests: Tests,
}

/// The cores of each job that runs at once, and the batches that they share out.
type Shares<'a> = (Vec<&'a [Core]>, Vec<Batch>);

impl Batch {
    /// All run the same tests, so that their turns line up, and so that each test finds the guests as it does in the others.
    fn of(cells: Vec<usize>, round: &Round) -> Self {
        Self { tests: cells.iter().flat_map(|cell| round.tests[cell].iter().cloned()).collect(), cells }
    }
}

/// On the real clock, cells that are compared take turns, and a job has the cores to itself.
fn in_turns<'a>(run: &'a RunContext, plan: &Plan, round: &Round) -> Shares<'a> {
    // Cells on real ports or machines would be in each other's way.
    let has_real_link = round.tests.keys().any(|cell| plan.cells[*cell].settings.link.is_real());
    let jobs = if has_real_link { 1 } else { run.cores_by_job.len() };
    let batches = batches_in_order(plan, round, &run.hypervisor.placement, jobs);
    let jobs = run.cores_by_job.iter().take(jobs.min(batches.len())).map(Vec::as_slice).collect();
    (jobs, batches.into_iter().map(|cells| Batch::of(cells, round)).collect())
}

/// How many of a plan's cells the host has room for, with so many on each core.
pub(super) fn simulated_cells_at_once(run: &RunContext, plan: &Plan, per_core: usize) -> usize {
    let (placement, cores) =
        (&run.hypervisor.placement, std::thread::available_parallelism().map_or(1, usize::from));
    let all = (0..plan.cells.len()).collect();
    cells_at_once(plan, &all, per_core * cores, host::free_memory(placement), placement.huge_pages)
}

/// On the simulated clock no cell can disturb another, so each is a batch of its own, and they fill the host.
fn side_by_side<'a>(run: &'a RunContext, plan: &Plan, round: &Round) -> Shares<'a> {
    let (placement, cells) = (&run.hypervisor.placement, round.tests.keys().copied().collect());
    let mut jobs = Vec::from_iter(run.cores_by_job.iter().map(Vec::as_slice));
    if jobs == [&[]] && placement.jobs.is_none() {
        jobs.resize(CELLS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from), &[]);
    }
    jobs.truncate(cells_at_once(
        plan,
        &cells,
        jobs.len(),
        host::free_memory(placement),
        placement.huge_pages,
    ));
    let alone = |group: Batch| {
        Vec::from_iter(
            group.cells.iter().map(|cell| Batch { cells: vec![*cell], tests: group.tests.clone() }),
        )
    };
    let groups = batches(plan, &cells, u64::MAX, false).into_iter().map(|cells| Batch::of(cells, round));
    (jobs, groups.flat_map(alone).collect())
}

fn batches_in_order(plan: &Plan, round: &Round, placement: &Placement, jobs: usize) -> Vec<Vec<usize>> {
    let memory = host::free_memory(placement) / jobs as u64;
    let mut batches = batches(plan, &round.tests.keys().copied().collect(), memory, placement.huge_pages);
    let batch_of: BTreeMap<usize, usize> = batches
        .iter()
        .enumerate()
        .flat_map(|(index, batch)| batch.iter().map(move |cell| (*cell, index)))
        .collect();
    let is_split =
        |cell, baseline| batch_of.get(&cell).is_some_and(|own| batch_of.get(&baseline) != Some(own));
    // Compared cells that cannot be booted together go in coin-flip order, or the host's drift would pass for
    // a difference.
    if plan.pairs().any(|(pair, baseline)| is_split(pair.cell, baseline)) {
        fastrand::shuffle(&mut batches);
    }
    batches
}

fn steps_of<'a>(
    run: &RunContext,
    plan: &'a Plan,
    round: &Round,
    cell: usize,
    tests: &Tests,
) -> Vec<Step<'a>> {
    let wanted = |workload: &str, test: &str| tests.contains(&(workload.to_owned(), test.to_owned()));
    let mut steps = schedule::steps_at(plan, &plan.cells[cell].settings, &wanted, round.point);
    // A suite takes no turn, so a cell does not run it for the sake of the others in its batch.
    steps.retain(|it| {
        !it.is_suite() || round.tests[&cell].iter().any(|(workload, _)| *workload == it.workload.name)
    });
    if let Some(requests) = round.suites.get(&cell) {
        steps = schedule::with_requests(steps, requests);
    }
    match round.capture.is_empty() {
        true => schedule::with_profiling(steps, run.hypervisor.profiling),
        false => schedule::for_capture(steps, &round.capture),
    }
}

/// For showing progress. The first cell of each batch stands for the others.
fn steps_in(run: &RunContext, plan: &Plan, round: &Round, batches: &[Batch]) -> u64 {
    let of_batch =
        |Batch { cells, tests }: &Batch| cells.len() * steps_of(run, plan, round, cells[0], tests).len();
    batches.iter().map(of_batch).sum::<usize>() as u64
}

fn plan_trials<'a>(
    run: &RunContext,
    plan: &'a Plan,
    round: &Round,
    folder: &Path,
    Batch { cells, tests }: &Batch,
    (part, seed): (u32, u64),
) -> Result<Vec<PlannedTrial<'a>>> {
    let planned = |&index: &usize| {
        let cell = &plan.cells[index];
        let logs = store::log_folder(folder, &round.folder_name(), index, &cell.id)?;
        Ok(PlannedTrial {
            cell,
            steps: steps_of(run, plan, round, index, tests),
            logs: folder.join(&logs),
            seed,
            record: Trial {
                cell: index,
                round: round.number,
                batch: if plan.is_simulated() { 0 } else { round.last_batch + part },
                logs,
                ..Trial::default()
            },
        })
    };
    cells.iter().map(planned).collect()
}
