//! What a sample's instructions and CPU time are divided by.

use super::evidence::WorkDone;
use super::{Family, Metric, Metrics, Per, Unit, work};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Divisor {
    Byte,
    Operation,
    /// The test says nothing of how much it did.
    #[default]
    Sample,
}

impl Divisor {
    /// With how many of it there were.
    pub fn of(work: WorkDone) -> (f64, Self) {
        match work {
            WorkDone { operations, .. } if operations > 0.0 => (operations, Self::Operation),
            WorkDone { bytes, .. } if bytes > 0.0 => (bytes, Self::Byte),
            _ => (1.0, Self::Sample),
        }
    }

    /// The same, from what is stored. An old run under `measure: cost` has no rate, and the headline's unit tells.
    pub fn of_sample(metrics: &Metrics, headline: &Unit) -> Self {
        let has = |family: &Family| metrics.contains_key(&family.metric());
        match (has(&work::RATE) || *headline == Unit::InstructionsPerOperation, has(&work::BYTES)) {
            (true, _) => Self::Operation,
            (false, true) => Self::Byte,
            (false, false) => Self::Sample,
        }
    }

    /// Instructions or seconds, divided by this.
    pub fn under(self, unit: &Unit) -> Unit {
        match (unit, self) {
            (Unit::Instructions, Self::Byte) => Unit::InstructionsPerByte,
            (Unit::Instructions, Self::Operation) => Unit::InstructionsPerOperation,
            (Unit::Seconds, Self::Byte) => Unit::SecondsPerByte,
            (Unit::Seconds, Self::Operation) => Unit::SecondsPerOperation,
            _ => unit.clone(),
        }
    }

    /// The whole unit of any metric of a sample that has this divisor.
    pub fn unit_of(self, metric: &Metric) -> Unit {
        if metric.per() == Per::Work { self.under(metric.unit()) } else { metric.unit().clone() }
    }
}
