//! Guests in QEMU: starting them, watching their consoles, and carrying messages to their agents.

mod arguments;
mod console;
pub mod crash;
mod guest;
mod hypervisor;
mod qmp;

pub use arguments::{Blueprint, Port, cable};
pub use guest::{Heard, Machine, Signal};
pub use hypervisor::{Accel, AccelChoice, Hypervisor};
