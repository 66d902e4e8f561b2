//! A verdict for each case of a suite, and what must run again before there is one.
//!
//! The unit of evidence is a pair of boots, since the runs of one boot may all share its luck. If a case is alike on
//! both kernels, either is as likely as the other to fail it more often in a round. So `k` rounds that all lean one way,
//! with none against them, come by chance once in 2^k times.

mod records;

pub use records::{CaseRecord, StoredRun, SuiteSummary};

use super::Pair;
use crate::matrix::Plan;
use crate::record::WHOLE_SUITE;
use crate::stats::Paired;
use crate::workload::suite;
use serde::Serialize;
use std::cmp::Ordering;

/// The cases of a run get this share of the chance of a false alarm that the matrix allows.
const SHARE_OF_ALPHA: f64 = 1.0 / 3.0;
/// How often a boot runs a case that does not fail every time.
pub const RUNS_IN_A_BOOT: u32 = 8;
/// After so many runs with no difference a case is flaky. One that fails one time in five does that once in 200 times.
const QUIET_RUNS: u32 = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CaseVerdict {
    Regression,
    Undecided,
    Fixed,
    Flaky,
    Known,
    Same,
}

/// A difference that is no failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CaseChange {
    /// The cell's suite gives no result for it.
    Vanished,
    /// A crash or a hang in another case has kept it from running.
    Unreached,
    NewlySkipped,
    NewlyWarns,
    /// It runs only in the cell.
    New,
}

/// What a case needs in the next round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// One of the cells has no result for it, or another kind of result.
    Once,
    Alone {
        times: u32,
    },
    /// It differs only among the other cases.
    Whole,
}

pub struct JudgedCase<'a> {
    /// Its pair's place among the pairs.
    pub pair: usize,
    pub workload: &'a str,
    pub name: &'a str,
    pub records: Paired<CaseRecord<'a>>,
    pub verdict: CaseVerdict,
    pub change: Option<CaseChange>,
    pub retry: Option<Retry>,
}

/// A round in which both cells ran a case.
struct Lean {
    /// Greater where the cell failed it more often than the baseline did.
    way: Ordering,
    runs: u32,
    in_whole: bool,
}

fn leans(Paired { baseline, cell }: &Paired<CaseRecord>) -> Vec<Lean> {
    let both = cell.by_round.iter().filter_map(|(round, own)| Some((own, baseline.by_round.get(round)?)));
    let lean = |(own, other): (&records::Tries, &records::Tries)| Lean {
        way: (u64::from(own.failures) * u64::from(other.runs))
            .cmp(&(u64::from(other.failures) * u64::from(own.runs))),
        runs: own.runs.min(other.runs),
        in_whole: own.in_whole,
    };
    both.map(lean).collect()
}

/// Of all the pairs' suites, from their rounds up to this one.
pub fn judge_cases<'a, S>(plan: &Plan<S>, pairs: &[Pair<'a>], last_round: u32) -> Vec<JudgedCase<'a>> {
    let of_pair = |(pair, place): (&Pair<'a>, usize)| {
        let suites = pair.cell.suites.iter().filter(|it| plan.judges(&it.workload, suite::TEST));
        let suites =
            suites.filter_map(|cell| Some(Paired { baseline: pair.baseline.suite(&cell.workload)?, cell }));
        let mut cases = Vec::from_iter(suites.flat_map(|suites| of_suite(place, suites, last_round)));
        // Each pair has an equal share of alpha, as in a shard, so that merging changes no verdict.
        let differs = |case: &&JudgedCase| leans(&case.records).iter().any(|lean| lean.way.is_ne());
        let level = (cases.iter().filter(differs).count() * pairs.len()) as f64
            / (plan.thresholds.alpha * SHARE_OF_ALPHA);
        let unweighed =
            cases.iter_mut().filter(|case| case.verdict == CaseVerdict::Undecided && case.change.is_none());
        unweighed.for_each(|case| case.weigh(level));
        cases
    };
    pairs.iter().zip(0..).filter(|(pair, _)| pair.obstacle().is_none()).flat_map(of_pair).collect()
}

