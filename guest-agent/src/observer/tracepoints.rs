//! Records tracepoints with ftrace.

use super::Running;
use crate::init;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};

const TRACEFS: &str = "/sys/kernel/tracing";
/// For all CPUs together.
const BUFFER_KIB: usize = 16 << 10;

fn set(file: &str, value: &str) -> Result<()> {
    init::set(&format!("{TRACEFS}/{file}"), value)
}

pub fn start(events: &[String]) -> Result<Running> {
    if !fs::exists(format!("{TRACEFS}/trace"))? {
        init::mount_new("tracefs", TRACEFS, "").context("cannot trace (CONFIG_EVENT_TRACING)")?;
    }
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    set("tracing_on", "0")?;
    set("buffer_size_kb", &(BUFFER_KIB / cpus).to_string())?;
    // The start of a long sample is kept, as it is in a pcap.
    set("options/overwrite", "0")?;
    File::create(format!("{TRACEFS}/trace"))?;
    let is_enabled = |event: &&String| set(&format!("events/{event}/enable"), "1").is_ok();
    ensure!(
        events.iter().filter(is_enabled).count() > 0,
        "the kernel has none of the tracepoints {}",
        events.join(", ")
    );
    set("tracing_on", "1")?;
    Ok(Box::new(move || {
        set("tracing_on", "0")?;
        set("events/enable", "0")?;
        let of_cpu = |cpu: usize| {
            let stats = fs::read_to_string(format!("{TRACEFS}/per_cpu/cpu{cpu}/stats")).ok()?;
            stats.lines().find_map(|line| line.strip_prefix("dropped events: ")?.parse::<u64>().ok())
        };
        let dropped: u64 = (0..cpus).filter_map(of_cpu).sum();
        let loss = (dropped > 0).then(|| format!("the trace lacks its last {dropped} events"));
        Ok((Box::new(File::open(format!("{TRACEFS}/trace"))?), loss))
    }))
}
