//! Runs the core's search on real kernels and guests, and keeps its journal. `docs/method.md` has the method.

mod backend;
mod candidates;
mod git_state;
mod kernels;
mod machines;
mod notes;
mod prebuilt;
mod range;
mod recall;
mod search;
mod step;

pub use candidates::commits;
pub use kernels::{build_like, start_from};
pub use range::TypedRange;
pub use recall::recall;
pub use search::{SearchEnd, SearchOptions, Start, how_to_resume, search, search_within};
pub use step::step;
