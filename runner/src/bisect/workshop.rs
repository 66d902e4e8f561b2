//! The real bench: builds kernels and boots them, one after the other, unless the journal has the answer.

use super::lineup::Lineup;
use super::probe::{Bench, Halt, News, Setup};
use super::question::Question;
use super::signal::Scope;
use crate::provision::cache::Cache;
use crate::engine::{self, Round};
use kmatrix_core::error::{Error, Result};
use crate::event::Event;
use crate::provision::kernel;
use crate::vm::Hosting;
use kmatrix_core::matrix::{Cell, Comparison, KernelSpec, Plan};
use kmatrix_core::stats::median;
use crate::store::bisection::{Header, Journal, Record};
use crate::store::{self, FailureKind, Invocation, Limits, Trial};
use kmatrix_core::text::counted;
use crate::trial::Lab;
use kmatrix_core::units::Span;
use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

/// How often in a row QEMU may break before the host is given up.
const HOST_TRIES: u32 = 3;
/// About what a confirmation takes.
const CONFIRMING_ROUNDS: f64 = 7.0;

pub struct Workshop<'a> {
    pub header: Header,
    pub journal: Journal,
    lineup: &'a Lineup,
    lab: Lab<'a>,
    /// By kernel: its key, or why there is none.
    built: BTreeMap<String, Result<String, String>>,
    /// The journal's rounds that the search has yet to ask for.
    pending: BTreeMap<(Vec<String>, Scope), VecDeque<Vec<Trial>>>,
    pub build_seconds: Vec<f64>,
    pub round_seconds: Vec<f64>,
    /// Said when there is next real work to do, so that a resumed search does not tell its whole past.
    news: Vec<String>,
    deadline: Option<Instant>,
}

fn is_sound(trial: &Trial) -> bool {
    trial.failure.is_none() && trial.samples.iter().all(|sample| sample.status.counts())
}

impl<'a> Workshop<'a> {
    /// Begins a bisection in `folder`, or takes up the one that is there.
    pub fn open(
        cache: &'a Cache,
        question: &Question,
        lineup: &'a Lineup,
        folder: &Path,
        Hosting { accel, placement }: &Hosting,
        budget: Option<Span>,
    ) -> Result<Self> {
        let earlier = Journal::header_in(folder)?;
        let accel = earlier.as_ref().map_or(Ok(*accel), |header| engine::same_accel(&header.host, *accel))?;
        let placement = earlier
            .as_ref()
            .map_or(Ok(placement), |header| engine::same_placement(&header.host, placement))?;
        let tag = earlier.as_ref().map_or_else(engine::new_tag, |header| header.tag.clone());
        let lab = Lab::new(
            cache,
            engine::hypervisor(&question.plan, accel, placement)?,
            &question.plan,
            tag.clone(),
            false,
        )?;
        earlier.iter().try_for_each(|header| engine::check_unchanged(&lab, &header.host, &header.inputs))?;
        let header = earlier.unwrap_or_else(|| Header {
            format: store::FORMAT,
            question: question.clone(),
            host: engine::host::facts(&lab.hypervisor, Some(&question.plan)),
            inputs: lab.inputs(),
            tag,
            invocation: Invocation::now(
                Limits { rounds: question.plan.rounds, budget },
                engine::host::load(),
            ),
        });
        let (journal, records) = Journal::open(folder, &header)?;
        let (built, pending, build_seconds, round_seconds, news) = Default::default();
        let deadline = budget.and_then(|budget| Instant::now().checked_add(budget.0));
        let mut workshop = Self {
            header,
            journal,
            lineup,
            lab,
            built,
            pending,
            build_seconds,
            round_seconds,
            news,
            deadline,
        };
        let mut rounds: Vec<(Vec<String>, Scope, Vec<Trial>)> = Vec::new();
        for record in records {
            workshop.tally(&record);
            match record {
                Record::Round { cells, scope, trials } => rounds.push((cells, scope, trials)),
                Record::Broke => rounds.truncate(
                    rounds
                        .iter()
                        .rposition(|(.., trials)| trials.iter().all(is_sound))
                        .map_or(0, |last| last + 1),
                ),
                _ => {}
            }
        }
        rounds.into_iter().for_each(|(cells, scope, trials)| {
            workshop.pending.entry((cells, scope)).or_default().push_back(trials)
        });
        // A journal must not answer for patches or configs that have been edited since.
        let ends = [Some(lineup.graph.good), Some(lineup.graph.bad), None];
        for (name, spec) in ends.map(|end| workshop.kernels([end; 2])).into_iter().flatten().flatten() {
            if workshop.built.contains_key(&name) {
                workshop.fetch(&name, &spec)?;
            }
        }
        Ok(workshop)
    }

