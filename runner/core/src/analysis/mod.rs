//! What a run's samples say: summaries, verdicts, and what moved along with a difference.

pub mod cases;
mod counts;
mod crowding;
mod differences;
mod effect;
mod incidents;
mod leads;
mod movers;
mod pairs;
mod ranking;
pub mod ratio;
mod series;
mod summary;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_leads;
mod verdicts;

pub use counts::{CountChange, count_changes};
pub use crowding::Crowding;
pub use differences::{KernelDifference, KernelFiles, kernel_differences};
pub use effect::{Basis, Effect};
pub use incidents::{Incident, SeenIncident, kind_of_ending};
pub use leads::{Lead, SCREENING_ROUNDS, clarity};
pub use movers::{Mover, movers_between};
pub use pairs::{AxisStep, Pair, SizePair, pairs_across, pairs_within};
pub use ranking::{Ranked, Ranking, TIE};
pub use series::Series;
pub use summary::{CellSummary, Point, Summary, WorkloadSummary};
pub use verdicts::{Answer, Row, Subject, Verdicts};
