//! What exploring was asked, what it met on its way, and what it came to.

use crate::units::Span;
use crate::workload::suspect::Suspect;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Exploring {
    pub seed: u64,
    pub budget: Span,
    /// The functions that the series or the range between the two kernels changes.
    pub changed: BTreeSet<String>,
    pub kept: KeptPrograms,
    /// `None` until the budget is used.
    pub result: Option<ExploringResult>,
}

impl Exploring {
    pub fn with_seed(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }
}

/// What a history hands on from one night to the next.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptPrograms {
    /// Each was the first of its night to reach some function. The oldest comes first.
    pub corpus: Vec<String>,
    /// Those that have shown a regression, by their workloads' names.
    pub suspects: BTreeMap<String, Suspect>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExploringResult {
    pub programs: u64,
    /// Each program ran in several cells, and some ran again.
    pub runs: u64,
    pub seconds: f64,
    /// The suspects that the run had no room for.
    pub left_out: usize,
    pub gains: Vec<Suspect>,
    /// For each part of NFS: how many of the new kernel's functions ran, and how many it has.
    pub reached: BTreeMap<String, [usize; 2]>,
    /// Of the changed functions: those that no program reached, and those that have no code under their own name.
    pub not_reached: BTreeSet<String>,
    pub unnamed: BTreeSet<String>,
}

/// A line of a run's `exploring.jsonl`. Several searches go on at once, each in one group of compared cells.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExploringEntry {
    pub search: usize,
    /// The search's totals so far.
    pub programs: u64,
    pub runs: u64,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspect: Option<Suspect>,
    /// A program, with the functions that it was the first to reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<(String, BTreeSet<String>)>,
}
