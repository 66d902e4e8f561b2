//! Shares a step's jobs out among the nodes, and starts them together.

use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::role::Role;
use kmatrix_core::topology::{NodeId, Topology};
use kmatrix_core::workload::ClientView;
use kmatrix_protocol::{EXPORT, Finished, Job, Reply, Request};
use tokio::time::Instant;

/// Some jobs or files for each node that has any.
pub type ByNode<T> = Vec<(NodeId, Vec<T>)>;

#[derive(Clone, Copy)]
pub struct Clients<'a> {
    pub topology: &'a Topology<'a>,
    pub count: u32,
}

impl<'a> Clients<'a> {
    fn view(self, client: NodeId, local: Option<&'a str>) -> ClientView<'a> {
        let node = &self.topology.nodes[client];
        ClientView { mounts: &node.mounts, client: node.number, clients: self.count, local }
    }

    /// What `of` gives for each client.
    pub fn each<T>(self, of: impl Fn(ClientView) -> Vec<T>) -> ByNode<T> {
        self.each_or_on(None, of)
    }

    /// As [`Self::each`], but if there is a `server`, that gets the shares of all, under its own paths.
    pub fn each_or_on<T>(self, server: Option<NodeId>, of: impl Fn(ClientView) -> Vec<T>) -> ByNode<T> {
        let clients = self.topology.with_role(Role::Client);
        let mut shares: ByNode<T> = match server {
            Some(server) => {
                vec![(server, clients.flat_map(|client| of(self.view(client, Some(EXPORT)))).collect())]
            }
            None => clients.map(|client| (client, of(self.view(client, None)))).collect(),
        };
        shares.retain(|(_, share)| !share.is_empty());
        shares
    }
}

pub struct Done {
    pub node: NodeId,
    pub finished: Finished,
    pub at: Instant,
}

/// Returns the nodes that now wait for [`go`].
pub async fn prepare(cluster: &mut Cluster, jobs: ByNode<Job>) -> Result<Vec<NodeId>, Stop> {
    let requests = jobs.into_iter().map(|(node, jobs)| (node, Request::Prepare(jobs))).collect();
    cluster.ask(requests, |answer| Some(answer.node)).await
}

/// The nodes have all been prepared and are waiting, so this is the barrier on which they start.
pub async fn go(cluster: &mut Cluster, nodes: &[NodeId]) -> Result<Vec<Done>, Stop> {
    let done = |NodeReply { node, reply, at }| match reply {
        Reply::Finished(finished) => Some(Done { node, finished, at }),
        _ => None,
    };
    cluster.ask(nodes.iter().map(|node| (*node, Request::Go)).collect(), done).await
}

/// For jobs that are not measured.
pub async fn run(cluster: &mut Cluster, jobs: ByNode<Job>) -> Result<(), Stop> {
    let nodes = prepare(cluster, jobs).await?;
    go(cluster, &nodes).await.map(drop)
}