/// Each case that both cells have run is left undecided.
pub fn of_suite<'a>(pair: usize, suites: Paired<&'a SuiteSummary>, last_round: u32) -> Vec<JudgedCase<'a>> {
    let mut all = records::records(suites, last_round);
    // The suite's own failure is only a sign of a case's, once that case is known.
    let has_culprit =
        all.iter().any(|(name, it)| *name != WHOLE_SUITE && it.cell.ending.or(it.baseline.ending).is_some());
    all.retain(|(name, it)| match it.as_ref().before_and_after() {
        both if *name == WHOLE_SUITE => !has_culprit && both.iter().any(|it| it.ending.is_some()),
        both => both.iter().any(|it| it.has_result() || !it.had_its_chance),
    });
    // A case that was not reached is asked for again as long as each round brings the result of another.
    let first_result = |it: &CaseRecord| it.by_round.keys().next().copied();
    let last_news =
        all.iter().flat_map(|(_, it)| first_result(&it.cell).max(first_result(&it.baseline))).max();
    let judged = |(name, records): (&'a str, Paired<CaseRecord<'a>>)| {
        let (verdict, change) = without_failures(&records);
        let last_asked = records.cell.last_asked;
        let is_owed = match change {
            Some(CaseChange::Unreached) => last_asked.is_none() || last_asked <= last_news,
            // What only the cell can run, and passes, needs no second look.
            Some(_) => verdict == CaseVerdict::Undecided && last_asked.is_none(),
            None => false,
        };
        let workload = &suites.cell.workload;
        JudgedCase { pair, workload, name, records, verdict, change, retry: is_owed.then_some(Retry::Once) }
    };
    all.into_iter().map(judged).collect()
}

/// What can be said with no weighing of failures. A case that needs that is undecided, and has no change.
fn without_failures(Paired { baseline, cell }: &Paired<CaseRecord>) -> (CaseVerdict, Option<CaseChange>) {
    let change = match (baseline.runs(), cell.runs()) {
        _ if !cell.has_result() && cell.had_its_chance => CaseChange::Vanished,
        _ if !cell.has_result() => CaseChange::Unreached,
        (0, 0) => return (CaseVerdict::Same, None),
        (0, _) if cell.failures() == 0 => return (CaseVerdict::Same, Some(CaseChange::New)),
        _ if !baseline.has_result() && !baseline.had_its_chance => CaseChange::Unreached,
        (0, _) => CaseChange::New,
        (_, 0) => CaseChange::NewlySkipped,
        _ if baseline.failures() + cell.failures() > 0 => return (CaseVerdict::Undecided, None),
        (_, runs) if cell.warnings == runs && baseline.warnings == 0 => CaseChange::NewlyWarns,
        _ => return (CaseVerdict::Same, None),
    };
    (CaseVerdict::Undecided, Some(change))
}

impl JudgedCase<'_> {
    /// `level` is how unlikely its rounds must be by chance.
    fn weigh(&mut self, level: f64) {
        let (Paired { baseline, cell }, leans) = (&self.records, leans(&self.records));
        let count = |way: Ordering| leans.iter().filter(|lean| lean.way == way).count();
        let always_fails = |it: &CaseRecord| it.failures() == it.runs();
        let (streak, worse, verdict) = match (count(Ordering::Greater), count(Ordering::Less)) {
            _ if always_fails(baseline) && always_fails(cell) => return self.verdict = CaseVerdict::Known,
            _ if leans.is_empty() => return self.retry = Some(Retry::Once),
            (streak @ 1.., 0) => (streak, cell, CaseVerdict::Regression),
            (0, streak @ 1..) if cell.failures() == 0 => (streak, baseline, CaseVerdict::Fixed),
            _ => return self.verdict = CaseVerdict::Flaky,
        };
        let quiet_runs = |leans: &mut dyn Iterator<Item = &Lean>| -> u32 {
            leans.take_while(|lean| lean.way.is_eq()).map(|lean| lean.runs).sum()
        };
        let is_quiet_alone = quiet_runs(&mut leans.iter().filter(|lean| !lean.in_whole)) >= QUIET_RUNS;
        let cannot_run_alone = worse.had_its_chance && !self.has_run_alone();
        self.retry = match () {
            () if (streak as f64).exp2() >= level => return self.verdict = verdict,
            () if (is_quiet_alone || self.name == WHOLE_SUITE || cannot_run_alone)
                && self.differs_only_among_others() =>
            {
                Some(Retry::Whole)
            }
            () if quiet_runs(&mut leans.iter().rev()) >= QUIET_RUNS || self.name == WHOLE_SUITE => {
                return self.verdict = CaseVerdict::Flaky;
            }
            () => Some(Retry::Alone { times: if always_fails(worse) { 1 } else { RUNS_IN_A_BOOT } }),
        };
    }

    pub fn has_run_alone(&self) -> bool {
        self.records.cell.by_round.values().any(|tries| !tries.in_whole)
    }

    /// Whether each run of the whole suite set the cells apart, and no run of the case alone did.
    pub fn differs_only_among_others(&self) -> bool {
        leans(&self.records).iter().all(|lean| lean.way.is_ne() == lean.in_whole)
    }

    /// Whether it may hide a regression, so that the run is not clear.
    pub fn is_open(&self) -> bool {
        self.retry.is_some() || matches!(self.change, Some(CaseChange::Vanished | CaseChange::Unreached))
    }
}
