//! The cell in which a difference is best looked at again.

use crate::analysis::Pair;
use crate::matrix::Plan;
use crate::record::bisection::Side;
use crate::record::check::BestCell;
use crate::role::Role;
use crate::workload::suspect::Divergence;

fn is_compared<S>(plan: &Plan<S>, axis: &str) -> bool {
    plan.comparisons.iter().any(|comparison| comparison.axis == axis)
}

/// Both, where the other side's kernel is compared too and is not the first of its axis.
pub(super) fn side_of<S>(plan: &Plan<S>, pair: &Pair) -> Option<Side> {
    let (side, other) = match pair.step?.role()? {
        Role::Client => (Side::Client, "server.kernel"),
        Role::Server => (Side::Server, "client.kernel"),
    };
    let is_beside_new =
        is_compared(plan, other) && plan.value_of(pair.indexes.cell, other) != plan.value_of(0, other);
    Some(if is_beside_new { Side::Both } else { side })
}

/// Of the pairs, each with its `d`, the place in the list of the worst. One whose other side runs the old kernel is
/// taken if it is at least half as bad, since a search there can name the side.
pub(super) fn best<S>(plan: &Plan<S>, pairs: &[(&Pair, f64)]) -> usize {
    let merit = |(pair, d): (&Pair, f64)| if side_of(plan, pair) == Some(Side::Both) { d } else { 2.0 * d };
    (0..pairs.len()).rev().max_by(|a, b| merit(pairs[*a]).total_cmp(&merit(pairs[*b]))).unwrap_or(0)
}

/// The `--set` that gives a matrix the explored program which has this name, or which ends in this failure.
pub(super) fn program_pin<S>(
    plan: &Plan<S>,
    workload: Option<&str>,
    failure: Option<&str>,
) -> Option<String> {
    let (name, suspect) =
        plan.suspects.iter().find(|(name, suspect)| match (workload, &suspect.divergence) {
            (Some(workload), _) => workload == *name,
            (None, Divergence::Ends(signature)) => failure == Some(signature),
            (None, _) => false,
        })?;
    Some(suspect.as_set(name))
}

pub(super) fn of<S>(plan: &Plan<S>, pair: &Pair) -> BestCell {
    let values = plan.axes.iter().zip(&plan.cells[pair.indexes.cell].values);
    let pins =
        values.filter(|(axis, _)| !is_compared(plan, axis)).map(|(axis, value)| format!("{axis}={value}"));
    BestCell { side: side_of(plan, pair), pins: pins.collect(), failed_test: None }
}
