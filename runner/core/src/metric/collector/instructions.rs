//! The instructions that a guest ran, under `measure: cost`.

use super::{Collector, Probe, QemuCounter, Subject};
use crate::metric::evidence::{NodeEvidence, SideEvidence, WorkDone};
use crate::metric::{Family, Headline, Metrics, Per, Unit};
use crate::role::Role;

pub const COUNTER: &str = "instructions";

pub static COST: Family = Family::new("cost", Unit::Instructions).per(Per::Work);

pub struct Instructions;

impl Collector for Instructions {
    fn families(&self) -> Vec<&'static Family> {
        vec![&COST]
    }

    fn probes(&self, node: Subject) -> Vec<Probe> {
        Vec::from_iter(node.counts_instructions.then_some(Probe::Qemu(QemuCounter::Instructions, COUNTER)))
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let of_work = |node: &&NodeEvidence| {
            Some(node.counters.get(COUNTER)?.saturating_sub(node.empty_sample_instructions) as f64)
        };
        let instructions: Option<f64> = side.nodes.iter().map(of_work).sum();
        let (amount, _) = divisor(side.work);
        Metrics::from_iter(instructions.map(|count| (COST.of(side.role, ""), count.max(1.0) / amount)))
    }
}

/// How much work was done, and the unit of instructions that are divided by that.
fn divisor(work: WorkDone) -> (f64, Unit) {
    match work {
        WorkDone { operations, .. } if operations > 0.0 => (operations, Unit::InstructionsPerOperation),
        WorkDone { bytes, .. } if bytes > 0.0 => (bytes, Unit::InstructionsPerByte),
        _ => (1.0, Unit::Instructions),
    }
}

/// Of a sample whose instructions were counted.
pub fn headline(work: WorkDone) -> Headline {
    Headline { unit: divisor(work).1, ..Headline::of(COST.of(Role::Client, "")) }
}
