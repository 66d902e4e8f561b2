//! The check, after a sample, of every byte that it read and wrote.

use super::jobs::{ByNode, Clients};
use super::mounts::CellMounts;
use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::metric::evidence::SampleReadings;
use kmatrix_core::recipe::Need;
use kmatrix_core::role::Role;
use kmatrix_core::workload::Work;
use kmatrix_protocol::{DataFile, JobReport, Reply, Request};

/// What is wrong with the data, if anything. With `remount`, the sample's unmount belongs in the middle of this.
pub async fn check_data(
    cluster: &mut Cluster,
    mounts: &mut CellMounts<'_>,
    clients: Clients<'_>,
    work: &dyn Work,
    evidence: &SampleReadings,
    remount: bool,
) -> Result<Option<String>, Stop> {
    // What was read is still in the client's cache, as it came over the link.
    let misread = verify(cluster, clients.each(|view| work.files_read(view))).await?;
    // Before the server looks: opening a file there would recall a write delegation, and nfsd then
    // grants none for that file for 30 s.
    if remount {
        mounts.unmount(cluster).await?;
    }
    let outcomes: Vec<&[JobReport]> =
        evidence.with_role(Role::Client).into_iter().map(|client| client.outcomes.as_slice()).collect();
    let server = clients.topology.server();
    let written = clients.each_or_on(server, |view| work.files_written(view, &outcomes));
    if server.is_none() && !written.is_empty() {
        // Even with the remount off: the client's own cache would vouch for anything.
        mounts.remount(cluster).await?;
    }
    // With pNFS the clients have written the disk behind the server's cache.
    let has_layouts = clients.topology.nodes.iter().any(|node| node.needs.contains(&Need::PnfsClient));
    if let Some(server) = server.filter(|_| has_layouts && !written.is_empty()) {
        cluster.call(vec![(server, Request::DropCaches)]).await?;
    }
    Ok(misread.or(verify(cluster, written).await?))
}

pub(super) async fn verify(cluster: &mut Cluster, files: ByNode<DataFile>) -> Result<Option<String>, Stop> {
    let requests = files.into_iter().map(|(node, files)| (node, Request::Verify(files))).collect();
    let finding =
        |answer: NodeReply| if let Reply::Verified(finding) = answer.reply { Some(finding) } else { None };
    Ok(cluster.ask(requests, finding).await?.into_iter().flatten().next())
}
