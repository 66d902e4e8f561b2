//! Reads the kernel's counters around a sample, and keeps the agent's own sign of progress.

use crate::network::{Network, PORT_PREFIX};
use anyhow::{Context, Result};
use kmatrix_protocol::{Counters, Progress};
use nix::time::ClockId;
use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

static STEPS: AtomicU64 = AtomicU64::new(0);

/// Notes that some work got done.
pub fn step() {
    STEPS.fetch_add(1, Ordering::Relaxed);
}

/// The `stat` file of the export's disk.
static DISK: OnceLock<String> = OnceLock::new();

pub fn watch_disk(name: &str) {
    DISK.get_or_init(|| format!("/sys/block/{name}/stat"));
}

pub fn progress() -> Progress {
    // Reads, writes and flushes that the disk has finished.
    let disk = DISK.get().and_then(|path| text(path).ok()).unwrap_or_default();
    let requests: u64 = [0, 4, 15]
        .iter()
        .filter_map(|column| disk.split_whitespace().nth(*column)?.parse::<u64>().ok())
        .sum();
    Progress { steps: STEPS.load(Ordering::Relaxed) + requests, wire_bytes: wire_bytes().iter().sum() }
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

fn threads() -> Vec<(u32, String, u64)> {
    let list = |folder: std::path::PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let thread = |folder: std::path::PathBuf| {
        let stat = std::fs::read_to_string(folder.join("stat")).ok()?;
        let ((id, rest), fields) = (stat.split_once(" (")?, stat.rsplit_once(") ")?.1);
        // User and system time.
        let ticks = fields.split(' ').skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        Some((id.parse().ok()?, rest.rsplit_once(')')?.0.to_owned(), ticks))
    };
    let is_process =
        |folder: &std::path::PathBuf| folder.to_string_lossy().ends_with(|c: char| c.is_ascii_digit());
    list("/proc".into())
        .filter(is_process)
        .flat_map(|process| list(process.join("task")))
        .filter_map(thread)
        .collect()
}

pub fn read(network: &Network, serves: bool, with_threads: bool) -> Result<Counters> {
    let mut snmp = vec![text("/proc/net/snmp")?];
    network.in_each_namespace(|| text("/proc/thread-self/net/snmp").map(|own| snmp.push(own)))?;
    Ok(Counters {
        threads: if with_threads { threads() } else { Vec::new() },
        disk: DISK.get().map(|path| text(path)).transpose()?,
        snmp,
        net_dev: port_lines()?,
        mountstats: (!serves).then(|| text("/proc/self/mountstats")).transpose()?,
        // nfs-ganesha keeps no such file.
        nfsd: serves.then(|| text("/proc/net/rpc/nfsd").ok()).flatten(),
        stat: lines_starting("/proc/stat", "cpu")?,
        clock_ns: clock_ns(),
    })
}

fn port_lines() -> Result<String> {
    lines_starting("/proc/net/dev", PORT_PREFIX)
}

fn lines_starting(path: &str, prefix: &str) -> Result<String> {
    Ok(text(path)?.split_inclusive('\n').filter(|line| line.trim_start().starts_with(prefix)).collect())
}

/// Reads a file of `/proc` with a buffer that takes it in one go: its size is given as zero.
fn text(path: &str) -> Result<String> {
    let mut text = String::with_capacity(16 << 10);
    File::open(path).and_then(|mut file| file.read_to_string(&mut text)).with_context(|| path.to_owned())?;
    Ok(text)
}
