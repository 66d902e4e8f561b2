//! A program that exploring has found, and that a run then confirms or clears as a workload.

use super::program::{CostKind, Program};
use crate::role::Role;
use kmatrix_protocol::VerbFamily;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How a program differs between two kernels. The gravest comes first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Divergence {
    /// A call gives other data, or is no longer refused as it was.
    Data,
    /// A guest crashes, hangs or warns, with this signature.
    Ends(String),
    /// A call gives this errno.
    Fails(String),
    /// With the RPC operations that it rises in.
    Costs(CostKind, BTreeSet<String>),
}

/// A program that is shrunk as far as it goes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub divergence: Divergence,
    /// Whether it is the old kernel that does worse.
    pub is_gain: bool,
    pub side: Role,
    /// The name of the last step's verb, and its family.
    pub verb: (String, VerbFamily),
    pub program: Program,
    /// Of a cost: the lower figure, and the higher.
    pub figures: Option<[f64; 2]>,
}

/// Of a higher figure to a lower one. It is 1 for a difference that is not one of cost.
pub fn ratio(figures: Option<[f64; 2]>) -> f64 {
    figures.map_or(1.0, |[lower, higher]| higher / lower.max(f64::MIN_POSITIVE))
}

impl Suspect {
    /// The `--set` that makes it a matrix's only workload.
    pub fn as_set(&self, name: &str) -> String {
        let mut keys = serde_json::json!({ "name": name });
        let own = serde_json::json!(self.program);
        own.as_object().into_iter().flatten().for_each(|(key, value)| keys[key] = value.clone());
        format!("workloads={}", serde_json::json!([{ "program": keys }]))
    }
}
