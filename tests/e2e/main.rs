//! The `kmatrix` program, run as a user runs it, on real kernels in real QEMU.
//!
//! Tests marked `#[ignore]` are the slow ones, which `make test-slow` runs.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod building;
mod experiments;
mod failures;
mod kernels;
mod lifecycle;
mod links;
mod measuring;
mod patches;
mod planning;
mod reports;
mod sandbox;
mod shell;
mod toy;
mod verdicts;
mod workloads;
