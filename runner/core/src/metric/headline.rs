//! The metric that stands for a sample in tables and verdicts.

use super::collector::instructions::COST;
use super::{Better, Metric, Unit, work};
use crate::role::Role;

#[derive(Debug, Clone, PartialEq)]
pub struct Headline {
    pub metric: Metric,
    /// The metric's own unit and direction, unless only the workload knows them, as with a command's result.
    pub unit: Unit,
    pub better: Better,
    /// Whether the matrix's `metrics` are not judged in its place.
    pub is_judged_alone: bool,
}

impl Headline {
    pub fn of(metric: Metric) -> Self {
        Self { unit: metric.unit().clone(), better: metric.better(), metric, is_judged_alone: false }
    }

    /// The metrics that get verdicts: this one, and beside the client's cost the server's.
    pub fn judged(&self) -> Vec<Metric> {
        match self.metric.is(&COST) {
            true => Role::ALL.map(|role| COST.of(role, "")).into(),
            false => vec![self.metric.clone()],
        }
    }
}

impl Default for Headline {
    fn default() -> Self {
        Self::of(work::THROUGHPUT.metric())
    }
}
