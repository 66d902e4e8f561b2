//! One trial of a batch: its boot, its turns, the work between them, and its record.

use super::boot::Booter;
use super::cluster::Stop;
use super::failed_tests::FailedTests;
use super::session::{CellSession, Prepared, UncheckedSample};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::Cell;
use kmatrix_core::record::{Failure, FailureKind, Mask, Profile, Secrets, Trial};
use kmatrix_core::sample;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::text::printable;
use kmatrix_core::workload::Procedure;

/// A host that is so loaded that the runner always seems suspended must still get on.
const RETAKES: u32 = 2;

pub struct RunningTrial<'a> {
    pub cell: &'a Cell,
    pub steps: &'a [Step<'a>],
    pub record: Trial,
    pub profile: Option<Profile>,
    booter: Booter<'a>,
    /// `None` before the boot, and once the cell has failed.
    session: Option<CellSession<'a>>,
    /// Whether other cells take turns with it.
    has_rivals: bool,
    /// The sample of its next turn.
    prepared: Option<Prepared>,
    /// The sample of its last turn.
    unchecked: Option<(&'a Step<'a>, UncheckedSample)>,
    failed: FailedTests,
    /// Whether a suite or a fault has left its guests of no use, so that the next step needs new ones.
    needs_boot: bool,
    boots: u32,
}

fn folder_of_boot(number: u32) -> String {
    format!("boot-{number}")
}

