//! Lines up compared cells test by test, and has each row judged.

use super::summary::{CellSummary, Point, Series, Summary};
use crate::matrix::Plan;
use crate::metric::{Better, Metric};
use crate::stats::median;
use crate::stats::verdict::{NOMINEE_RIVALS, Row, Thresholds, Verdict, judge};
use std::collections::{BTreeMap, HashMap};

/// A cell and its baseline.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// Places in the plans' cells: the cell's, and then the baseline's.
    pub indexes: [usize; 2],
    pub ids: [&'a str; 2],
    pub cell: &'a CellSummary,
    pub baseline: &'a CellSummary,
}

pub fn pairs_within<'a, S>(plan: &'a Plan<S>, summary: &'a Summary) -> Vec<Pair<'a>> {
    plan.pairs()
        .map(|(comparison, baseline)| Pair::of((plan, summary, comparison.cell), (plan, summary, baseline)))
        .collect()
}

/// Each cell of the later run against the earlier run's cell with the same id.
pub fn pairs_across<'a, S>(
    earlier: (&'a Plan<S>, &'a Summary),
    later: (&'a Plan<S>, &'a Summary),
) -> Vec<Pair<'a>> {
    let twins: HashMap<&str, usize> = earlier.0.cells.iter().map(|cell| cell.id.as_str()).zip(0..).collect();
    let cells = later.0.cells.iter().enumerate();
    cells
        .filter_map(|(index, cell)| {
            Some(Pair::of((later.0, later.1, index), (earlier.0, earlier.1, *twins.get(cell.id.as_str())?)))
        })
        .collect()
}

impl<'a> Pair<'a> {
    fn of<S>(cell: (&'a Plan<S>, &'a Summary, usize), baseline: (&'a Plan<S>, &'a Summary, usize)) -> Self {
        let ids = [cell, baseline].map(|(plan, _, index)| plan.cells[index].id.as_str());
        Self {
            indexes: [cell.2, baseline.2],
            ids,
            cell: &cell.1.cells[cell.2],
            baseline: &baseline.1.cells[baseline.2],
        }
    }

    pub fn has_failed(&self) -> bool {
        self.cell.failure.is_some() || self.baseline.failure.is_some()
    }
}

/// One judged test of one comparison.
pub struct Finding<'a> {
    pub pair: Pair<'a>,
    pub workload: &'a str,
    pub test: &'a str,
    pub metric: Metric,
    /// The cell's and the baseline's samples at each size.
    pub sizes: Vec<(Point, &'a Series, &'a Series)>,
    pub verdict: Verdict,
    /// The one size that the verdict is about, if it is not about all.
    pub at: Option<Point>,
    better: Better,
    /// For each round, the log ratio that the verdict rests on. Positive is worse.
    d: Vec<f64>,
    thresholds: Thresholds,
    /// How many findings were judged together with it.
    rows: usize,
}

impl Finding<'_> {
    fn as_change(&self, d: f64) -> f64 {
        self.oriented(d).exp_m1()
    }

    /// Turns a log ratio into one in which positive is worse, or back.
    fn oriented(&self, log_ratio: f64) -> f64 {
        match self.better {
            Better::Lower => log_ratio,
            Better::Higher => -log_ratio,
        }
    }

    fn row(&self, last_round: u32) -> Row {
        let worsening = |(_, cell, baseline): &(Point, &Series, &Series)| -> BTreeMap<u32, f64> {
            let ratios = cell.log_ratios(baseline, &self.metric);
            ratios.range(..=last_round).map(|(round, ratio)| (*round, self.oriented(*ratio))).collect()
        };
        Row(self.sizes.iter().map(worsening).collect())
    }

    /// Cell ÷ baseline − 1.
    pub fn change(&self) -> Option<f64> {
        median(self.d.iter().copied()).map(|d| self.as_change(d))
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        let [one, other] = self.thresholds.interval(&self.d)?.map(|d| self.as_change(d));
        Some([one.min(other), one.max(other)])
    }

    pub fn rounds(&self) -> usize {
        self.d.len()
    }

    /// Whether another round could help to decide it.
    pub fn wants_more(&self) -> bool {
        self.verdict == Verdict::Undecided && !self.d.is_empty() && !self.pair.has_failed()
    }

    pub fn rounds_wanted(&self) -> Option<usize> {
        let for_one_size = || self.at.map(|_| self.thresholds.fewest_rounds(NOMINEE_RIVALS / 2) as usize);
        self.wants_more()
            .then(|| for_one_size().or_else(|| self.thresholds.rounds_wanted(&self.d, self.rows)))?
    }
}

/// Judges every row on the rounds up to `last_round`. `plan` says which tests are judged, and how.
pub fn findings<'a, S>(plan: &Plan<S>, pairs: &[Pair<'a>], last_round: u32) -> Vec<Finding<'a>> {
    let mut findings: Vec<Finding> = pairs.iter().flat_map(|pair| unjudged(plan, *pair)).collect();
    let rows: Vec<Row> = findings.iter().map(|finding| finding.row(last_round)).collect();
    for (finding, judgement) in findings.iter_mut().zip(judge(&rows, plan.thresholds)) {
        finding.verdict = judgement.verdict;
        finding.at = judgement.size.map(|size| finding.sizes[size].0);
        finding.d = judgement.d;
        finding.rows = rows.len();
    }
    findings
}

/// A finding with no verdict yet for each judged metric of each test that both cells have.
fn unjudged<'a, S>(plan: &Plan<S>, pair: Pair<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    let shared =
        pair.cell.workloads.iter().filter_map(|ours| Some((ours, pair.baseline.workload(&ours.name)?)));
    for (ours, theirs) in shared.filter(|(ours, theirs)| ours.headline == theirs.headline) {
        for (test, points) in ours.tests.iter().filter(|(test, _)| plan.judges(&ours.name, test)) {
            let paired = points.iter().filter_map(|(point, series)| {
                Some((*point, series, theirs.get(test, theirs.counterpart(ours, *point))?))
            });
            let sizes: Vec<(Point, &Series, &Series)> = paired.collect();
            if sizes.is_empty() {
                continue;
            }
            findings.extend(ours.headline.judged().into_iter().map(|metric| Finding {
                pair,
                workload: &ours.name,
                test,
                metric,
                sizes: sizes.clone(),
                verdict: Verdict::Undecided,
                at: None,
                better: ours.headline.better,
                d: Vec::new(),
                thresholds: plan.thresholds,
                rows: 0,
            }));
        }
    }
    findings
}
