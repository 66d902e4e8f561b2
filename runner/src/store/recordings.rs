//! Reads the profiles and captures that an explanation is made from, as they are wanted.

use super::{Run, profiles};
use kmatrix_core::analysis::{Basis, CellSummary, Row, SizePair, Subject, Summary, WorkloadSummary};
use kmatrix_core::record::{Capture, Trial};
use kmatrix_core::stats::Paired;
use kmatrix_core::why::{
    ComparedTest, IndexedProfile, MOST_PAIRS, PairRecords, TimeSplit, boots_for, sole_difference,
};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

/// So many profiles stay in memory, at about a megabyte each. The questions of a check come back to the same few dozen.
const KEPT: usize = 128;

pub struct Recordings<'a> {
    runs: Paired<&'a Run>,
    profiles: RefCell<VecDeque<(PathBuf, Option<Rc<IndexedProfile>>)>>,
    captures: Paired<OnceCell<Vec<Trial>>>,
    /// A verdict does not rest on these files, so one that is damaged is only left out.
    problems: RefCell<BTreeSet<String>>,
}

impl<'a> Recordings<'a> {
    pub fn new(runs: Paired<&'a Run>) -> Self {
        Self {
            runs,
            profiles: RefCell::default(),
            captures: Default::default(),
            problems: RefCell::default(),
        }
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.borrow().iter().map(|problem| format!("{problem}.")).collect()
    }

    fn or_noted<T: Default>(&self, result: kmatrix_core::error::Result<T>) -> T {
        result.inspect_err(|error| self.problems.borrow_mut().extend([error.to_string()])).unwrap_or_default()
    }

    fn profile(&self, logs: PathBuf) -> Option<Rc<IndexedProfile>> {
        let mut kept = self.profiles.borrow_mut();
        let place = kept.iter().position(|(its, _)| its.as_os_str() == logs).unwrap_or_else(|| {
            kept.truncate(KEPT - 1);
            kept.push_front((logs.clone(), self.or_noted(profiles::read(&logs)).map(IndexedProfile::of)));
            0
        });
        kept[place].1.clone()
    }

    /// Of a cell's first boots, which have the most tests.
    fn profiles(&self, run: &Run, cell: &CellSummary, boots: usize) -> Vec<Rc<IndexedProfile>> {
        let logs = cell.boots.range(1..).take(boots).map(|(_, boot)| run.folder.join(&boot.logs));
        logs.filter_map(|logs| self.profile(logs)).collect()
    }

    pub fn captures(&self) -> Paired<&[Trial]> {
        let both = self.captures.as_ref().zip(self.runs);
        both.map(|(read, run)| read.get_or_init(|| self.or_noted(run.captures())).as_slice())
    }

    /// The latest that has a trace.
    fn capture(trials: &[Trial], cell: usize, test: (&str, &str)) -> Option<Capture> {
        let samples = trials.iter().filter(|trial| trial.cell == cell).flat_map(|trial| &trial.samples);
        let ours = samples.filter(|it| it.status.counts() && (&*it.workload, &*it.test) == test);
        ours.filter_map(|sample| sample.capture.as_deref())
            .rfind(|capture| !capture.latencies.is_empty())
            .cloned()
    }

    /// Of each judged test of a cell of the later run, at its largest size.
    pub fn times<'b>(&self, summary: &'b Summary, cell: usize) -> Vec<(&'b str, &'b str, TimeSplit)> {
        let plan = &self.runs.cell.header.plan;
        let (Some(settings), mut all) = (&plan.cells[cell].settings, Vec::new()) else { return Vec::new() };
        for WorkloadSummary { name, tests, .. } in &summary.cells[cell].workloads {
            for (test, sizes) in tests.iter().filter(|(test, _)| plan.judges(name, test)) {
                let capture = Self::capture(self.captures().cell, cell, (name, test));
                let split = sizes.values().rev().find_map(|it| TimeSplit::of(it, settings, capture.as_ref()));
                all.extend(split.map(|split| (name.as_str(), test.as_str(), split)));
            }
        }
        all
    }

    pub fn case(&self, basis: &Basis<'a, '_>) -> ComparedTest<'a> {
        let (size, boots) = (basis.size, boots_for(basis.rows.len().min(MOST_PAIRS)));
        let pair = |row: &&Row<'a>| {
            let subject = &row.subject;
            let is_it = |it: &&SizePair| {
                size.is_none_or(|size| size == it.point) && it.cell.ratio(it.baseline).is_some()
            };
            let (SizePair { cell, baseline, .. }, pair) = (subject.sizes.iter().rfind(is_it)?, subject.pair);
            let settings =
                self.runs.zip(pair.indexes).map(|(run, cell)| run.header.plan.cells[cell].settings.as_ref());
            let cells = self.runs.zip(Paired { baseline: pair.baseline, cell: pair.cell });
            let captures = self
                .captures()
                .zip(pair.indexes)
                .map(|(trials, cell)| Self::capture(trials, cell, (subject.workload, subject.test)));
            Some(PairRecords {
                series: [baseline, cell],
                settings: settings.before_and_after(),
                // A name can stand for another kernel in another run.
                differs_only_in: pair
                    .step
                    .and(settings.baseline.zip(settings.cell))
                    .and_then(|both| sole_difference(both.into())),
                profiles: cells.map(|(run, cell)| self.profiles(run, cell, boots)).before_and_after(),
                captures: captures.before_and_after(),
            })
        };
        let Subject { workload, test, figure, .. } = basis.subject();
        let spread_out = basis.rows.iter().step_by(basis.rows.len().div_ceil(MOST_PAIRS));
        let (metric, verdict) = (figure.metric.clone(), basis.estimate.verdict);
        ComparedTest { workload, test, size, metric, verdict, pairs: spread_out.filter_map(pair).collect() }
    }
}
