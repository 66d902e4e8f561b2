//! The agent's clocks, and its signs of progress: its own steps, and the traffic of the wire and the disk.

use anyhow::{Context, Result};
use kmatrix_protocol::Progress;
use nix::time::ClockId;
use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Ports get names that start with this, so that their counters can be told from a bridge's or a macvlan's.
pub const PORT_PREFIX: &str = "port";

static STEPS: AtomicU64 = AtomicU64::new(0);

/// Notes that some work got done.
pub fn step() {
    STEPS.fetch_add(1, Ordering::Relaxed);
}

static BUSY_SECONDS: AtomicU64 = AtomicU64::new(0);

/// Notes that a program has been computing in the last second.
pub fn busy_second() {
    BUSY_SECONDS.fetch_add(1, Ordering::Relaxed);
}

/// The hundredths of a second that all CPUs have spent outside the kernel.
pub fn user_ticks() -> u64 {
    let stat = text("/proc/stat").unwrap_or_default();
    stat.split_whitespace().skip(1).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// The `stat` file of the export's disk.
static DISK: OnceLock<String> = OnceLock::new();

pub fn watch_disk(name: &str) {
    DISK.get_or_init(|| format!("/sys/block/{name}/stat"));
}

pub fn disk_line() -> Result<String> {
    DISK.get().map_or(Ok(String::new()), |path| text(path))
}

pub fn progress() -> Progress {
    // Reads, writes and flushes that the disk has finished.
    let disk = disk_line().unwrap_or_default();
    let requests: u64 = [0, 4, 15]
        .iter()
        .filter_map(|column| disk.split_whitespace().nth(*column)?.parse::<u64>().ok())
        .sum();
    Progress {
        steps: STEPS.load(Ordering::Relaxed) + requests,
        wire_bytes: wire_bytes().iter().sum(),
        busy_seconds: BUSY_SECONDS.load(Ordering::Relaxed),
        clock_ns: clock_ns(),
    }
}

/// Received and sent, over all ports.
pub fn wire_bytes() -> [u64; 2] {
    let lines = port_lines().unwrap_or_default();
    // After the name come eight columns for each direction, bytes first.
    let field = |line: &str, column: usize| {
        line.split_once(':')?.1.split_whitespace().nth(column)?.parse::<u64>().ok()
    };
    [0, 8].map(|column| lines.lines().filter_map(|line| field(line, column)).sum())
}

/// The calls that this client has made, not counting retransmissions.
pub fn nfs_calls() -> u64 {
    let of_operation = |line: &str| {
        let (_, counts) = line.split_once(": ").filter(|(name, _)| !name.contains(char::is_lowercase))?;
        counts.split(' ').next()?.parse::<u64>().ok()
    };
    text("/proc/self/mountstats").unwrap_or_default().lines().filter_map(of_operation).sum()
}

fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock.now().map(std::time::Duration::from).unwrap_or_default();
    u64::try_from(now.as_nanos()).unwrap_or(u64::MAX)
}

pub fn clock_ns() -> u64 {
    nanoseconds(ClockId::CLOCK_MONOTONIC)
}

pub fn thread_cpu_ns() -> u64 {
    nanoseconds(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

pub fn port_lines() -> Result<String> {
    lines_starting("/proc/net/dev", PORT_PREFIX)
}

pub fn lines_starting(path: &str, prefix: &str) -> Result<String> {
    Ok(text(path)?.split_inclusive('\n').filter(|line| line.trim_start().starts_with(prefix)).collect())
}

/// Reads a file of `/proc` with a buffer that takes it in one go: its size is given as zero.
/// A file that this kernel does not have is empty.
pub fn text(path: &str) -> Result<String> {
    let mut text = String::with_capacity(16 << 10);
    match File::open(path).and_then(|mut file| file.read_to_string(&mut text)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).context(path.to_owned()),
        _ => Ok(text),
    }
}
