//! Answers the search from the journal where it can. Otherwise it has the work done, and writes it down.

use super::kernels::{Kernels, RoleKernel, cell_name};
use super::machines::Machines;
use super::notes;
use crate::context::Context;
use crate::logging;
use crate::provision::Provisioner;
use crate::run::fixups::FixupTest;
use crate::store::bisection::{self as stored, Journal};
use crate::vm::Hosting;
use kmatrix_core::bisect::{Built, Candidates, Halt, Replay, SearchBackend, SearchProgress, Setup};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::Trial;
use kmatrix_core::record::bisection::{Question, Scope, SearchEntry, SearchHeader};
use kmatrix_core::role::Role;
use kmatrix_core::units::Span;
use std::path::Path;
use std::time::Instant;

pub struct JournaledBackend<'a> {
    context: &'a Context,
    header: SearchHeader,
    journal: Journal,
    replay: Replay,
    kernels: Kernels<'a>,
    machines: Machines,
    /// They wait until there is real work to do, so that a resumed search does not tell its whole past.
    held_notes: Vec<String>,
    deadline: Option<Instant>,
    /// Whether the deadline moves by the time that builds take.
    pub builds_are_free: bool,
}

impl<'a> JournaledBackend<'a> {
    /// Begins a bisection in `folder`, or takes up the one that is there.
    pub fn open(
        provisioner: &'a Provisioner,
        question: &'a Question,
        candidates: &'a Candidates,
        folder: &'a Path,
        hosting: &Hosting,
        budget: Option<Span>,
    ) -> Result<Self> {
        let (machines, header) = match stored::header_in(folder)? {
            Some(header) => (Machines::as_before(provisioner, &header, hosting)?, header),
            None => Machines::new(provisioner, question, hosting, budget)?,
        };
        let journal = Journal::open(folder, &header)?;
        logging::also_write_to(folder)?;
        let mut backend = Self {
            context: &provisioner.context,
            header,
            journal,
            replay: Replay::new(stored::entries_in(folder)?),
            kernels: Kernels { question, candidates, folder },
            machines,
            held_notes: Vec::new(),
            deadline: budget.and_then(|budget| Instant::now().checked_add(budget.0)),
            builds_are_free: false,
        };
        backend.check_journal_still_holds()?;
        Ok(backend)
    }

    pub fn header(&self) -> &SearchHeader {
        &self.header
    }

