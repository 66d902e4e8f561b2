//! The images that guests boot from.

mod initramfs;

pub use initramfs::{Initramfs, Need};
