//! The functions that QEMU gives its plugins. Each is looked up when it is first called, since no version has them all.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};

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

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Null if QEMU has no such function. `known` keeps the answer, with its own address standing for null.
fn look_up(name: &CStr, known: &AtomicPtr<c_void>) -> *mut c_void {
    let absent = known.as_ptr().cast();
    let mut found = known.load(Ordering::Relaxed);
    if found.is_null() {
        // SAFETY: the name is a C string, and no library means the whole program.
        found = unsafe { dlsym(core::ptr::null_mut(), name.as_ptr()) };
        found = if found.is_null() { absent } else { found };
        known.store(found, Ordering::Relaxed);
    }
    if found == absent { core::ptr::null_mut() } else { found }
}

/// Calls one of QEMU's functions, with each argument as the type that QEMU declares for it.
macro_rules! call {
    ($name:literal($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
        type Function = Option<extern "C" fn($($type),*) $(-> $result)?>;
        // SAFETY: this is the function's type in every version that has it.
        let function = unsafe { core::mem::transmute::<*mut c_void, Function>(look_up($name, &KNOWN)) };
        function.expect("this version has it")($($argument),*)
    }};
}

/// From QEMU 9.0, which has no other way to count inline.
pub fn has_scoreboards() -> bool {
    static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    !look_up(c"qemu_plugin_scoreboard_new", &KNOWN).is_null()
}

pub fn on_wake(id: Id, callback: extern "C" fn(Id, c_uint)) {
    call!(c"qemu_plugin_register_vcpu_resume_cb"(id => Id, callback => extern "C" fn(Id, c_uint)))
}

pub fn on_translation(id: Id, callback: extern "C" fn(Id, Block)) {
    call!(c"qemu_plugin_register_vcpu_tb_trans_cb"(id => Id, callback => extern "C" fn(Id, Block)))
}

/// Drops every callback and all translated code, and then calls `then`.
pub fn reset(id: Id, then: extern "C" fn(Id)) {
    call!(c"qemu_plugin_reset"(id => Id, then => extern "C" fn(Id)))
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
