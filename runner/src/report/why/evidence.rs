//! Reads the profiles and captures that an explanation is made from, as they are wanted.

use crate::store::{Run, profiles};
use kmatrix_core::analysis::{CellSummary, Point, Series, Subject};
use kmatrix_core::record::{Capture, Profile, Trial};
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::why::{Case, MOST_BOOTS, MOST_PAIRS, PairEvidence, boots_for, sole_difference};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;

/// So many profiles stay in memory, which serves all the tests of one pair.
const KEPT: usize = 2 * MOST_BOOTS;

pub struct Evidence<'a> {
    /// That of the cells, and that of their baselines.
    runs: [&'a Run; 2],
    profiles: RefCell<VecDeque<(PathBuf, Option<Profile>)>>,
    captures: [OnceCell<Vec<Trial>>; 2],
    /// A verdict does not rest on these files, so one that is damaged is only left out.
    problems: RefCell<BTreeSet<String>>,
}

impl<'a> Evidence<'a> {
    pub fn new(runs: [&'a Run; 2]) -> Self {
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

    fn profile(&self, logs: PathBuf, subject: &Subject) -> Option<Profile> {
        let mut kept = self.profiles.borrow_mut();
        let place = kept.iter().position(|(its, _)| *its == logs).unwrap_or_else(|| {
            kept.truncate(KEPT - 1);
            kept.push_front((logs.clone(), self.or_noted(profiles::read(&logs))));
            0
        });
        Some(kept[place].1.as_ref()?.of_test(subject.workload, subject.test))
    }

    /// Of a cell's first boots, which have the most tests.
    fn profiles(&self, run: usize, cell: &CellSummary, subject: &Subject, boots: usize) -> Vec<Profile> {
        let logs = cell.boots.range(1..).take(boots).map(|(_, boot)| self.runs[run].folder.join(&boot.logs));
        logs.filter_map(|logs| self.profile(logs, subject)).collect()
    }

    pub fn captures(&self, run: usize) -> &[Trial] {
        self.captures[run].get_or_init(|| self.or_noted(self.runs[run].captures()))
    }

    /// The latest that has a trace.
    fn capture(&self, run: usize, subject: &Subject) -> Option<Capture> {
        let trials = self.captures(run).iter().filter(|trial| trial.cell == subject.pair.indexes[run]);
        let samples = trials.flat_map(|trial| &trial.samples).filter(|sample| sample.status.counts());
        let ours =
            samples.filter(|sample| (&*sample.workload, &*sample.test) == (subject.workload, subject.test));
        ours.filter_map(|sample| sample.capture.as_deref())
            .rfind(|capture| !capture.latencies.is_empty())
            .cloned()
    }

    /// `subjects` are the rows that a verdict is about, at one size or at all.
    pub fn case(&self, subjects: &[&Subject<'a>], size: Option<Point>, verdict: Verdict) -> Case<'a> {
        let boots = boots_for(subjects.len().min(MOST_PAIRS));
        let pair = |subject: &&Subject<'a>| {
            let is_it = |(point, cell, baseline): &&(Point, &_, &_)| {
                size.is_none_or(|size| size == *point) && Series::ratio(cell, baseline).is_some()
            };
            let ((_, cell, baseline), pair) = (subject.sizes.iter().rfind(is_it)?, subject.pair);
            let settings = [1, 0]
                .map(|run: usize| self.runs[run].header.plan.cells[pair.indexes[run]].settings.as_ref());
            Some(PairEvidence {
                series: [baseline, cell],
                settings,
                // A name can stand for another kernel in another run.
                differs_only_in: pair
                    .step
                    .and(settings[0].zip(settings[1]))
                    .and_then(|both| sole_difference(both.into())),
                profiles: [(1, pair.baseline), (0, pair.cell)]
                    .map(|(run, cell)| self.profiles(run, cell, subject, boots)),
                captures: [1, 0].map(|run| self.capture(run, subject)),
            })
        };
        let Subject { workload, test, figure, .. } = subjects[0];
        let spread_out = subjects.iter().step_by(subjects.len().div_ceil(MOST_PAIRS));
        Case {
            workload,
            test,
            size,
            metric: figure.metric.clone(),
            verdict,
            pairs: spread_out.filter_map(pair).collect(),
        }
    }
}
