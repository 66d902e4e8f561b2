//! A QEMU plugin that counts the instructions of each block of a guest's kernel.
//!
//! Its option `fd=N` is a socket, on which the runner sends single bytes:
//!
//! - `s` has counting start when a CPU next wakes. Until then the plugin does nothing, and a boot is no slower.
//! - `r` asks what was counted since the last `r`.
//!
//! Each is answered with pairs of little-endian words, an address and its instructions, up to a pair with no
//! instructions. All of user space has the address 0, and blocks that the table had no room for have the last one.
//!
//! With `start=on` it counts from the first instruction, as it must under icount, where no plugin is told that a CPU
//! wakes. With `probe=on` it ends QEMU at once, with [`PROBED`] plus the version of QEMU's interface.
//!
//! As it is embedded, it has no standard library and names no C library, so it loads into any host's QEMU.

#![cfg_attr(panic = "abort", no_std)]

mod blocks;
mod counters;
mod qemu;
mod socket;

use blocks::Blocks;
use core::ffi::{CStr, c_char, c_int, c_uint};
use core::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use qemu::{Block, Id, Info};

const PROBED: c_int = 100;

static BLOCKS: Blocks = Blocks::new();
static IS_TO_START: AtomicBool = AtomicBool::new(false);

/// QEMU reads this after it has loaded the file. Up to 8.2 it takes 1 at most, and from 9.0 it takes 2 at least.
#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: AtomicI32 = AtomicI32::new(1);

#[used]
#[unsafe(link_section = ".init_array")]
static CHOOSE_VERSION: extern "C" fn() = {
    extern "C" fn choose() {
        VERSION.store(if qemu::has_scoreboards() { 2 } else { 1 }, Ordering::Relaxed);
    }
    choose
};

unsafe extern "C" {
    safe fn _exit(status: c_int) -> !;
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    _exit(70)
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
    let option = |name: &str| {
        // SAFETY: QEMU gives so many strings, which outlive this call.
        let mut all = (0..count as isize).map(|index| unsafe { CStr::from_ptr(*options.offset(index)) });
        all.find_map(|option| option.to_str().ok()?.strip_prefix(name))
    };
    if option("probe=").is_some() {
        _exit(PROBED + info.version);
    }
    let Some(socket) = option("fd=").and_then(|number| number.parse().ok()) else { return 1 };
    counters::set_cpus(info.cpus.unsigned_abs());
    match option("start=") {
        Some(_) => start(id),
        None => qemu::on_wake(id, start_if_asked),
    }
    socket::serve(socket)
}

/// Only on a CPU's thread does a reset also throw away the code that was translated without counters.
extern "C" fn start_if_asked(id: Id, _cpu: c_uint) {
    if IS_TO_START.swap(false, Ordering::Relaxed) {
        qemu::reset(id, start);
    }
}

extern "C" fn start(id: Id) {
    if counters::allocate() {
        qemu::on_translation(id, add_counter);
    }
}

extern "C" fn add_counter(_: Id, block: Block) {
    counters::attach(block, BLOCKS.slot_of(qemu::address_of(block)), qemu::instructions_in(block));
}
