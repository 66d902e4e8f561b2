//! The library behind the `kmatrix` program. `docs/architecture.md` is the map.
//!
//! The command line and the files it writes are the interface; this crate exposes only its entry point.

mod analysis;
mod archive;
mod bisect;
mod cache;
pub mod cli;
mod debian;
mod download;
mod engine;
mod error;
mod event;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hosts;
mod image;
mod import;
mod interrupt;
mod kernel;
mod machine;
mod matrix;
mod process;
mod report;
mod stats;
mod stock;
mod store;
mod text;
mod trial;
mod units;
