//! Which cells run when and where: the next round of a run, the batches of a round, and the shards of a plan.

pub mod batches;
mod history;
pub mod shard;

pub use history::{Next, PastRounds};
