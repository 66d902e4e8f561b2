//! What a run's samples say: summaries, verdicts, and what moved along with a difference.

mod findings;
mod summary;
mod why;

pub use findings::{Finding, Pair, findings, pairs_across, pairs_within};
pub use summary::{CellSummary, Point, Series, Summary, WorkloadSummary};
pub use why::{Mover, kernel_differences, movers, movers_between};
