//! Reads the kernel's counters around a sample, and keeps the agent's own sign of progress.

use crate::network::{Network, PORT_PREFIX, rdma};
use anyhow::{Context, Result};
use kmatrix_protocol::{Progress, Readings, Source};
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

fn threads() -> String {
    let list = |folder: std::path::PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let thread = |folder: std::path::PathBuf| {
        let stat = std::fs::read_to_string(folder.join("stat")).ok()?;
        let ((id, rest), fields) = (stat.split_once(" (")?, stat.rsplit_once(") ")?.1);
        // User and system time.
        let ticks: u64 =
            fields.split(' ').skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        Some(format!("{id} {ticks} {}\n", rest.rsplit_once(')')?.0))
    };
    let is_process =
        |folder: &std::path::PathBuf| folder.to_string_lossy().ends_with(|c: char| c.is_ascii_digit());
    list("/proc".into())
        .filter(is_process)
        .flat_map(|process| list(process.join("task")))
        .filter_map(thread)
        .collect()
}

pub fn read(sources: &[Source], network: &Network) -> Result<Readings> {
    let read_one = |source: &Source| match source {
        Source::File(path) => text(path),
        Source::Lines { path, starting } => lines_starting(path, starting),
        Source::InEachNamespace(name) => {
            let path = format!("/proc/thread-self/net/{name}");
            let mut all = text(&path)?;
            network.in_each_namespace(|| text(&path).map(|own| all.push_str(&own)))?;
            Ok(all)
        }
        Source::IfReadable(path) => Ok(text(path).unwrap_or_default()),
        Source::Mtus => {
            network.devices.iter().map(|device| text(&format!("/sys/class/net/{device}/mtu"))).collect()
        }
        Source::Ports => port_lines(),
        Source::ExportDisk => DISK.get().map_or(Ok(String::new()), |path| text(path)),
        Source::Threads => Ok(threads()),
        Source::RdmaCounters => Ok(rdma::counters(&network.rdma_devices)),
        Source::RdmaDrivers => Ok(rdma::drivers(&network.rdma_devices)),
    };
    Ok(Readings { texts: sources.iter().map(read_one).collect::<Result<_>>()?, clock_ns: clock_ns() })
}

fn port_lines() -> Result<String> {
    lines_starting("/proc/net/dev", PORT_PREFIX)
}

fn lines_starting(path: &str, prefix: &str) -> Result<String> {
    Ok(text(path)?.split_inclusive('\n').filter(|line| line.trim_start().starts_with(prefix)).collect())
}

/// Reads a file of `/proc` with a buffer that takes it in one go: its size is given as zero.
/// A file that this kernel does not have is empty.
fn text(path: &str) -> Result<String> {
    let mut text = String::with_capacity(16 << 10);
    match File::open(path).and_then(|mut file| file.read_to_string(&mut text)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).context(path.to_owned()),
        _ => Ok(text),
    }
}
