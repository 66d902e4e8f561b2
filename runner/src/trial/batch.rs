//! Cells that are booted together and take turns, so that the host's moods hit all of them alike.

use super::boot::{Extras, boot, dismantle};
use super::driver::Driver;
use super::rig::Stop;
use super::schedule::Step;
use super::{Lab, metrics, support};
use kmatrix_core::error::{Blame, Result};
use crate::event::{Event, Extent, Task};
use crate::vm::placement::Core;
use kmatrix_core::matrix::Cell;
use crate::store::{KernelWarning, Trial};
use kmatrix_core::text::printable;
use std::path::PathBuf;
use std::time::Instant;

/// A cell about to have a trial.
pub struct Entrant<'a> {
    pub cell: &'a Cell,
    pub steps: Vec<Step<'a>>,
    pub logs: PathBuf,
    /// The record so far: which cell and round this is.
    pub trial: Trial,
}

struct Contender<'a> {
    entrant: Entrant<'a>,
    /// `None` before the boot, and once the cell has failed.
    driver: Option<Driver<'a>>,
}

/// One trial for each entrant, in their order. A cell that fails leaves the others to go on.
pub fn run_batch(lab: &Lab, entrants: Vec<Entrant>, cores: &[Core], title: &str) -> Result<Vec<Trial>> {
    let total = entrants.iter().map(|entrant| entrant.steps.len() as u64).sum();
    let task = Task::begin(lab.cache.events, title, Extent::Steps(total));
    let mut contenders: Vec<Contender> =
        entrants.into_iter().map(|entrant| Contender { entrant, driver: None }).collect();
    let contested = contest(lab, contenders.iter_mut().collect(), cores, &task);
    contenders.iter_mut().for_each(|contender| contender.shut_down(lab));
    contested.map(|()| contenders.into_iter().map(|contender| contender.entrant.trial).collect())
}

fn contest(lab: &Lab, mut order: Vec<&mut Contender>, cores: &[Core], task: &Task) -> Result<()> {
    let longest = order.iter().map(|contender| contender.entrant.steps.len()).max().unwrap_or(0);
    // The same data for all, and new data in each batch.
    let seed = fastrand::u64(..);

    fastrand::shuffle(&mut order);
    // Pinned cells all have the same cores.
    let at_once = std::thread::available_parallelism()
        .map_or(1, |all| if cores.is_empty() { (all.get() / 2).max(1) } else { 1 });
    for group in order.chunks_mut(at_once) {
        task.advance(0, format!("booting {}", group[0].entrant.cell.id));
        let share = 1.0 / group.len() as f64;
        std::thread::scope(|scope| {
            let boots: Vec<_> = group
                .iter_mut()
                .map(|one| {
                    scope.spawn(move || one.attempt(lab, share, true, |one| one.boot(lab, cores, seed)))
                })
                .collect();
            boots
                .into_iter()
                .try_for_each(|boot| boot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
    }

    let mut done = 0;
    for index in 0..longest {
        fastrand::shuffle(&mut order);
        for contender in &mut order {
            let Some(step) = contender.entrant.steps.get(index).cloned() else { continue };
            task.advance(done, format!("{} {step}", contender.entrant.cell.id));
            contender.attempt(lab, 1.0, step.judged, |one| one.take_turn(&step))?;
            done += 1;
        }
    }
    order.into_iter().try_for_each(|contender| contender.attempt(lab, 1.0, true, Contender::wind_up))
}

impl<'a> Contender<'a> {
    /// Does some of the trial's work, charges `share` of its time to the trial, and notes a failure.
    fn attempt(
        &mut self,
        lab: &Lab,
        share: f64,
        repeats: bool,
        work: impl FnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<()> {
        let start = Instant::now();
        let result = work(self);
        let Entrant { trial, cell, logs, .. } = &mut self.entrant;
        let seconds = start.elapsed().as_secs_f64() * share;
        trial.seconds += seconds;
        trial.repeat_seconds += if repeats { seconds } else { 0.0 };
        match result {
            Ok(()) => {}
            Err(Stop::Run(error)) => return Err(error.during(format_args!("cell {}", cell.id))),
            Err(Stop::Cell(failure)) => {
                // A service manager signals QEMU along with the runner, and that is no failure of the cell.
                crate::interrupt::check()?;
                let failure = support::in_hindsight(&cell.settings, *failure);
                let tell = if failure.is_fault() { Event::Warning } else { Event::Note };
                (lab.cache.events)(tell(format!("cell {}: {}", cell.id, failure.describe(logs))));
                trial.failure = Some(failure);
                self.shut_down(lab);
            }
        }
        Ok(())
    }

    fn boot(&mut self, lab: &Lab, cores: &[Core], seed: u64) -> Result<(), Stop> {
        self.entrant.trial.vhost =
            crate::vm::uses_vhost(&self.entrant.cell.settings.link, lab.hypervisor.accel)?;
        self.entrant.trial.started = jiff::Timestamp::now().to_string();
        boot(
            lab,
            self.entrant.cell,
            &self.entrant.logs,
            seed,
            &Extras { cores, ..Extras::default() },
            &mut self.driver,
        )
        .map(drop)
    }

    fn take_turn(&mut self, step: &Step) -> Result<(), Stop> {
        let Some(driver) = &mut self.driver else { return Ok(()) };
        let sample = driver.sample(step)?;
        // A warm-up's time means nothing, but wrong data is news whenever it shows.
        if step.turn.is_some() || sample.note.starts_with(super::validity::WRONG_DATA) {
            self.entrant.trial.samples.push(sample);
        }
        Ok(())
    }

    fn wind_up(&mut self) -> Result<(), Stop> {
        let Some(driver) = &mut self.driver else { return Ok(()) };
        for (log, name) in driver.wind_up()?.iter().zip(&driver.rig.names) {
            let path = self.entrant.logs.join(format!("{name}.dmesg"));
            std::fs::write(&path, printable(log)).or_host(format_args!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn shut_down(&mut self, lab: &Lab) {
        let Some(mut driver) = self.driver.take() else { return };
        let trial = &mut self.entrant.trial;
        trial.mount = driver.first_mount.take();
        trial.cards = std::mem::take(&mut driver.cards);
        metrics::add_tcp_shares(&mut trial.samples, &self.entrant.cell.settings);
        for (machine, node) in driver.rig.machines.iter_mut().zip(&driver.rig.names) {
            machine.stop(std::time::Duration::ZERO);
            trial.warnings.extend(
                machine.warnings().into_iter().map(|report| KernelWarning { node: node.clone(), report }),
            );
        }
        dismantle(lab, self.entrant.cell, &self.entrant.logs, driver);
    }
}
