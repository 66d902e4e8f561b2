//! What moved along with a difference. These are observations, and no test stands behind them.

use super::effect::Basis;
use super::pairs::SizePair;
use super::series::Series;
use crate::metric::amount::WorkUnit;
use crate::metric::collector::{mount, rpc};
use crate::metric::{Metric, Sensitivity};
use crate::record::check::FindingKind;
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

impl Basis<'_, '_> {
    /// What moved the same way in every row, as means over those, largest first.
    pub fn movers(&self) -> Vec<Mover> {
        let kind = FindingKind::of_metric(&self.subject().figure.metric);
        let of_row = |size: &SizePair| {
            let mut movers = movers_between(size.cell, size.baseline);
            let names_no_call = movers.iter().all(|mover| mover.operation_at(Role::Client).is_none());
            let first = match kind {
                FindingKind::MoreBytes => most_changed_payload(size),
                FindingKind::MoreCalls if names_no_call => single_call(size),
                _ => None,
            };
            movers.retain(|mover| Some(mover) != first.as_ref());
            Vec::from_iter(first.into_iter().chain(movers))
        };
        let of_rows = Vec::from_iter(self.largest_sizes().map(of_row));
        let common = |first: &Mover| {
            let way = |mover: &Mover| (mover.metric.clone(), mover.per, mover.cell > mover.baseline);
            let each = of_rows.iter().map(|movers| movers.iter().find(|mover| way(mover) == way(first)));
            let each: Vec<&Mover> = each.collect::<Option<_>>()?;
            let mean = |of: fn(&Mover) -> f64| each.iter().copied().map(of).sum::<f64>() / each.len() as f64;
            Some(Mover { baseline: mean(|it| it.baseline), cell: mean(|it| it.cell), ..first.clone() })
        };
        of_rows.iter().take(1).flatten().filter_map(common).collect()
    }
}

/// The operation that makes up a change of about one call in all. Where calls are what is judged, that is no jitter.
fn single_call(SizePair { cell, baseline, .. }: &SizePair) -> Option<Mover> {
    let mover = |metric: &Metric| {
        let means = cell.means_from(baseline, metric).filter(|means| means.per().is_none())?;
        let [baseline, cell] = means.readable();
        Some(Mover { metric: metric.clone(), baseline, cell, per: None })
    };
    let total = mover(&rpc::CALLS.of(Role::Client, "calls"))?;
    let change = total.cell - total.baseline;
    let operations =
        cell.metrics().chain(baseline.metrics()).filter(|it| it.sensitivity().is_some()).filter_map(mover);
    let is_it =
        |it: &Mover| it.operation_at(Role::Client).is_some() && (it.cell - it.baseline - change).abs() < 0.25;
    operations.filter(|_| change.abs() >= 0.75).find(is_it)
}

/// The bytes in each call of the operation that accounts for most of a change in bytes.
fn most_changed_payload(SizePair { cell, baseline, .. }: &SizePair) -> Option<Mover> {
    let weighed = |metric: &Metric| {
        let [before, after] = cell.means_from(baseline, metric)?.readable();
        let calls = cell.mean_of(&rpc::CALLS.of(metric.role()?, metric.detail()))?;
        let mover = Mover { metric: metric.clone(), baseline: before, cell: after, per: None };
        Some(((after - before).abs() * calls, mover))
            .filter(|_| (after / before).ln().abs() >= Sensitivity::COUNT.least)
    };
    let payloads = cell.metrics().filter(|metric| metric.is(&rpc::PAYLOAD));
    payloads.filter_map(weighed).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, mover)| mover)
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
