//! Guests in QEMU, and appliances: starting them, watching their consoles, and carrying messages to their agents.

pub mod appliance;
mod arguments;
mod console;
pub mod crash;
mod devices;
mod guest;
mod hypervisor;
pub mod placement;
mod qemu;
mod qmp;
pub mod tap;
mod title;
pub mod vfio;

pub use arguments::{Blueprint, root_port};
pub use devices::{Drive, Port, blank_disk, cable, uses_vhost};
pub use guest::{Heard, Launch, Machine, Signal};
pub use hypervisor::{Accel, AccelChoice, Hosting, Hypervisor};
