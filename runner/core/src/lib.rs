//! The logic of kmatrix. Nothing here starts a process, opens a socket or reads a clock, so all of it can
//! be tested in seconds. `docs/architecture.md` is the map.

pub mod error;
pub mod kconfig;
pub mod matrix;
pub mod metric;
pub mod recipe;
pub mod role;
pub mod schedule;
pub mod stats;
pub mod text;
pub mod units;
pub mod workload;
pub mod yaml;
