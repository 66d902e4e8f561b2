//! The library behind the `kmatrix` program. `docs/architecture.md` is the map.
//!
//! The command line and the files it writes are the interface; this crate exposes only its entry point.

mod atomic;
mod bisect;
mod check;
pub mod cli;
mod context;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod import;
#[cfg(test)]
mod layers;
mod logging;
mod process;
mod provision;
mod report;
mod run;
mod runtime;
mod store;
mod trial;
mod vm;
mod watch;
