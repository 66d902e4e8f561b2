//! The logic of kmatrix. Nothing here starts a process, opens a socket or reads a clock, so all of it can
//! be tested in seconds. `docs/architecture.md` is the map.

pub mod addresses;
pub mod analysis;
pub mod bisect;
pub mod check;
pub mod crash;
pub mod daemon;
pub mod drivers;
pub mod error;
pub mod explore;
pub mod fio;
pub mod kconfig;
pub mod listing;
pub mod matrix;
pub mod metric;
pub mod outcome;
pub mod profile;
pub mod read_back;
pub mod recipe;
pub mod record;
pub mod role;
pub mod rounds;
pub mod sample;
pub mod schedule;
pub mod stats;
pub mod suite_output;
pub mod support;
pub mod text;
pub mod topology;
pub mod units;
pub mod watch;
pub mod why;
pub mod workload;
pub mod yaml;
