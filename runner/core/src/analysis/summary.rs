//! A run's trials, boiled down to what tables and verdicts need.

pub use crate::record::Point;

use super::cases::{StoredRun, SuiteSummary};
use super::crowding::Crowding;
use super::incidents::SeenIncident;
use super::series::Series;
use crate::metric::{Headline, Metric};
use crate::read_back;
use crate::record::{CardRecord, Failure, Header, MountRecord, ReadBack, ReadBacks, Trial};
use crate::units::Bytes;
use std::collections::{BTreeMap, BTreeSet};

pub struct Summary {
    pub cells: Vec<CellSummary>,
    /// Those that get verdicts in place of each test's own figure.
    metrics: Vec<Metric>,
}

/// What is kept of a trial besides its samples.
#[derive(Debug, Clone)]
pub struct Boot {
    /// The folder of its logs.
    pub logs: String,
    batch: u32,
    resumes: u32,
    /// Whether the host, and not the kernel, cut it short.
    pub is_lost: bool,
}

#[derive(Default)]
pub struct CellSummary {
    /// By round.
    pub boots: BTreeMap<u32, Boot>,
    /// The rounds that were stored more than once. Only the first line of each counts.
    pub repeated_rounds: BTreeSet<u32>,
    /// How long its latest trial would take again.
    pub round_seconds: f64,
    /// The folder of its first trial's logs.
    pub logs: Option<String>,
    /// A doubt about an imported table.
    pub caveat: Option<String>,
    pub remarks: Vec<String>,
    pub settings: ReadBacks,
    pub mount: Option<MountRecord>,
    /// Of ciphers and RDMA, by node.
    pub drivers: BTreeMap<String, Vec<String>>,
    /// Real cards, by node.
    pub cards: BTreeMap<String, Vec<CardRecord>>,
    pub workloads: Vec<WorkloadSummary>,
    pub suites: Vec<SuiteSummary>,
    /// With the folder of the trial's logs.
    pub failure: Option<(Failure, String)>,
    pub incidents: Vec<SeenIncident>,
    pub crowding: Option<Crowding>,
    is_imported: bool,
}

#[derive(Default)]
pub struct WorkloadSummary {
    pub name: String,
    pub headline: Headline,
    /// In the order first run.
    pub tests: Vec<(String, BTreeMap<Point, Series>)>,
    /// Those in which each test ran.
    rounds: BTreeMap<String, BTreeSet<u32>>,
    is_imported: bool,
}

impl Summary {
    /// Of a run before its first trial, for judging these metrics. Trials are added one at a time, since a long
    /// run's need not fit in memory.
    pub fn for_run(header: &Header, metrics: &[Metric]) -> Self {
        let mut summary = Self::empty(header.plan.cells.len(), metrics);
        let cores = header.host.iter().chain(&header.merged).map(|host| host.cores).min();
        // The host's cores have no part in simulated time.
        let cores = cores.filter(|_| !header.plan.is_simulated());
        for (own, cell) in summary.cells.iter_mut().zip(&header.plan.cells) {
            own.crowding = cell.settings.as_ref().zip(cores).and_then(|(it, cores)| Crowding::of(it, cores));
            own.is_imported = header.host.is_none();
        }
        summary
    }

    pub fn empty(cells: usize, metrics: &[Metric]) -> Self {
        Self { cells: (0..cells).map(|_| CellSummary::default()).collect(), metrics: metrics.to_vec() }
    }

    pub fn add(&mut self, trial: Trial) {
        self.cells[trial.cell].add(trial, &self.metrics);
    }

    /// The number of the last round that was begun.
    pub fn rounds(&self) -> u32 {
        self.cells.iter().filter_map(|cell| cell.boots.keys().next_back()).max().copied().unwrap_or(0)
    }
}

/// The item for which `is` holds, added at the end if there is none.
pub(super) fn find_or_add<T>(items: &mut Vec<T>, is: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = items.iter().position(is).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[index]
}

impl CellSummary {
    fn add(&mut self, trial: Trial, metrics: &[Metric]) {
        if self.boots.get(&trial.round).is_some_and(|earlier| !earlier.is_lost) {
            self.repeated_rounds.insert(trial.round);
            return;
        }
        SeenIncident::gather(&mut self.incidents, &trial);
        let is_lost = trial.failure.as_ref().is_some_and(Failure::is_host_failure);
        self.boots.insert(
            trial.round,
            Boot {
                logs: trial.logs.clone(),
                batch: trial.batch,
                resumes: trial.resumes.unwrap_or(0),
                is_lost,
            },
        );
        self.clear_host_failure();
        if trial.round != Trial::SWEEP {
            self.round_seconds = trial.repeat_seconds;
        }
        self.logs.get_or_insert_with(|| trial.logs.clone());
        self.caveat = trial.caveat.or(self.caveat.take());
        for remark in trial.remarks {
            if !self.remarks.contains(&remark) {
                self.remarks.push(remark);
            }
        }
        ReadBack::gather(&mut self.settings, trial.settings);
        self.cards.extend(trial.cards);
        self.drivers.extend(trial.drivers);
        if let Some((first, now)) = self.mount.as_ref().zip(trial.mount.as_ref()) {
            ReadBack::gather(&mut self.settings, read_back::changed_sizes(first, now));
        }
        self.mount = self.mount.take().or(trial.mount);
        self.failure = self.failure.take().or(trial.failure.map(|failure| (failure, trial.logs.clone())));
        for mut sample in trial.samples {
            if let Some(run) = sample.suite.take() {
                let new = || SuiteSummary { workload: sample.workload.clone(), runs: Vec::new() };
                let stored = StoredRun {
                    round: trial.round,
                    turn: sample.turn,
                    logs: format!("{}/{}", trial.logs, run.logs),
                    run: *run,
                };
                find_or_add(&mut self.suites, |suite| suite.workload == sample.workload, new)
                    .runs
                    .push(stored);
                continue;
            }
            let new = || WorkloadSummary {
                name: sample.workload.clone(),
                headline: sample.headline(),
                is_imported: self.is_imported,
                ..WorkloadSummary::default()
            };
            let workload = find_or_add(&mut self.workloads, |workload| workload.name == sample.workload, new);
            workload.rounds.entry(sample.test.clone()).or_default().insert(trial.round);
            let (_, points) = find_or_add(
                &mut workload.tests,
                |(test, _)| *test == sample.test,
                || (sample.test.clone(), BTreeMap::new()),
            );
            points.entry((sample.size, sample.record)).or_default().add(trial.round, sample, metrics);
        }
    }

