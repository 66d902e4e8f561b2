//! The memory that a cell's guests and the runner share, and the rule by which each guest's clock may go on.
//!
//! A packet takes some least time to cross a cable, the lookahead. So a guest may run up to the earliest moment at which
//! any other could do anything, plus that time, and no packet can arrive in its past. An idle guest can do nothing before
//! its next timer or packet, which lets the others run far, and lets all skip the time in which nothing happens.
//!
//! Time passes only while the runner waits for an agent. Otherwise the runner has a hold on the clock, so that how long
//! it takes over its own work makes no difference to the guests.

use crate::NEVER;
use crate::futex::{Bell, Lock};
use crate::wire::{CardPlace, Lane, QUEUE_BYTES, WireModel};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};

const MOST_NODES: usize = 32;
/// While guests boot, nothing is measured and next to nothing is sent, so they need not wait for each other.
const BOOT_LOOKAHEAD: u64 = 1_000_000_000;
/// The longest that a guest runs before it looks for a hold again, while it boots and afterwards.
const BOOT_STRIDE: u64 = 5_000_000;
const STRIDE: u64 = 500_000;

#[repr(C)]
struct Header {
    wire: WireModel,
    nodes: usize,
    lanes: usize,
    lock: Lock,
    holds: AtomicU32,
    is_set_up: AtomicBool,
    ignores_holds: AtomicBool,
    is_to_pause: AtomicBool,
    late_packets: AtomicU64,
    seats: [Seat; MOST_NODES],
}

/// One node's part.
#[repr(C, align(64))]
struct Seat {
    bell: Bell,
    is_waiting: AtomicBool,
    /// The runner has written to its agent, and that has yet to be given a time.
    has_request: AtomicBool,
    request_due: AtomicU64,
    /// The earliest time at which it could do anything of its own accord.
    wakes_at: AtomicU64,
    /// Its clock is not past this.
    reached: AtomicU64,
    busy_time: AtomicU64,
}

/// Where a guest stands when it asks to go on.
#[derive(Debug, Clone, Copy)]
pub struct Readiness {
    pub now: u64,
    /// `now` for a guest that is at work. For an idle one, its next timer or finished request to a disk.
    pub wakes_at: u64,
    /// The time for which it has not been idle.
    pub busy_time: u64,
    /// Its agent has written something that the runner has yet to read. That is as good as a hold.
    pub has_unread_reply: bool,
}

/// A guest may skip to `start`, and run from there until `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    pub start: u64,
    pub end: u64,
}

/// The header, then the lanes, then each lane's queue.
#[derive(Clone, Copy)]
pub struct Timeline(*mut u8);

// SAFETY: all that changes in the memory is atomic, or is changed under its lock.
unsafe impl Send for Timeline {}
// SAFETY: the same.
unsafe impl Sync for Timeline {}

fn queues_start(lanes: usize) -> usize {
    (size_of::<Header>() + lanes * size_of::<Lane>()).next_multiple_of(4096)
}

impl Timeline {
    pub fn size(cables: usize) -> usize {
        queues_start(2 * cables) + 2 * cables * QUEUE_BYTES
    }

    /// # Safety
    ///
    /// `memory` is [`Self::size`] bytes of zeros at the start of a page, which outlive every copy of the result.
    pub unsafe fn lay_out(
        memory: *mut u8,
        nodes: usize,
        cables: &[[CardPlace; 2]],
        wire: WireModel,
        seed: u64,
    ) -> Self {
        assert!(nodes <= MOST_NODES);
        // SAFETY: zeros are a valid header, the lanes follow it, and nobody else has the memory yet.
        unsafe {
            let header = &mut *memory.cast::<Header>();
            (header.wire, header.nodes, header.lanes) = (wire, nodes, 2 * cables.len());
            header.seats.iter().for_each(|seat| seat.request_due.store(NEVER, SeqCst));
            let ends = cables.iter().flat_map(|&[one, other]| [(one, other), (other, one)]);
            for (index, (from, to)) in ends.enumerate() {
                let lane = Lane::new(from, to, seed ^ (index as u64) << 48);
                memory.add(size_of::<Header>()).cast::<Lane>().add(index).write(lane);
            }
        }
        Self(memory)
    }

