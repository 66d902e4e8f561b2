//! A run's trials, boiled down to what tables and verdicts need.

use crate::error::Result;
use crate::metric::{Headline, Metric};
use crate::record::{CardRecord, Failure, KernelWarning, MountRecord, Sample, Status, Trial};
use crate::stats::{median, quartiles, trimmed_mean};
use crate::units::Bytes;
use std::collections::{BTreeMap, BTreeSet};

/// The share of a round's turns, in percent, that is left out at each end of their ratios.
const TRIMMED_TURNS: usize = 22;

/// File size and record size.
pub type Point = (Option<Bytes>, Option<Bytes>);

/// Values by round and turn.
type ByTurn = BTreeMap<(u32, u32), f64>;

pub struct Summary {
    pub cells: Vec<CellSummary>,
}

#[derive(Default)]
pub struct CellSummary {
    /// By round: the batch that the trial was in.
    pub batches: BTreeMap<u32, u32>,
    /// How long its latest trial would take again.
    pub round_seconds: f64,
    /// The folder of its first trial's logs.
    pub logs: Option<String>,
    /// A doubt about an imported table.
    pub caveat: Option<String>,
    pub mount: Option<MountRecord>,
    /// Real cards, by node.
    pub cards: BTreeMap<String, Vec<CardRecord>>,
    pub workloads: Vec<WorkloadSummary>,
    /// With the folder of the trial's logs.
    pub failure: Option<(Failure, String)>,
    pub warnings: Vec<(KernelWarning, String)>,
}

#[derive(Default)]
pub struct WorkloadSummary {
    pub name: String,
    pub headline: Headline,
    /// In the order first run.
    pub tests: Vec<(String, BTreeMap<Point, Series>)>,
}

/// All the samples of one test at one point.
#[derive(Default)]
pub struct Series {
    /// For each metric that is judged, the headline first: the samples that count.
    judged: Vec<(Metric, ByTurn)>,
    pub worst: Status,
    /// Why the first of the worst is so.
    pub note: String,
    pub rejected: usize,
    /// Each metric's sum over the samples that count, and how many had it.
    sums: BTreeMap<Metric, (f64, u32)>,
    /// Of the first sample that counts.
    pub seconds: BTreeMap<Metric, Vec<f64>>,
}

impl Summary {
    /// Of a plan with so many cells. The trials are taken one at a time, since a long run's need not fit in memory.
    pub fn of(cells: usize, trials: impl IntoIterator<Item = Result<Trial>>) -> Result<Self> {
        let mut summary = Self::empty(cells);
        for trial in trials {
            summary.add(trial?);
        }
        Ok(summary)
    }

    pub fn empty(cells: usize) -> Self {
        Self { cells: (0..cells).map(|_| CellSummary::default()).collect() }
    }

    pub fn add(&mut self, trial: Trial) {
        self.cells[trial.cell].add(trial);
    }

    /// Whether a cell failed or a sample is invalid.
    pub fn has_faults(&self) -> bool {
        self.cells.iter().any(CellSummary::has_faults)
    }
}

/// The item for which `is` holds, added at the end if there is none.
fn find_or_add<T>(items: &mut Vec<T>, is: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = items.iter().position(is).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[index]
}

impl CellSummary {
    fn add(&mut self, trial: Trial) {
        self.batches.insert(trial.round, trial.batch);
        self.round_seconds = trial.repeat_seconds;
        self.logs.get_or_insert_with(|| trial.logs.clone());
        self.caveat = trial.caveat;
        self.cards.extend(trial.cards);
        self.mount = self.mount.take().or(trial.mount);
        self.failure = self.failure.take().or(trial.failure.map(|failure| (failure, trial.logs.clone())));
        for warning in trial.warnings {
            let same = |(known, _): &(KernelWarning, String)| {
                known.node == warning.node && known.report.title() == warning.report.title()
            };
            if !self.warnings.iter().any(same) {
                self.warnings.push((warning, trial.logs.clone()));
            }
        }
        for sample in trial.samples {
            let new = || WorkloadSummary {
                name: sample.workload.clone(),
                headline: sample.headline(),
                ..WorkloadSummary::default()
            };
            let workload = find_or_add(&mut self.workloads, |workload| workload.name == sample.workload, new);
            let (_, points) = find_or_add(
                &mut workload.tests,
                |(test, _)| *test == sample.test,
                || (sample.test.clone(), BTreeMap::new()),
            );
            points.entry((sample.size, sample.record)).or_default().add(trial.round, sample);
        }
    }