    /// Forgets a failure that was the host's, since the cell is being tried again. Says whether there was one.
    pub fn clear_host_failure(&mut self) -> bool {
        self.failure.take_if(|(failure, _)| failure.is_host_failure()).is_some()
    }

    pub fn is_cut_short_by_the_host(&self) -> bool {
        self.failure.as_ref().is_some_and(|(failure, _)| failure.is_host_failure())
    }

    /// How many of its boots the host did not cut short.
    pub fn whole_boots(&self) -> usize {
        self.boots.values().filter(|boot| !boot.is_lost).count()
    }

    /// How many of its boots ran this test, to whatever end.
    pub fn boots_of(&self, workload: &str, test: &str) -> usize {
        self.workload(workload).and_then(|it| it.rounds.get(test)).map_or(0, BTreeSet::len)
            + self.suite(workload).map_or(0, SuiteSummary::rounds)
    }

    pub fn suite(&self, workload: &str) -> Option<&SuiteSummary> {
        self.suites.iter().find(|suite| suite.workload == workload)
    }

    /// Whether a sample of this test counts, or it is a suite and has given results.
    pub fn has_figure_of(&self, workload: &str, test: &str) -> bool {
        let mut all = self.workload(workload).into_iter().flat_map(WorkloadSummary::series);
        all.any(|(its, _, series)| its == test && series.has_figures()) || self.suite(workload).is_some()
    }

    pub fn incidents_in(&self, workload: &str, test: &str) -> impl Iterator<Item = &SeenIncident> {
        self.incidents.iter().filter(move |seen| seen.first.is_in(workload, test))
    }

    pub fn workload(&self, name: &str) -> Option<&WorkloadSummary> {
        self.workloads.iter().find(|workload| workload.name == name)
    }

    fn rounds_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (u32, &'a Boot, &'a Boot)> {
        self.boots.iter().filter_map(|(round, ours)| Some((*round, ours, other.boots.get(round)?)))
    }

    /// Whether in every round that both had, the two were booted together.
    pub fn took_turns_with(&self, other: &Self) -> bool {
        self.rounds_with(other).all(|(_, ours, theirs)| ours.batch == theirs.batch)
    }

    /// The first round of which one of the two was taken only after the run was resumed.
    pub fn first_broken_round(&self, other: &Self) -> Option<u32> {
        let is_broken =
            |ours: &Boot, theirs: &Boot| ours.batch != theirs.batch && ours.resumes != theirs.resumes;
        self.rounds_with(other).find(|(_, ours, theirs)| is_broken(ours, theirs)).map(|(round, ..)| round)
    }
}

impl WorkloadSummary {
    pub fn series(&self) -> impl Iterator<Item = (&str, Point, &Series)> {
        self.tests.iter().flat_map(|(test, points)| {
            points.iter().map(move |(point, series)| (test.as_str(), *point, series))
        })
    }

    pub fn points(&self) -> BTreeSet<Point> {
        self.series().map(|(_, point, _)| point).collect()
    }

    pub fn get(&self, test: &str, point: Point) -> Option<&Series> {
        self.tests.iter().find(|(name, _)| name == test)?.1.get(&point)
    }

    /// Our point that stands against `point` of `other`. Where the cells differ in their one record
    /// size or their one file size, that is what is being compared. An import has no matrix to say so, and its sizes must
    /// be equal where both are known.
    pub fn counterpart(&self, other: &Self, (size, record): Point) -> Point {
        let sole = |of: fn(&Point) -> Option<Bytes>, theirs: Option<Bytes>| {
            let [ours, others] = [self, other]
                .map(|side| side.series().map(|(_, point, _)| of(&point)).collect::<BTreeSet<_>>());
            let is_free =
                !(self.is_imported || other.is_imported) || ours.contains(&None) || theirs.is_none();
            if is_free && ours.len() == 1 && others.len() == 1 {
                ours.into_iter().next().flatten()
            } else {
                theirs
            }
        };
        (sole(|point| point.0, size), sole(|point| point.1, record))
    }
}
