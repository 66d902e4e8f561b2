//! The seeded chance that shakes each boot.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// SplitMix64. Only one thread at a time may throw it.
#[repr(C)]
pub struct Dice(AtomicU64);

impl Dice {
    pub const fn new(seed: u64) -> Self {
        Self(AtomicU64::new(seed))
    }

    pub fn throw(&self) -> u64 {
        let state = self.0.load(Relaxed).wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.0.store(state, Relaxed);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A time that is up to `reach` away from `usual`, and on average is `usual`.
    pub fn around(&self, usual: u64, reach: u64) -> u64 {
        usual - reach + self.throw() % (2 * reach + 1)
    }
}