    fn tally(&mut self, record: &Record) {
        let (kernel, result, seconds) = match record {
            Record::Built { kernel, key, seconds } => (kernel, Ok(key.clone()), seconds),
            Record::Unbuildable { kernel, why, seconds } => (kernel, Err(why.clone()), seconds),
            Record::Round { trials, .. } => {
                return self.round_seconds.push(trials.iter().map(|trial| trial.seconds).sum());
            }
            Record::Broke | Record::Answered { .. } => return,
        };
        self.built.insert(kernel.clone(), result);
        self.build_seconds.push(*seconds);
    }

    fn record(&mut self, record: &Record) -> Result<()> {
        self.tally(record);
        self.journal.add(record)
    }

    /// Each guest's kernel, with its name in the journal.
    fn kernels(&self, setup: Setup) -> Result<Vec<(String, KernelSpec)>> {
        let Question { plan, between, .. } = &self.header.question;
        let each = plan.cells[0].settings.guests().zip(setup).zip(["client", "server"]);
        each.map(|((guest, revision), side)| match revision {
            Some(revision) => {
                let spec = self.lineup.kernel(between, revision, &guest.kernel, &self.journal.folder)?;
                Ok((
                    format!("{side} {}", self.lineup.revisions[revision].id),
                    if guest.appliance.is_some() { spec.for_kexec() } else { spec },
                ))
            }
            None => Ok((format!("{side} of the matrix"), guest.kernel.clone())),
        })
        .collect()
    }

    /// Gets a kernel, and makes sure that it is the one that was measured under this name before.
    fn fetch(&mut self, name: &str, spec: &KernelSpec) -> Result<String> {
        let kernel = kernel::resolve(self.lab.cache, spec, false)?;
        let key = kernel.identity.key.clone();
        if self.built.get(name).is_some_and(|known| known.as_ref() != Ok(&key)) {
            let what = "its source, patches, config or compiler";
            return Err(Error::Input(format!(
                "the kernel `{}` is not what it was earlier in the bisection; put back {what}, or start anew",
                spec.name
            )));
        }
        self.lab.kernels.insert(spec.clone(), kernel);
        Ok(key)
    }

    fn begin_work(&mut self) -> Result<(), Halt> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Halt::Undecided("the budget is used; --resume goes on".into()));
        }
        self.news.drain(..).for_each(|text| (self.lab.cache.events)(Event::Note(text)));
        Ok(())
    }

    fn run_round(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>> {
        let model = self.header.question.plan.clone();
        let mut cells: Vec<Cell> = Vec::new();
        for setup in setups {
            let (mut settings, kernels) = (model.cells[0].settings.clone(), self.kernels(*setup)?);
            for (guest, (name, spec)) in settings.guests_mut().zip(&kernels) {
                if !self.lab.kernels.contains_key(spec) {
                    self.fetch(name, spec)?;
                }
                guest.kernel = spec.clone();
            }
            let id = kernels.iter().map(|(_, spec)| spec.name.as_str()).collect::<Vec<_>>().join("/");
            cells.push(Cell { id, values: Vec::new(), settings });
        }
        let comparisons = (1..cells.len())
            .map(|cell| Comparison { axis: String::new(), cell, baseline: Some(0) })
            .collect();
        let plan = Plan { cells, comparisons, ..model };
        let tests = if scope.tests.is_empty() { plan.judged_tests(0) } else { scope.tests.clone() };
        let round = Round {
            number: u32::try_from(self.round_seconds.len() + 1).unwrap_or(u32::MAX),
            tests: (0..setups.len()).map(|cell| (cell, tests.clone())).collect(),
            point: scope.point,
            last_batch: 0,
        };
        let mut why = String::new();
        for _ in 0..HOST_TRIES {
            let mut trials = Vec::new();
            engine::run_round(&self.lab, &plan, &round, &self.journal.folder, &mut |batch| {
                trials.extend(batch);
                Ok(())
            })?;
            trials.sort_by_key(|trial| trial.cell);
            let of_host = |trial: &Trial| {
                let failure = trial.failure.as_ref().filter(|failure| {
                    matches!(failure.kind, FailureKind::Machine | FailureKind::NoMachine)
                })?;
                Some(failure.describe(&self.journal.folder.join(&trial.logs)))
            };
            match trials.iter().find_map(of_host) {
                None => return Ok(trials),
                Some(broken) => why = broken,
            }
        }
        Err(Error::Host(format!("{HOST_TRIES} times in a row, {why}")))
    }

    fn time_for(&self, left: usize) -> Option<Span> {
        let (build, round) = (
            median(self.build_seconds.iter().copied().filter(|seconds| *seconds > 1.0)),
            median(self.round_seconds.iter().copied())?,
        );
        let rounds_a_step = if self.header.question.aim.metric.as_deref().is_some_and(super::signal::is_count)
        {
            1.0
        } else {
            3.0
        };
        let seconds =
            (left as f64).log2() * (build.unwrap_or(0.0) + rounds_a_step * round) + CONFIRMING_ROUNDS * round;
        Duration::try_from_secs_f64(seconds).ok().map(Span::about)
    }
}

