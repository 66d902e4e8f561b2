//! From the addresses at which a guest's kernel worked to functions, subsystems and a trial's profile.
//!
//! What two cells' profiles say of a difference is in `why`.

mod method;
mod recorder;
pub mod subsystems;
mod symbols;
pub mod trace;

pub use method::{HostAbilities, Method};
pub use recorder::{Counts, Recorder};
pub use symbols::{AddressMap, Symbols};
