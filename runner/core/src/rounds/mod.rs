//! Which cells run when and where: the next round of a run, the batches of a round, and the shards of a plan.

pub mod batches;
mod history;
mod reruns;
pub mod shard;
#[cfg(test)]
mod tests_of_cases;

pub use history::{Next, PastRounds};
