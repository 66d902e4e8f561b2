//! A run that this command has begun or resumed, and its loop of rounds.

use super::folder::{self, new_folder};
use super::{Round, captures, default_link, exploring, prepare, run_round};
use crate::logging;
use crate::provision::Provisioner;
use crate::report::{Report, brief};
use crate::store::{self, Run, Writer};
use crate::trial::RunContext;
use crate::vm::{Hosting, host};
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Count, Plan};
use kmatrix_core::record::check::Check;
use kmatrix_core::record::exploring::Exploring;
use kmatrix_core::record::{CaptureKind, Header, Limits, Shard, Trial};
use kmatrix_core::rounds::{Next, PastRounds};
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What the command line adds to the matrix.
#[derive(Default)]
pub struct RunOptions {
    pub out: Option<PathBuf>,
    pub rounds: Option<Count>,
    /// How long this command may measure.
    pub budget: Option<Span>,
    /// As in [`Limits`]. A `budget` rules it out.
    pub allows_overtime: bool,
    pub hosting: Hosting,
    /// Whether to look again for the newest build of each Debian series.
    pub refresh: bool,
    /// The whole matrix as text, for the run folder.
    pub matrix: Option<String>,
    pub capture: BTreeSet<CaptureKind>,
    /// Set where a check has brought the kernels.
    pub check: Option<Check>,
    pub exploring: Option<Exploring>,
}

impl RunOptions {
    /// The limits in force, changed by these options. `spent` is what earlier commands used of the budget.
    fn limits(&self, standing: Limits, spent: Duration) -> Limits {
        let budget = match (self.budget, self.rounds) {
            (Some(more), _) => Some(Span((spent + more.0).min(Span::LONGEST))),
            (None, Some(Count::Fixed(_))) => None,
            (None, _) => standing.budget,
        };
        let allows_overtime = self.budget.is_none() && (self.allows_overtime || standing.allows_overtime);
        Limits { rounds: self.rounds.unwrap_or(standing.rounds), budget, allows_overtime }
    }
}

/// Makes the folder of a run whose kernels are in `run`.
pub fn create_folder(
    folder: &Path,
    header: Header,
    run: &RunContext,
    options: &RunOptions,
) -> Result<Writer> {
    let planned = Limits::firm(header.plan.rounds, Some(header.plan.budget));
    let invocation = store::this_invocation(options.limits(planned, Duration::ZERO), host::load());
    let writer = Writer::create(folder, header, &invocation)?;
    options.matrix.iter().try_for_each(|matrix| writer.add_matrix(matrix))?;
    for (index, kernel) in writer.run.header.kernels.iter().enumerate() {
        if let Some(config) = run.kernels[&kernel.spec].config() {
            writer.add_config(index, &config)?;
        }
    }
    Ok(writer)
}

pub struct ActiveRun {
    run: RunContext,
    plan: Plan,
    writer: Writer,
    history: PastRounds,
    limits: Limits,
    /// On top of the plan's.
    capture: BTreeSet<CaptureKind>,
}

impl ActiveRun {
    /// Gets the kernels, and makes the run folder. `shard` is set where `plan` is a part of a matrix.
    pub fn begin(
        provisioner: &Provisioner,
        mut plan: Plan,
        shard: Option<Shard>,
        options: &RunOptions,
    ) -> Result<Self> {
        if let Some(folder) = &options.out {
            Writer::check_free(folder)?;
        }
        let hypervisor = prepare::hypervisor(&provisioner.context, &mut plan, &options.hosting)?;
        default_link::settle(&provisioner.context, &mut plan, hypervisor.accel)?;
        let (run, header) = prepare::for_new_run(provisioner, hypervisor, &plan, options.refresh)?;
        let folder = options.out.clone().unwrap_or_else(|| new_folder(&plan.name));
        let header =
            Header { shard, check: options.check.clone(), exploring: options.exploring.clone(), ..header };
        let writer = create_folder(&folder, header, &run, options)?;
        logging::also_write_to(&folder)?;
        let (history, limits) = (folder::history(&writer.run)?, folder::last_limits(&writer.run)?);
        Ok(Self { run, plan, writer, history, limits, capture: options.capture.clone() })
    }

    /// With `anew_if_elsewhere`, a shard that another host began is started again on this one.
    pub fn resume(
        provisioner: &Provisioner,
        folder: &Path,
        anew_if_elsewhere: bool,
        options: &RunOptions,
    ) -> Result<Self> {
        let (context, mut writer) = (&provisioner.context, Writer::lock(Run::open_to_resume(folder)?)?);
        let refusal = |why: &str| Error::Input(format!("{} {why}", folder.display()));
        let imported = || refusal("holds imported results, so there is nothing to run");
        let header = &writer.run.header;
        let mut plan = header.plan.convert(Clone::clone).ok_or_else(imported)?;
        if !header.merged.is_empty() {
            return Err(refusal("was merged from shards; resume those, and merge them again"));
        }
        let here = nix::unistd::gethostname().unwrap_or_default();
        let is_free = header.host.as_ref().is_none_or(|host| anew_if_elsewhere && here != *host.name);
        if is_free && header.shard.is_some() {
            let hypervisor = prepare::hypervisor(context, &mut plan, &options.hosting)?;
            if header.node_chooses_link {
                plan.settle_default_links(default_link::host_takes_taps(context, hypervisor.accel)?);
            }
            writer.run.header.plan = prepare::stored(&plan);
            writer.hand_to(host::facts(&hypervisor, Some(&plan)))?;
        }

        let header = &writer.run.header;
        let first_host = header.host.as_ref().ok_or_else(imported)?;
        let hosting = prepare::same_hosting(first_host, &plan, &options.hosting)?;
        let hypervisor = prepare::hypervisor(context, &mut plan, &hosting)?;
        let mut history = folder::history(&writer.run)?;
        if let revived @ 1.. = history.revive() {
            context.note(format!("trying {} again that the host had cut short", counted(revived, "cell")));
        }
        let limits = options.limits(folder::last_limits(&writer.run)?, history.spent());
        let run = prepare::for_resumed_run(provisioner, hypervisor, header, first_host, &plan)?;
        writer.add_invocation(&store::this_invocation(limits, host::load()))?;
        logging::also_write_to(folder)?;
        Ok(Self { run, plan, writer, history, limits, capture: options.capture.clone() })
    }

