//! The `kmatrix` program, run as a user runs it, wherever that needs no QEMU and no network.
//!
//! The modules named `released_…` hold today's program to what the release took and wrote.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod answers;
mod building;
mod caching;
mod checking;
mod downloads;
mod embedded_files;
mod importing;
mod manual;
mod mixing;
mod names;
mod patches;
mod planning;
mod released_bisection;
mod released_commands;
mod released_history;
mod released_matrices;
mod released_runs;
mod repositories;
#[path = "../sandbox/mod.rs"]
mod sandbox;
mod secrets;
mod setup;
mod slurm;
mod storing;
mod superset;
