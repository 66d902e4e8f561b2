//! Asks for builds and boots, within limits, and tells a kernel that does not work from a host that does not.

use super::backend::{Built, Focus, Halt, SearchBackend, SearchProgress, Setup};
use super::rules::{Ruling, typical};
use super::signal::{Signal, scope_of};
use crate::error::Error;
use crate::record::bisection::Scope;
use crate::record::{FailureKind, Trial};
use std::collections::{BTreeMap, BTreeSet};

const MAX_BOOTS: usize = 1000;
const MAX_BUILDS: usize = 80;
/// The most pairs that go into telling whether two ends of a range differ.
pub const MAX_END_PAIRS: usize = 80;
/// How often in a row a kernel must fail, beside one that works, before it is given up.
const STRIKES: usize = 2;
/// The same, for one that has worked before, and for both of a pair.
const STRIKES_OF_PROVEN: usize = 4;

/// Trials of a baseline and of another kernel, and the `d` between them.
#[derive(Debug, Clone)]
pub struct Pairing {
    pub d: f64,
    pub trials: [Trial; 2],
}

pub fn differences(pairings: &[Pairing]) -> Vec<f64> {
    pairings.iter().map(|pairing| pairing.d).collect()
}

pub fn typical_difference(pairings: &[Pairing]) -> f64 {
    typical(&differences(pairings))
}

/// One of two kernels does not work.
#[derive(Debug)]
pub struct Unusable {
    /// 0 for the baseline, and 1 for the other.
    pub which: usize,
    pub why: String,
}

/// A measurement can end the whole search, or rule out only one of its two kernels.
pub type Measured<T> = Result<Result<T, Unusable>, Halt>;

pub struct Prober<'a> {
    backend: &'a mut dyn SearchBackend,
    pub boots: usize,
    /// Each revision that was tried.
    pub builds: BTreeSet<usize>,
    pub second_builds: usize,
    /// How many layouts have been used.
    layouts: u32,
    /// The latest trial that said something, of each setup that has had one.
    proven: BTreeMap<Setup, Trial>,
}

impl<'a> Prober<'a> {
    pub fn new(backend: &'a mut dyn SearchBackend) -> Self {
        Self {
            backend,
            boots: 0,
            builds: BTreeSet::new(),
            second_builds: 0,
            layouts: 0,
            proven: BTreeMap::new(),
        }
    }

    pub fn report(&mut self, progress: SearchProgress) {
        self.backend.report(progress);
    }

    pub fn reset_limits(&mut self) {
        self.boots = 0;
        self.builds.clear();
    }

    pub fn build(&mut self, setup: Setup) -> Result<Built, Halt> {
        let is_new = setup.revisions().any(|revision| !self.builds.contains(&revision));
        if is_new && self.builds.len() >= MAX_BUILDS {
            return Err(Halt::Undecided(format!("the limit of {MAX_BUILDS} builds was reached")));
        }
        let built = self.backend.build(setup)?;
        self.builds.extend(setup.revisions());
        Ok(built)
    }

    /// Builds both again, in a layout that is new to the search. The inner error is why that cannot be done.
    pub fn build_again(
        &mut self,
        focus: Focus,
        pair: [usize; 2],
    ) -> Result<Result<[Setup; 2], String>, Halt> {
        self.layouts += 1;
        let setups = focus.second_builds(pair, self.layouts);
        for setup in setups {
            match self.backend.build(setup)? {
                Ok(()) => self.second_builds += 1,
                Err(why) => return Ok(Err(why)),
            }
        }
        Ok(Ok(setups))
    }

    pub fn boot<const N: usize>(&mut self, setups: [Setup; N], scope: &Scope) -> Result<[Trial; N], Halt> {
        if self.boots + N > MAX_BOOTS {
            return Err(Halt::Undecided(format!("the limit of {MAX_BOOTS} boots was reached")));
        }
        let trials = self.backend.boot(&setups, scope)?;
        self.boots += N;
        trials
            .try_into()
            .map_err(|_| Error::Input("the journal has a round with a trial missing".into()).into())
    }