    fn has_faults(&self) -> bool {
        let mut all_series = self.workloads.iter().flat_map(WorkloadSummary::series);
        self.failure.as_ref().is_some_and(|(failure, _)| failure.is_fault())
            || all_series.any(|(.., series)| series.worst == Status::Invalid)
    }

    pub fn workload(&self, name: &str) -> Option<&WorkloadSummary> {
        self.workloads.iter().find(|workload| workload.name == name)
    }

    /// Whether in every round that both had, the two were booted together.
    pub fn took_turns_with(&self, other: &Self) -> bool {
        self.batches
            .iter()
            .all(|(round, batch)| other.batches.get(round).is_none_or(|theirs| theirs == batch))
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
    /// size or their one file size, that is what is being compared.
    pub fn counterpart(&self, other: &Self, (size, record): Point) -> Point {
        let sole = |of: fn(&Point) -> Option<Bytes>, theirs: Option<Bytes>| {
            let [ours, others] = [self, other]
                .map(|side| side.series().map(|(_, point, _)| of(&point)).collect::<BTreeSet<_>>());
            if ours.len() == 1 && others.len() == 1 { ours.into_iter().next().flatten() } else { theirs }
        };
        (sole(|point| point.0, size), sole(|point| point.1, record))
    }
}

impl Series {
    fn add(&mut self, round: u32, sample: Sample) {
        let judged = sample.headline().judged();
        if sample.status.counts() && judged.iter().all(|metric| sample.metrics.contains_key(metric)) {
            if self.judged.is_empty() {
                self.seconds = sample.seconds;
            }
            for metric in judged {
                let new = || (metric.clone(), ByTurn::new());
                let (_, values) = find_or_add(&mut self.judged, |(known, _)| *known == metric, new);
                values.insert((round, sample.turn), sample.metrics[&metric]);
            }
            for (metric, value) in sample.metrics {
                let (sum, count) = self.sums.entry(metric).or_default();
                (*sum, *count) = (*sum + value, *count + 1);
            }
        } else {
            self.rejected += 1;
        }
        if sample.status > self.worst {
            (self.worst, self.note) = (sample.status, sample.note);
        }
    }

    pub fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.sums.keys()
    }

    /// An operation that a side does not list was not called, as long as that side counts calls at all.
    pub fn mean_of(&self, metric: &Metric) -> Option<f64> {
        let own = self.sums.get(metric);
        let (sum, count) = match metric.listed_with() {
            Some(always_listed) => (own.map_or(0.0, |(sum, _)| *sum), self.sums.get(&always_listed)?.1),
            None => *own?,
        };
        Some(sum / f64::from(count))
    }

    fn headlines(&self) -> impl Iterator<Item = f64> {
        self.judged.iter().take(1).flat_map(|(_, values)| values.values().copied())
    }

    pub fn median(&self) -> Option<f64> {
        median(self.headlines())
    }

    pub fn quartiles(&self) -> Option<[f64; 3]> {
        quartiles(self.headlines())
    }

    fn values(&self, metric: &Metric) -> Option<&ByTurn> {
        self.judged.iter().find(|(known, _)| known == metric).map(|(_, values)| values)
    }

    /// For each round, ln(this ÷ baseline): a trimmed mean over the turns in which both samples count.
    pub fn log_ratios(&self, baseline: &Self, metric: &Metric) -> BTreeMap<u32, f64> {
        let Some((ours, theirs)) = self.values(metric).zip(baseline.values(metric)) else {
            return BTreeMap::new();
        };
        let mut rounds: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
        for (key, value) in ours {
            rounds.entry(key.0).or_default().extend(theirs.get(key).map(|base| (value / base).ln()));
        }
        rounds
            .into_iter()
            .filter_map(|(round, turns)| Some((round, trimmed_mean(turns, TRIMMED_TURNS)?)))
            .collect()
    }

    /// Of the headline.
    pub fn ratio(&self, baseline: &Self) -> Option<f64> {
        median(self.log_ratios(baseline, &self.judged.first()?.0).into_values()).map(f64::exp)
    }
}
