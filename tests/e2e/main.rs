//! The `kmatrix` program, run as a user runs it, on real kernels in real QEMU.
//!
//! Tests marked `#[ignore]` are the slow ones, which `make test-slow` runs.
//!
//! Tests run side by side, one for each core, unless they take `Sandbox::alone`. They start in the order of
//! their names, so a long one that comes last leaves the other cores idle.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod answers;
mod appliance_network;
mod appliances;
mod applications;
mod archives;
mod bisect_builds;
mod bisect_ranges;
mod bisecting;
mod building;
mod captures;
mod checking;
mod clock;
mod crashes;
mod deployments;
mod downloads;
mod experiments;
mod exploring;
mod failing_tests;
mod failures;
mod findings;
mod fio;
mod history;
mod host_faults;
mod host_kinds;
mod hosts;
mod importing;
mod installing;
mod kernels;
mod lifecycle;
mod logging;
mod measuring;
mod outer;
mod protocols;
mod recovery;
mod reports;
mod resuming;
#[path = "../sandbox/mod.rs"]
mod sandbox;
mod settings;
mod shared_boots;
mod shell;
mod soak;
mod suites;
mod taps;
#[path = "../../runner/src/provision/test_server.rs"]
#[expect(dead_code, reason = "the unit tests use the rest")]
mod test_server;
mod verdicts;
mod watching;
mod why;
mod workloads;
