//! The counts of calls that differ between two cells. One boot of each is enough to show them.

use super::pairs::{Pair, SizePair};
use crate::metric::Metric;
use crate::metric::amount::WorkUnit;
use crate::metric::collector::rpc;
use serde::Serialize;
use std::collections::BTreeSet;

/// A count that varies from sample to sample must differ by this many calls, and by this share.
const LEAST_CALLS: f64 = 1.5;
const LEAST_SHARE: f64 = 0.1;

#[derive(Debug, Clone, Serialize)]
pub struct CountChange<'a> {
    pub cell: &'a str,
    pub baseline: &'a str,
    pub workload: &'a str,
    pub test: &'a str,
    pub metric: Metric,
    /// In bytes: the largest file at which it differs, and if it can be, one at which it repeats.
    pub size: Option<u64>,
    pub from: f64,
    pub to: f64,
    /// What both are divided by, where the cells did different amounts of work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<WorkUnit>,
    /// Whether each cell has given its figure in every sample of two boots or more.
    pub repeats: bool,
}

/// Of every test that both cells have run, judged or not.
pub fn count_changes<'a>(pair: &Pair<'a>) -> Vec<CountChange<'a>> {
    let mut changes = Vec::new();
    for shared in pair.shared_tests() {
        let all = shared.sizes.iter().flat_map(|size| size.cell.metrics().chain(size.baseline.metrics()));
        for metric in BTreeSet::from_iter(all.filter(|metric| metric.is(&rpc::CALLS))) {
            let change = |SizePair { point: (size, _), cell, baseline }: &SizePair| {
                let counted = cell.means_from(baseline, metric).filter(|counted| !counted.is_alike())?;
                let ([one, other], [from, to]) = (counted.for_the_same_work(), counted.readable());
                let is_large = (one - other).abs() >= LEAST_CALLS.max(LEAST_SHARE * one.min(other));
                (is_large || (cell.is_steady(metric) && baseline.is_steady(metric))).then(|| CountChange {
                    cell: pair.ids.cell,
                    baseline: pair.ids.baseline,
                    workload: &shared.workload.name,
                    test: shared.test,
                    metric: metric.clone(),
                    size: size.map(|size| size.0),
                    from,
                    to,
                    per: counted.per(),
                    repeats: cell.repeats(metric) && baseline.repeats(metric),
                })
            };
            changes.extend(shared.sizes.iter().filter_map(change).max_by_key(|change| change.repeats));
        }
    }
    changes
}
