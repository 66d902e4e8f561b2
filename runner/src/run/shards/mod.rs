//! One matrix on many hosts: Slurm to run its shards, and their merging.

mod executor;
mod merge;
mod slurm;

pub use executor::{SlurmOptions, SlurmRun};
pub use merge::merge;
pub use slurm::partitions as slurm_partitions;