impl Bench for Workshop<'_> {
    fn build(&mut self, setup: Setup) -> Result<Result<(), String>, Halt> {
        let ends = [self.lineup.graph.good, self.lineup.graph.bad];
        for (side, (name, spec)) in self.kernels(setup)?.into_iter().enumerate() {
            if !self.built.contains_key(&name) {
                self.begin_work()?;
                let start = Instant::now();
                let (result, seconds) = (self.fetch(&name, &spec), start.elapsed().as_secs_f64());
                let record = match (result, setup[side]) {
                    (Ok(key), _) => Record::Built { kernel: name.clone(), key, seconds },
                    // It is not written down, so that the user can mend it and go on.
                    (Err(Error::Input(why)), Some(revision)) if ends.contains(&revision) => {
                        return Ok(Err(why));
                    }
                    (Err(Error::Input(why)), Some(_)) => {
                        Record::Unbuildable { kernel: name.clone(), why, seconds }
                    }
                    (Err(error), _) => return Err(error.into()),
                };
                // A patch file that was edited or lost meanwhile is no fault of this revision's.
                if setup[side].is_some_and(|revision| !ends.contains(&revision)) {
                    for end in ends {
                        let (name, spec) = self.kernels([Some(end); 2])?.swap_remove(side);
                        self.fetch(&name, &spec)?;
                    }
                }
                self.record(&record)?;
            }
            if let Some(Err(why)) = self.built.get(&name) {
                return Ok(Err(why.clone()));
            }
        }
        Ok(Ok(()))
    }

    fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt> {
        let cell = |setup: &Setup| {
            Ok(self.kernels(*setup)?.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(", "))
        };
        let cells: Vec<String> = setups.iter().map(cell).collect::<Result<_>>()?;
        let mut trials =
            match self.pending.get_mut(&(cells.clone(), scope.clone())).and_then(VecDeque::pop_front) {
                Some(trials) => {
                    self.news.clear();
                    trials
                }
                None => {
                    self.begin_work()?;
                    let trials = self.run_round(setups, scope)?;
                    self.record(&Record::Round { cells, scope: scope.clone(), trials: trials.clone() })?;
                    trials
                }
            };
        trials.iter_mut().for_each(|trial| {
            trial.logs = self.journal.folder.join(&trial.logs).to_string_lossy().into_owned()
        });
        Ok(trials)
    }

    fn tell(&mut self, news: News) {
        let name = |revision: usize| self.lineup.name(&self.header.question.between, revision);
        self.news.push(match news {
            News::Following(signal, d) if signal.metric().is_some() => {
                format!("the endpoints differ in {signal}, by about {:+.0} %", signal.as_change(d) * 100.0)
            }
            News::Following(signal, _) => format!("the endpoints differ in {signal}"),
            News::Searching(side) => format!("searching {}", side.phrase()),
            News::Probing { revision, left } => {
                let time = self.time_for(left).map(|time| format!(", about {time}")).unwrap_or_default();
                format!(
                    "{} left{time}; trying {} ({})",
                    counted(left, "candidate"),
                    name(revision),
                    self.lineup.revisions[revision].subject
                )
            }
            News::Confirming { revision, against } => {
                format!("confirming {} against {}", name(revision), name(against))
            }
            News::Skipping { revision, why } => format!("stepping around {}: {why}", name(revision)),
            News::LookingOn => "that explains only a part of the change; looking for the rest".into(),
        });
    }
}
