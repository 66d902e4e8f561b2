//! Runs this QEMU's guest on the cell's simulated clock, whose rules are in the crate `kmatrix-clock`.
//!
//! The guest stops here when its grant ends, when something is due, and when it falls idle. Its packets, its disks' requests and the runner's
//! requests all pass through here on the CPU's own thread, so each has an exact time.

use crate::disk::Disk;
use crate::internals::{self, Backend, DiskPort, Listener, SerialPort, Timer};
use crate::symbols::fail;
use core::cell::{Cell, OnceCell};
use core::ffi::{CStr, c_int, c_ulong, c_void};
use kmatrix_clock::{CardPlace, DiskLimits, DiskQueue, Grant, NEVER, Readiness, Timeline};

const MOST_CARDS: usize = 128;
const MOST_DISKS: usize = 3;
/// After waiting for so many of the host's nanoseconds, QEMU is let do its other work, such as answering its monitor.
const PATIENCE: u32 = 20_000_000;
/// It is let do that too after so many steps in which the guest has not woken.
const IDLE_STEPS: u32 = 1000;
/// When to look again whether the guest has room for the rest of a request.
const RETRY: u64 = 50_000;

const UNREAD_BY_PEER: c_ulong = 0x5411;

unsafe extern "C" {
    fn ioctl(file: c_int, request: c_ulong, ...) -> c_int;
    fn read(file: c_int, bytes: *mut u8, length: usize) -> isize;
    safe fn sched_yield() -> c_int;
    safe fn lseek(file: c_int, offset: i64, whence: c_int) -> usize;
    safe fn mmap(
        place: usize,
        length: usize,
        rights: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut u8;
}

/// A disk as the option `disk=SERIAL:FILE:REQUESTS:BYTES` has it.
#[derive(Clone, Copy)]
struct DiskOption {
    serial: ([u8; 20], usize),
    file: c_int,
    limits: DiskLimits,
}

/// What the option `clock=MEMORY:NODE:SEED:REQUESTS:REPLIES` says. The runner appends to the file of requests, and the
/// socket of replies is QEMU's own.
struct Options {
    timeline: Timeline,
    node: usize,
    seed: u64,
    requests: c_int,
    replies: c_int,
    disks: [Option<DiskOption>; MOST_DISKS],
}

struct Guest {
    options: Options,
    /// QEMU's clock at the timeline's zero. That of a copy goes on from where it was saved.
    origin: u64,
    agent: SerialPort,
    cards: [Backend; MOST_CARDS],
    disks: [Option<Disk>; MOST_DISKS],
}

struct State {
    options: Cell<Option<Options>>,
    guest: OnceCell<Guest>,
    timer: Timer,
    listener: Listener,
    /// Whether [`go_on`] is at work.
    is_between_runs: Cell<bool>,
    /// In eighths of a nanosecond: what copies have been charged less than their instructions.
    refunded: Cell<u64>,
}

// SAFETY: it is used under QEMU's big lock, except that `refunded` is only for the CPU's thread.
unsafe impl Sync for State {}

static STATE: State = State {
    options: Cell::new(None),
    guest: OnceCell::new(),
    timer: Timer::new(),
    listener: Listener::new(notice_idleness),
    is_between_runs: Cell::new(false),
    refunded: Cell::new(0),
};

fn parse_disk(option: &str) -> Option<DiskOption> {
    let mut fields = option.split(':');
    let (name, file) = (fields.next()?, fields.next()?.parse().ok()?);
    let limits = DiskLimits { requests: fields.next()?.parse().ok()?, bytes: fields.next()?.parse().ok()? };
    let mut serial = [0; 20];
    serial.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    Some(DiskOption { serial: (serial, name.len()), file, limits })
}

/// `None` if an option is not as it should be.
pub fn install<'a>(option: &str, disks: impl Iterator<Item = &'a str>) -> Option<()> {
    const FROM_THE_END: c_int = 2;
    const READ_AND_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    let mut fields = option.split(':');
    let file = fields.next()?.parse().ok()?;
    let memory = mmap(0, lseek(file, 0, FROM_THE_END), READ_AND_WRITE, SHARED, file, 0);
    let mut options = Options {
        // SAFETY: the runner has laid the file out, and the mapping is never undone.
        timeline: unsafe { Timeline::at(Some(memory).filter(|memory| memory.addr() != usize::MAX)?) },
        node: fields.next()?.parse().ok()?,
        seed: fields.next()?.parse().ok()?,
        requests: fields.next()?.parse().ok()?,
        replies: fields.next()?.parse().ok()?,
        disks: [None; MOST_DISKS],
    };
    for (index, disk) in disks.enumerate() {
        *options.disks.get_mut(index)? = Some(parse_disk(disk)?);
    }
    STATE.options.set(Some(options));
    internals::on_run_state(begin);
    Some(())
}

