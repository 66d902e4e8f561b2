//! A counter for each slot and CPU, and the code in each block that adds to it. They count eighths of an instruction.

use crate::blocks::SLOTS;
use crate::qemu::{self, Block};
use core::ffi::{c_uint, c_void};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

/// A callback's one argument has the slot above these bits, and the count in them. A block has 512 instructions at most.
const COUNT_BITS: usize = 16;

static CPUS: AtomicU32 = AtomicU32::new(1);
/// QEMU's scoreboard where it has those, and else our own counters, one CPU's after another's.
static MEMORY: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());

unsafe extern "C" {
    safe fn calloc(count: usize, size: usize) -> *mut c_void;
}

pub fn set_cpus(count: u32) {
    CPUS.store(count, Ordering::Relaxed);
}

fn cpus() -> u32 {
    CPUS.load(Ordering::Relaxed)
}

/// Whether there was room.
pub fn allocate() -> bool {
    let size = SLOTS * size_of::<u64>();
    let memory =
        if qemu::has_scoreboards() { qemu::new_scoreboard(size) } else { calloc(cpus() as usize, size) };
    MEMORY.store(memory, Ordering::Release);
    !memory.is_null()
}

fn own_counters(memory: *mut c_void, cpu: u32) -> *mut AtomicU64 {
    memory.cast::<AtomicU64>().wrapping_add(cpu as usize * SLOTS)
}

/// Each CPU's counters. There are none until counting starts.
pub fn of_each_cpu() -> impl Iterator<Item = &'static [AtomicU64]> {
    let memory = MEMORY.load(Ordering::Acquire);
    (0..cpus()).filter(move |_| !memory.is_null()).map(move |cpu| {
        let first = match qemu::has_scoreboards() {
            true => qemu::in_scoreboard(memory, cpu).cast(),
            false => own_counters(memory, cpu),
        };
        // SAFETY: each CPU has so many, and they are never freed. QEMU moves a scoreboard only to add a CPU.
        unsafe { core::slice::from_raw_parts(first, SLOTS) }
    })
}

pub fn attach(block: Block, slot: usize, eighths: usize) {
    let memory = MEMORY.load(Ordering::Relaxed);
    if qemu::has_scoreboards() {
        qemu::add_in_scoreboard(block, memory, slot * size_of::<u64>(), eighths as u64);
    } else if cpus() == 1 {
        qemu::add_at(block, own_counters(memory, 0).wrapping_add(slot).cast(), eighths as u64);
    } else {
        // All CPUs run the same translation, and would lose each other's additions to one counter.
        qemu::call(block, add_for_cpu, slot << COUNT_BITS | eighths);
    }
}

extern "C" fn add_for_cpu(cpu: c_uint, argument: usize) {
    let (slot, eighths) = (argument >> COUNT_BITS, argument % (1 << COUNT_BITS));
    // SAFETY: `attach` made the argument from a slot, after the counters of every CPU had been allocated.
    let counter = unsafe { &*own_counters(MEMORY.load(Ordering::Relaxed), cpu).add(slot) };
    counter.store(counter.load(Ordering::Relaxed) + eighths as u64, Ordering::Relaxed);
}
