//! How each case of a suite has fared in a cell, with each crash and hang put down to its case.

use crate::record::{CaseOutcome, EarlyEnd, EndPlace, Failure, SuiteRun, WHOLE_SUITE};
use crate::stats::Paired;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// All the runs of one suite in one cell.
#[derive(Default)]
pub struct SuiteSummary {
    pub workload: String,
    pub runs: Vec<StoredRun>,
}

pub struct StoredRun {
    pub round: u32,
    pub turn: u32,
    /// The folder of its trial's logs.
    pub logs: String,
    pub run: SuiteRun,
}

/// The runs of one case in one boot. Those in which it was skipped do not count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tries {
    pub runs: u32,
    pub failures: u32,
    /// Whether one of them was in a run of the whole suite.
    pub in_whole: bool,
}

#[derive(Default)]
pub struct CaseRecord<'a> {
    pub by_round: BTreeMap<u32, Tries>,
    pub skips: u32,
    pub warnings: u32,
    /// What it printed when it first failed, or else when it was first skipped or doubted.
    pub output: &'a str,
    /// The first crash or hang in it, with the folder of that boot's logs.
    pub ending: Option<(&'a Failure, &'a str)>,
    /// The last round in which it was asked for by name.
    pub last_asked: Option<u32>,
    /// Whether a run that was asked for it came to its end.
    pub had_its_chance: bool,
}

impl<'a> CaseRecord<'a> {
    pub fn runs(&self) -> u32 {
        self.by_round.values().map(|tries| tries.runs).sum()
    }

    pub fn failures(&self) -> u32 {
        self.by_round.values().map(|tries| tries.failures).sum()
    }

    pub fn has_result(&self) -> bool {
        self.runs() + self.skips > 0
    }

    fn add(&mut self, stored: &StoredRun, outcome: CaseOutcome, output: &'a str) {
        let has_failed = outcome == CaseOutcome::Failed;
        if self.failures() == 0 && (has_failed || self.output.is_empty()) {
            self.output = output;
        }
        self.warnings += u32::from(outcome == CaseOutcome::Warned);
        if outcome == CaseOutcome::Skipped {
            self.skips += 1;
            return;
        }
        let tries = self.by_round.entry(stored.round).or_default();
        (tries.runs, tries.failures) = (tries.runs + 1, tries.failures + u32::from(has_failed));
        tries.in_whole |= stored.run.is_whole();
    }
}

impl SuiteSummary {
    fn up_to(&self, last_round: u32) -> impl Iterator<Item = &StoredRun> {
        self.runs.iter().filter(move |stored| stored.round <= last_round)
    }

    pub fn rounds(&self) -> usize {
        BTreeSet::from_iter(self.runs.iter().map(|stored| stored.round)).len()
    }

    /// The case in which a run of the `other` cell ended early, as far as this cell's runs tell.
    fn case_of<'a>(&'a self, other: &'a StoredRun, ending: &'a EarlyEnd) -> Option<&'a str> {
        let twin = self.runs.iter().find(|own| (own.round, own.turn) == (other.round, other.turn));
        let ran_as_asked =
            !other.run.is_whole() && !other.run.ran_others && twin.is_none_or(|twin| !twin.run.ran_others);
        let name = match &ending.place {
            EndPlace::In(name) => name,
            EndPlace::Anywhere if ran_as_asked && other.run.asked.len() == 1 => &other.run.asked[0],
            EndPlace::Anywhere | EndPlace::BetweenCases => return None,
            EndPlace::After(_) if ran_as_asked => {
                let reported: HashSet<&String> = other.run.cases.iter().map(|case| &case.name).collect();
                other.run.asked.iter().find(|name| !reported.contains(name))?
            }
            EndPlace::After(last) => {
                let mut order =
                    self.runs.iter().find(|own| own.run.is_whole())?.run.cases.iter().map(|it| &it.name);
                if let Some(last) = last {
                    order.find(|name| *name == last)?;
                }
                order.next()?
            }
        };
        Some(name)
    }
}

/// Each case that either cell knows of, in the order in which they run.
pub fn records<'a>(
    suites: Paired<&'a SuiteSummary>,
    last_round: u32,
) -> Vec<(&'a str, Paired<CaseRecord<'a>>)> {
    let (mut all, mut places) = (Vec::<(&str, [CaseRecord; 2])>::new(), HashMap::new());
    let both = suites.before_and_after();
    for (side, stored) in
        [0, 1].into_iter().flat_map(|side| both[side].up_to(last_round).map(move |it| (side, it)))
    {
        let mut update = |name: &'a str, change: &dyn Fn(&mut CaseRecord<'a>)| {
            let place = *places.entry(name).or_insert(all.len());
            all.extend((place == all.len()).then(|| (name, Default::default())));
            change(&mut all[place].1[side]);
        };
        let SuiteRun { asked, cases, ending, .. } = &stored.run;
        cases.iter().for_each(|case| update(&case.name, &|it| it.add(stored, case.outcome, &case.output)));
        let culprit = ending.as_ref().map(|ending| (both[1 - side].case_of(stored, ending), ending));
        if let Some((name, ending)) = culprit.filter(|(name, _)| name.is_some() || asked.is_empty()) {
            update(name.unwrap_or(WHOLE_SUITE), &|it| {
                it.add(stored, CaseOutcome::Failed, "");
                it.ending.get_or_insert((&ending.failure, &stored.logs));
            });
        }
        if asked.is_empty() && culprit.is_none_or(|(name, _)| name.is_some()) {
            update(WHOLE_SUITE, &|it| it.add(stored, CaseOutcome::Passed, ""));
        }
        ending.iter().flat_map(|ending| &ending.unreached).for_each(|name| update(name, &|_| {}));
        for name in asked {
            update(name, &|it| {
                it.last_asked = Some(stored.round);
                it.had_its_chance |= ending.is_none();
            });
        }
    }
    all.into_iter().map(|(name, [baseline, cell])| (name, Paired { baseline, cell })).collect()
}
