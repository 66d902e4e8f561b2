//! The images that guests boot from.

pub mod appliance;
mod disk;
mod initramfs;
mod key;
mod packaged;
mod tools;

pub use initramfs::{AGENT, Contents, Initramfs};
pub use key::Key;
pub use tools::Tools;
