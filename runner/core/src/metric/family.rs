//! What metrics of one sort have in common, such as all counts of calls.

use super::Metric;
use crate::role::Role;
use serde::{Deserialize, Serialize};

/// As the export writes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    #[strum(serialize = "B")]
    Bytes,
    #[strum(serialize = "B/s")]
    BytesPerSecond,
    #[strum(serialize = "op/s")]
    OperationsPerSecond,
    #[strum(serialize = "s")]
    Seconds,
    #[strum(serialize = "s/B")]
    SecondsPerByte,
    #[strum(serialize = "s/op")]
    SecondsPerOperation,
    Calls,
    Count,
    /// From 0 to 1.
    Share,
    Instructions,
    #[strum(serialize = "instructions/B")]
    InstructionsPerByte,
    #[strum(serialize = "instructions/op")]
    InstructionsPerOperation,
    /// The user's own, for a command's result.
    #[strum(default)]
    Other(String),
}

impl From<String> for Unit {
    fn from(text: String) -> Self {
        text.parse().unwrap_or(Self::Other(text))
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> Self {
        unit.to_string()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Better {
    Higher,
    Lower,
}

/// What a metric is divided by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Per {
    /// Nothing: it is a total of the whole sample, and grows with the work.
    Sample,
    /// Nothing: it is a setting or a level, whatever the work.
    Level,
    Second,
    Call,
    /// The operations that the test did, or else its bytes.
    Work,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combine {
    Sum,
    Largest,
    Mean,
}

/// How far a metric must move to be listed beside a difference, and how much that then weighs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sensitivity {
    /// The smallest log ratio that is more than its usual wander.
    pub least: f64,
    /// Added to both values, so that a change between two tiny ones is a small ratio.
    pub offset: f64,
    /// Counts are exact, and the figures derived from them move just as far, so counts rank a little higher.
    pub rank: f64,
}

impl Sensitivity {
    pub const COUNT: Self = Self { least: 0.02, offset: 1.0, rank: 0.9 };
}

/// Each is a `static`, built from [`Family::new`] by the methods below.
#[derive(Debug)]
pub struct Family {
    pub(super) group: &'static str,
    /// Empty for every detail. A family that names some must be listed before one that takes the rest.
    details: &'static [&'static str],
    pub(super) unit: Unit,
    pub(super) better: Better,
    pub(super) per: Per,
    pub(super) combine: Combine,
    pub(super) listed_with: Option<&'static str>,
    pub(super) sensitivity: fn(&Metric) -> Option<Sensitivity>,
}

impl Family {
    /// Totals over the sample, of which less is better.
    pub const fn new(group: &'static str, unit: Unit) -> Self {
        Self {
            group,
            details: &[],
            unit,
            better: Better::Lower,
            per: Per::Sample,
            combine: Combine::Mean,
            listed_with: None,
            sensitivity: |_| None,
        }
    }

    pub const fn only(mut self, details: &'static [&'static str]) -> Self {
        self.details = details;
        self
    }

    pub const fn higher_is_better(mut self) -> Self {
        self.better = Better::Higher;
        self
    }

    pub const fn per(mut self, per: Per) -> Self {
        self.per = per;
        self
    }

    pub const fn combined_as(mut self, combine: Combine) -> Self {
        self.combine = combine;
        self
    }

    /// A metric that a sample lacks is zero, provided that the sample has this detail for the same role.
    pub const fn listed_with(mut self, detail: &'static str) -> Self {
        self.listed_with = Some(detail);
        self
    }

    pub const fn explains(mut self, sensitivity: fn(&Metric) -> Option<Sensitivity>) -> Self {
        self.sensitivity = sensitivity;
        self
    }

    pub(super) fn has(&self, group: &str, detail: &str) -> bool {
        self.group == group && (self.details.is_empty() || self.details.contains(&detail))
    }

    #[cfg(test)]
    pub(super) fn some_detail(&self) -> &'static str {
        self.details.first().unwrap_or(&"any")
    }

    /// The metric that has only the group's name, such as `throughput`.
    pub fn metric(&self) -> Metric {
        self.group.into()
    }

    /// Such as `latency.p99`.
    pub fn with(&self, detail: &str) -> Metric {
        format!("{}.{detail}", self.group).into()
    }

    /// Such as `rpc.client.READ`, or with an empty detail `cpu.client`.
    pub fn of(&self, role: Role, detail: &str) -> Metric {
        if detail.is_empty() { self.with(role.name()) } else { self.with(&format!("{role}.{detail}")) }
    }
}
