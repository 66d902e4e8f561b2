//! Which cases of its suites each cell is to run in the next round.

use super::shard::joined_cells;
use crate::analysis::cases::{self, JudgedCase, Retry};
use crate::analysis::{self, Summary};
use crate::matrix::Plan;
use crate::stats::Paired;
use crate::workload::{Procedure, SuiteRequest, SuiteRequests};
use std::collections::{BTreeMap, BTreeSet};

/// With more cases than this to run again, they share their runs.
const MOST_ALONE: usize = 4;
/// Cases that were not reached run in so many pieces. A suite that tells nothing before it crashes then loses only one.
const PIECES: usize = 4;
/// The names of one run are in one variable, and Linux takes 128K for that.
const MOST_NAME_BYTES: usize = 64 << 10;

/// What one suite owes. The cases are in the order in which they run.
#[derive(Default)]
struct OwedCases<'a> {
    once: Vec<&'a str>,
    alone: Vec<(&'a str, u32)>,
    is_whole: bool,
    has_ended_early: bool,
}

/// From the rounds up to `last_round`. Each suite that is named here runs as told, in place of its usual run.
pub fn reruns(plan: &Plan, summary: &Summary, last_round: u32) -> BTreeMap<usize, SuiteRequests> {
    let pairs = analysis::pairs_within(plan, summary);
    let mut wanted: Vec<([usize; 2], JudgedCase)> = Vec::new();
    for case in cases::judge_cases(plan, &pairs, last_round) {
        let pair = &pairs[case.pair];
        wanted.extend(
            (case.retry.is_some() && !pair.has_failed()).then(|| (pair.indexes.before_and_after(), case)),
        );
    }
    // A cell that is compared with none still goes on after a crash.
    let paired = BTreeSet::from_iter(pairs.iter().flat_map(|pair| pair.indexes.before_and_after()));
    for (cell, index) in summary.cells.iter().zip(0..).filter(|(_, index)| !paired.contains(index)) {
        let own = cell
            .suites
            .iter()
            .flat_map(|it| cases::of_suite(0, Paired { baseline: it, cell: it }, last_round));
        wanted.extend(own.filter(|case| case.retry.is_some()).map(|case| ([index; 2], case)));
    }
    let mut all: BTreeMap<usize, SuiteRequests> = BTreeMap::new();
    // All of a group run the same, or chance would not treat them alike.
    for group in joined_cells(plan, wanted.iter().map(|(cells, _)| *cells)) {
        let mut by_suite: BTreeMap<&str, Vec<&JudgedCase>> = BTreeMap::new();
        for (_, case) in wanted.iter().filter(|([cell, _], _)| group.contains(cell)) {
            by_suite.entry(case.workload).or_default().push(case);
        }
        for (workload, cases) in by_suite {
            let runs_alone = |cell: &usize| {
                let own = plan.cells[*cell].settings.workloads.iter().find(|it| it.name == workload);
                matches!(own.and_then(|it| it.kind.procedure()), Some(Procedure::Suite(suite)) if suite.alone)
            };
            let requests = OwedCases::of(&cases).requests(group.iter().all(runs_alone));
            group.iter().for_each(|cell| {
                _ = all.entry(*cell).or_default().insert(workload.to_owned(), requests.clone())
            });
        }
    }
    all
}

impl<'a> OwedCases<'a> {
    fn of(cases: &[&JudgedCase<'a>]) -> Self {
        let mut most_times: BTreeMap<&str, u32> = BTreeMap::new();
        let mut owed = Self::default();
        for case in cases {
            if let Some(Retry::Alone { times }) = case.retry {
                most_times.entry(case.name).and_modify(|most| *most = times.max(*most)).or_insert(times);
            }
        }
        let mut seen = BTreeSet::new();
        for case in cases {
            owed.is_whole |= case.retry == Some(Retry::Whole);
            owed.has_ended_early |= case.change == Some(cases::CaseChange::Unreached);
            match most_times.get(case.name) {
                _ if case.retry == Some(Retry::Whole) || !seen.insert(case.name) => {}
                Some(times) => owed.alone.push((case.name, *times)),
                None => owed.once.push(case.name),
            }
        }
        owed
    }

    fn requests(&self, runs_alone: bool) -> Vec<SuiteRequest> {
        let mut requests = Vec::new();
        let mut ask = |names: &[&str], times: u32| {
            let longest = names.iter().map(|name| name.len() + 1).max().unwrap_or(1);
            let request = |names: &[&str]| SuiteRequest {
                cases: names.iter().map(|it| (*it).to_owned()).collect(),
                times,
            };
            requests.extend(names.chunks((MOST_NAME_BYTES / longest).max(1)).map(request));
        };
        let pieces = if self.has_ended_early { PIECES } else { 1 };
        self.once.chunks(self.once.len().div_ceil(pieces).max(1)).for_each(|piece| ask(piece, 1));
        let mut whole_runs = u32::from(self.is_whole);
        match self.alone.len() {
            _ if !runs_alone => {
                whole_runs = self.alone.iter().map(|(_, times)| *times).fold(whole_runs, u32::max)
            }
            ..=MOST_ALONE => self.alone.iter().for_each(|(name, times)| ask(&[name], *times)),
            _ => {
                for times in BTreeSet::from_iter(self.alone.iter().map(|(_, times)| *times)) {
                    ask(&Vec::from_iter(self.alone.iter().filter(|it| it.1 == times).map(|it| it.0)), times);
                }
            }
        }
        requests.extend((whole_runs > 0).then(|| SuiteRequest { cases: [].into(), times: whole_runs }));
        requests
    }
}
