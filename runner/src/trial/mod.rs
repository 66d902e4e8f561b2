//! Trials: booting a cell, taking its samples, and judging each against the wire.

mod batch;
mod boot;
mod counters;
mod driver;
mod metrics;
mod rig;
mod schedule;
mod script;
mod topology;
mod validity;
mod visit;

pub use batch::{Entrant, Lab, run_batch};
pub use schedule::steps;
pub use validity::option;
pub use visit::{Ending, Visit};
