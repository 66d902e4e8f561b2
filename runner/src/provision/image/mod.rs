//! The images that guests boot from.

pub mod appliance;
mod initramfs;
mod key;
mod packaged;
mod tools;

pub use initramfs::{Contents, Initramfs, Need};
pub use key::Key;
pub use tools::{ToolSet, Tools};
