//! The one judge of a run: whether any cell is worse than its baseline, and in what.
//!
//! Figures, failures and the cases of suites all become [`Evidence`]. The evidence of a loss is a [`Symptom`], and the symptoms of one
//! cause are a [`Finding`]. The exit code, every report and `watch` read the [`Outcome`], and decide nothing more.

mod cases;
mod causes;
mod failures;
mod figures;
mod finding;
mod place;
mod reproducer;
#[cfg(test)]
mod tests;
mod upgrade;

pub use finding::{Finding, Shown, Symptom};
pub use upgrade::{Halfway, Upgrade};

use crate::analysis::cases::{JudgedCase, judge_cases};
use crate::analysis::{self, Basis, Pair, Ranking, Summary, Verdicts};
use crate::matrix::{Plan, Until};
use crate::metric::collector::kernel_work;
use crate::metric::{Metric, work};
use crate::record::FailureKind;
use crate::record::check::{Evidence, Standing, Topic};
use crate::stats::verdict::Verdict;
use crate::why::Explanation;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    /// There is a finding that is not accepted.
    Regression,
    /// Something broke that is not the fault of one cell alone.
    Failed,
    Undecided,
    Clear,
}

/// What is judged.
pub struct Judged<'a, 'b, S> {
    pub plan: &'a Plan<S>,
    pub summary: &'a Summary,
    pub pairs: Vec<Pair<'a>>,
    /// Whether a command brought the kernels, whose names are then no part of a finding's id.
    pub is_check: bool,
    /// The ids of the findings that the user has called intended.
    pub accepted: &'b BTreeSet<String>,
    /// Reads the profiles and captures behind a difference.
    pub explain: &'b dyn Fn(&Basis<'a, '_>) -> Explanation,
}

pub struct Outcome<'a> {
    pub status: RunStatus,
    /// The worst first, and those that are accepted last.
    pub findings: Vec<Finding<'a>>,
    /// Figures that are worse in a way that costs a user nothing.
    pub changes: Vec<Finding<'a>>,
    /// On every topic: the failures, and then the figures with the clearest loss first.
    pub evidence: Vec<Evidence>,
    /// The cells with a failure or an invalid sample that is no part of a finding.
    pub failed_cells: BTreeSet<usize>,
    /// Whether QEMU refused to start a guest.
    pub is_host_unable: bool,
    /// Those of the matrix's `metrics` that no test gave.
    pub missing_metrics: Vec<&'a Metric>,
    pub pairs: Vec<Pair<'a>>,
    pub verdicts: Verdicts<'a>,
    pub cases: Vec<JudgedCase<'a>>,
    /// Set in a check of both sides.
    pub upgrade: Option<Upgrade<'a>>,
    /// Set under `until: best`.
    pub ranking: Option<Ranking>,
}

impl<'a> Outcome<'a> {
    pub fn of<S>(mut run: Judged<'a, '_, S>) -> Self {
        let is_one_run = run.pairs.iter().all(|pair| pair.step.is_some());
        let mut verdicts = Verdicts::of(run.plan, &run.pairs, u32::MAX);
        let cases = judge_cases(run.plan, &run.pairs, u32::MAX);
        let (mut of_failures, mut failed_cells) = failures::judge(&run);
        of_failures.extend(cases::judge(&run, &cases));
        failed_cells.extend(cases::failed_cells(&run));
        let of_upgrade =
            (run.plan.asks_upgrade && is_one_run).then(|| upgrade::judge(&mut run, &mut verdicts));
        let of_figures = figures::judge(&run, &verdicts);
        let mut evidence = Vec::from_iter(of_failures.iter().map(|it| it.evidence.clone()));
        evidence.dedup_by(|next, kept| next.topic == kept.topic);
        evidence.extend(of_figures.iter().map(|it| it.evidence.clone()));

        let is_changed = |it: &Symptom| {
            it.answer().is_some_and(|at| verdicts.answers[at].judgement.verdict == Verdict::Changed)
        };
        let (changed, mut losses): (Vec<Symptom>, Vec<Symptom>) =
            of_failures.into_iter().chain(of_figures).partition(is_changed);
        losses.retain(|it| it.evidence.standing == Standing::Worse);
        let mut failures = run.summary.cells.iter().flat_map(|cell| &cell.failure);
        let mut outcome = Self {
            status: RunStatus::Clear,
            findings: causes::findings(losses, &run),
            changes: causes::findings(changed, &run),
            evidence,
            failed_cells,
            is_host_unable: failures.any(|(failure, _)| failure.kind == FailureKind::NoMachine),
            missing_metrics: missing_metrics(run.plan, &verdicts),
            pairs: run.pairs,
            verdicts,
            cases,
            upgrade: None,
            ranking: (run.plan.until == Until::Best && is_one_run)
                .then(|| Ranking::of(run.plan, run.summary, u32::MAX)),
        };
        outcome.upgrade = of_upgrade.map(|verdicts| Upgrade::of(run.plan, &outcome, verdicts));
        outcome.status = outcome.status(run.plan.until);
        outcome
    }

    /// Of a check, from its trials alone.
    pub fn of_trials<S>(plan: &'a Plan<S>, summary: &'a Summary) -> Self {
        let (pairs, accepted) = (analysis::pairs_within(plan, summary), &BTreeSet::new());
        Self::of(Judged {
            plan,
            summary,
            pairs,
            is_check: true,
            accepted,
            explain: &|_| Explanation::default(),
        })
    }

    fn status(&self, until: Until) -> RunStatus {
        let lacks_verdicts = |pair: &Pair| {
            [pair.cell, pair.baseline].iter().any(|cell| cell.boots.is_empty())
                || pair.obstacle().or_else(|| pair.crowding()).is_some()
        };
        let has_only_cases = self.verdicts.rows.is_empty() && !self.cases.is_empty();
        let is_open = self.pairs.iter().any(lacks_verdicts)
            || self.cases.iter().any(JudgedCase::is_open)
            || !self.missing_metrics.is_empty()
            || !(self.verdicts.is_decided(until)
                || has_only_cases
                || self.ranking.as_ref().is_some_and(Ranking::is_confirmed));
        match () {
            () if self.findings.iter().any(|finding| !finding.is_accepted) => RunStatus::Regression,
            () if !self.failed_cells.is_empty() => RunStatus::Failed,
            () if is_open => RunStatus::Undecided,
            () => RunStatus::Clear,
        }
    }
}

fn missing_metrics<'a, S>(plan: &'a Plan<S>, verdicts: &Verdicts) -> Vec<&'a Metric> {
    let judged = BTreeSet::from_iter(verdicts.rows.iter().map(|row| &row.subject.figure.metric));
    // A host gives either instructions or CPU time, so a matrix for any host names both.
    let has_stand_in =
        |metric: &Metric| kernel_work::has(metric) && judged.iter().any(|it| kernel_work::has(it));
    // Not every cell can run a test of recovery.
    let may_be_missing =
        |metric: &Metric| plan.until == Until::Leads && (has_stand_in(metric) || metric.is(&work::STALL));
    plan.metrics.iter().filter(|metric| !judged.contains(metric) && !may_be_missing(metric)).collect()
}

impl Evidence {
    pub fn is_of_a_failure(&self) -> bool {
        !matches!(self.topic, Topic::Metric { .. })
    }

    /// Whether the baseline alone failed, so that the cell was compared with nothing there.
    pub fn is_of_a_lost_baseline(&self) -> bool {
        self.is_of_a_failure() && self.d < 0.0
    }
}