    pub fn mark_proven(&mut self, setups: [Setup; 2], trials: &[Trial; 2]) {
        self.proven.extend(setups.into_iter().zip(trials.iter().cloned()));
    }

    /// Boots only the second. Where the host's speed has no part in the signal, the baseline's last trial
    /// serves again.
    pub fn alone(&mut self, signal: &Signal, setups: [Setup; 2]) -> Measured<Pairing> {
        if let Some(mut baseline) = self.proven.get(&setups[0]).cloned() {
            let [trial] = self.boot([setups[1]], &scope_of([signal]))?;
            // A precise figure shows what the tests before it have left in the guests, so both must have run the same.
            if signal.is_precise() && trial.failure.is_none() && trial.samples.len() != baseline.samples.len()
            {
                [baseline] = self.boot([setups[0]], &scope_of([signal]))?;
                if signal.problem(&baseline).is_none() {
                    self.proven.insert(setups[0], baseline.clone());
                }
            }
            // A host that stalls, or a server that is away, fails any kernel in these ways.
            let kind = trial.failure.as_ref().map(|failure| failure.kind);
            let is_doubtful = matches!(kind, Some(FailureKind::Hang | FailureKind::Error));
            if is_doubtful && signal.has_failed(&trial) && !signal.seeks_gain {
                self.check_host(signal, setups[0])?;
            }
            let trials = [baseline, trial];
            if let Some(d) = signal.d(&trials) {
                self.proven.insert(setups[1], trials[1].clone());
                return Ok(Ok(Pairing { d, trials }));
            }
        }
        self.pair(signal, setups)
    }

    fn check_host(&mut self, signal: &Signal, good: Setup) -> Result<(), Halt> {
        let mut why = String::new();
        for _ in 0..STRIKES {
            let [control] = self.boot([good], &scope_of([signal]))?;
            match control.failure {
                Some(failure) => why = failure.describe(control.logs.as_ref()),
                None => return Ok(()),
            }
        }
        Err(Halt::Broken(format!("the good kernel fails too, so the host may be at fault: {why}")))
    }

    /// Boots both. A failure counts against a kernel only if the other one worked at the same time.
    pub fn pair(&mut self, signal: &Signal, setups: [Setup; 2]) -> Measured<Pairing> {
        let (mut strikes, mut shared_strikes) = ([0; 2], 0);
        loop {
            let trials = self.boot(setups, &scope_of([signal]))?;
            if let Some(d) = signal.d(&trials) {
                self.mark_proven(setups, &trials);
                return Ok(Ok(Pairing { d, trials }));
            }
            let (which, why) = match trials.each_ref().map(|trial| signal.problem(trial)) {
                [Some(why), None] => (0, why),
                [None, Some(why)] => (1, why),
                [why, _] => {
                    shared_strikes += 1;
                    if shared_strikes < STRIKES_OF_PROVEN {
                        continue;
                    }
                    let why = why.unwrap_or_else(|| "they had no valid sample in the same turn".into());
                    return Err(Halt::Broken(format!(
                        "both kernels of a pair fail, so the host may be at fault: {why}"
                    )));
                }
            };
            strikes[which] += 1;
            let limit = if self.proven.contains_key(&setups[which]) { STRIKES_OF_PROVEN } else { STRIKES };
            if strikes[which] >= limit {
                return Ok(Err(Unusable { which, why }));
            }
        }
    }

    /// Pairs two kernels until they are shown to differ, or to be within `margin`.
    pub fn compare(
        &mut self,
        signal: &Signal,
        setups: [Setup; 2],
        margin: f64,
    ) -> Measured<(Ruling, Vec<Pairing>)> {
        let (mut ruling, mut pairings) = (Ruling::Open, Vec::new());
        while ruling == Ruling::Open && pairings.len() < MAX_END_PAIRS {
            match self.pair(signal, setups)? {
                Ok(pairing) => pairings.push(pairing),
                Err(unusable) => return Ok(Err(unusable)),
            }
            ruling = signal.ruling(&differences(&pairings), 1, margin);
        }
        Ok(Ok((ruling, pairings)))
    }
}
