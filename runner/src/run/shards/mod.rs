//! One matrix on many hosts: shards of it, their merging, and Slurm to run them.

mod merge;
mod shard;
pub mod slurm;

pub use merge::merge;
pub use shard::{Part, groups, shard};
