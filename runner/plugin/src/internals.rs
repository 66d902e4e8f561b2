//! All that the simulated clock uses of QEMU beyond its interface for plugins, which has no way to do this.
//!
//! A QEMU that can load modules exports these. They were read in the sources of 7.2, 10.0 and 11.1. Wherever a struct's
//! layout is relied on, it is checked before it is used, and a run begins with a guest that proves the whole.
//!
//! Each function must be called with QEMU's big lock held, unless it says otherwise.

use crate::symbols::{Symbol, call, fail};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI64, Ordering};

const VIRTUAL_CLOCK: c_int = 1;
const ALL_TIMERS: c_int = -1;
/// The place of `qemu_icount_bias` in `TimersState`. The virtual clock is that plus the count of instructions.
const BIAS: usize = 40;

type Pointer = *mut c_void;

fn expect(holds: bool, what: &str) {
    if !holds {
        fail(&["this QEMU's ", what, " is not as the simulated clock needs it"]);
    }
}

/// The guest's clock.
pub fn now() -> u64 {
    call!(c"qemu_clock_get_ns"(VIRTUAL_CLOCK => c_int) -> u64)
}

pub fn instructions() -> u64 {
    call!(c"icount_get_raw"() -> u64)
}

/// Moves the guest's clock. Code that the guest is running may call this without the lock.
pub fn shift_clock(nanoseconds: i64) {
    static STATE: Symbol = Symbol::named(&[c"timers_state"]);
    // SAFETY: the struct is longer than that in every version, and `skip_to` proves that this is the field.
    let bias = unsafe { AtomicI64::from_ptr(STATE.address().byte_add(BIAS).cast()) };
    bias.store(bias.load(Ordering::Relaxed) + nanoseconds, Ordering::Relaxed);
}

/// For a guest that is idle until then.
pub fn skip_to(time: u64) {
    shift_clock(time.wrapping_sub(now()).cast_signed());
    expect(now() == time, "clock");
}

/// QEMU would skip an idle guest's clock by itself: from its main thread, which may see a stale count of instructions, and
/// in the middle of a device's work. It leaves that to somebody else where this flag says that a test drives the clock.
pub fn take_over_skipping() {
    static FLAG: Symbol = Symbol::named(&[c"qtest_allowed"]);
    // SAFETY: it is a `bool`.
    unsafe { FLAG.address().cast::<bool>().write(true) };
}

fn cpu() -> Pointer {
    call!(c"qemu_get_cpu"(0 => c_int) -> Pointer)
}

/// Whether the guest is paused, or QEMU is about to end.
pub fn is_stopped() -> bool {
    call!(c"cpu_is_stopped"(cpu() => Pointer) -> bool)
}

pub fn is_idle() -> bool {
    call!(c"all_cpu_threads_idle"() -> bool)
}

/// Has the CPU's thread call it as soon as it can, with the lock. This needs no lock.
pub fn on_the_cpus_thread(callback: extern "C" fn()) {
    call!(c"async_run_on_cpu"(cpu() => Pointer, callback => extern "C" fn(), 0 => usize))
}

/// A `Notifier`: a callback, and its place in a list.
#[repr(C)]
pub struct Listener(extern "C" fn(), UnsafeCell<[usize; 2]>);

impl Listener {
    pub const fn new(callback: extern "C" fn()) -> Self {
        Self(callback, UnsafeCell::new([0; 2]))
    }

    /// It is called whenever QEMU's main thread wakes, as that does when the guest falls idle.
    pub fn listen_to_main_loop(&'static self) {
        call!(c"main_loop_poll_add_notifier"(self => &'static Listener))
    }
}

pub fn run_due_timers() {
    call!(c"qemu_clock_run_timers"(VIRTUAL_CLOCK => c_int))
}

/// How long it is until one of the guest's devices has a timer due.
pub fn time_to_next_timer() -> Option<u64> {
    call!(c"qemu_clock_deadline_ns_all"(VIRTUAL_CLOCK => c_int, ALL_TIMERS => c_int) -> i64).try_into().ok()
}

/// A `QEMUTimer` on the guest's clock, with room to spare. Its callback runs on the CPU's thread, at the very instruction.
#[repr(C, align(16))]
pub struct Timer(UnsafeCell<[u8; 256]>);

impl Timer {
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; 256]))
    }

    fn pointer(&self) -> Pointer {
        self.0.get().cast()
    }

    pub fn set_up(&'static self, callback: extern "C" fn()) {
        call!(c"timer_init_full"(
            self.pointer() => Pointer, null_mut() => Pointer, VIRTUAL_CLOCK => c_int, 1 => c_int, 0 => c_int,
            callback => extern "C" fn(), null_mut() => Pointer
        ))
    }

    pub fn set(&self, time: u64) {
        call!(c"timer_mod_ns"(self.pointer() => Pointer, time => u64))
    }

    pub fn set_no_later_than(&self, time: u64) {
        call!(c"timer_mod_anticipate_ns"(self.pointer() => Pointer, time => u64))
    }

    pub fn clear(&self) {
        call!(c"timer_del"(self.pointer() => Pointer))
    }
}

/// It is called when the guest is started or paused, by which time all its devices exist. This needs no lock.
pub fn on_run_state(callback: extern "C" fn(Pointer, bool)) {
    call!(c"qemu_add_vm_change_state_handler"(callback => extern "C" fn(Pointer, bool), null_mut() => Pointer))
}

