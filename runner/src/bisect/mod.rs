//! From "this kernel is slower than that one" to one commit. `docs/bisecting.md` has the method.
//!
//! The search is a pure function of what a [`probe::Bench`] tells it. The real bench keeps a journal, so
//! a bisection is resumed by running it again from the start.

mod conclusion;
mod endpoints;
mod git_state;
mod graph;
mod lineup;
mod probe;
mod question;
mod range;
mod rules;
mod search;
mod signal;
#[cfg(test)]
mod simulation;
mod step;
mod workshop;

pub use conclusion::{Change, Conclusion, Named, Outcome, Track};
pub use git_state::GitState;
pub use lineup::{Between, Commits, Lineup};
pub use probe::{Halt, Side};
pub use question::{Question, Request};
pub use search::bisect;
pub use signal::Scope;
pub use step::{Answer, Stepper};
pub use workshop::Workshop;
