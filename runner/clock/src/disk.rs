//! When a simulated disk finishes each request.

use crate::dice::Dice;
use core::cell::Cell;

const REQUEST_TIME: u64 = 100_000;
const FLUSH_TIME: u64 = 500_000;
const SHAKE: u64 = 2_000;
const SECOND: u64 = 1_000_000_000;

/// For each second. Zero is no limit.
#[derive(Clone, Copy)]
pub struct DiskLimits {
    pub requests: u64,
    pub bytes: u64,
}

/// Requests overlap, as on a solid-state disk, and only the limits make one wait for another.
pub struct DiskQueue {
    limits: DiskLimits,
    dice: Dice,
    /// When the limits let the next request begin.
    free_at: Cell<u64>,
}

impl DiskQueue {
    pub const fn new(limits: DiskLimits, seed: u64) -> Self {
        Self { limits, dice: Dice::new(seed), free_at: Cell::new(0) }
    }

    /// When a read or a write that is asked for `now` is done.
    pub fn transfer(&self, now: u64, bytes: u64) -> u64 {
        let share = |amount: u64, limit: u64| amount.saturating_mul(SECOND).checked_div(limit).unwrap_or(0);
        let start = now.max(self.free_at.get());
        self.free_at.set(start + share(1, self.limits.requests).max(share(bytes, self.limits.bytes)));
        self.free_at.get().max(start + self.dice.around(REQUEST_TIME, SHAKE))
    }

    pub fn flush(&self, now: u64) -> u64 {
        now + self.dice.around(FLUSH_TIME, SHAKE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In microseconds, to the nearest ten, for three requests of a megabyte that are asked for at once.
    fn finish_times(requests: u64, bytes: u64) -> [u64; 3] {
        let queue = DiskQueue::new(DiskLimits { requests, bytes }, 1);
        [(); 3].map(|()| (queue.transfer(0, 1_000_000) + 5_000) / 10_000 * 10)
    }

    #[test]
    fn requests_overlap_until_a_limit_makes_them_queue() {
        assert_eq!(finish_times(0, 0), [100, 100, 100]);
        assert_eq!(finish_times(200, 0), [5_000, 10_000, 15_000]);
        assert_eq!(finish_times(200, 100_000_000), [10_000, 20_000, 30_000]);
        assert_eq!(finish_times(50_000, 0), [100, 120, 140]);
        assert!(DiskQueue::new(DiskLimits { requests: 0, bytes: 0 }, 1).flush(7).abs_diff(500_007) <= SHAKE);
    }
}
