//! Reads the kernel's counters around a sample, and keeps the agent's own sign of progress.

use crate::network::{Network, PORT_PREFIX};
use anyhow::{Context, Result};
use kmatrix_protocol::{Counters, Progress};
use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};

static STEPS: AtomicU64 = AtomicU64::new(0);

/// Notes that some work got done.
pub fn step() {
    STEPS.fetch_add(1, Ordering::Relaxed);
}

pub fn progress() -> Progress {
    let bytes_of = |line: &str| -> u64 {
        let fields = line.split([':', ' ']).filter(|field| !field.is_empty());
        // After the name come eight columns for each direction, bytes first.
        fields.skip(1).step_by(8).filter_map(|field| field.parse::<u64>().ok()).sum()
    };
    let wire_bytes = port_lines().unwrap_or_default().lines().map(bytes_of).sum();
    Progress { steps: STEPS.load(Ordering::Relaxed), wire_bytes }
}

pub fn clock_ns() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now().map(std::time::Duration::from).unwrap_or_default();
    u64::try_from(now.as_nanos()).unwrap_or(u64::MAX)
}

pub fn read(network: &Network, serves: bool) -> Result<Counters> {
    let mut snmp = vec![text("/proc/net/snmp")?];
    network.in_each_namespace(|| text("/proc/thread-self/net/snmp").map(|own| snmp.push(own)))?;
    Ok(Counters {
        snmp,
        net_dev: port_lines()?,
        mountstats: (!serves).then(|| text("/proc/self/mountstats")).transpose()?,
        nfsd: serves.then(|| text("/proc/net/rpc/nfsd")).transpose()?,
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
