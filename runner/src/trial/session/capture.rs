//! Keeps the packets and the traces of a sample among the trial's logs.

use super::observers::{self, Observed, Watch};
use crate::trial::cluster::{Cluster, Stop};
use kmatrix_core::error::Blame;
use kmatrix_core::profile::trace::{self, Traces};
use kmatrix_core::record::{Capture, CaptureKind};
use kmatrix_core::role::Role;
use kmatrix_core::schedule::Step;
use kmatrix_core::text::{printable, slug};
use kmatrix_core::topology::{Node, Topology};
use kmatrix_protocol::{Observer, Recording};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

/// The server sees the same packets as its clients.
pub fn watch(topology: &Topology, kinds: &BTreeSet<CaptureKind>) -> Watch {
    let of_node = |node: &Node| {
        let events = Some(trace::events_for(kinds)).filter(|events| !events.is_empty());
        let packets =
            (node.role == Role::Client && kinds.contains(&CaptureKind::Pcap)).then_some(Observer::Packets);
        events.map(Observer::Tracepoints).into_iter().chain(packets).collect()
    };
    Watch::Agents(topology.nodes.iter().map(of_node).enumerate().collect())
}

pub async fn keep(
    cluster: &mut Cluster,
    topology: &Topology<'_>,
    logs: &Path,
    (step, kinds): (&Step<'_>, &BTreeSet<CaptureKind>),
    watched: &Observed,
) -> Result<Capture, Stop> {
    let (mut files, mut traces) = (Vec::new(), Traces::default());
    for (id, node) in topology.nodes.iter().enumerate() {
        // Two workloads' names may differ only in what a file's name cannot have.
        let stem = format!(
            "{}.{}-{}.{}",
            node.name,
            step.workload_index + 1,
            slug(&step.workload.name),
            slug(step.case.test)
        );
        for (recording, name) in
            [(Recording::Packets, format!("{stem}.pcap")), (Recording::Tracepoints, format!("{stem}.trace"))]
        {
            let (path, mut line_so_far) = (logs.join(&name), Vec::new());
            let append = |mut chunk: Vec<u8>| {
                if recording == Recording::Tracepoints {
                    line_so_far.append(&mut chunk);
                    let whole = memchr::memrchr(b'\n', &line_so_far).map_or(0, |end| end + 1);
                    let lines = printable(&String::from_utf8_lossy(line_so_far.drain(..whole).as_slice()));
                    traces.add(node.role, &lines);
                    chunk = lines.into_bytes();
                }
                let file = std::fs::File::options().create(true).append(true).open(&path);
                Ok(file.and_then(|mut file| file.write_all(&chunk)).or_host(path.display())?)
            };
            // A sample that is taken again replaces its files.
            crate::provision::cache::remove(&path).or_host(path.display())?;
            observers::fetch_into(cluster, id, recording, append).await?;
            files.extend(path.exists().then_some(name));
        }
    }
    let latencies = traces.latencies();
    // Counts from a trace that was cut short would pass for a difference.
    let is_whole = |role: &Role| !watched.notes.iter().any(|(node, _)| topology.nodes[*node].role == *role);
    traces.events.retain(|role, _| kinds.contains(&CaptureKind::Trace) && is_whole(role));
    let notes = watched
        .notes
        .iter()
        .map(|(node, note)| format!("on the {}, {}", topology.nodes[*node].name, printable(note)));
    Ok(Capture { kinds: kinds.clone(), files, events: traces.events, latencies, notes: notes.collect() })
}