    pub fn folder(&self) -> &Path {
        &self.writer.run.folder
    }

    /// Runs rounds until none is wanted or the budget is used, and says which it was. Before each round but this
    /// command's first, `between_rounds` gets the run so far and the number of the round to come.
    pub fn run_rounds(mut self, mut between_rounds: impl FnMut(&Run, &Summary, u32)) -> Result<Next> {
        let (folder, machines) = (self.folder().to_owned(), self.writer.run.header.machines());
        self.run.context().note(format!("running into {}, under {machines}", folder.display()));
        self.history.charge(exploring::finish(&mut self.run, &mut self.plan, &mut self.writer)?);
        let (mut has_begun, mut has_captured) = (false, false);
        loop {
            let next = self.history.next(&self.plan, self.limits);
            // Captures belong to the answers, which are shown before the sweep.
            if !matches!(next, Next::Round(number, _) if number != Trial::SWEEP)
                && !std::mem::replace(&mut has_captured, true)
            {
                self.take_captures()?;
            }
            let (number, tests) = match next {
                Next::Round(number, tests) => (number, tests),
                end => {
                    // A resume gives another try to the cells that the host cut short.
                    if end == Next::Complete && self.history.revive() == 0 {
                        self.run.provisioner.cache.release(&folder);
                    }
                    return Ok(end);
                }
            };
            if std::mem::replace(&mut has_begun, true) {
                between_rounds(&self.writer.run, self.history.summary(), number);
            }
            let round = Round {
                number,
                tests,
                suites: self.history.suite_requests(&self.plan, self.limits.rounds, number),
                point: None,
                last_batch: self.history.last_batch,
                capture: BTreeSet::new(),
            };
            run_round(&self.run, &self.plan, &round, &folder, &mut |trials| {
                self.writer.add_trials(&trials)?;
                trials.into_iter().for_each(|trial| self.history.add(&self.plan, trial));
                Ok(())
            })?;
        }
    }

    /// The same, showing only where the questions stand meanwhile. It writes no report.
    pub fn run_quietly(self) -> Result<Next> {
        let context = self.run.context().clone();
        let ending = self.run_rounds(|run, summary, _| {
            context.show_standing(
                Report::within(run, summary).map(|it| brief::standing(&it)).unwrap_or_default(),
            );
        });
        context.show_standing(Vec::new());
        ending
    }

    fn take_captures(&mut self) -> Result<()> {
        let Self { run, plan, writer, history, capture, .. } = self;
        let Some(round) = captures::owed(&writer.run, plan, history.summary(), capture)? else {
            return Ok(());
        };
        let folder = writer.run.folder.clone();
        run_round(run, plan, &round, &folder, &mut |trials| {
            let captures = trials.iter().flat_map(|trial| &trial.samples).flat_map(|sample| &sample.capture);
            captures.flat_map(|capture| &capture.notes).for_each(|note| run.warn_once(note.clone()));
            writer.add_captures(&trials)
        })?;
        if !plan.capture.is_empty() || !capture.is_empty() {
            run.context().note(format!("the captures are in {}", folder.join("logs/capture").display()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budget_flag_adds_to_what_is_spent_and_a_number_of_rounds_lifts_the_budget() {
        let standing = Limits::firm(Count::Auto, Some(Span::seconds(600)));
        for (rounds, more, budget) in [
            (None, None, Some(600)),
            (None, Some(60), Some(160)),
            (Some(Count::Auto), None, Some(600)),
            (Some(Count::Fixed(3)), None, None),
            (Some(Count::Fixed(3)), Some(60), Some(160)),
        ] {
            let options = RunOptions { rounds, budget: more.map(Span::seconds), ..RunOptions::default() };
            let expected = Limits::firm(rounds.unwrap_or(Count::Auto), budget.map(Span::seconds));
            assert_eq!(options.limits(standing, Duration::from_secs(100)), expected);
        }
    }

    #[test]
    fn overtime_outlasts_a_resume_and_ends_with_a_budget_flag() {
        let after = |standing, budget, allows_overtime| {
            RunOptions { budget, allows_overtime, ..RunOptions::default() }.limits(standing, Duration::ZERO)
        };
        let (planned, typed) =
            (Limits::firm(Count::Auto, Some(Span::seconds(600))), Some(Span::seconds(600)));
        let begun = after(planned, None, true);
        let all = [begun, after(begun, None, false), after(begun, typed, false), after(planned, typed, true)];
        assert_eq!(all.map(|it| it.allows_overtime), [true, true, false, false]);
    }
}
