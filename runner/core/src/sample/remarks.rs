//! What a trial's samples, taken together, say of the host.

use crate::metric::collector::cpu::PART;
use crate::record::Sample;
use crate::role::Role;
use crate::stats::median;
use std::collections::BTreeMap;

/// A thread that runs for this share of the time is what the others wait for.
const SATURATED: f64 = 0.9;

/// A warning for each test in which QEMU's main thread, and not a kernel, was the limit.
pub fn remarks(samples: &[Sample]) -> Vec<String> {
    let mut shares: BTreeMap<(&str, &str, Role), Vec<f64>> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| sample.status.counts()) {
        for role in Role::ALL {
            let share = sample.metrics.get(&PART.of(role, "qemu"));
            shares.entry((&sample.workload, &sample.test, role)).or_default().extend(share);
        }
    }
    shares.retain(|_, shares| median(shares.iter().copied()).is_some_and(|share| share >= SATURATED));
    let warning = |(workload, test, role): (&str, &str, Role)| {
        format!(
            "the main thread of the {role}'s QEMU was the limit in {workload} {test}, which hides changes in the kernels; \
             a tap link with vhost-net, or a real card, takes the packets off it"
        )
    };
    shares.into_keys().map(warning).collect()
}
