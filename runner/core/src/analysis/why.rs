//! What moved along with a difference. These are observations, and no test stands behind them.

use super::findings::Finding;
use super::summary::Series;
use serde::Serialize;
use std::collections::BTreeSet;

const MOST_MOVERS: usize = 6;

#[derive(Debug, Serialize)]
pub struct Mover {
    pub metric: String,
    pub baseline: f64,
    pub cell: f64,
}

/// How far a metric moved, or `None` if it is not listed or moved by no more than it does anyway.
fn weight(metric: &str, before: f64, after: f64) -> Option<f64> {
    let parts: Vec<&str> = metric.split('.').collect();
    // A count is exact, and the figures derived from it move just as far, so it is put a little ahead of them.
    let (least, offset, rank) = match parts[..] {
        ["rpc", _, "calls" | "SEQUENCE" | "PUTFH"] => return None,
        ["rpc", "client", _] => (0.02, 1.0, 1.0),
        ["rpc", _, _] | ["tcp", _, "retrans"] | ["disk", _, "reads" | "writes"] => (0.02, 1.0, 0.9),
        ["mount", _] => (0.001, 0.0, 0.8),
        ["payload", _, "READ" | "READ_PLUS" | "WRITE"] => (0.05, 0.0, 0.8),
        ["rtt", _, "READ" | "READ_PLUS" | "WRITE" | "COMMIT"] => (0.15, 0.001, 0.7),
        ["cpu", _] => (0.15, 0.05, 0.7),
        _ => return None,
    };
    let distance = ((after + offset) / (before + offset)).ln().abs();
    // OPEN, CLOSE and DELEGRETURN come and go by one with timing.
    (distance >= least && (offset < 1.0 || (after - before).abs() >= 1.5)).then_some(distance * rank)
}

/// Largest first, at the size that the finding is about, or else at its largest.
pub fn movers(finding: &Finding) -> Vec<Mover> {
    let chosen = finding.sizes.iter().rfind(|(point, ..)| finding.at.is_none_or(|at| at == *point));
    chosen.map(|(_, cell, baseline)| movers_between(cell, baseline)).unwrap_or_default()
}

pub fn movers_between(cell: &Series, baseline: &Series) -> Vec<Mover> {
    let metrics: BTreeSet<&str> = cell.metrics().chain(baseline.metrics()).collect();
    let moved = |metric: &str| {
        let mover = Mover {
            metric: metric.to_owned(),
            baseline: baseline.mean_of(metric)?,
            cell: cell.mean_of(metric)?,
        };
        Some((weight(metric, mover.baseline, mover.cell)?, mover))
    };
    let mut movers: Vec<(f64, Mover)> = metrics.into_iter().filter_map(moved).collect();
    movers.sort_by(|a, b| b.0.total_cmp(&a.0));
    // The server's count of an operation is news only where it is not the client's.
    let of_client: BTreeSet<String> = movers
        .iter()
        .filter_map(|(_, mover)| mover.metric.strip_prefix("rpc.client.").map(str::to_owned))
        .collect();
    movers.retain(|(_, mover)| {
        mover.metric.strip_prefix("rpc.server.").is_none_or(|operation| !of_client.contains(operation))
    });
    movers.into_iter().map(|(_, mover)| mover).take(MOST_MOVERS).collect()
}
