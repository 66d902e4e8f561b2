//! The totals of a side's profile. The profiler leaves them among a node's counters, so nothing is read here.

use super::Collector;
use crate::metric::evidence::SideEvidence;
use crate::metric::{Divisor, Family, Metric, Metrics, Per, Unit};

pub static INSTRUCTIONS: Family = Family::new("instructions", Unit::Instructions).per(Per::Work);
pub static CPU_TIME: Family = Family::new("cpu_time", Unit::Seconds).per(Per::Work);

/// The counter for the instructions of one detail of the metric, such as `scheduler`.
pub fn counter(detail: &str) -> String {
    format!("executed.{detail}")
}

pub fn has(metric: &Metric) -> bool {
    metric.is(&INSTRUCTIONS) || metric.is(&CPU_TIME)
}

pub struct KernelWorkCollector;

impl Collector for KernelWorkCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&INSTRUCTIONS, &CPU_TIME]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let ((amount, _), prefix) = (Divisor::of(side.work), counter(""));
        let metric =
            |(detail, count): (&str, u64)| (INSTRUCTIONS.of(side.role, detail), count as f64 / amount);
        side.counters.under(&prefix).map(metric).collect()
    }
}