impl<'a> RunningTrial<'a> {
    pub fn new(
        cell: &'a Cell,
        steps: &'a [Step<'a>],
        record: Trial,
        booter: Booter<'a>,
        has_rivals: bool,
    ) -> Self {
        Self {
            cell,
            steps,
            record,
            profile: None,
            booter,
            session: None,
            has_rivals,
            prepared: None,
            unchecked: None,
            failed: FailedTests::default(),
            needs_boot: false,
            boots: 1,
        }
    }

    pub fn is_up(&self) -> bool {
        self.session.is_some() || self.needs_boot
    }

    /// `recurs` is whether later rounds have this work too.
    pub fn charge(&mut self, seconds: f64, recurs: bool) {
        self.record.seconds += seconds;
        self.record.repeat_seconds += if recurs { seconds } else { 0.0 };
    }

    /// Does some of the trial's work, with its guests awake for that time only, and notes a failure.
    pub async fn attempt(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<(), Stop>) -> Result<()> {
        let failure = match self.while_awake(work).await {
            Ok(()) => return Ok(()),
            Err(Stop::Run(error)) => return Err(error.during(format_args!("cell {}", self.cell.id))),
            Err(Stop::Cell(failure) | Stop::Test(failure, _)) => *failure,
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

    async fn while_awake(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if let Some(session) = &mut self.session {
            session.wake().await?;
        }
        work(self).await?;
        match &mut self.session {
            Some(session) if self.has_rivals => session.rest().await,
            _ => Ok(()),
        }
    }

    pub async fn boot(&mut self) -> Result<(), Stop> {
        tracing::debug!(cell = self.cell.id, round = self.record.round, "booting");
        self.record.vhost =
            crate::vm::uses_vhost(&self.cell.settings.link, self.booter.run.hypervisor.accel)?;
        self.record.shake = self.booter.run.hypervisor.is_simulated().then_some(self.booter.shake);
        self.record.started = jiff::Timestamp::now().to_string();
        self.start_guests().await
    }

    /// The consoles of the earlier guests stay where they are.
    async fn boot_again(&mut self) -> Result<(), Stop> {
        if self.boots > 1 {
            self.booter.logs.pop();
        }
        self.boots += 1;
        self.booter.logs.push(folder_of_boot(self.boots));
        std::fs::create_dir_all(&self.booter.logs).or_host(self.booter.logs.display())?;
        self.start_guests().await
    }

    async fn start_guests(&mut self) -> Result<(), Stop> {
        let mask = Mask::of(self.cell).ok_or_else(|| {
            Error::Input(format!(
                "a secret was left out of its settings; put it back in the matrix, or resume where the folder's {} can be read",
                Secrets::FILE
            ))
        })?;
        self.booter.boot(&mut self.session).await?;
        if let Some(session) = &mut self.session {
            session.cluster.mask = mask;
        }
        Ok(())
    }

    /// All that is not timed, from the end of one turn up to the step with this index.
    pub async fn get_ready_for(&mut self, index: usize) -> Result<(), Stop> {
        self.check_last_turn().await?;
        let Some(step) = self.steps.get(index) else { return Ok(()) };
        if std::mem::take(&mut self.needs_boot) {
            self.boot_again().await?;
        }
        self.try_step(step, async |trial| trial.prepare(step).await).await
    }

    pub async fn take_turn(&mut self, step: &'a Step<'a>) -> Result<(), Stop> {
        if step.workload.kind.procedure().is_some() {
            return Ok(());
        }
        let is_owed =
            self.is_up() && step.purpose == Purpose::Timing && step.turn == Some(1) && !self.failed.has(step);
        if let Some(test) = self.failed.spoiling(step).filter(|_| is_owed) {
            let note = format!("not run, since \"{test}\" failed before it on the same mount");
            self.record.samples.push(sample::not_taken(step, note, self.booter.run.measure));
        }
        self.try_step(step, async |trial| trial.sample(step).await).await
    }

    async fn check_last_turn(&mut self) -> Result<(), Stop> {
        let Some((step, _)) = self.unchecked else { return Ok(()) };
        self.try_step(step, async |trial| trial.check().await).await
    }

    /// Does a part of a step, unless an earlier failure rules that out. If its test fails, the cell goes on.
    async fn try_step(
        &mut self,
        step: &'a Step<'a>,
        work: impl AsyncFnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if self.failed.has(step)
            || self.failed.spoiling(step).is_some()
            || sample::is_needless(step, &self.record.samples)
        {
            return Ok(());
        }
        match work(self).await {
            Err(Stop::Test(failure, output)) => self.go_on_after(step, *failure, &output).await,
            other => other,
        }
    }

    async fn go_on_after(&mut self, step: &'a Step<'a>, failure: Failure, output: &str) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let recovered = session.recover(step, &failure.node, output).await;
        // A test also fails when a kernel crashes under it or the host takes a guest away, and that is told a moment later.
        let is_only_a_symptom = matches!(&recovered, Err(Stop::Cell(later)) if !matches!(later.kind, FailureKind::Error | FailureKind::Hang));
        if let Some(step) = self.failed.add(step, self.steps).filter(|_| !is_only_a_symptom) {
            let (cell, Failure { node, title, .. }) = (&self.cell.id, &failure);
            self.booter.run.warn_once(format!("cell {cell}: {step} failed on the {node}: {title}"));
            self.record.samples.push(sample::failed(step, failure, self.booter.run.measure));
        }
        recovered
    }

    async fn prepare(&mut self, step: &'a Step<'a>) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        if let Some(procedure) = step.workload.kind.procedure() {
            let (mut sample, is_lost) = match procedure {
                Procedure::Suite(suite) => session.run_suite(step, suite).await?,
                Procedure::Recovery(recovery) => session.test_recovery(step, recovery).await?,
            };
            // A service manager signals QEMU along with the runner, and that is no failure of a case.
            self.booter.run.context().check()?;
            if let Some(run) = sample.suite.as_mut().filter(|_| self.boots > 1) {
                run.logs = folder_of_boot(self.boots);
            }
            self.record.samples.push(sample);
            if is_lost {
                // The kernels' logs tell how a recovery went. Guests that a suite has brought down give none.
                if !step.is_suite() {
                    self.keep_kernel_logs().await?;
                }
                self.shut_down().await;
                self.needs_boot = true;
            }
        } else if step.is_warm_up() {
            self.measure(step).await?;
            self.check().await?;
        } else if session.can_rest_mounted() {
            self.prepared = Some(session.prepare(step).await?);
        }
        Ok(())
    }

    /// A sample that the host or the simulated clock has disturbed is taken again.
    async fn sample(&mut self, step: &'a Step<'a>) -> Result<(), Stop> {
        if step.purpose == Purpose::Profile {
            return self.profile(step).await;
        }
        self.measure(step).await?;
        for _ in 0..RETAKES {
            let Some(session) = &mut self.session else { break };
            let Some(cause) = self.unchecked.as_ref().and_then(|(_, measured)| measured.disturbance) else {
                break;
            };
            let Some((_, spoilt)) = self.unchecked.take() else { break };
            let sample = session.check(step, spoilt).await?;
            if sample.has_wrong_data {
                self.record.samples.push(sample);
                break;
            }
            session.cluster.context.note(format!("{cause} during {step}, which is taken again"));
            self.measure(step).await?;
        }
        match &self.session {
            Some(session) if !session.can_rest_mounted() => self.check().await,
            _ => Ok(()),
        }
    }

    /// Takes a sample of the profiler's own as often as that asks. It is recorded only if its data is wrong.
    async fn profile(&mut self, step: &'a Step<'a>) -> Result<(), Stop> {
        let start = std::time::Instant::now();
        for taken in 1.. {
            self.measure(step).await?;
            let (Some(session), Some((_, measured))) = (&mut self.session, self.unchecked.take()) else {
                break;
            };
            let sample = session.check(step, measured).await?;
            session.profiler.annotate(&sample, &mut self.record.samples);
            if sample.has_wrong_data {
                self.record.samples.push(sample);
                break;
            }
            if !session.profiler.wants_more(&sample, taken, start.elapsed()) {
                break;
            }
        }
        Ok(())
    }

    async fn measure(&mut self, step: &'a Step<'a>) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let prepared = match self.prepared.take() {
            Some(prepared) => prepared,
            None => session.prepare(step).await?,
        };
        self.unchecked = Some((step, session.measure(step, prepared).await?));
        Ok(())
    }

    async fn check(&mut self) -> Result<(), Stop> {
        let (Some(session), Some((step, measured))) = (&mut self.session, self.unchecked.take()) else {
            return Ok(());
        };
        let sample = session.check(step, measured).await?;
        tracing::trace!(cell = self.cell.id, turn = step.turn, status = ?sample.status, "took {step}");
        // A warm-up's time means nothing, but wrong data is news whenever it shows.
        if !step.is_warm_up() || sample.has_wrong_data {
            self.record.samples.push(sample);
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<(), Stop> {
        self.check_last_turn().await?;
        self.keep_kernel_logs().await?;
        self.shut_down().await;
        Ok(())
    }

    async fn keep_kernel_logs(&mut self) -> Result<(), Stop> {
        let Some(session) = &mut self.session else { return Ok(()) };
        for (log, name) in session.finish().await?.iter().zip(&session.cluster.names) {
            let path = self.booter.logs.join(format!("{name}.dmesg"));
            std::fs::write(&path, printable(&session.cluster.mask.apply(log)))
                .or_host(format_args!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    pub async fn shut_down(&mut self) {
        let Some(mut session) = self.session.take() else { return };
        self.profile = self.profile.take().or(session.profiler.finish());
        self.record.mount = session.mounts.first.take();
        self.record.cards = std::mem::take(&mut session.cards);
        self.record.settings = std::mem::take(&mut session.read_backs);
        self.record.drivers = std::mem::take(&mut session.drivers);
        sample::complete(&mut self.record, &self.cell.settings);
        self.record.warnings.extend(self.booter.shut_down(session).await);
    }
}
