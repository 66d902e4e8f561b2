//! When a test on the simulated clock has had enough samples in one boot.

use crate::metric::Metric;
use crate::metric::collector::cost_of;
use crate::record::Sample;
use crate::role::Role;
use crate::schedule::{Purpose, Step};

/// The larger of two figures that agree is at most so many times the other.
const AGREEMENT: f64 = 1.02;

/// Whether a spare step can be left out. Its test's second sample must agree with the first or with the third. Any later
/// two would agree only by chance.
pub fn is_needless(step: &Step, taken: &[Sample]) -> bool {
    let case = (step.workload.name.as_str(), step.case.test, step.case.size, step.case.record);
    let is_earlier = |it: &&Sample| {
        (it.workload.as_str(), it.test.as_str(), it.size, it.record) == case && Some(it.turn) < step.turn
    };
    let earlier = Vec::from_iter(taken.iter().filter(is_earlier));
    step.is_spare
        && step.purpose == Purpose::Timing
        && matches!(earlier[..], [one, other] | [_, one, other] if agree(one, other))
}

/// In their own figure, and in the work on each side.
fn agree(one: &Sample, other: &Sample) -> bool {
    let is_alike = |metric: Metric| match [one, other].map(|it| it.metrics.get(&metric)) {
        [Some(a), Some(b)] => a.max(*b) <= AGREEMENT * a.min(*b),
        _ => false,
    };
    one.status.counts()
        && other.status.counts()
        && Role::ALL.map(cost_of).into_iter().chain([one.headline().metric]).all(is_alike)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_samples_end_once_two_early_ones_agree_in_speed_and_in_work() {
        let mut plan = crate::matrix::tests::plan(
            "workloads: [iozone: {sizes: 64K, tests: [read, reread, random-read]}]",
        );
        plan.clock = crate::matrix::Clock::Simulated;
        let steps = crate::schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true);
        let count = |figures: &[(f64, f64)]| {
            let mut taken = Vec::new();
            for (step, (speed, work)) in steps[..7].iter().zip(figures.iter().cycle()) {
                let metrics = Role::ALL.map(|role| (cost_of(role), *work)).into_iter();
                let metrics = metrics.chain([(Sample::default().headline().metric, *speed)]).collect();
                if !is_needless(step, &taken) {
                    taken.push(super::super::named(step, Sample { metrics, ..Sample::default() }));
                }
            }
            taken.len()
        };
        let (usual, close) = ((100.0, 5.0), (101.5, 5.05));
        let boots =
            [&[usual, close][..], &[(100.0, 6.0), usual, close], &[usual, (103.0, 5.0), usual, usual]];
        assert_eq!(boots.map(count), [2, 3, 7]);
    }
}