/// Calls `then` with a C string of these parts and a number.
fn with_name<T>(start: &str, number: usize, end: &str, then: impl FnOnce(&CStr) -> T) -> T {
    let digits = [100, 10, 1].into_iter().filter(|unit| number >= *unit || *unit == 1);
    let digits = digits.map(|unit| b"0123456789"[number / unit % 10]);
    let mut name = [0; 64];
    name.iter_mut()
        .zip(start.bytes().chain(digits).chain(end.bytes()))
        .for_each(|(place, byte)| *place = byte);
    then(CStr::from_bytes_until_nul(&name).unwrap_or_default())
}

extern "C" fn begin(_: *mut c_void, is_running: bool) {
    let Some(options) = is_running.then(|| STATE.options.take()).flatten() else { return };
    let card = |index: usize| {
        let backend = with_name("net", index, "", Backend::named);
        backend.inspect(|backend| backend.divert(send_packet)).unwrap_or(Backend::NONE)
    };
    let disk = |index: usize| {
        let DiskOption { serial: (serial, length), file, limits } = options.disks[index]?;
        let take_over = |path: &CStr| DiskPort::take_over(path, take_disk_requests);
        let port = with_name("/machine/peripheral/disk", index, "/virtio-backend", take_over);
        let queue = DiskQueue::new(limits, options.seed.wrapping_add(index as u64));
        Some(Disk::new(port, file, core::str::from_utf8(&serial[..length]).ok()?, queue))
    };
    let (cards, disks) = (core::array::from_fn(card), core::array::from_fn(disk));
    let (origin, agent) = (internals::now(), SerialPort::named(c"agent"));
    STATE.guest.get_or_init(|| Guest { options, origin, agent, cards, disks });
    STATE.timer.set_up(go_on);
    STATE.timer.set(origin);
    STATE.listener.listen_to_main_loop();
    internals::take_over_skipping();
}

fn guest() -> &'static Guest {
    STATE.guest.get().unwrap_or_else(|| fail(&["the guest ran before its clock"]))
}

extern "C" fn send_packet(backend: Backend, start: *const u8, length: usize) -> usize {
    let guest @ Guest { options, cards, .. } = guest();
    let from =
        CardPlace { node: options.node, card: cards.iter().position(|it| *it == backend).unwrap_or(0) };
    // SAFETY: QEMU gives a packet of so many bytes.
    let packet = unsafe { core::slice::from_raw_parts(start, length) };
    guest.stop_by(options.timeline.send(from, guest.now(), packet));
    length
}

extern "C" fn take_disk_requests(_device: *mut c_void, queue: *mut c_void) {
    let guest = guest();
    for disk in guest.disks().filter(|disk| disk.port.queue == queue) {
        disk.take_requests(guest.now());
        guest.stop_by(disk.next_due());
    }
}

/// Gives the guest back so many eighths of a nanosecond. It is called by the code that the guest is running.
pub extern "C" fn refund(_cpu: core::ffi::c_uint, eighths: usize) {
    let before = STATE.refunded.replace(STATE.refunded.get() + eighths as u64);
    internals::shift_clock((before / 8).wrapping_sub(STATE.refunded.get() / 8).cast_signed());
}

/// For the block of code with which the guest halts. It saves the way through QEMU's main thread.
pub extern "C" fn halting(_cpu: core::ffi::c_uint, _: usize) {
    internals::on_the_cpus_thread(go_on);
}

