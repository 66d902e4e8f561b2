//! From cells to a round of trials. Runs and bisections differ only in which round they ask for next.

use crate::provision::kernel;
use crate::runtime::share_out;
use crate::store;
use crate::trial::{self, PlannedTrial, RunContext};
use crate::vm::host;
use kmatrix_core::analysis::Point;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Plan, Tests};
use kmatrix_core::record::{CaptureKind, Placement, Trial};
use kmatrix_core::rounds::batches::batches;
use kmatrix_core::schedule;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

pub struct Round {
    pub number: u32,
    /// The cells, each with the tests that it needs.
    pub tests: BTreeMap<usize, Tests>,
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
    // Cells on real ports or machines would be in each other's way.
    let has_real_link = round.tests.keys().any(|cell| plan.cells[*cell].settings.link.is_real());
    let jobs = if has_real_link { 1 } else { run.cores_by_job.len() };
    let batches = batches_in_order(plan, round, &run.hypervisor.placement, jobs);
    let (jobs, count) = (jobs.min(batches.len()), batches.len());
    // The guests of a capture share no boot, since they have tracefs.
    let sharing = round.tests.keys().filter(|_| round.capture.is_empty());
    let settings = Vec::from_iter(sharing.map(|cell| &plan.cells[*cell].settings));
    let (keep, shared_boots) = (Mutex::new(keep), trial::SharedBoots::new(run, &settings));
    share_out(run.cores_by_job.iter().take(jobs), batches.into_iter().zip(1..), |cores, (cells, part)| {
        let title = if count > 1 { format!("{round}, part {part} of {count}") } else { round.to_string() };
        let finished = trial::run_batch(
            run,
            &plan_trials(run, plan, round, folder, &cells, part)?,
            cores,
            &shared_boots,
            &title,
        )?;
        let (mut trials, profiles): (Vec<Trial>, Vec<_>) = finished.into_iter().unzip();
        for (trial, profile) in trials.iter_mut().zip(profiles) {
            profile
                .iter()
                .try_for_each(|profile| store::profiles::write(&folder.join(&trial.logs), profile))?;
            (trial.seconds, trial.repeat_seconds) =
                (trial.seconds / jobs as f64, trial.repeat_seconds / jobs as f64);
        }
        keep.lock().unwrap_or_else(PoisonError::into_inner)(trials)
    })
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

fn plan_trials<'a>(
    run: &RunContext,
    plan: &'a Plan,
    round: &Round,
    folder: &Path,
    cells: &[usize],
    part: u32,
) -> Result<Vec<PlannedTrial<'a>>> {
    // All of a batch run the same tests, so that their turns line up.
    let tests: Tests = cells.iter().flat_map(|cell| round.tests[cell].iter().cloned()).collect();
    let wanted = |workload: &str, test: &str| tests.contains(&(workload.to_owned(), test.to_owned()));
    let planned = |&index: &usize| {
        let cell = &plan.cells[index];
        let logs = store::log_folder(folder, &round.folder_name(), index, &cell.id)?;
        let steps = schedule::steps_at(plan, &cell.settings, &wanted, round.point);
        let steps = match round.capture.is_empty() {
            true => schedule::with_profiling(steps, run.hypervisor.profiling),
            false => schedule::for_capture(steps, &round.capture),
        };
        Ok(PlannedTrial {
            cell,
            steps,
            logs: folder.join(&logs),
            record: Trial {
                cell: index,
                round: round.number,
                batch: round.last_batch + part,
                logs,
                ..Trial::default()
            },
        })
    };
    cells.iter().map(planned).collect()
}
