//! The images that guests boot from.

mod busybox;
mod initramfs;

pub use busybox::busybox;
pub use initramfs::{Initramfs, Need};
