//! A night's comparisons and searches, as run folders and bisections in its history. Each is named after what it asks,
//! so asking again takes it up where it stopped.

use super::WatchOptions;
use super::source::RevisionSource;
use crate::check::CheckedMatrix;
use crate::provision::{Provisioner, cache, kernel};
use crate::report::{self, Report, troubles};
use crate::run::{ActiveRun, RunOptions};
use crate::store::history::{BISECTIONS, History, RUNS};
use crate::store::{Run, bisection as stored};
use crate::vm::Hosting;
use crate::{bisect, run};
use kmatrix_core::bisect::{Conclusion, Ending};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::KernelSpec;
use kmatrix_core::outcome::Outcome;
use kmatrix_core::record::bisection::Question;
use kmatrix_core::record::check::{Check, Evidence, Standing};
use kmatrix_core::record::exploring::Exploring;
use kmatrix_core::record::watch::{Bisection, HistoryEntry, NightRun, Revision, State};
use kmatrix_core::rounds::Next;
use kmatrix_core::units::Span;
use kmatrix_core::watch::{NightBackend, Search, is_worth_repeating};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub struct NightMachines<'a> {
    provisioner: &'a Provisioner,
    suite: &'a CheckedMatrix,
    source: &'a dyn RevisionSource,
    history: &'a mut History,
    hosting: &'a Hosting,
    left: Span,
    /// Beside those of the state.
    also_needed: Vec<Revision>,
    /// The folders that this night has worked in.
    tonights: BTreeSet<String>,
}

impl<'a> NightMachines<'a> {
    pub fn new(
        provisioner: &'a Provisioner,
        suite: &'a CheckedMatrix,
        source: &'a dyn RevisionSource,
        history: &'a mut History,
        options: &'a WatchOptions,
        also_needed: Vec<Revision>,
    ) -> Self {
        let (hosting, left) = (&options.hosting, options.budget);
        Self { provisioner, suite, source, history, hosting, left, also_needed, tonights: BTreeSet::new() }
    }

    fn check_of(&self, ends: [&Revision; 2]) -> Result<Check> {
        let spec = |end: &Revision| -> Result<KernelSpec> {
            Ok(KernelSpec { name: end.name.clone(), source: self.source.kernel(self.suite, end)? })
        };
        let mut specs = [spec(ends[0])?, spec(ends[1])?];
        let kernels = self.suite.named(specs.clone());
        specs.iter_mut().zip(&kernels).for_each(|(spec, kernel)| spec.name.clone_from(&kernel.name));
        Ok(self.suite.check(kernels, self.source.between(ends, specs)))
    }

    /// The latest folder for a question if there is one, and the next that is free.
    fn folders(
        &self,
        kind: &str,
        ends: [&Revision; 2],
        question: &impl serde::Serialize,
    ) -> (Option<String>, String) {
        let stem =
            format!("{kind}/{:.12}-{:.12}-{:.6}", ends[0].commit, ends[1].commit, cache::key_of(question));
        let name = |number: u32| if number == 1 { stem.clone() } else { format!("{stem}.{number}") };
        let taken = (1..).take_while(|number| self.history.folder.join(name(*number)).exists()).last();
        (taken.map(name), name(taken.unwrap_or(0) + 1))
    }

