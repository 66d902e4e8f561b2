//! Drives the real search through models of a noisy host and of a history.

mod scenarios;
mod targets;
mod world;
