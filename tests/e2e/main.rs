//! The `kmatrix` program, run as a user runs it, on real kernels in real QEMU.
//!
//! Tests marked `#[ignore]` are the slow ones, which `make test-slow` runs.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod appliance_network;
mod appliances;
mod bisecting;
mod building;
mod crashes;
mod downloads;
mod experiments;
mod failures;
mod history;
mod host_faults;
mod hosts;
mod installing;
mod kernels;
mod lifecycle;
mod logging;
mod measuring;
mod outer;
mod reports;
mod resuming;
#[path = "../sandbox/mod.rs"]
mod sandbox;
mod searching;
mod shell;
mod soak;
mod taps;
mod verdicts;
mod workloads;
