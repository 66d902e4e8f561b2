//! Gives each block's address a slot. A block that is translated again gets the slot that it had.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

pub const SLOTS: usize = 1 << 18;
const USER_SPACE: usize = 0;
const NO_ROOM: usize = 1;
const FIRST_BLOCK: usize = 2;
/// Half of them stay empty, so that a search soon ends.
const BUCKETS: usize = 2 * SLOTS;
pub const KERNEL_START: u64 = 1 << 63;

/// Slots are given out in order, which keeps the counters of code that runs together in few cache lines.
pub struct Blocks {
    is_locked: AtomicBool,
    count: AtomicUsize,
    addresses: [AtomicU64; SLOTS],
    /// Slots by the hash of their address, or zero.
    buckets: [AtomicUsize; BUCKETS],
}

impl Blocks {
    /// All zeros, so that it takes no room in the file.
    pub const fn new() -> Self {
        Self {
            is_locked: AtomicBool::new(false),
            count: AtomicUsize::new(0),
            addresses: [const { AtomicU64::new(0) }; SLOTS],
            buckets: [const { AtomicUsize::new(0) }; BUCKETS],
        }
    }

    pub fn slot_of(&self, address: u64) -> usize {
        if address < KERNEL_START {
            return USER_SPACE;
        }
        // Each CPU translates on its own thread.
        while self.is_locked.swap(true, Ordering::Acquire) {
            core::hint::spin_loop();
        }
        let slot = self.find_or_add(address);
        self.is_locked.store(false, Ordering::Release);
        slot
    }

    fn find_or_add(&self, address: u64) -> usize {
        let mut bucket = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % BUCKETS;
        while let slot @ 1.. = self.buckets[bucket].load(Ordering::Relaxed) {
            if self.addresses[slot].load(Ordering::Relaxed) == address {
                return slot;
            }
            bucket = (bucket + 1) % BUCKETS;
        }
        let slot = self.slots_in_use();
        if slot == SLOTS {
            return NO_ROOM;
        }
        self.addresses[slot].store(address, Ordering::Relaxed);
        self.buckets[bucket].store(slot, Ordering::Relaxed);
        self.count.fetch_add(1, Ordering::Release);
        slot
    }

    pub fn slots_in_use(&self) -> usize {
        FIRST_BLOCK + self.count.load(Ordering::Acquire)
    }

    pub fn address_in(&self, slot: usize) -> u64 {
        if slot == NO_ROOM { u64::MAX } else { self.addresses[slot].load(Ordering::Relaxed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_keeps_its_slot_and_those_past_the_limit_share_one() {
        static TABLE: Blocks = Blocks::new();
        let address = |block: usize| 0xffff_ffff_8100_0000 + 7 * block as u64;
        let named = |address| TABLE.address_in(TABLE.slot_of(address));
        for _ in 0..2 {
            assert!((0..SLOTS - 2).all(|block| named(address(block)) == address(block)));
        }
        assert_eq!([named(address(SLOTS)), named(0x40_1000)], [u64::MAX, 0]);
        assert_eq!(TABLE.slots_in_use(), SLOTS);
    }
}
