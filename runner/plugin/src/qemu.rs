//! QEMU's supported interface for plugins, in its versions 1 to 7.

use crate::symbols::{Symbol, call};
use core::ffi::{c_char, c_int, c_uint, c_void};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub type Id = u64;

/// A block that is being translated.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Block(*mut c_void);

#[repr(C)]
pub struct Info {
    _target: *const c_char,
    _oldest_version: c_int,
    pub version: c_int,
    _is_whole_system: bool,
    pub cpus: c_int,
}

/// A counter in a scoreboard.
#[repr(C)]
struct Entry(*mut c_void, usize);

const ADD: c_int = 0;
const NO_REGISTERS: c_int = 0;

static ID: AtomicU64 = AtomicU64::new(0);
/// From version 7, a callback gets a word of the plugin's last, where it had the plugin's id first. Registering takes
/// that word too, and an earlier QEMU ignores it.
static HAS_USER_DATA: AtomicBool = AtomicBool::new(false);

pub fn set_up(id: Id, info: &Info) {
    ID.store(id, Ordering::Relaxed);
    HAS_USER_DATA.store(info.version >= 7, Ordering::Relaxed);
}

fn id() -> Id {
    ID.load(Ordering::Relaxed)
}

/// From QEMU 9.0, which has no other way to count inline.
pub fn has_scoreboards() -> bool {
    static SYMBOL: Symbol = Symbol::named(&[c"qemu_plugin_scoreboard_new"]);
    SYMBOL.find().is_some()
}

/// It is never called under icount.
pub fn on_wake(callback: extern "C" fn()) {
    call!(c"qemu_plugin_register_vcpu_resume_cb"(id() => Id, callback => extern "C" fn(), 0 => usize))
}

pub fn on_translation() {
    extern "C" fn translating(first: Block, second: Block) {
        crate::instrument(if HAS_USER_DATA.load(Ordering::Relaxed) { first } else { second });
    }
    call!(c"qemu_plugin_register_vcpu_tb_trans_cb"(id() => Id, translating => extern "C" fn(Block, Block), 0 => usize))
}

/// Drops every callback and all translated code, and then calls `then`.
pub fn reset(then: extern "C" fn()) {
    call!(c"qemu_plugin_reset"(id() => Id, then => extern "C" fn(), 0 => usize))
}

/// Where the host has the bytes of one of a block's instructions, or null if they are not in memory.
pub fn code_of(block: Block, index: usize) -> *const u8 {
    let instruction = call!(c"qemu_plugin_tb_get_insn"(block => Block, index => usize) -> *mut c_void);
    call!(c"qemu_plugin_insn_haddr"(instruction => *mut c_void) -> *const u8)
}

pub fn address_of(block: Block) -> u64 {
    call!(c"qemu_plugin_tb_vaddr"(block => Block) -> u64)
}

pub fn instructions_in(block: Block) -> usize {
    call!(c"qemu_plugin_tb_n_insns"(block => Block) -> usize)
}

/// With `size` bytes for each CPU.
pub fn new_scoreboard(size: usize) -> *mut c_void {
    call!(c"qemu_plugin_scoreboard_new"(size => usize) -> *mut c_void)
}

pub fn in_scoreboard(scoreboard: *mut c_void, cpu: c_uint) -> *mut c_void {
    call!(c"qemu_plugin_scoreboard_find"(scoreboard => *mut c_void, cpu => c_uint) -> *mut c_void)
}

pub fn add_in_scoreboard(block: Block, scoreboard: *mut c_void, offset: usize, amount: u64) {
    call!(c"qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu"(
        block => Block, ADD => c_int, Entry(scoreboard, offset) => Entry, amount => u64
    ))
}

pub fn add_at(block: Block, counter: *mut u64, amount: u64) {
    call!(c"qemu_plugin_register_vcpu_tb_exec_inline"(block => Block, ADD => c_int, counter => *mut u64, amount => u64))
}

pub fn call(block: Block, callback: extern "C" fn(c_uint, usize), argument: usize) {
    call!(c"qemu_plugin_register_vcpu_tb_exec_cb"(
        block => Block, callback => extern "C" fn(c_uint, usize), NO_REGISTERS => c_int, argument => usize
    ))
}