pub fn pause_guest() {
    call!(c"qmp_stop"(null_mut() => Pointer))
}

pub fn without_lock<T>(work: impl FnOnce() -> T) -> T {
    call!(c"bql_unlock" | c"qemu_mutex_unlock_iothread"());
    let result = work();
    call!(c"bql_lock_impl" | c"qemu_mutex_lock_iothread_impl"(c"kmatrix".as_ptr() => *const c_char, 0 => c_int));
    result
}

/// The host's end of a serial port.
#[derive(Clone, Copy)]
pub struct SerialPort(Pointer);

impl SerialPort {
    pub fn named(id: &CStr) -> Self {
        let port = call!(c"qemu_chr_find"(id.as_ptr() => *const c_char) -> Pointer);
        expect(!port.is_null(), "serial port");
        Self(port)
    }

    /// How many bytes the guest can take now.
    pub fn room(self) -> usize {
        call!(c"qemu_chr_be_can_write"(self.0 => Pointer) -> c_int).try_into().unwrap_or(0)
    }

    pub fn write(self, bytes: &[u8]) {
        call!(c"qemu_chr_be_write"(self.0 => Pointer, bytes.as_ptr() => *const u8, bytes.len() => usize))
    }
}

/// The host's end of a network card: the `NetClientState` of a `-netdev socket`.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Backend(*mut *mut BackendClass);

pub type Sender = extern "C" fn(Backend, *const u8, usize) -> usize;

/// The start of `NetClientInfo`.
#[repr(C)]
struct BackendClass {
    kind: c_uint,
    size: usize,
    receive: Option<Sender>,
    other_ways_to_receive: usize,
}

impl Backend {
    pub const NONE: Self = Self(null_mut());

    pub fn named(id: &CStr) -> Option<Self> {
        Some(call!(c"qemu_find_netdev"(id.as_ptr() => *const c_char) -> Backend))
            .filter(|it| *it != Self::NONE)
    }

    /// Has what the guest sends go to `sender`, and not to the socket.
    pub fn divert(self, sender: Sender) {
        // SAFETY: a backend begins with its class, which is writable. Its fields are checked before one is changed.
        let class = unsafe { &mut **self.0 };
        let is_sound = class.kind < 64 && (256..1 << 20).contains(&class.size) && class.receive.is_some();
        expect(is_sound && class.other_ways_to_receive == 0, "network backend");
        class.receive = Some(sender);
    }

    pub fn deliver(self, packet: &[u8]) {
        call!(c"qemu_send_packet"(self => Backend, packet.as_ptr() => *const u8, packet.len() => usize))
    }
}

/// An `iovec`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Buffer {
    pub start: *mut u8,
    pub length: usize,
}

/// A `VirtQueueElement`.
#[repr(C)]
pub struct Element {
    _index_length_and_descriptors: [c_uint; 3],
    outward_count: c_uint,
    inward_count: c_uint,
    inward_addresses: Pointer,
    _outward_addresses: Pointer,
    inward: *const Buffer,
    outward: *const Buffer,
}

impl Element {
    /// What the guest has written, and then the room that it has given for the answer.
    pub fn buffers(&self) -> [&[Buffer]; 2] {
        // SAFETY: QEMU keeps so many behind the element, and `DiskPort::take` has checked its layout.
        [(self.outward, self.outward_count), (self.inward, self.inward_count)]
            .map(|(first, count)| unsafe { core::slice::from_raw_parts(first, count as usize) })
    }
}

pub type QueueHandler = extern "C" fn(Pointer, Pointer);

/// A virtio disk, and its one queue.
#[derive(Clone, Copy)]
pub struct DiskPort {
    device: Pointer,
    pub queue: Pointer,
}

impl DiskPort {
    /// From now on `handler` is told of the guest's requests, and QEMU's own disk gets none.
    pub fn take_over(path: &CStr, handler: QueueHandler) -> Self {
        let device =
            call!(c"object_resolve_path"(path.as_ptr() => *const c_char, null_mut() => Pointer) -> Pointer);
        expect(!device.is_null(), "virtio disk");
        let queue = call!(c"virtio_get_queue"(device => Pointer, 0 => c_int) -> Pointer);
        // SAFETY: a device has an array of 1,024 queues, of which this is the first.
        let words: &mut [Pointer; 24] = unsafe { &mut *queue.cast() };
        // The handler is the field before the device, which is found by its value.
        let place =
            words[1..].iter().position(|word| *word == device).filter(|place| !words[*place].is_null());
        expect(place.is_some(), "virtio queue");
        words[place.unwrap_or(0)] = handler as Pointer;
        Self { device, queue }
    }

    /// The next request, which is the caller's until [`Self::finish`].
    pub fn take(self) -> Option<&'static Element> {
        let element =
            call!(c"virtqueue_pop"(self.queue => Pointer, size_of::<Element>() => usize) -> *mut Element);
        // SAFETY: QEMU has allocated that many bytes, and puts the addresses right behind them.
        let found = unsafe { element.as_ref() }?;
        expect(found.inward_addresses == element.wrapping_add(1).cast(), "virtio request");
        Some(found)
    }

    pub fn finish(self, element: &'static Element, written: usize) {
        call!(c"virtqueue_push"(self.queue => Pointer, element => &'static Element, written => usize));
        call!(c"virtio_notify"(self.device => Pointer, self.queue => Pointer));
        call!(c"g_free"(element => &'static Element));
    }
}
