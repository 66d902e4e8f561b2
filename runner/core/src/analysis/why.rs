//! What moved along with a difference. These are observations, and no test stands behind them.

use super::findings::Finding;
use super::summary::Series;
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
}

impl Mover {
    /// Whether it is a count of calls or a setting, which the host's noise does not move.
    pub fn is_exact(&self) -> bool {
        self.metric.is(&rpc::CALLS) || self.metric.is(&mount::SIZE)
    }

    /// How far it moved, or `None` if it explains nothing or moved by no more than it does anyway.
    fn weight(&self) -> Option<f64> {
        let Sensitivity { least, offset, rank } = self.metric.sensitivity()?;
        let distance = ((self.cell + offset) / (self.baseline + offset)).ln().abs();
        let is_count = offset >= Sensitivity::COUNT.offset;
        let is_jitter = is_count && (self.cell - self.baseline).abs() < LEAST_CHANGE_IN_A_COUNT;
        (distance >= least && !is_jitter).then_some(distance * rank)
    }

    /// The operation, if this counts the calls that `role` saw of one.
    fn operation_at(&self, role: Role) -> Option<&str> {
        (self.metric.is(&rpc::CALLS) && self.metric.role() == Some(role)).then(|| self.metric.detail())
    }
}

/// Largest first, at the size that the finding is about, or else at its largest.
pub fn movers(finding: &Finding) -> Vec<Mover> {
    let chosen = finding.sizes.iter().rfind(|(point, ..)| finding.at.is_none_or(|at| at == *point));
    chosen.map(|(_, cell, baseline)| movers_between(cell, baseline)).unwrap_or_default()
}

pub fn movers_between(cell: &Series, baseline: &Series) -> Vec<Mover> {
    let metrics: BTreeSet<&Metric> = cell.metrics().chain(baseline.metrics()).collect();
    let weighed = |metric: &Metric| {
        let mover = Mover {
            metric: metric.clone(),
            baseline: baseline.mean_of(metric)?,
            cell: cell.mean_of(metric)?,
        };
        Some((mover.weight()?, mover))
    };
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
