//! The thread that answers the runner.

use crate::blocks::SLOTS;
use crate::{BLOCKS, IS_TO_START, counters};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering};

type Signals = [u64; 16];
const SET_MASK: c_int = 2;
const WAIT_FOR_ALL: c_int = 0x100;
const PAIRS_AT_ONCE: usize = 1024;

/// Each slot's total when it was last asked for.
static TOLD: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

unsafe extern "C" {
    safe fn pthread_sigmask(how: c_int, new: &Signals, old: &mut Signals) -> c_int;
    safe fn pthread_create(
        thread: &mut usize,
        attributes: Option<&c_void>,
        work: extern "C" fn(isize) -> usize,
        argument: isize,
    ) -> c_int;
    fn recv(socket: c_int, bytes: *mut u8, length: usize, flags: c_int) -> isize;
    fn write(socket: c_int, bytes: *const u8, length: usize) -> isize;
}

/// Zero if the thread was started. It takes no signal, since QEMU means each of those for a thread of its own.
pub fn serve(socket: c_int) -> c_int {
    let mut before = [0; 16];
    pthread_sigmask(SET_MASK, &[u64::MAX; 16], &mut before);
    let error = pthread_create(&mut 0, None, answer_all, socket as isize);
    pthread_sigmask(SET_MASK, &before, &mut [0; 16]);
    error
}

extern "C" fn answer_all(socket: isize) -> usize {
    let (socket, mut request) = (socket.try_into().unwrap_or(-1), 0);
    // SAFETY: there is room for the one byte.
    while unsafe { recv(socket, &raw mut request, 1, WAIT_FOR_ALL) } == 1 {
        match request {
            b's' => IS_TO_START.store(true, Ordering::Relaxed),
            _ => send_counts(socket),
        }
        send(socket, &[[0; 2]]);
    }
    0
}

fn send_counts(socket: c_int) {
    let mut of_cpus: [&[AtomicU64]; 64] = [&[]; 64];
    let cpus = of_cpus.iter_mut().zip(counters::of_each_cpu()).map(|(place, own)| *place = own).count();
    let (mut pairs, mut length) = ([[0; 2]; PAIRS_AT_ONCE], 0);
    for (slot, told) in TOLD.iter().enumerate().take(BLOCKS.slots_in_use()) {
        let total = of_cpus[..cpus].iter().map(|own| own[slot].load(Ordering::Relaxed)).sum::<u64>() / 8;
        let more = total - told.load(Ordering::Relaxed);
        if more > 0 {
            told.store(total, Ordering::Relaxed);
            pairs[length] = [BLOCKS.address_in(slot), more].map(u64::to_le);
            length += 1;
        }
        if length == PAIRS_AT_ONCE {
            send(socket, &pairs);
            length = 0;
        }
    }
    send(socket, &pairs[..length]);
}

/// An error means that the runner has gone, which the next request shows.
fn send(socket: c_int, pairs: &[[u64; 2]]) {
    let (mut sent, length) = (0, size_of_val(pairs));
    while sent < length {
        // SAFETY: these are the bytes of `pairs` that are still to be sent.
        match unsafe { write(socket, pairs.as_ptr().cast::<u8>().add(sent), length - sent) } {
            more @ 1.. => sent += more.unsigned_abs(),
            _ => return,
        }
    }
}
