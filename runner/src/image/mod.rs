//! The images that guests boot from.

mod busybox;
mod initramfs;
mod tools;

pub use initramfs::{Contents, Initramfs, Need};
pub use tools::{ToolSet, Tools};
