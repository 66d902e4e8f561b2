//! What a run's samples say: summaries, verdicts, and what moved along with a difference.

mod differences;
mod findings;
mod summary;
#[cfg(test)]
mod tests;
mod why;

pub use differences::{KernelFiles, kernel_differences};
pub use findings::{Finding, Pair, findings, pairs_across, pairs_within};
pub use summary::{CellSummary, Point, Series, Summary, WorkloadSummary};
pub use why::{Mover, movers, movers_between};
