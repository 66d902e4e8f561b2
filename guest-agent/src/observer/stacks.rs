//! Samples the kernel's call chains by perf's `cpu-clock`, which needs no PMU.

use super::{Running, in_background};
use crate::{counters, init};
use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

const PAGE_WORDS: usize = 512;
/// At 10 kHz and the deepest chains, this lasts twice as long as [`DRAIN_EVERY`].
const RING_WORDS: usize = 512 * PAGE_WORDS;
const DRAIN_EVERY: Duration = Duration::from_millis(100);
/// Places in the first page: how far the kernel has written, and how far we have read, in bytes.
const HEAD: usize = 128;
const TAIL: usize = 129;
const RECORD_LOST: u64 = 2;
const RECORD_SAMPLE: u64 = 9;
/// Words from here up are no addresses, and say whose addresses follow.
const FIRST_MARKER: u64 = u64::MAX - 4095;
const ENABLE: libc::c_ulong = 0x2400;
const DISABLE: libc::c_ulong = 0x2401;

/// The first version of `perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    event: u64,
    period: u64,
    fields: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 2],
}

/// One CPU's samples.
struct Ring {
    event: OwnedFd,
    memory: MmapRaw,
}

#[derive(Default)]
struct Chains {
    counts: BTreeMap<Vec<u64>, u64>,
    lost: u64,
}

/// By how much to stretch the period, so that a machine that is slower than its runner knows still gets on with its
/// work. A sample costs about as much as waking from a sleep.
fn stretch(period_ns: u64) -> u64 {
    let mut costs = [0; 9].map(|_| {
        let before = counters::thread_cpu_ns();
        std::thread::sleep(Duration::from_micros(1));
        counters::thread_cpu_ns() - before
    });
    costs.sort_unstable();
    (4 * costs[costs.len() / 2]).div_ceil(period_ns).max(1)
}

pub fn start(period_ns: u64) -> Result<Running> {
    let stretch = stretch(period_ns);
    // The kernel would lower the rate on finding that samples are slow, as they are under emulation.
    let _ = init::set("/proc/sys/kernel/perf_cpu_time_max_percent", "0");
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let rings: Result<Vec<Ring>> = (0..cpus).map(|cpu| Ring::open(cpu, period_ns * stretch)).collect();
    let rings = rings.context("cannot sample the kernel (CONFIG_PERF_EVENTS)")?;
    rings.iter().try_for_each(|ring| ring.switch(ENABLE))?;
    Ok(in_background(move |ended| {
        let mut chains = Chains::default();
        while ended.recv_timeout(DRAIN_EVERY) == Err(RecvTimeoutError::Timeout) {
            rings.iter().for_each(|ring| ring.drain(&mut chains));
        }
        rings.iter().try_for_each(|ring| ring.switch(DISABLE))?;
        rings.iter().for_each(|ring| ring.drain(&mut chains));
        let words = chains
            .counts
            .iter()
            .flat_map(|(chain, count)| [&[count * stretch, chain.len() as u64], &chain[..]].concat());
        let loss = (chains.lost > 0).then(|| format!("the profiler lost {} samples", chains.lost));
        Ok((words.flat_map(u64::to_le_bytes).collect(), loss))
    }))
}

impl Ring {
    fn open(cpu: usize, period_ns: u64) -> Result<Self> {
        const SOFTWARE: u32 = 1;
        const CALL_CHAIN: u64 = 1 << 5;
        const DISABLED: u64 = 1;
        const NO_USER_CHAIN: u64 = 1 << 22;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        // The idle task is not left out, since most of the network's work interrupts it.
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>().try_into()?,
            period: period_ns,
            fields: CALL_CHAIN,
            flags: DISABLED | NO_USER_CHAIN,
            ..Attributes::default()
        };
        // SAFETY: the attributes are as long as they say, and outlive the call.
        let opened =
            unsafe { libc::syscall(libc::SYS_perf_event_open, &attributes, -1, cpu, -1, CLOSE_ON_EXEC) };
        // SAFETY: the descriptor is new, and has no other owner.
        let event = unsafe { OwnedFd::from_raw_fd(Errno::result(opened)?.try_into()?) };
        let memory = MmapOptions::new().len((PAGE_WORDS + RING_WORDS) * 8).map_raw(&event)?;
        Ok(Self { event, memory })
    }

    fn switch(&self, request: libc::c_ulong) -> nix::Result<()> {
        // SAFETY: the descriptor is open, and these requests take a plain number.
        Errno::result(unsafe { libc::ioctl(self.event.as_raw_fd(), request, 0) }).map(drop)
    }

    fn drain(&self, chains: &mut Chains) {
        // SAFETY: the mapping is that long and starts a page, and the kernel changes it only by whole words.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), PAGE_WORDS + RING_WORDS) };
        let (head, tail) = (words[HEAD].load(Ordering::Acquire), words[TAIL].load(Ordering::Relaxed));
        let at = |place: u64| PAGE_WORDS + usize::try_from(place).unwrap_or(0) % RING_WORDS;
        chains
            .add(&Vec::from_iter((tail / 8..head / 8).map(|place| words[at(place)].load(Ordering::Relaxed))));
        words[TAIL].store(head, Ordering::Release);
    }
}

impl Chains {
    /// A record's first word has its type in the low half, and its length in bytes in the top quarter.
    fn add(&mut self, mut records: &[u64]) {
        while let Some(header) = records.first()
            && let Some((record, rest)) = records.split_at_checked(((header >> 48) as usize / 8).max(1))
        {
            match (header & 0xffff_ffff, &record[1..]) {
                (RECORD_SAMPLE, [_length, chain @ ..]) => {
                    let addresses = chain.iter().copied().filter(|word| *word < FIRST_MARKER);
                    *self.counts.entry(addresses.collect()).or_default() += 1;
                }
                (RECORD_LOST, [_id, count, ..]) => self.lost += count,
                _ => {}
            }
            records = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_chains_are_counted_together_without_their_markers() {
        let record = |kind: u64, body: &[u64]| [&[kind | (8 + 8 * body.len() as u64) << 48], body].concat();
        let in_kernel = record(RECORD_SAMPLE, &[3, u64::MAX - 127, 0xa, 0xb]);
        let mut chains = Chains::default();
        chains.add(
            &[in_kernel.clone(), record(RECORD_LOST, &[1, 7]), record(RECORD_SAMPLE, &[0]), in_kernel]
                .concat(),
        );
        assert_eq!((chains.counts, chains.lost), ([(vec![], 1), (vec![0xa, 0xb], 2)].into(), 7));
    }
}
