//! The simulated clock that the guests of one cell share. `docs/clock.md` describes it for users.
//!
//! Each guest's QEMU counts an instruction as a nanosecond. The plugins of those QEMUs and the runner map one piece of
//! memory, the [`Timeline`], through which they keep their clocks together and pass packets. This crate has that memory
//! and all the arithmetic. It knows nothing of QEMU, and has no standard library because the plugin has none.
//!
//! All times are in nanoseconds since the cell's guests started.

#![cfg_attr(not(test), no_std)]

mod copies;
mod dice;
mod disk;
mod futex;
#[cfg(test)]
mod tests;
mod timeline;
mod wire;

pub use copies::{CopyWork, copy_work};
pub use disk::{DiskLimits, DiskQueue};
pub use timeline::{Grant, Readiness, Timeline};
pub use wire::{CardPlace, WireModel};

/// The time of something that is not going to happen.
pub const NEVER: u64 = u64::MAX;
/// How long a card gathers what its guest sends. It is a part of the wire's delay.
pub const SENDING_TIME: u64 = 2_000;
