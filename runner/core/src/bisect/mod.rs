//! From "this kernel is slower than that one" to one revision. `docs/method.md` has the method.
//!
//! The search is a pure function of what its [`SearchBackend`] tells it. The real backend keeps a journal, so a
//! bisection is resumed by running it again from the start and answering from a [`Replay`].

mod backend;
mod candidates;
mod change;
mod conclusion;
mod endpoints;
mod graph;
mod probe_log;
mod prober;
mod question;
mod range;
mod replay;
mod rules;
mod search;
mod sides;
mod signal;
#[cfg(test)]
mod simulation;
mod step;
mod target;

pub use backend::{Built, Halt, SearchBackend, SearchProgress, Setup};
pub use candidates::{Candidate, Candidates, RevisionKind};
pub use change::Change;
pub use conclusion::{Conclusion, CrossChecks, Culprit, Ending, Named, Track};
pub use graph::Graph;
pub use question::BisectRequest;
pub use replay::Replay;
pub use search::{Explored, bisect};
pub use step::{StepAnswer, Stepper};