    /// `None` where it must begin anew: it was cut off before its header, it has used all its rounds to no end,
    /// or the host is not what it was.
    fn resume(&self, name: &str, options: &RunOptions) -> Result<Option<ActiveRun>> {
        let folder = self.history.folder.join(name);
        let Ok(earlier) = Run::open(&folder) else { return Ok(None) };
        if !self.tonights.contains(name)
            && run::has_nothing_to_add(&earlier)?
            && is_worth_repeating(&Outcome::of_trials(&earlier.header.plan, &earlier.summary()?).evidence)
        {
            return Ok(None);
        }
        match ActiveRun::resume(self.provisioner, &folder, false, options) {
            Err(Error::Input(why)) => {
                self.provisioner.context.warn(format!("{} cannot go on: {why}", folder.display()));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// It goes on with the latest bisection of this question, unless that can tell no more than it did on an earlier
    /// night. The inner error is why there is no conclusion.
    fn conclude(
        &mut self,
        ends: [&Revision; 2],
        question: &Question,
    ) -> Result<Result<(Conclusion, String), String>> {
        let (latest, free) = self.folders(BISECTIONS, ends, question);
        if let Some(name) = latest.filter(|name| stored::header_in(&self.history.folder.join(name)).is_ok()) {
            let is_tonights = self.tonights.contains(&name);
            let concluded = self.search_in(name, question)?;
            let is_telling =
                |(it, _): &(Conclusion, String)| it.endpoints.is_some() || it.outcome != Ending::Undecided;
            if is_tonights || !self.has_time() || concluded.as_ref().is_ok_and(is_telling) {
                return Ok(concluded);
            }
        }
        self.search_in(free, question)
    }

    fn search_in(
        &mut self,
        name: String,
        question: &Question,
    ) -> Result<Result<(Conclusion, String), String>> {
        let folder = self.history.folder.join(&name);
        self.tonights.insert(name.clone());
        match bisect::search_within(self.provisioner, question, &folder, self.hosting, &mut self.left) {
            Err(Error::Input(why)) => Ok(Err(why)),
            other => Ok(other?.map(|conclusion| (conclusion, name))),
        }
    }
}

impl NightBackend for NightMachines<'_> {
    fn build(&mut self, revision: &Revision) -> Result<Result<(), String>> {
        let check = self.check_of([revision; 2])?;
        let mut plan = self.suite.load(&check)?.plan;
        run::hypervisor(&self.provisioner.context, &mut plan, self.hosting)?;
        for spec in plan.kernels().into_iter().filter(|spec| spec.name == check.kernels[0].name) {
            match kernel::resolve(self.provisioner, spec, false) {
                Err(Error::Input(why)) => return Ok(Err(why)),
                other => drop(other?),
            }
        }
        Ok(Ok(()))
    }

    fn fallbacks(&mut self, tip: &Revision, judged: &Revision) -> Result<Vec<Revision>> {
        self.source.fallbacks(tip, judged)
    }

    fn compare(&mut self, old: &Revision, new: &Revision, shares: u32) -> Result<NightRun> {
        let check = self.check_of([old, new])?;
        let (latest, free) = self.folders(RUNS, [old, new], &self.suite.load(&check)?.plan);
        let budget = Some(Span(self.left.0 / shares));
        let options = RunOptions { budget, hosting: self.hosting.clone(), ..RunOptions::default() };
        let mut kept = self.history.kept_programs()?;
        let resumed = latest.as_ref().map(|name| self.resume(name, &options)).transpose()?.flatten();
        let (name, active) = match latest.zip(resumed) {
            Some(resumed) => resumed,
            None => {
                let out = Some(self.history.folder.join(&free));
                let exploring =
                    Some(Exploring { kept: kept.clone(), ..Exploring::with_seed(fastrand::u32(..).into()) });
                (free, self.suite.begin(self.provisioner, check, RunOptions { out, exploring, ..options })?)
            }
        };
        self.tonights.insert(name.clone());
        let start = Instant::now();
        let ending = active.run_quietly()?;
        let is_used_up = shares == 1 && matches!(ending, Next::OutOfTime(_));
        self.left.0 = if is_used_up { Duration::ZERO } else { self.left.0.saturating_sub(start.elapsed()) };

        let run = Run::open(&self.history.folder.join(&name))?;
        let summary = run.summary()?;
        let mut report = Report::within(&run, &summary)?;
        report::save_with_reproducers(&mut report)?;
        if run.header.exploring.is_some() {
            let worse =
                Vec::from_iter(report.outcome.evidence.iter().filter(|it| it.standing == Standing::Worse));
            let suspects = run.header.plan.suspects.iter();
            let proved = suspects.filter(|(name, suspect)| {
                worse.iter().any(|it| it.place.pins.contains(&suspect.as_set(name)))
            });
            kept.learn(&run.exploring_entries()?, proved);
            self.history.keep_programs(&kept)?;
        }
        let faults = troubles::of(&report).into_iter().filter(|trouble| trouble.is_fault);
        Ok(NightRun {
            baseline: old.clone(),
            run: name,
            host: report::runs::hosts(&run.header).unwrap_or_default(),
            readings: report.outcome.evidence.clone(),
            troubles: faults.map(|trouble| trouble.line_by_name().trim_end().to_owned()).collect(),
        })
    }

    fn search(&mut self, ends: &[Revision; 2], symptom: &Evidence) -> Result<Search> {
        let (context, ends) = (&self.provisioner.context, ends.each_ref());
        let mut bisection = Bisection::default();
        let asked = self.check_of(ends).and_then(|check| {
            let check = self.suite.fitted(self.provisioner, check, false)?;
            bisection.command = check.bisect_command(symptom, &self.hosting.placement);
            Question::new(&self.suite.file, &check.request(symptom), check.between, |warning| {
                context.warn(warning)
            })
        });
        let concluded = match asked {
            // The matrix may have lost the symptom's test since it was seen.
            Err(Error::Input(why)) => Err(why),
            question => self.conclude(ends, &question?)?,
        };
        let conclusion;
        (conclusion, bisection.folder) = match concluded {
            Ok(concluded) => concluded,
            Err(why) => return Ok(Search::refused(why, bisection)),
        };
        bisection.account = report::bisection::account(&conclusion);
        let mut search = Search::of(&conclusion, !self.has_time(), bisection);
        // A search among builds knows them only by their names.
        for revision in search.culprits.iter_mut().flat_map(|it| [&mut it.revision, &mut it.parent]) {
            if let Some(end) = ends.into_iter().find(|end| end.name == revision.commit) {
                revision.clone_from(end);
            }
        }
        Ok(search)
    }

    fn has_time(&self) -> bool {
        !self.left.0.is_zero()
    }

    fn find_again(&mut self, culprit: &Revision, tip: &Revision) -> Result<Option<Revision>> {
        self.source.find_again(culprit, tip)
    }

    fn is_behind(&mut self, tip: &Revision, pin: &Revision) -> Result<bool> {
        self.source.is_behind(tip, pin)
    }

    fn is_undone(&mut self, culprit: &Revision, tip: &Revision) -> Result<bool> {
        self.source.is_undone(culprit, tip)
    }

    fn keep(&mut self, state: &State) -> Result<()> {
        self.source.hold(self.history, &Vec::from_iter(state.revisions().chain(&self.also_needed)))?;
        self.history.add(HistoryEntry::State(Box::new(state.clone())))
    }
}