extern "C" fn notice_idleness() {
    if !STATE.is_between_runs.get() && internals::is_idle() && !internals::is_stopped() {
        internals::on_the_cpus_thread(go_on);
    }
}

/// It returns once the guest has something to do, and the time to do it in.
extern "C" fn go_on() {
    STATE.timer.clear();
    STATE.is_between_runs.set(true);
    let end = guest().await_work();
    STATE.is_between_runs.set(false);
    end.iter().for_each(|end| STATE.timer.set(guest().origin + end));
}

impl Guest {
    /// Skips from one event to the next while the guest is idle. It gives the time until which the guest may then run.
    fn await_work(&self) -> Option<u64> {
        let Options { timeline, node, .. } = self.options;
        for step in (1..=IDLE_STEPS).cycle() {
            if step == IDLE_STEPS {
                internals::without_lock(|| sched_yield());
            }
            if internals::is_stopped() {
                break;
            }
            let now = self.now();
            self.hand_over_what_is_due(now);
            if timeline.is_set_up() {
                crate::start_instrumenting();
            }
            let next_timer = internals::time_to_next_timer().map_or(NEVER, |time| now + time);
            let (next_of_disks, is_idle) =
                (self.disks().map(Disk::next_due).min().unwrap_or(NEVER), internals::is_idle());
            let wakes_at = if is_idle { next_timer.min(next_of_disks) } else { now };
            let Some(Grant { start, end }) = self.await_turn(now, wakes_at) else {
                // A request that is still under way would be missing from the saved state.
                self.disks().for_each(|disk| disk.finish_requests(NEVER));
                internals::pause_guest();
                break;
            };
            internals::skip_to(self.origin + start);
            let next_due = timeline.next_arrival(node).min(next_of_disks);
            if !is_idle && next_due > start {
                return Some(end.min(next_due));
            }
        }
        None
    }

    fn now(&self) -> u64 {
        internals::now() - self.origin
    }

    fn disks(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().flatten()
    }

    fn stop_by(&self, time: u64) {
        if time != NEVER && !STATE.is_between_runs.get() {
            STATE.timer.set_no_later_than(self.origin + time);
        }
    }

    fn hand_over_what_is_due(&self, now: u64) {
        let Options { timeline, node, .. } = self.options;
        internals::run_due_timers();
        timeline.receive(node, now, |card, packet| self.cards[card].deliver(packet));
        self.disks().for_each(|disk| disk.finish_requests(now));
        timeline.receive_request(node, now, || if self.pass_on_request() { NEVER } else { now + RETRY });
    }

    /// Whether the guest had room for all of it.
    fn pass_on_request(&self) -> bool {
        let mut bytes = [0; 4096];
        while let room @ 1.. = self.agent.room().min(bytes.len()) {
            // SAFETY: there is room for so many bytes.
            match unsafe { read(self.options.requests, bytes.as_mut_ptr(), room) } {
                length @ 1.. => self.agent.write(&bytes[..length.unsigned_abs()]),
                _ => return true,
            }
        }
        false
    }

    fn has_unread_reply(&self) -> bool {
        let mut unread: c_int = 0;
        // SAFETY: this request writes one integer.
        unsafe { ioctl(self.options.replies, UNREAD_BY_PEER, &raw mut unread) };
        unread > 0
    }

    /// `None` if the guest is to pause.
    fn await_turn(&self, now: u64, wakes_at: u64) -> Option<Grant> {
        let Options { timeline, node, .. } = self.options;
        let busy_time = internals::instructions() - STATE.refunded.get() / 8;
        let look = || Readiness { now, wakes_at, busy_time, has_unread_reply: self.has_unread_reply() };
        let wait = || timeline.await_turn(node, PATIENCE, look);
        let wait_on =
            || core::iter::repeat_with(wait).find(|grant| grant.is_some() || timeline.is_to_pause())?;
        wait().or_else(|| internals::without_lock(wait_on)).filter(|_| !timeline.is_to_pause())
    }
}