    /// # Safety
    ///
    /// `memory` is a mapping of what [`Self::lay_out`] was given, which outlives every copy of the result.
    pub unsafe fn at(memory: *mut u8) -> Self {
        Self(memory)
    }

    fn header(&self) -> &Header {
        // SAFETY: both ways to make a timeline promise a header.
        unsafe { &*self.0.cast() }
    }

    fn seats(&self) -> &[Seat] {
        &self.header().seats[..self.header().nodes]
    }

    /// Each with its queue.
    fn lanes(&self) -> impl Iterator<Item = (&Lane, *mut u8)> {
        let count = self.header().lanes;
        // SAFETY: so many follow the header.
        let lanes: &[Lane] =
            unsafe { core::slice::from_raw_parts(self.0.add(size_of::<Header>()).cast(), count) };
        lanes
            .iter()
            .zip((0..count).map(move |index| self.0.wrapping_add(queues_start(count) + index * QUEUE_BYTES)))
    }

    fn ring_all(&self) {
        self.seats().iter().for_each(|seat| seat.bell.ring());
    }
}

/// For the runner. It never takes the lock, so a QEMU that dies with that cannot hang it.
impl Timeline {
    pub fn hold(&self) {
        self.header().holds.fetch_add(1, SeqCst);
    }

    pub fn release(&self) {
        if self.header().holds.fetch_sub(1, SeqCst) == 1 {
            self.ring_all();
        }
    }

    /// Lets time pass from now on, whatever the runner does, so that a guest can finish its last words.
    pub fn ignore_holds(&self) {
        self.header().ignores_holds.store(true, SeqCst);
        self.ring_all();
    }

    /// From now on every packet arrives on time.
    pub fn end_set_up(&self) {
        self.header().is_set_up.store(true, SeqCst);
    }

    /// Has each guest pause its QEMU for good, so that it can be saved.
    pub fn ask_to_pause(&self) {
        self.header().is_to_pause.store(true, SeqCst);
        self.ring_all();
    }

    /// Requests that are announced under one hold all arrive at the same moment.
    pub fn announce_request(&self, node: usize) {
        self.seats()[node].has_request.store(true, SeqCst);
        self.seats()[node].bell.ring();
    }

    /// A guest that has not yet seen a hold.
    pub fn still_running(&self) -> Option<usize> {
        self.seats().iter().position(|seat| !seat.is_waiting.load(SeqCst))
    }

    /// That of the guest that is furthest on.
    pub fn now(&self) -> u64 {
        self.seats().iter().map(|seat| seat.reached.load(SeqCst)).max().unwrap_or(0)
    }

    pub fn busy_time(&self, node: usize) -> u64 {
        self.seats()[node].busy_time.load(SeqCst)
    }

    /// Those that arrived after they were due.
    pub fn late_packets(&self) -> u64 {
        self.header().late_packets.load(SeqCst)
    }
}

/// For a guest's plugin.
impl Timeline {
    pub fn is_set_up(&self) -> bool {
        self.header().is_set_up.load(SeqCst)
    }

    pub fn is_to_pause(&self) -> bool {
        self.header().is_to_pause.load(SeqCst)
    }

    fn lookahead(&self) -> u64 {
        if self.is_set_up() { self.header().wire.lookahead() } else { BOOT_LOOKAHEAD }
    }

    /// Gives the time by which the sender must ask to go on, since an answer to the packet could then be there.
    pub fn send(&self, from: CardPlace, now: u64, packet: &[u8]) -> u64 {
        let Some((lane, queue)) = self.lanes().find(|(lane, _)| lane.from == from) else { return NEVER };
        // SAFETY: the queue is the lane's.
        let due = self.header().lock.during(|| unsafe { lane.send(queue, &self.header().wire, now, packet) });
        due.saturating_add(self.lookahead())
    }

    /// Hands over each packet that is due, with the number of its card.
    pub fn receive(&self, node: usize, now: u64, mut deliver: impl FnMut(usize, &[u8])) {
        let Header { lock, late_packets, .. } = self.header();
        for (lane, queue) in self.lanes().filter(|(lane, _)| lane.to.node == node) {
            while lane.next_due() <= now {
                late_packets.fetch_add((lane.next_due() < now).into(), SeqCst);
                // SAFETY: the queue is the lane's, and only this node takes from it.
                unsafe {
                    deliver(lane.to.card, lock.during(|| lane.first(queue)));
                    lock.during(|| lane.remove_first(queue));
                }
            }
        }
    }