    pub fn kernels(&self) -> &Kernels<'a> {
        &self.kernels
    }

    /// What is left of the budget.
    pub fn time_left(&self) -> Option<Span> {
        self.deadline.map(|deadline| Span(deadline.saturating_duration_since(Instant::now())))
    }

    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    pub fn record(&mut self, entry: &SearchEntry) -> Result<()> {
        self.replay.add(entry);
        self.journal.add(entry)
    }

    fn ends(&self) -> [usize; 2] {
        self.kernels.candidates.graph.ends()
    }

    /// A journal must not answer for patches or configs that have been edited since.
    fn check_journal_still_holds(&mut self) -> Result<()> {
        let [good, bad] = self.ends();
        for revision in [Some(good), Some(bad), None] {
            for role in Role::ALL {
                // A role that is not searched may have a prebuilt kernel, of which there are no revisions.
                if let Ok(Some(kernel)) = self.kernels.of_role(role, revision)
                    && self.replay.build_of(&kernel.name_in_journal).is_some()
                {
                    self.provision(&kernel)?;
                }
            }
        }
        Ok(())
    }

    /// Gets a kernel and gives its key, provided that it is the one that was measured under its name before.
    fn provision(&mut self, kernel: &RoleKernel) -> Result<String> {
        let compiler = self.compiler_for(kernel)?;
        let known = self.replay.build_of(&kernel.name_in_journal);
        let guest = self.kernels.question.settings().guests().find(|(role, _)| *role == kernel.role);
        let check = match (known, guest) {
            (Some(Ok(key)), _) => FixupTest::Key(key),
            (_, guest) => FixupTest::Boot(guest.map(|(_, guest)| guest)),
        };
        let start = Instant::now();
        let added = match check {
            FixupTest::Key(key) if kernel.is_prebuilt() => {
                self.machines.add_again(&kernel.spec, key, self.replay.identities.get(key))
            }
            check => self.machines.add_kernel(&kernel.spec, compiler, check),
        };
        if self.builds_are_free {
            self.deadline = self.deadline.map(|deadline| deadline + start.elapsed());
        }
        let added = added?;
        let key = added.identity.key.clone();
        if known.is_some_and(|known| known.as_ref() != Ok(&key)) {
            let what = "its source, patches, config or compiler";
            return Err(Error::Input(format!(
                "the kernel `{}` is not what it was earlier in the bisection; put back {what}, or start anew",
                kernel.spec.name
            )));
        }
        added.config().iter().try_for_each(|config| self.journal.add_config(&key, config))?;
        Ok(key)
    }

    /// That of the good end, which may have needed an older one. With another, the change of compiler would be blamed.
    fn compiler_for(&mut self, kernel: &RoleKernel) -> Result<Option<String>> {
        let [good, _] = self.ends();
        let is_free = kernel.revision.is_none_or(|revision| revision == good && !kernel.is_second_build());
        if is_free || !self.kernels.are_built_alike() {
            return Ok(None);
        }
        let Some(of_good) = self.kernels.of_role(kernel.role, Some(good))? else { return Ok(None) };
        if self.machines.kernel(&of_good.spec).is_none() {
            self.provision(&of_good)?;
        }
        Ok(self.machines.kernel(&of_good.spec).and_then(|kernel| kernel.compiler.clone()))
    }

    fn begin_work(&mut self) -> Result<(), Halt> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Halt::Undecided("the budget is used; --resume goes on".into()));
        }
        self.held_notes.drain(..).for_each(|note| self.context.note(note));
        Ok(())
    }

    fn build_anew(&mut self, kernel: &RoleKernel) -> Result<Built, Halt> {
        self.begin_work()?;
        let start = Instant::now();
        let provisioned = self.provision(kernel);
        let (name, seconds) = (kernel.name_in_journal.clone(), start.elapsed().as_secs_f64());
        let is_end =
            kernel.revision.map(|revision| self.ends().contains(&revision) && !kernel.is_second_build());
        let (entry, built) = match (provisioned, is_end) {
            (Ok(key), _) => {
                let added = self.machines.kernel(&kernel.spec).filter(|_| !kernel.is_second_build());
                let note = added.and_then(|added| added.identity.note.clone());
                note.iter().for_each(|note| self.context.note(format!("{} {note}", kernel.spec.name)));
                let identity =
                    added.filter(|_| kernel.is_prebuilt()).map(|added| Box::new(added.identity.clone()));
                (SearchEntry::Built { kernel: name, key, seconds, note, identity }, Ok(()))
            }
            // An end's failure is not written down, so that the user can mend it and go on.
            (Err(Error::Input(why)), Some(true)) => return Ok(Err(why)),
            (Err(Error::Input(why)), Some(false)) => {
                (SearchEntry::Unbuildable { kernel: name, why: why.clone(), seconds }, Err(why))
            }
            (Err(error), _) => return Err(error.into()),
        };
        // A patch file that was edited or lost meanwhile is no fault of this revision's, and shows in the ends.
        if is_end == Some(false) {
            for end in self.ends() {
                if let Some(of_end) = self.kernels.of_role(kernel.role, Some(end))? {
                    self.provision(&of_end)?;
                }
            }
        }
        self.record(&entry)?;
        Ok(built)
    }

    fn boot_anew(&mut self, cells: &[Vec<RoleKernel>], scope: &Scope) -> Result<Vec<Trial>, Halt> {
        self.begin_work()?;
        for kernel in cells.iter().flatten() {
            if self.machines.kernel(&kernel.spec).is_none() {
                self.provision(kernel)?;
            }
        }
        let number = u32::try_from(self.replay.round_count() + 1).unwrap_or(u32::MAX);
        let Kernels { question, folder, .. } = self.kernels;
        Ok(self.machines.run_round(question, cells, scope, number, folder)?)
    }
}

impl SearchBackend for JournaledBackend<'_> {
    fn build(&mut self, setup: Setup) -> Result<Built, Halt> {
        let kernels = self.kernels.of(setup)?;
        if let Some(why) = Kernels::obstacle_to_second_builds(setup, &kernels) {
            return Ok(Err(why));
        }
        for kernel in kernels {
            let built = match self.replay.build_of(&kernel.name_in_journal) {
                Some(known) => known.clone().map(drop),
                None => self.build_anew(&kernel)?,
            };
            if built.is_err() {
                return Ok(built);
            }
        }
        Ok(Ok(()))
    }

    fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt> {
        let cells = setups.iter().map(|setup| self.kernels.of(*setup)).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = cells.iter().map(|kernels| cell_name(kernels)).collect();
        let trials = match self.replay.take_round(&names, scope) {
            Some(trials) => {
                self.held_notes.clear();
                trials
            }
            None => {
                let trials = self.boot_anew(&cells, scope)?;
                self.record(&SearchEntry::Round {
                    cells: names,
                    scope: scope.clone(),
                    trials: trials.clone(),
                })?;
                trials
            }
        };
        Ok(self.kernels.with_whole_paths(trials))
    }

    fn report(&mut self, progress: SearchProgress) {
        let time_for = |left| self.replay.time_for(left, &self.header.target());
        self.held_notes.push(notes::describe(progress, self.kernels.candidates, time_for));
    }
}
