//! Trials: booting a cell, taking its samples, and judging each against the wire.

mod acts;
mod batch;
mod boot;
mod cost;
mod counters;
mod driver;
pub mod fio;
mod lab;
mod launch;
mod metrics;
mod rig;
mod schedule;
mod support;
mod topology;
mod validity;
mod visit;

pub use batch::{Entrant, run_batch};
#[cfg(any(test, fuzzing))]
pub use counters::Tally;
pub use lab::Lab;
pub use schedule::steps;
pub use validity::{WRONG_DATA, option};
pub use visit::{Ending, Visit};
