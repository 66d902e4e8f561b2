//! Trials: booting a cell's nodes, taking its samples, and having compared cells take turns.
//!
//! Nothing here knows of rounds, verdicts or run folders, nor of any one workload or counter.

mod batch;
mod boot;
mod cluster;
mod failed_tests;
mod inputs;
mod lab;
mod launch;
mod run_context;
mod running;
mod session;
mod shared_boots;
mod shell;

pub use batch::{PlannedTrial, run_batch};
pub use boot::boot_once;
pub use inputs::read_files;
pub use lab::{Aim, LabCell};
pub use run_context::{RunContext, obstacle};
pub use shared_boots::{BootSharing, SharedBoots};
pub use shell::{ShellEnding, ShellSession, Terminal};
