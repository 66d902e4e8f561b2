//! Which functions make up a subsystem's change, leaving out work that has only moved between them.

use super::WorkEstimate;
use super::estimate::sort_by_change;
use serde::Serialize;

/// A loss in one function and a gain in another may be the same work, if neither is more than this times the other.
const ALIKE: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Only {
    Baseline,
    Cell,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FunctionChange {
    pub name: String,
    pub group: String,
    #[serde(flatten)]
    pub estimate: WorkEstimate,
    /// Set where it never ran in the other. It may have another name there, or be part of its caller.
    pub only: Option<Only>,
}

/// Of all the `functions` of a subsystem that changed by `net`, those that clearly did so by `least` or more.
pub fn behind(net: f64, mut functions: Vec<FunctionChange>, least: f64) -> Vec<FunctionChange> {
    sort_by_change(&mut functions, |function| &function.estimate);
    let (along, mut against): (Vec<_>, Vec<_>) =
        functions.into_iter().partition(|it| it.estimate.change() * net > 0.0);
    let (mut named, mut left) = (Vec::new(), net.abs());
    for function in along.into_iter().filter(|function| function.estimate.is_clear(least)) {
        let size = function.estimate.change().abs();
        // A rename leaves two functions that only one kernel has, and inlining leaves one.
        let is_its_other_half = |other: &FunctionChange| {
            function.only.or(other.only).is_some()
                && (1.0 / ALIKE..ALIKE).contains(&(other.estimate.change().abs() / size))
        };
        if let Some(place) = against.iter().position(is_its_other_half) {
            against.remove(place);
        } else if left >= least {
            left -= size;
            named.push(function);
        }
    }
    named
}
