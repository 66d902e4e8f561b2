//! What has been built and measured on one side, over all the ranges that were searched there.

use super::backend::{Focus, Halt, SearchProgress};
use super::prober::{Pairing, Prober};
use super::rules::typical;
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct ProbeLog {
    /// Each revision that was tried, with why it is of no use if it is not.
    tried: BTreeMap<usize, Result<(), String>>,
    /// The baseline, the revision and the `d` of each pair, confirmations aside.
    pairs: Vec<([usize; 2], f64)>,
}

impl ProbeLog {
    /// The `ends` are known to work.
    pub fn new(ends: [usize; 2]) -> Self {
        Self { tried: ends.map(|end| (end, Ok(()))).into(), pairs: Vec::new() }
    }

    /// `None` if it has not been tried.
    pub fn is_usable(&self, revision: usize) -> Option<bool> {
        self.tried.get(&revision).map(Result::is_ok)
    }

    /// Oldest first.
    pub fn usable(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.tried.iter().filter(|(_, result)| result.is_ok()).map(|(revision, _)| *revision)
    }

    /// Each with the reason.
    pub fn unusable(&self) -> impl Iterator<Item = (usize, &str)> {
        self.tried.iter().filter_map(|(revision, result)| Some((*revision, result.as_ref().err()?.as_str())))
    }

    pub fn reject(&mut self, prober: &mut Prober, revision: usize, why: String) {
        prober.report(SearchProgress::Skipping { revision, why: &why });
        self.tried.insert(revision, Err(why));
    }

    /// Builds it if it is new, and says whether it can be used.
    pub fn build(&mut self, prober: &mut Prober, focus: Focus, revision: usize) -> Result<bool, Halt> {
        if self.is_usable(revision).is_none() {
            match prober.build(focus.setup(revision))? {
                Ok(()) => _ = self.tried.insert(revision, Ok(())),
                Err(why) => self.reject(prober, revision, why),
            }
        }
        Ok(self.is_usable(revision) == Some(true))
    }

    pub fn add(&mut self, revisions: [usize; 2], pairings: &[Pairing]) {
        self.pairs.extend(pairings.iter().map(|pairing| (revisions, pairing.d)));
    }

    /// Each revision's `d` from the good end. One that was paired with a culprit stands on that culprit's.
    pub fn levels(&self, good: usize) -> BTreeMap<usize, Vec<f64>> {
        let mut levels = BTreeMap::from([(good, vec![0.0])]);
        for ([baseline, revision], d) in &self.pairs {
            if let Some(below) = levels.get(baseline).map(|known| typical(known)) {
                levels.entry(*revision).or_default().push(below + d);
            }
        }
        levels
    }
}
