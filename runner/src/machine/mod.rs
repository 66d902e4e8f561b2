//! Guests in QEMU: starting them, watching their consoles, and carrying messages to their agents.

mod arguments;
mod console;
pub mod crash;
mod devices;
mod guest;
mod hypervisor;
mod qmp;
pub mod tap;
mod title;

pub use arguments::Blueprint;
pub use devices::{Drive, Port, blank_disk, cable, uses_vhost};
pub use guest::{Heard, Machine, Signal};
pub use hypervisor::{Accel, AccelChoice, Hypervisor};
