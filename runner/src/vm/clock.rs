//! The runner's end of a cell's simulated clock. The crate `kmatrix-clock` has the rules, and the plugin the other ends.

use crate::process;
use kmatrix_clock::{CardPlace, Timeline, WireModel};
use kmatrix_core::matrix::Link;
use kmatrix_core::topology::{NodeId, Topology};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

/// A link that names no rate has this one. Its `delay` is added to this round trip.
const BITS_PER_SECOND: u64 = 10_000_000_000;
const ROUND_TRIP: Duration = Duration::from_micros(100);

pub struct SimulatedClock {
    pub timeline: Timeline,
    pub(super) memory: File,
    /// The address and the length of our own mapping.
    mapping: (usize, usize),
    /// The seed of its small delays.
    pub shake: u32,
}

/// No time passes while there is one.
pub struct Hold(Arc<SimulatedClock>);

/// One guest's place at a clock.
pub struct ClockSeat {
    pub(super) clock: Arc<SimulatedClock>,
    pub(super) node: NodeId,
    /// The plugin hands these to the agent, at a time of the clock's. A file never makes the runner wait, as a socket would.
    pub(super) requests: File,
}

fn wire_of(rate: Option<u64>, delay: Duration, loss: f64) -> WireModel {
    let delay = ((ROUND_TRIP + delay) / 2).as_nanos().try_into().unwrap_or(u64::MAX);
    WireModel { bits_per_second: rate.unwrap_or(BITS_PER_SECOND), delay, loss }
}

impl SimulatedClock {
    pub fn of_cell(topology: &Topology, link: &Link, shake: u32) -> io::Result<Arc<Self>> {
        // Each node has its cards in the order of the cables.
        let mut cards = vec![0..; topology.nodes.len()];
        let mut end = |node: NodeId| CardPlace { node, card: cards[node].next().unwrap_or(0) };
        let cables = Vec::from_iter(topology.cables.iter().map(|ends| [end(ends[0].0), end(ends[1].0)]));
        let wire = wire_of(link.rate.map(|rate| rate.0), link.delay.0, link.loss.0);
        Self::new(topology.nodes.len(), &cables, wire, shake)
    }

    /// For a guest that has nobody to talk to.
    pub fn alone(shake: u32) -> io::Result<Arc<Self>> {
        Self::new(1, &[], wire_of(None, Duration::ZERO, 0.0), shake)
    }

    fn new(nodes: usize, cables: &[[CardPlace; 2]], wire: WireModel, shake: u32) -> io::Result<Arc<Self>> {
        let (memory, size) = (process::memory_file(b"")?, Timeline::size(cables.len()));
        memory.set_len(size as u64)?;
        let length = NonZeroUsize::new(size).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: the file is new and all zeros, and it stays mapped until this is dropped.
        let (start, timeline) = unsafe {
            let start = mmap(
                None,
                length,
                ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
                MapFlags::MAP_SHARED,
                &memory,
                0,
            )?;
            (start, Timeline::lay_out(start.as_ptr().cast(), nodes, cables, wire, shake.into()))
        };
        Ok(Arc::new(Self { timeline, memory, mapping: (start.as_ptr().expose_provenance(), size), shake }))
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        self.timeline.hold();
        Hold(Arc::clone(self))
    }

    pub fn seat(self: &Arc<Self>, node: NodeId) -> io::Result<ClockSeat> {
        Ok(ClockSeat { clock: Arc::clone(self), node, requests: process::memory_file(b"")? })
    }
}

impl Drop for SimulatedClock {
    fn drop(&mut self) {
        let (start, size) = self.mapping;
        // SAFETY: this is the mapping that `new` made, and the runner uses its timeline only through this.
        let _ =
            NonNull::new(std::ptr::with_exposed_provenance_mut(start)).map(|it| unsafe { munmap(it, size) });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.timeline.release();
    }
}

impl ClockSeat {
    pub(super) fn send(&self, frame: &[u8]) -> io::Result<()> {
        self.requests.write_all_at(frame, self.requests.metadata()?.len())?;
        self.clock.timeline.announce_request(self.node);
        Ok(())
    }
}
