//! Reads the text that collectors ask for around a sample.

use crate::counters::{clock_ns, disk_line, lines_starting, port_lines, text};
use crate::network::{Network, rdma};
use anyhow::Result;
use kmatrix_protocol::{Readings, Source};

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
        Source::ExportDisk => disk_line(),
        Source::Threads => Ok(threads()),
        Source::RdmaCounters => Ok(rdma::counters(&network.rdma_devices)),
        Source::RdmaDrivers => Ok(rdma::drivers(&network.rdma_devices)),
    };
    Ok(Readings { texts: sources.iter().map(read_one).collect::<Result<_>>()?, clock_ns: clock_ns() })
}
