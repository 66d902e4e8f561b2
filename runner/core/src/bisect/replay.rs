//! What a bisection's journal knows, so that nothing in it is built or booted again.

use crate::record::bisection::{Scope, SearchEntry, Target};
use crate::record::{KernelIdentity, Trial};
use crate::stats::median;
use crate::units::Span;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// About what a confirmation takes.
const CONFIRMING_ROUNDS: f64 = 7.0;
/// A kernel that came quicker than this was in the cache.
const LEAST_BUILD_SECONDS: f64 = 1.0;

/// The cells of a round, and what was sampled.
type RoundKey = (Vec<String>, Scope);

#[derive(Debug, Default)]
pub struct Replay {
    /// By kernel: its key, or why there is none.
    builds: BTreeMap<String, Result<String, String>>,
    /// The rounds that the search has yet to ask for.
    rounds: BTreeMap<RoundKey, VecDeque<Vec<Trial>>>,
    /// By kernel: what happened while it was made, such as the fixups that it needed.
    pub notes: BTreeMap<String, String>,
    /// By key, for the prebuilt kernels.
    pub identities: BTreeMap<String, KernelIdentity>,
    build_seconds: Vec<f64>,
    round_seconds: Vec<f64>,
}

fn is_sound(trial: &Trial) -> bool {
    trial.failure.is_none() && trial.samples.iter().all(|sample| sample.status.counts())
}

impl Replay {
    pub fn new(entries: Vec<SearchEntry>) -> Self {
        let mut replay = Self::default();
        let mut rounds: Vec<(RoundKey, Vec<Trial>)> = Vec::new();
        for entry in entries {
            replay.add(&entry);
            match entry {
                SearchEntry::Round { cells, scope, trials } => rounds.push(((cells, scope), trials)),
                SearchEntry::Aborted => {
                    while rounds.pop_if(|(_, trials)| !trials.iter().all(is_sound)).is_some() {}
                }
                SearchEntry::Built { .. }
                | SearchEntry::Unbuildable { .. }
                | SearchEntry::Answered { .. } => {}
            }
        }
        for (key, trials) in rounds {
            replay.rounds.entry(key).or_default().push_back(trials);
        }
        replay
    }

    /// Takes note of new work. The search has had a new round already, so only its time is kept.
    pub fn add(&mut self, entry: &SearchEntry) {
        match entry {
            SearchEntry::Built { kernel, key, seconds, note, identity } => {
                self.identities.extend(identity.as_deref().map(|it| (key.clone(), it.clone())));
                self.notes.extend(note.clone().map(|note| (kernel.clone(), note)));
                self.builds.insert(kernel.clone(), Ok(key.clone()));
                self.build_seconds.push(*seconds);
            }
            SearchEntry::Unbuildable { kernel, why, seconds } => {
                self.builds.insert(kernel.clone(), Err(why.clone()));
                self.build_seconds.push(*seconds);
            }
            SearchEntry::Round { trials, .. } => {
                self.round_seconds.push(trials.iter().map(|trial| trial.seconds).sum());
            }
            SearchEntry::Aborted | SearchEntry::Answered { .. } => {}
        }
    }

    /// The kernel's key, or why there is none. `None` if it has not been tried.
    pub fn build_of(&self, kernel: &str) -> Option<&Result<String, String>> {
        self.builds.get(kernel)
    }

    /// The earliest such round that has not been taken yet.
    pub fn take_round(&mut self, cells: &[String], scope: &Scope) -> Option<Vec<Trial>> {
        self.rounds.get_mut(&(cells.to_vec(), scope.clone()))?.pop_front()
    }

    /// How many the journal has, taken or not.
    pub fn round_count(&self) -> usize {
        self.round_seconds.len()
    }

    pub fn build_seconds(&self) -> f64 {
        self.build_seconds.iter().sum()
    }

    pub fn boot_seconds(&self) -> f64 {
        self.round_seconds.iter().sum()
    }

    /// A guess at how long it takes to get from this many candidates to a confirmed one.
    pub fn time_for(&self, candidates: usize, target: &Target) -> Option<Span> {
        let round = median(self.round_seconds.iter().copied())?;
        let real_builds = self.build_seconds.iter().copied().filter(|seconds| *seconds > LEAST_BUILD_SECONDS);
        let rounds_a_step = if target.is_count() || target.is_failure() { 1.0 } else { 3.0 };
        let step = median(real_builds).unwrap_or(0.0) + rounds_a_step * round;
        let seconds = (candidates as f64).log2() * step + CONFIRMING_ROUNDS * round;
        Duration::try_from_secs_f64(seconds).ok().map(Span::about)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Failure, FailureKind};

    fn round(cell: &str, number: u32, has_failed: bool) -> SearchEntry {
        let failure = has_failed.then(|| Failure::new(FailureKind::Hang, "client", "boot", String::new()));
        let trial = Trial { round: number, seconds: 10.0, failure, ..Trial::default() };
        SearchEntry::Round { cells: vec![cell.into()], scope: Scope::default(), trials: vec![trial] }
    }

    fn numbers(replay: &mut Replay, cell: &str) -> Vec<u32> {
        let rounds = std::iter::from_fn(|| replay.take_round(&[cell.into()], &Scope::default()));
        rounds.map(|trials| trials[0].round).collect()
    }

    #[test]
    fn each_round_is_given_once_in_order_and_only_for_its_own_cells() {
        let mut replay = Replay::new(vec![round("a", 1, false), round("b", 2, false), round("a", 3, true)]);
        replay.add(&round("a", 4, false));
        assert_eq!([numbers(&mut replay, "a"), numbers(&mut replay, "b")], [vec![1, 3], vec![2]]);
        assert_eq!(replay.round_count(), 4);
    }

    #[test]
    fn failed_rounds_that_ended_a_command_are_taken_again_but_their_time_counts() {
        let rounds = [(1, true), (2, false), (3, true), (4, true)];
        let mut entries = Vec::from(rounds.map(|(number, has_failed)| round("a", number, has_failed)));
        entries.extend([SearchEntry::Aborted, round("a", 5, true)]);
        let mut replay = Replay::new(entries);
        assert_eq!(numbers(&mut replay, "a"), [1, 2, 5]);
        assert_eq!(replay.boot_seconds(), 50.0);
    }

    #[test]
    fn kernel_is_known_as_built_or_unbuildable_or_not_at_all() {
        let replay = Replay::new(vec![
            SearchEntry::Built {
                kernel: "a".into(),
                key: "k".into(),
                seconds: 1.0,
                note: None,
                identity: None,
            },
            SearchEntry::Unbuildable { kernel: "b".into(), why: "no".into(), seconds: 2.0 },
        ]);
        let known = ["a", "b", "c"].map(|kernel| replay.build_of(kernel).cloned());
        assert_eq!(known, [Some(Ok("k".into())), Some(Err("no".into())), None]);
        assert_eq!(replay.build_seconds(), 3.0);
    }
}
