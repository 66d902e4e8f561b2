//! A virtio disk on the simulated clock. It reads and writes its file at once, and tells the guest when the time is up.

use crate::internals::{Buffer, DiskPort, Element};
use crate::symbols::fail;
use core::cell::Cell;
use core::ffi::c_int;
use kmatrix_clock::{DiskQueue, NEVER};

/// The size of the guest's queue.
const MOST_REQUESTS: usize = 256;
const SECTOR: u64 = 512;
const PUNCH_HOLE: c_int = 3;

// The kinds of request, and then the results, as the virtio standard numbers them.
const READ: u32 = 0;
const WRITE: u32 = 1;
const FLUSH: u32 = 4;
const SERIAL_NUMBER: u32 = 8;
const DISCARD: u32 = 11;
const WRITE_ZEROES: u32 = 13;
const DONE: u8 = 0;
const FAILED: u8 = 1;
const UNSUPPORTED: u8 = 2;

unsafe extern "C" {
    fn preadv(file: c_int, buffers: *const Buffer, count: usize, offset: u64) -> isize;
    fn pwritev(file: c_int, buffers: *const Buffer, count: usize, offset: u64) -> isize;
    safe fn fallocate(file: c_int, mode: c_int, offset: u64, length: u64) -> c_int;
}

#[derive(Clone, Copy)]
struct Pending {
    due: u64,
    element: &'static Element,
    /// The bytes of the answer.
    written: usize,
}

pub struct Disk {
    pub port: DiskPort,
    file: c_int,
    /// Padded with zeros.
    serial: [u8; 20],
    queue: DiskQueue,
    /// In the order in which they were asked for.
    pending: [Cell<Option<Pending>>; MOST_REQUESTS],
}

fn length_of(buffers: &[Buffer]) -> usize {
    buffers.iter().map(|buffer| buffer.length).sum()
}

/// The 16 bytes of a request's header, or of a range of sectors.
fn sixteen_bytes(buffer: &Buffer) -> Option<u128> {
    // SAFETY: QEMU has mapped so many bytes of the guest's memory there.
    (buffer.length == 16).then(|| u128::from_le(unsafe { buffer.start.cast::<u128>().read_unaligned() }))
}

impl Disk {
    pub fn new(port: DiskPort, file: c_int, name: &str, queue: DiskQueue) -> Self {
        let serial = core::array::from_fn(|place| name.as_bytes().get(place).copied().unwrap_or(0));
        Self { port, file, serial, queue, pending: [const { Cell::new(None) }; MOST_REQUESTS] }
    }

    fn pending(&self) -> impl Iterator<Item = Pending> {
        self.pending.iter().map_while(Cell::get)
    }

    pub fn next_due(&self) -> u64 {
        self.pending().map(|request| request.due).min().unwrap_or(NEVER)
    }

    /// Does all that the guest has asked for.
    pub fn take_requests(&self, now: u64) {
        for place in self.pending.iter().skip(self.pending().count()) {
            let Some(element) = self.port.take() else { return };
            let [[header, outward @ ..], [inward @ .., status]] = element.buffers() else { self.refuse() };
            let Some(header) = sixteen_bytes(header).filter(|_| status.length == 1) else { self.refuse() };
            #[expect(clippy::cast_possible_truncation, reason = "the kind is the first word")]
            let (kind, sector) = (header as u32, (header >> 64) as u64);
            // SAFETY: QEMU has mapped that byte.
            unsafe { status.start.write(self.perform(kind, sector.wrapping_mul(SECTOR), outward, inward)) };
            let due = match kind {
                FLUSH => self.queue.flush(now),
                _ => self.queue.transfer(now, (length_of(outward) + length_of(inward)) as u64),
            };
            place.set(Some(Pending { due, element, written: length_of(inward) + 1 }));
        }
    }

    fn refuse(&self) -> ! {
        fail(&["a request to the disk has not the shape that Linux gives it"])
    }

    /// The host's page cache takes every write, so a flush has nothing to do.
    fn perform(&self, kind: u32, offset: u64, outward: &[Buffer], inward: &[Buffer]) -> u8 {
        let result = |is_done: bool| if is_done { DONE } else { FAILED };
        // SAFETY: QEMU has mapped each buffer, and none is used beyond its length.
        unsafe {
            match (kind, outward, inward) {
                // Only the last sector of a file can be short.
                (READ, ..) => result(preadv(self.file, inward.as_ptr(), inward.len(), offset) >= 0),
                (WRITE, ..) => {
                    let written = pwritev(self.file, outward.as_ptr(), outward.len(), offset);
                    result(written.try_into() == Ok(length_of(outward)))
                }
                (FLUSH | DISCARD, ..) => DONE,
                (SERIAL_NUMBER, _, [answer]) => {
                    answer.start.copy_from(self.serial.as_ptr(), answer.length.min(self.serial.len()));
                    DONE
                }
                // The guest writes the zeros itself if the host's file system makes no holes.
                (WRITE_ZEROES, [range], _)
                    if sixteen_bytes(range).is_some_and(|range| self.make_hole(range)) =>
                {
                    DONE
                }
                _ => UNSUPPORTED,
            }
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "it takes the range's two fields apart")]
    fn make_hole(&self, range: u128) -> bool {
        let (first, count) = (range as u64, u64::from((range >> 64) as u32));
        fallocate(self.file, PUNCH_HOLE, first.wrapping_mul(SECTOR), count * SECTOR) == 0
    }

    /// Tells the guest of each request that is due.
    pub fn finish_requests(&self, now: u64) {
        let mut kept = 0;
        for request in self.pending.iter().map_while(Cell::take) {
            if request.due <= now {
                self.port.finish(request.element, request.written);
            } else {
                self.pending[kept].set(Some(request));
                kept += 1;
            }
        }
    }
}
