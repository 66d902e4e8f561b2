//! Asks for builds and boots, within limits, and tells a kernel that does not work from a host that does not.

use super::signal::{Scope, Signal};
use crate::error::Error;
use crate::record::{FailureKind, Trial};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const MAX_BOOTS: usize = 1000;
pub const MAX_BUILDS: usize = 80;
/// How often in a row a kernel must fail, beside one that works, before it is given up.
const STRIKES: usize = 2;
/// The same, for one that has worked before, and for both of a pair.
const STRIKES_OF_PROVEN: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Client,
    Server,
    Both,
}

impl Side {
    pub fn phrase(self) -> &'static str {
        ["the client", "the server", "both sides together"][self as usize]
    }
}

/// The revisions of the client and of the server. `None` is the matrix's own kernel.
pub type Setup = [Option<usize>; 2];

/// The side that is searched, and what the other one runs meanwhile.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Focus {
    pub side: Side,
    pub other: Option<usize>,
}

impl Focus {
    pub fn setup(self, revision: usize) -> Setup {
        match self.side {
            Side::Client => [Some(revision), self.other],
            Side::Server => [self.other, Some(revision)],
            Side::Both => [Some(revision); 2],
        }
    }
}

pub enum News<'a> {
    /// The endpoints differ by this `d`.
    Following(&'a Signal, f64),
    Searching(Side),
    Probing {
        revision: usize,
        left: usize,
    },
    Confirming {
        revision: usize,
        against: usize,
    },
    Skipping {
        revision: usize,
        why: &'a str,
    },
    LookingOn,
}

/// Real machines, or a model of them.
pub trait Bench {
    /// The inner error is why this source gives no kernel.
    fn build(&mut self, setup: Setup) -> Result<Result<(), String>, Halt>;
    /// A trial of each, taking turns. A QEMU that broke is never among them.
    fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt>;
    fn tell(&mut self, news: News);
}

/// What ends a search early.
#[derive(Debug)]
pub enum Halt {
    /// With the reason. What was found so far stands.
    Undecided(String),
    /// A kernel that everything is compared with does not work.
    Broken(String),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Trials of a baseline and of another kernel, and the `d` between them.
#[derive(Debug, Clone)]
pub struct Pairing {
    pub d: f64,
    pub trials: [Trial; 2],
}

pub fn differences(pairings: &[Pairing]) -> Vec<f64> {
    pairings.iter().map(|pairing| pairing.d).collect()
}

/// Which of two kernels does not work, and why.
#[derive(Debug)]
pub struct Unfit(pub usize, pub String);

pub struct Prober<'a> {
    pub bench: &'a mut dyn Bench,
    pub boots: usize,
    /// Each revision that was tried.
    pub builds: BTreeSet<usize>,
    /// The latest trial that said something, of each that has had one.
    proven: BTreeMap<Setup, Trial>,
}

impl<'a> Prober<'a> {
    pub fn new(bench: &'a mut dyn Bench) -> Self {
        Self { bench, boots: 0, builds: BTreeSet::new(), proven: BTreeMap::new() }
    }

    pub fn build(&mut self, setup: Setup) -> Result<Result<(), String>, Halt> {
        if self.builds.len() >= MAX_BUILDS
            && setup.iter().flatten().any(|revision| !self.builds.contains(revision))
        {
            return Err(Halt::Undecided(format!("the limit of {MAX_BUILDS} builds was reached")));
        }
        let built = self.bench.build(setup)?;
        self.builds.extend(setup.into_iter().flatten());
        Ok(built)
    }

    pub fn boot<const N: usize>(&mut self, setups: [Setup; N], scope: &Scope) -> Result<[Trial; N], Halt> {
        if self.boots + N > MAX_BOOTS {
            return Err(Halt::Undecided(format!("the limit of {MAX_BOOTS} boots was reached")));
        }
        let trials = self.bench.boot(&setups, scope)?;
        self.boots += N;
        trials
            .try_into()
            .map_err(|_| Error::Input("the journal has a round with a trial missing".into()).into())
    }

    pub fn vouch(&mut self, setup: Setup, trial: &Trial) {
        self.proven.insert(setup, trial.clone());
    }

    /// Where the host's speed has no part in the signal, the baseline's last trial serves again.
    pub fn alone(&mut self, signal: &Signal, setups: [Setup; 2]) -> Result<Result<Pairing, Unfit>, Halt> {
        if let Some(baseline) = self.proven.get(&setups[0]).cloned() {
            let [trial] = self.boot([setups[1]], &Scope::of([signal]))?;
            let trials = [baseline, trial];
            // A host that stalls, or a server that is away, fails any kernel in these ways.
            let is_doubtful = trials[1]
                .failure
                .as_ref()
                .is_some_and(|failure| matches!(failure.kind, FailureKind::Hang | FailureKind::Error));
            if is_doubtful && signal.has_failed(&trials[1]) && !signal.seeks_gain {
                self.check_host(signal, setups[0])?;
            }
            if let Some(d) = signal.d(&trials) {
                self.vouch(setups[1], &trials[1]);
                return Ok(Ok(Pairing { d, trials }));
            }
        }
        self.pair(signal, setups)
    }

    fn check_host(&mut self, signal: &Signal, good: Setup) -> Result<(), Halt> {
        let mut why = String::new();
        for _ in 0..STRIKES {
            let [control] = self.boot([good], &Scope::of([signal]))?;
            match control.failure {
                Some(failure) => why = failure.describe(control.logs.as_ref()),
                None => return Ok(()),
            }
        }
        Err(Halt::Broken(format!("the good kernel fails too, so the host may be at fault: {why}")))
    }

    /// A failure counts against a kernel only if the other one worked at the same time.
    pub fn pair(&mut self, signal: &Signal, setups: [Setup; 2]) -> Result<Result<Pairing, Unfit>, Halt> {
        let mut strikes = [0; 3];
        loop {
            let trials = self.boot(setups, &Scope::of([signal]))?;
            if let Some(d) = signal.d(&trials) {
                setups.into_iter().zip(&trials).for_each(|(setup, trial)| self.vouch(setup, trial));
                return Ok(Ok(Pairing { d, trials }));
            }
            let (culpable, why) = match trials.each_ref().map(|trial| signal.problem(trial)) {
                [Some(why), None] => (0, why),
                [None, Some(why)] => (1, why),
                [why, _] => (2, why.unwrap_or_else(|| "they had no valid sample in the same turn".into())),
            };
            strikes[culpable] += 1;
            let is_new = setups.get(culpable).is_some_and(|setup| !self.proven.contains_key(setup));
            if strikes[culpable] >= if is_new { STRIKES } else { STRIKES_OF_PROVEN } {
                return match culpable {
                    2 => Err(Halt::Broken(format!(
                        "both kernels of a pair fail, so the host may be at fault: {why}"
                    ))),
                    _ => Ok(Err(Unfit(culpable, why))),
                };
            }
        }
    }
}
