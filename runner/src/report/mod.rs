//! Outputs. Each is made from the run folder alone, and can be made again.

pub mod csv;
mod details;
pub mod grid;
mod summary;
pub mod terminal;
#[cfg(test)]
mod tests;

pub use summary::Summary;
