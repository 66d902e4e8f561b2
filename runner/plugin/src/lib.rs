//! A QEMU plugin that runs a guest on the simulated clock, and counts the instructions of each block of its kernel.
//!
//! Its options are:
//!
//! - `clock=…` and `disk=…`, which [`guest`] describes, for the simulated clock.
//! - `fd=N`, a socket, for counting. The runner sends single bytes on it. `s` has counting start when a CPU next wakes,
//!   and `r` asks what was counted since the last `r`. Each is answered with pairs of little-endian words, an address and
//!   its instructions, up to a pair with no instructions. All of user space has the address 0, and blocks that the table
//!   had no room for have the last one.
//! - `start=on`, to look at the guest's code from its first instruction. That slows translation, so by default it
//!   begins with the `s`, or on the simulated clock once the guests are set up.
//! - `probe=on`, which ends QEMU at once, with [`PROBED`] plus the version of QEMU's interface.
//!
//! As it is embedded, it has no standard library and names no C library, so it loads into any host's QEMU.

#![cfg_attr(panic = "abort", no_std)]

mod blocks;
mod counters;
mod disk;
mod guest;
mod internals;
mod qemu;
mod socket;
mod symbols;

use blocks::Blocks;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use kmatrix_clock::copy_work;
use qemu::{Block, Id, Info};

const PROBED: c_int = 100;
/// The kernel's own code, without its modules. It is in one piece in the guest's memory, and far from either end.
const CORE_KERNEL: core::ops::Range<u64> = 0xffff_ffff_8100_0000..0xffff_ffff_a000_0000;
/// How far from a block the rest of a copying loop is looked for.
const LOOP_REACH: usize = 160;
const PAGE: usize = 4096;
const HALT: u8 = 0xf4;

static BLOCKS: Blocks = Blocks::new();
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static IS_SIMULATED: AtomicBool = AtomicBool::new(false);
static IS_TO_START: AtomicBool = AtomicBool::new(false);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// QEMU reads this after it has loaded the file. No one number suits all versions, so the runner says which to give.
#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: AtomicI32 = AtomicI32::new(1);

#[used]
#[unsafe(link_section = ".init_array")]
static CHOOSE_VERSION: extern "C" fn() = {
    extern "C" fn choose() {
        // SAFETY: the name is a C string, and so is the value if there is one.
        let digit = unsafe { getenv(c"KMATRIX_PLUGIN_VERSION".as_ptr()).as_ref() };
        digit.iter().for_each(|digit| VERSION.store((*digit - b'0').into(), Relaxed));
    }
    choose
};

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const u8;
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    symbols::fail(&["it has panicked"])
}

/// # Safety
///
/// QEMU calls it, with its facts and `count` strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    id: Id,
    info: &Info,
    count: c_int,
    options: *const *const c_char,
) -> c_int {
    let values = |name: &'static str| {
        // SAFETY: QEMU gives so many strings, which outlive this call.
        let all = (0..count as isize).map(|index| unsafe { CStr::from_ptr(*options.offset(index)) });
        all.filter_map(move |option| option.to_str().ok()?.strip_prefix(name))
    };
    if values("probe=").next().is_some() {
        symbols::_exit(PROBED + info.version);
    }
    qemu::set_up(id, info);
    if let Some(option) = values("clock=").next() {
        let Some(()) = guest::install(option, values("disk=")) else { return 1 };
        IS_SIMULATED.store(true, Relaxed);
    }
    let socket = values("fd=").find_map(|number| number.parse().ok());
    IS_COUNTING.store(socket.is_some(), Relaxed);
    counters::set_cpus(info.cpus.unsigned_abs());
    if values("start=").next().is_some() {
        HAS_STARTED.store(true, Relaxed);
        start();
    } else if !IS_SIMULATED.load(Relaxed) {
        qemu::on_wake(start_if_asked);
    }
    socket.map_or(0, socket::serve)
}

extern "C" fn start_if_asked() {
    if IS_TO_START.load(Relaxed) {
        start_instrumenting();
    }
}

/// Only on a CPU's thread does a reset also throw away the code that was translated before.
fn start_instrumenting() {
    if !HAS_STARTED.swap(true, Relaxed) {
        qemu::reset(start);
    }
}

extern "C" fn start() {
    if IS_COUNTING.load(Relaxed) && !counters::allocate() {
        symbols::fail(&["there is no memory for its counters"]);
    }
    qemu::on_translation();
}

/// On the simulated clock, a copy counts as one instruction for each eight bytes, in time and in the counters.
fn instrument(block: Block) {
    let (address, instructions) = (qemu::address_of(block), qemu::instructions_in(block));
    let is_timed_kernel = IS_SIMULATED.load(Relaxed) && address >= blocks::KERNEL_START;
    let code = is_timed_kernel.then(|| code_around(block, address, instructions)).flatten();
    let copy = code.and_then(|(code, [first, last])| copy_work(code, first, last)).unwrap_or_default();
    if code.is_some_and(|(code, [_, last])| code[last] == HALT) {
        qemu::call(block, guest::halting, 0);
    }
    let refund = 8 * copy.instructions - copy.bytes;
    if refund > 0 {
        qemu::call(block, guest::refund, refund);
    }
    if IS_COUNTING.load(Relaxed) {
        counters::attach(block, BLOCKS.slot_of(address), 8 * instructions - refund);
    }
}

/// With the places of the block's first instruction and its last.
fn code_around(block: Block, address: u64, instructions: usize) -> Option<(&'static [u8], [usize; 2])> {
    let [first, last] = [0, instructions.checked_sub(1)?].map(|index| qemu::code_of(block, index));
    let length = last.addr().checked_sub(first.addr()).filter(|length| *length < PAGE && !first.is_null())?;
    let (before, after) = match CORE_KERNEL.contains(&address) {
        true => (LOOP_REACH, LOOP_REACH),
        false => (LOOP_REACH.min(first.addr() % PAGE), LOOP_REACH.min(PAGE - last.addr() % PAGE)),
    };
    // SAFETY: these bytes are in the block's own pages, or in the core kernel's.
    let code = unsafe { core::slice::from_raw_parts(first.sub(before), before + length + after) };
    Some((code, [before, before + length]))
}
