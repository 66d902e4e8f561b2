//! What moved along with a difference. These are observations, and no test stands behind them.

use super::findings::Subject;
use super::series::Series;
use super::summary::Point;
use crate::metric::amount::WorkUnit;
use crate::metric::collector::{mount, rpc};
use crate::metric::{Metric, Sensitivity};
use crate::role::Role;
use serde::Serialize;
use std::collections::BTreeSet;

const MOST_MOVERS: usize = 6;
/// Calls such as OPEN, CLOSE and DELEGRETURN come and go by one with timing.
const LEAST_CHANGE_IN_A_COUNT: f64 = 1.5;

/// A metric's means in two cells.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Mover {
    pub metric: Metric,
    pub baseline: f64,
    pub cell: f64,
    /// What a count is divided by, where the cells did different amounts of work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<WorkUnit>,
}

impl Mover {
    /// Whether it is a count of calls or a setting, which the host's noise does not move.
    pub fn is_exact(&self) -> bool {
        self.metric.is(&rpc::CALLS) || self.metric.is(&mount::SIZE)
    }

    /// With how far it moved. `None` if it explains nothing, or moved by no more than it does anyway.
    fn weighed(metric: &Metric, cell: &Series, baseline: &Series) -> Option<(f64, Self)> {
        let Sensitivity { least, offset, rank } = metric.sensitivity()?;
        let means = cell.means_from(baseline, metric)?;
        let ([before, after], [baseline, cell]) = (means.for_the_same_work(), means.readable());
        let distance = ((after + offset) / (before + offset)).ln().abs();
        let is_count = offset >= Sensitivity::COUNT.offset;
        let is_jitter = is_count && (after - before).abs() < LEAST_CHANGE_IN_A_COUNT;
        (distance >= least && !is_jitter)
            .then(|| (distance * rank, Self { metric: metric.clone(), baseline, cell, per: means.per() }))
    }

    /// The operation, if this counts the calls that `role` saw of one.
    fn operation_at(&self, role: Role) -> Option<&str> {
        (self.metric.is(&rpc::CALLS) && self.metric.role() == Some(role)).then(|| self.metric.detail())
    }
}

/// Largest first, at this size, or else at the row's largest.
pub fn movers(subject: &Subject, size: Option<Point>) -> Vec<Mover> {
    let chosen = subject.sizes.iter().rfind(|(point, ..)| size.is_none_or(|size| size == *point));
    chosen.map(|(_, cell, baseline)| movers_between(cell, baseline)).unwrap_or_default()
}

pub fn movers_between(cell: &Series, baseline: &Series) -> Vec<Mover> {
    let metrics: BTreeSet<&Metric> = cell.metrics().chain(baseline.metrics()).collect();
    let weighed = |metric: &Metric| Mover::weighed(metric, cell, baseline);
    let mut movers: Vec<(f64, Mover)> = metrics.into_iter().filter_map(weighed).collect();
    movers.sort_by(|a, b| b.0.total_cmp(&a.0));
    let movers = movers.iter().map(|(_, mover)| mover);
    // The server's count of an operation is news only where it is not the client's.
    let of_client: BTreeSet<&str> =
        movers.clone().filter_map(|mover| mover.operation_at(Role::Client)).collect();
    let is_news =
        |mover: &&Mover| mover.operation_at(Role::Server).is_none_or(|name| !of_client.contains(name));
    movers.filter(is_news).take(MOST_MOVERS).cloned().collect()
}
