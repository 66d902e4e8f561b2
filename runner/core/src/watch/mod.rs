//! One night of watching a branch. `docs/method.md` has the method.
//!
//! A night is a function of the [`Past`] and of what its [`NightBackend`] tells it. The real backend keeps its runs and
//! bisections, so a night that was killed is taken again from its start, and loses only the round it was in.

mod backend;
mod fixes;
mod night;
mod past;
mod pin;
mod searches;
#[cfg(test)]
mod simulation;

pub use backend::{Ends, NightBackend, Search, is_worth_repeating};
pub use night::night;
pub use past::Past;
