//! Cells that are booted together and take turns, so that the host's moods hit all of them alike.

use super::RunContext;
use super::boot::Booter;
use super::cluster::Stop;
use super::session::CellSession;
use crate::context::{Extent, Task};
use crate::runtime::block_on;
use crate::vm::placement::Core;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::Cell;
use kmatrix_core::record::Trial;
use kmatrix_core::sample;
use kmatrix_core::schedule::Step;
use kmatrix_core::text::printable;
use kmatrix_core::topology::Topology;
use std::path::PathBuf;
use std::time::Instant;

/// A trial that is still to be run.
pub struct PlannedTrial<'a> {
    pub cell: &'a Cell,
    pub steps: Vec<Step<'a>>,
    pub logs: PathBuf,
    /// The record so far: which cell and round this is.
    pub record: Trial,
}

struct RunningTrial<'a> {
    cell: &'a Cell,
    steps: &'a [Step<'a>],
    record: Trial,
    booter: Booter<'a>,
    /// `None` before the boot, and once the cell has failed.
    session: Option<CellSession<'a>>,
    /// Whether other cells take turns with it.
    has_rivals: bool,
}

/// How a piece of a trial's work is counted in its time.
#[derive(Clone, Copy)]
struct Charge {
    /// Less than 1 for work that ran beside that of other trials.
    share: f64,
    /// Whether later rounds have this work too.
    recurs: bool,
}

/// Returns the trials' records in the same order. A cell that fails leaves the others to go on.
pub fn run_batch(
    run: &RunContext,
    planned: &[PlannedTrial],
    cores: &[Core],
    title: &str,
) -> Result<Vec<Trial>> {
    let total = planned.iter().map(|trial| trial.steps.len() as u64).sum();
    let task = run.context().begin(title, Extent::Steps(total));
    let topologies = Vec::from_iter(planned.iter().map(|trial| Topology::of(&trial.cell.settings, &run.tag)));
    // The same data for all, and new data in each batch.
    let seed = fastrand::u64(..);
    let mut trials = Vec::new();
    for (PlannedTrial { cell, steps, logs, record }, topology) in planned.iter().zip(&topologies) {
        let mut booter = Booter::new(run, &cell.settings, topology, logs.clone());
        (booter.seed, booter.cores) = (seed, cores);
        let has_rivals = planned.len() > 1;
        trials.push(RunningTrial { cell, steps, record: record.clone(), booter, session: None, has_rivals });
    }
    let mut order = Vec::from_iter(&mut trials);
    let result = boot_all(&mut order, cores, &task).and_then(|()| block_on(take_turns(&mut order, &task)));
    trials.iter_mut().for_each(|trial| block_on(trial.shut_down()));
    result.map(|()| trials.into_iter().map(|trial| trial.record).collect())
}

/// Each boot has a thread, since it may have to make an initramfs or wait for a lock.
fn boot_all(trials: &mut [&mut RunningTrial], cores: &[Core], task: &Task) -> Result<()> {
    fastrand::shuffle(trials);
    // Pinned cells all have the same cores.
    let host_cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_once = if cores.is_empty() { (host_cores / 2).max(1) } else { 1 };
    for group in trials.chunks_mut(at_once) {
        task.advance(0, format!("booting {}", group[0].cell.id));
        let charge = Charge { share: 1.0 / group.len() as f64, recurs: true };
        std::thread::scope(|scope| {
            let boots: Vec<_> = group
                .iter_mut()
                .map(|trial| {
                    scope.spawn(move || block_on(trial.attempt(charge, async |trial| trial.boot().await)))
                })
                .collect();
            boots
                .into_iter()
                .try_for_each(|boot| boot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
    }
    Ok(())
}

async fn take_turns(trials: &mut [&mut RunningTrial<'_>], task: &Task) -> Result<()> {
    let longest = trials.iter().map(|trial| trial.steps.len()).max().unwrap_or(0);
    let mut done = 0;
    for index in 0..longest {
        fastrand::shuffle(trials);
        for trial in trials.iter_mut() {
            let Some(step) = trial.steps.get(index) else { continue };
            task.advance(done, format!("{} {step}", trial.cell.id));
            let charge = Charge { share: 1.0, recurs: step.judged };
            trial.attempt(charge, async |trial| trial.take_turn(step).await).await?;
            done += 1;
        }
    }
    for trial in trials {
        trial.attempt(Charge { share: 1.0, recurs: true }, async |trial| trial.finish().await).await?;
    }
    Ok(())
}

impl RunningTrial<'_> {
    /// Does some of the trial's work, counts its time, and notes a failure.
    async fn attempt(
        &mut self,
        charge: Charge,
        work: impl AsyncFnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<()> {
        let start = Instant::now();
        let result = work(self).await;
        let seconds = start.elapsed().as_secs_f64() * charge.share;
        self.record.seconds += seconds;
        self.record.repeat_seconds += if charge.recurs { seconds } else { 0.0 };
        let failure = match result {
            Ok(()) => return Ok(()),
            Err(Stop::Run(error)) => return Err(error.during(format_args!("cell {}", self.cell.id))),
            Err(Stop::Cell(failure)) => *failure,
        };
        let context = self.booter.run.context();
        // A service manager signals QEMU along with the runner, and that is no failure of the cell.
        context.check()?;
        let message = format!("cell {}: {}", self.cell.id, failure.describe(&self.booter.logs));
        if failure.is_fault() {
            context.warn(message);
        } else {
            context.note(message);
        }
        self.record.failure = Some(failure);
        self.shut_down().await;
        Ok(())
    }

    async fn boot(&mut self) -> Result<(), Stop> {
        tracing::debug!(cell = self.cell.id, round = self.record.round, "booting");
        self.record.vhost =
            crate::vm::uses_vhost(&self.cell.settings.link, self.booter.run.hypervisor.accel)?;
        self.record.started = jiff::Timestamp::now().to_string();
        self.booter.boot(&mut self.session).await?;
        self.end_turn().await
    }

    async fn end_turn(&mut self) -> Result<(), Stop> {
        match &mut self.session {
            Some(session) if self.has_rivals => session.rest().await,
            _ => Ok(()),
        }
    }

    async fn take_turn(&mut self, step: &Step<'_>) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        session.wake().await?;
        let sample = session.sample(step).await?;
        tracing::trace!(cell = self.cell.id, turn = step.turn, status = ?sample.status, "took {step}");
        // A warm-up's time means nothing, but wrong data is news whenever it shows.
        if !step.is_warm_up() || sample.has_wrong_data {
            self.record.samples.push(sample);
        }
        self.end_turn().await
    }

    async fn finish(&mut self) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        session.wake().await?;
        for (log, name) in session.finish().await?.iter().zip(&session.cluster.names) {
            let path = self.booter.logs.join(format!("{name}.dmesg"));
            std::fs::write(&path, printable(log)).or_host(format_args!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    async fn shut_down(&mut self) {
        let Some(mut session) = self.session.take() else { return };
        self.record.mount = session.mounts.first.take();
        self.record.cards = std::mem::take(&mut session.cards);
        sample::add_tcp_shares(&mut self.record.samples, &self.cell.settings);
        self.record.warnings = self.booter.shut_down(session).await;
    }
}
