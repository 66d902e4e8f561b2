//! Trials: booting a cell, taking its samples, and judging each against the wire.

mod batch;
mod counters;
mod driver;
mod metrics;
mod rig;
mod schedule;
mod script;
mod topology;
mod validity;

pub use batch::{Entrant, Lab, run_batch};
pub use schedule::steps;
pub use validity::option;
