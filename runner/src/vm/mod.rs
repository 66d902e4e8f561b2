//! Guests in QEMU, and appliances: starting them, watching their consoles, and carrying messages to their agents.
//!
//! Nothing here knows what a node is for, or what is measured on it.

mod agent;
pub mod appliance;
mod arguments;
mod clock;
pub mod clock_proof;
mod console;
mod cpu_level;
mod devices;
pub mod host;
mod hypervisor;
mod machine;
pub mod placement;
pub mod plugin;
mod qemu;
mod qmp;
mod snapshot;
pub mod tap;
mod tsc;
pub mod vfio;

pub use arguments::GuestConfig;
pub use clock::{Hold, SimulatedClock};
pub use cpu_level::CpuLevel;
pub use devices::{Drive, Port, blank_disk, cable, open_vhost, uses_vhost};
pub use hypervisor::{AccelChoice, Hosting, Hypervisor};
#[cfg(test)]
pub use machine::Stopped;
pub use machine::{Launch, Machine, MachineControl, NodeEvent, NodeEventKind};
pub use qemu::QemuExit;
pub use qmp::RunState;
pub use snapshot::{SavedState, Snapshot};
