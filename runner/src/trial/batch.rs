//! Cells that are booted together and take turns, so that the host's moods hit all of them alike.

use super::boot::Booter;
use super::cluster::Stop;
use super::running::RunningTrial;
use super::{RunContext, SharedBoots};
use crate::runtime::{block_on, share_out};
use crate::vm::placement::Core;
use futures_util::{StreamExt, TryStreamExt, stream};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::Cell;
use kmatrix_core::record::{Profile, Trial};
use kmatrix_core::schedule::{Purpose, Step};
use std::path::PathBuf;
use std::time::Instant;

/// A trial that is still to be run.
pub struct PlannedTrial<'a> {
    pub cell: &'a Cell,
    pub steps: Vec<Step<'a>>,
    pub logs: PathBuf,
    /// For the content of the files. Cells that are compared have the same.
    pub seed: u64,
    /// The record so far: which cell and round this is.
    pub record: Trial,
}

/// It is told how many more steps have been begun, and what the batch is doing.
pub type BatchProgress<'a> = dyn Fn(u64, String) + Sync + 'a;

/// Returns the trials' records and profiles in the same order. A cell that fails leaves the others to go on.
pub fn run_batch(
    run: &RunContext,
    planned: &[PlannedTrial],
    cores: &[Core],
    shared_boots: &SharedBoots,
    progress: &BatchProgress,
) -> Result<Vec<(Trial, Option<Profile>)>> {
    let topologies = Vec::from_iter(planned.iter().map(|trial| run.topology(&trial.cell.settings)));
    let mut trials = Vec::new();
    for (PlannedTrial { cell, steps, logs, seed, record }, topology) in planned.iter().zip(&topologies) {
        let mut booter = Booter::new(run, &cell.settings, topology, logs.clone());
        (booter.seed, booter.cores, booter.shared_boots) = (*seed, cores, Some(shared_boots));
        booter.is_for_capture = steps.iter().any(|step| matches!(step.purpose, Purpose::Capture(_)));
        trials.push(RunningTrial::new(cell, steps, record.clone(), booter, planned.len() > 1));
    }
    // A cell's guests mostly wait for each other, so it keeps about one core busy. Pinned cells share their cores.
    let host_cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_once = if cores.is_empty() { host_cores } else { 1 };
    let mut order = Vec::from_iter(&mut trials);
    let result = boot_all(&mut order, at_once, progress)
        .and_then(|()| block_on(take_turns(&mut order, at_once, progress)));
    trials.iter_mut().for_each(|trial| block_on(trial.shut_down()));
    result.map(|()| trials.into_iter().map(|trial| (trial.record, trial.profile)).collect())
}

/// Boots have threads, since one may have to make an initramfs or wait for a lock.
fn boot_all(trials: &mut [&mut RunningTrial], at_once: usize, progress: &BatchProgress<'_>) -> Result<()> {
    fastrand::shuffle(trials);
    let (start, count) = (Instant::now(), trials.len());
    share_out(0..at_once.min(count), trials.iter_mut(), |_, trial| {
        progress(0, format!("booting {}", trial.cell.id));
        block_on(trial.attempt(async |trial| trial.boot().await))
    })?;
    let seconds = start.elapsed().as_secs_f64() / count as f64;
    trials.iter_mut().for_each(|trial| trial.charge(seconds, true));
    Ok(())
}

/// Only one cell is awake while a sample is timed. Several do the rest of their work at once.
async fn take_turns(
    trials: &mut [&mut RunningTrial<'_>],
    at_once: usize,
    progress: &BatchProgress<'_>,
) -> Result<()> {
    let longest = trials.iter().map(|trial| trial.steps.len()).max().unwrap_or(0);
    for index in 0..longest {
        side_by_side(trials, at_once, index, async |trial| trial.get_ready_for(index).await).await?;
        fastrand::shuffle(trials);
        for trial in trials.iter_mut() {
            let Some(step) = trial.steps.get(index) else { continue };
            progress(1, format!("{} {step}", trial.cell.id));
            if !step.is_warm_up() {
                let start = Instant::now();
                trial.attempt(async |trial| trial.take_turn(step).await).await?;
                trial.charge(start.elapsed().as_secs_f64(), step.judged);
            }
        }
    }
    side_by_side(trials, at_once, longest, async |trial| trial.finish().await).await
}

/// Has each cell that is up do the work that leads to the step with this index, and shares out the time.
async fn side_by_side<'a>(
    trials: &mut [&mut RunningTrial<'a>],
    at_once: usize,
    index: usize,
    work: impl AsyncFn(&mut RunningTrial<'a>) -> Result<(), Stop>,
) -> Result<()> {
    let (start, mut up) = (Instant::now(), Vec::from_iter(trials.iter_mut().filter(|trial| trial.is_up())));
    stream::iter(&mut up).map(Ok).try_for_each_concurrent(at_once, |trial| trial.attempt(&work)).await?;
    let seconds = start.elapsed().as_secs_f64() / up.len() as f64;
    for trial in up {
        trial.charge(seconds, trial.steps.get(index).is_none_or(Step::recurs));
    }
    Ok(())
}
