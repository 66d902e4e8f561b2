//! The search for differences that no test was written for. `docs/method.md` has the method.
//!
//! Exploring judges nothing. It gives suspects, each a shrunk program, and those become workloads of an ordinary run,
//! whose fresh boots confirm them or not.

mod changes;
mod difference;
mod generate;
mod groups;
mod search;
mod shrink;
mod suspects;
#[cfg(test)]
mod tests;
mod variety;

pub use changes::changed_functions;
pub use difference::Observation;
pub use generate::Generator;
pub use groups::CellGroup;
pub use search::{Lab, ProgramSearch, Scrutiny};
pub use suspects::conclude;
