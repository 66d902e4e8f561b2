//! The instructions that a guest ran, under `measure: cost`.

use super::{Collector, Probe, QemuCounter, SampledNode};
use crate::metric::evidence::{NodeReadings, SideEvidence, WorkDone};
use crate::metric::{Divisor, Family, Headline, Metrics, Per, Unit};
use crate::role::Role;

pub const COUNTER: &str = "instructions";

pub static COST: Family = Family::new("cost", Unit::Instructions).per(Per::Work);

pub struct CostCollector;

impl Collector for CostCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&COST]
    }

    fn probes(&self, node: SampledNode) -> Vec<Probe> {
        Vec::from_iter(node.counts_instructions.then_some(Probe::Qemu(QemuCounter::Instructions, COUNTER)))
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let of_work = |node: &&NodeReadings| {
            Some(node.counters.get(COUNTER)?.saturating_sub(node.empty_sample_instructions) as f64)
        };
        let instructions: Option<f64> = side.nodes.iter().map(of_work).sum();
        let (amount, _) = Divisor::of(side.work);
        Metrics::from_iter(instructions.map(|count| (COST.of(side.role, ""), count.max(1.0) / amount)))
    }
}

/// Of a sample whose instructions were counted.
pub fn headline(work: WorkDone) -> Headline {
    Headline {
        unit: Divisor::of(work).1.under(&Unit::Instructions),
        ..Headline::of(COST.of(Role::Client, ""))
    }
}
