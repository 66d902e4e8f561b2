//! `profile.json.gz` among a trial's logs: the work of each kernel function.

use crate::metric::Divisor;
use crate::role::Role;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The seconds that one count stands for, where call chains were sampled. Otherwise a count is an instruction.
    pub period: Option<f64>,
    /// The name and the subsystem of every function that ran.
    pub functions: Vec<(String, String)>,
    /// Which of them ran on each side, however little. Where a side is not listed, any of them may have.
    #[serde(default)]
    pub ran: BTreeMap<Role, BTreeSet<usize>>,
    pub tests: Vec<TestProfile>,
}

/// One side of one test at one size, summed over its samples and that side's nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestProfile {
    pub workload: String,
    pub test: String,
    pub size: Option<Bytes>,
    pub record: Option<Bytes>,
    pub side: Role,
    /// How many bytes, operations or samples the counts are for.
    pub work: f64,
    pub per: Divisor,
    /// Places in [`Profile::functions`], from the outermost caller in. A count of instructions has no callers.
    pub chains: Vec<Vec<usize>>,
    /// One for each chain.
    pub counts: Vec<u64>,
}

impl Profile {
    /// What stands for all of a subsystem's functions that are too small to be kept.
    pub const SMALL: &str = "(small functions)";

    /// Of the functions that ran on a side.
    pub fn places_of(&self, side: Role) -> Box<dyn Iterator<Item = usize> + '_> {
        match self.ran.get(&side) {
            Some(ran) => Box::new(ran.range(..self.functions.len()).copied()),
            None => Box::new(0..self.functions.len()),
        }
    }

    pub fn functions_of(&self, side: Role) -> impl Iterator<Item = &(String, String)> {
        self.places_of(side).map(|place| &self.functions[place])
    }

    /// Whether each chain has a count, and names only functions that are there.
    pub fn is_sound(&self) -> bool {
        let is_sound =
            |chain: &Vec<usize>| !chain.is_empty() && chain.iter().all(|it| *it < self.functions.len());
        self.tests.iter().all(|test| {
            test.work > 0.0 && test.chains.len() == test.counts.len() && test.chains.iter().all(is_sound)
        })
    }
}
