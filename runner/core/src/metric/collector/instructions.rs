//! The instructions that a guest ran, on the simulated clock.

use super::{Collector, Probe, QemuCounter, SampledNode};
use crate::metric::evidence::{SideEvidence, WorkDone};
use crate::metric::{Divisor, Family, Headline, Metric, Metrics, Per, Unit};
use crate::role::Role;

pub const COUNTER: &str = "instructions";

pub static COST: Family = Family::new("cost", Unit::Instructions).per(Per::Work);

pub struct CostCollector;

impl Collector for CostCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&COST]
    }

    fn probes(&self, _: SampledNode) -> Vec<Probe> {
        vec![Probe::Qemu(QemuCounter::Instructions, COUNTER)]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let instructions: Option<f64> = side.counters.get(COUNTER).map(|count| count as f64);
        let (amount, _) = Divisor::of(side.work);
        Metrics::from_iter(instructions.map(|count| (cost_of(side.role), count.max(1.0) / amount)))
    }
}

pub fn cost_of(role: Role) -> Metric {
    COST.of(role, "")
}

/// Of a sample under `measure: cost`.
pub fn headline(work: WorkDone) -> Headline {
    Headline { unit: Divisor::of(work).1.under(&Unit::Instructions), ..Headline::of(cost_of(Role::Client)) }
}
