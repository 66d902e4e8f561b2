//! What watches the nodes from just before a sample's "go" until it is done, and fetching what that recorded.

use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::record::FailureKind;
use kmatrix_core::topology::NodeId;
use kmatrix_protocol::{MAX_RECORDING, Observer, Recording, Reply, Request};

#[derive(Default)]
pub enum Watch {
    #[default]
    Nothing,
    /// The plugin counts all along, and is only read.
    Plugin,
    Agents(Vec<(NodeId, Vec<Observer>)>),
}

#[derive(Default)]
pub struct Observed {
    /// From the plugin, by node.
    pub blocks: Vec<Vec<u8>>,
    /// Those that ran between the last sample and this one.
    pub blocks_before: Vec<Vec<u8>>,
    /// What an agent could not do, or lost.
    pub notes: Vec<(NodeId, String)>,
}

async fn plugin_counts(cluster: &mut Cluster) -> Result<Vec<Vec<u8>>, Stop> {
    let mut all = Vec::new();
    for node in cluster.nodes() {
        let machine = &mut cluster.machines[node];
        match cluster.context.unless_cancelled(async { machine.plugin()?.counts().await }).await? {
            Ok(blocks) => all.push(blocks),
            Err(error) => return Err(cluster.lost_monitor(node, &error).await),
        }
    }
    Ok(all)
}

async fn notes_from(
    cluster: &mut Cluster,
    requests: Vec<(NodeId, Request)>,
) -> Result<Vec<(NodeId, String)>, Stop> {
    let notes = |NodeReply { node, reply, .. }| match reply {
        Reply::Observed(notes) => Some(Vec::from_iter(notes.into_iter().map(|note| (node, note)))),
        _ => None,
    };
    Ok(cluster.ask(requests, notes).await?.concat())
}

impl Watch {
    pub async fn begin(&self, cluster: &mut Cluster) -> Result<Observed, Stop> {
        let mut watched = Observed::default();
        match self {
            Self::Nothing => {}
            Self::Plugin => watched.blocks_before = plugin_counts(cluster).await?,
            Self::Agents(nodes) => {
                let requests =
                    nodes.iter().map(|(node, observers)| (*node, Request::Observe(observers.clone())));
                watched.notes = notes_from(cluster, requests.collect()).await?;
            }
        }
        Ok(watched)
    }

    pub async fn end(&self, cluster: &mut Cluster, watched: &mut Observed) -> Result<(), Stop> {
        match self {
            Self::Nothing => {}
            Self::Plugin => watched.blocks = plugin_counts(cluster).await?,
            Self::Agents(nodes) => {
                let requests = nodes.iter().map(|(node, _)| (*node, Request::EndObserving));
                watched.notes.extend(notes_from(cluster, requests.collect()).await?);
            }
        }
        Ok(())
    }
}

pub async fn fetch(cluster: &mut Cluster, node: NodeId, recording: Recording) -> Result<Vec<u8>, Stop> {
    let mut bytes = Vec::new();
    let append = |chunk: Vec<u8>| {
        bytes.extend(chunk);
        Ok(())
    };
    fetch_into(cluster, node, recording, append).await.map(|()| bytes)
}

/// `keep` gets no chunk of a recording that was not made.
pub async fn fetch_into(
    cluster: &mut Cluster,
    node: NodeId,
    recording: Recording,
    mut keep: impl FnMut(Vec<u8>) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let chunk = |answer: NodeReply| if let Reply::Chunk(bytes) = answer.reply { Some(bytes) } else { None };
    let mut length = 0;
    while length <= MAX_RECORDING {
        let bytes = cluster.ask(vec![(node, Request::Fetch(recording))], chunk).await?.concat();
        if bytes.is_empty() {
            return Ok(());
        }
        length += bytes.len();
        keep(bytes)?;
    }
    Err(cluster.failure(node, FailureKind::Error, "its agent sent a recording without end").into())
}
