//! One direction of a simulated cable: when each packet arrives, and the queue of those on their way.

use crate::dice::Dice;
use crate::{NEVER, SENDING_TIME};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The bytes of one lane's queue. A packet that does not fit is dropped, as by a switch.
pub const QUEUE_BYTES: usize = 64 << 20;
/// Before each packet in the queue are the time at which it is due, and its length.
const RECORD_HEADER: usize = 16;
/// A length that sends the reader back to the start of the queue.
const WRAPS: u64 = u64::MAX;

/// What Ethernet adds to a frame: the preamble, the checksum and the gap.
const FRAMING: usize = 24;
const SHORTEST_FRAME: usize = 60;
/// Each packet's delay varies by this much either way.
const SHAKE: u64 = 2_000;
/// A card hands over packets at most this often, as real ones do to spare their host interrupts.
const MODERATION: u64 = 10_000;

/// The same each way.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct WireModel {
    pub bits_per_second: u64,
    /// One way.
    pub delay: u64,
    /// The share of packets that are lost.
    pub loss: f64,
}

impl WireModel {
    /// The least time from the moment that a card sends a packet until the other card has it.
    pub fn lookahead(&self) -> u64 {
        self.delay - SENDING_TIME - SHAKE
    }
}

/// A node, and one of its cards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct CardPlace {
    pub node: usize,
    pub card: usize,
}

/// Only the holder of the timeline's lock may use one.
#[repr(C)]
pub struct Lane {
    pub from: CardPlace,
    pub to: CardPlace,
    dice: Dice,
    /// When the last bit that was sent will have left.
    free_at: AtomicU64,
    last_due: AtomicU64,
    /// Of the first packet in the queue.
    next_due: AtomicU64,
    /// Bytes that were ever taken out of the queue, and put in. Both go back to zero when it is empty, so that little
    /// of its memory is ever touched.
    taken: AtomicUsize,
    put: AtomicUsize,
}

fn record_size(length: usize) -> usize {
    (RECORD_HEADER + length).next_multiple_of(RECORD_HEADER)
}

impl Lane {
    pub fn new(from: CardPlace, to: CardPlace, seed: u64) -> Self {
        let (free_at, last_due, taken, put) = Default::default();
        Self { from, to, dice: Dice::new(seed), free_at, last_due, next_due: NEVER.into(), taken, put }
    }

    pub fn next_due(&self) -> u64 {
        self.next_due.load(Relaxed)
    }

    /// When a packet that is sent `now` arrives, unless it is lost. No packet overtakes another.
    fn arrival(&self, model: &WireModel, now: u64, length: usize) -> Option<u64> {
        let bits = 8 * (length.max(SHORTEST_FRAME) + FRAMING) as u64;
        let left_at =
            now.max(self.free_at.load(Relaxed)) + (bits * 1_000_000_000).div_ceil(model.bits_per_second);
        self.free_at.store(left_at, Relaxed);
        if (self.dice.throw() as f64) < model.loss * u64::MAX as f64 {
            return None;
        }
        let (arrives, last) =
            (left_at + self.dice.around(model.delay - SENDING_TIME, SHAKE), self.last_due.load(Relaxed));
        let due = if arrives <= last { last } else { arrives.max(last + MODERATION) };
        self.last_due.store(due, Relaxed);
        Some(due)
    }

    /// Gives the time at which the packet is due, or [`NEVER`].
    ///
    /// # Safety
    ///
    /// `queue` is this lane's [`QUEUE_BYTES`], here and in the functions below.
    pub unsafe fn send(&self, queue: *mut u8, model: &WireModel, now: u64, packet: &[u8]) -> u64 {
        let (size, put) = (record_size(packet.len()), self.put.load(Relaxed));
        let to_the_end = QUEUE_BYTES - put % QUEUE_BYTES;
        let start = if size > to_the_end { put + to_the_end } else { put };
        let fits = start + size - self.taken.load(Relaxed) <= QUEUE_BYTES;
        let Some(due) = fits.then(|| self.arrival(model, now, packet.len())).flatten() else { return NEVER };
        // SAFETY: these bytes are within the queue, are aligned, and hold no packet.
        unsafe {
            queue.add(put % QUEUE_BYTES).cast::<[u64; 2]>().write([due, WRAPS]);
            let record = queue.add(start % QUEUE_BYTES);
            record.cast::<[u64; 2]>().write([due, packet.len() as u64]);
            record.add(RECORD_HEADER).copy_from_nonoverlapping(packet.as_ptr(), packet.len());
        }
        self.put.store(start + size, Relaxed);
        self.next_due.fetch_min(due, Relaxed);
        due
    }

    /// The first packet of a queue that is not empty. Its bytes stay as they are until [`Self::remove_first`].
    pub unsafe fn first<'a>(&self, queue: *mut u8) -> &'a [u8] {
        let mut place = self.taken.load(Relaxed) % QUEUE_BYTES;
        // SAFETY: `send` has written a record here, and one at the start if this one says so.
        unsafe {
            if queue.add(place).cast::<[u64; 2]>().read()[1] == WRAPS {
                self.taken.fetch_add(QUEUE_BYTES - core::mem::take(&mut place), Relaxed);
            }
            let length = queue.add(place).cast::<[usize; 2]>().read()[1];
            core::slice::from_raw_parts(queue.add(place + RECORD_HEADER), length)
        }
    }

    pub unsafe fn remove_first(&self, queue: *mut u8) {
        // SAFETY: the caller's promise is the same.
        let size = record_size(unsafe { self.first(queue) }.len());
        let taken = self.taken.fetch_add(size, Relaxed) + size;
        if taken == self.put.load(Relaxed) {
            [&self.taken, &self.put].iter().for_each(|count| count.store(0, Relaxed));
            return self.next_due.store(NEVER, Relaxed);
        }
        // SAFETY: `send` has written a record here, which begins with its time even if it wraps.
        self.next_due.store(unsafe { queue.add(taken % QUEUE_BYTES).cast::<u64>().read() }, Relaxed);
    }
}
