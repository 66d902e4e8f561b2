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

    /// With one test alone.
    pub fn of_test(&self, workload: &str, test: &str) -> Self {
        let tests = self.tests.iter().filter(|it| (&*it.workload, &*it.test) == (workload, test));
        Self {
            period: self.period,
            functions: self.functions.clone(),
            ran: self.ran.clone(),
            tests: tests.cloned().collect(),
        }
    }

    pub fn functions_of(&self, side: Role) -> impl Iterator<Item = &(String, String)> {
        let ran = self.ran.get(&side);
        let all = self.functions.iter().enumerate();
        all.filter(move |(place, _)| ran.is_none_or(|ran| ran.contains(place))).map(|(_, function)| function)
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