    /// If the runner's request is due, `deliver` passes it on and says when to try again with what is left.
    pub fn receive_request(&self, node: usize, now: u64, deliver: impl FnOnce() -> u64) {
        let due = &self.seats()[node].request_due;
        if self.header().lock.during(|| due.load(SeqCst) <= now && due.swap(NEVER, SeqCst) <= now) {
            due.fetch_min(deliver(), SeqCst);
        }
    }

    /// When the next packet or request reaches a node, as far as is known.
    pub fn next_arrival(&self, node: usize) -> u64 {
        let packets = self.lanes().filter(|(lane, _)| lane.to.node == node).map(|(lane, _)| lane.next_due());
        packets.fold(self.seats()[node].request_due.load(SeqCst), u64::min)
    }

    /// Waits for at most so many of the host's nanoseconds. `look` is called each time that the answer may have changed.
    pub fn await_turn(&self, node: usize, patience: u32, look: impl Fn() -> Readiness) -> Option<Grant> {
        let bell = &self.seats()[node].bell;
        loop {
            let rings = bell.rings();
            let grant = self.try_turn(node, look());
            if grant.is_some() || self.is_to_pause() || !bell.wait(rings, patience) {
                return grant;
            }
        }
    }

    pub(crate) fn try_turn(&self, node: usize, readiness: Readiness) -> Option<Grant> {
        let (header, seat) = (self.header(), &self.seats()[node]);
        let mut to_ring = 0_u32;
        let grant = header.lock.during(|| {
            seat.is_waiting.store(false, SeqCst);
            seat.reached.store(readiness.now, SeqCst);
            seat.busy_time.store(readiness.busy_time, SeqCst);
            let heeds_holds = !header.ignores_holds.load(SeqCst);
            let is_unread = readiness.has_unread_reply && heeds_holds;
            seat.wakes_at.store(if is_unread { readiness.now } else { readiness.wakes_at }, SeqCst);
            let is_held = is_unread || (heeds_holds && header.holds.load(SeqCst) > 0);
            let grant = (!is_held).then(|| self.grant(node, readiness.now, &mut to_ring)).flatten();
            match grant {
                Some(Grant { start, end }) => {
                    seat.wakes_at.store(start, SeqCst);
                    seat.reached.store(end, SeqCst);
                }
                None => seat.is_waiting.store(true, SeqCst),
            }
            grant
        });
        let others = self.seats().iter().enumerate().filter(|(other, _)| to_ring >> other & 1 == 1);
        others.for_each(|(_, seat)| seat.bell.ring());
        grant
    }

    /// Sets the bit of each other node that waits and may go on.
    fn grant(&self, node: usize, now: u64, to_ring: &mut u32) -> Option<Grant> {
        let (seats, latest) = (self.seats(), self.now());
        let mut starts = [NEVER; MOST_NODES];
        for (start, seat) in starts.iter_mut().zip(seats) {
            // No guest has run past that moment, so the request is in nobody's past.
            if seat.has_request.swap(false, SeqCst) {
                seat.request_due.fetch_min(latest, SeqCst);
            }
            *start = seat.wakes_at.load(SeqCst).min(seat.request_due.load(SeqCst));
        }
        self.lanes().for_each(|(lane, _)| starts[lane.to.node] = starts[lane.to.node].min(lane.next_due()));
        let starts = &starts[..seats.len()];
        let horizon = |own: usize| {
            let others = starts.iter().enumerate().filter(|(other, _)| *other != own);
            others.map(|(_, start)| *start).min().unwrap_or(NEVER).saturating_add(self.lookahead())
        };
        for (other, seat) in seats.iter().enumerate() {
            *to_ring |= u32::from(seat.is_waiting.load(SeqCst) && starts[other] < horizon(other)) << other;
        }
        let (start, stride) = (starts[node].max(now), if self.is_set_up() { STRIDE } else { BOOT_STRIDE });
        // A packet from the set-up may be in a guest's past. That guest gets no time, but must take the packet.
        (starts[node] < horizon(node))
            .then(|| Grant { start, end: horizon(node).clamp(start, start + stride) })
    }
}
