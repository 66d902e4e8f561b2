//! The clients' mounts, and the folder in the export where they work.

use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::record::MountRecord;
use kmatrix_core::topology::{Node, NodeId, Topology};
use kmatrix_core::workload::MountVariant;
use kmatrix_protocol::{MountFacts, Reply, Request};
use std::collections::BTreeMap;

pub struct CellMounts<'a> {
    topology: &'a Topology<'a>,
    /// Each node's mounts, while they are mounted.
    mounted: Option<BTreeMap<NodeId, Vec<MountFacts>>>,
    /// The first that was ever made, which stands for all in the trial's record.
    pub first: Option<MountRecord>,
    /// Whether an external server has a folder of ours.
    pub has_external_folder: bool,
    variant: MountVariant,
    /// Whether mounts that are meant to be read-only are writable for now.
    is_opened_up: bool,
}

impl<'a> CellMounts<'a> {
    pub(super) fn new(topology: &'a Topology<'a>) -> Self {
        Self {
            topology,
            mounted: None,
            first: None,
            has_external_folder: false,
            variant: MountVariant::default(),
            is_opened_up: false,
        }
    }

    /// A request for each node that mounts anything.
    fn requests(&self, request: impl Fn(&Node) -> Request) -> Vec<(NodeId, Request)> {
        let nodes = self.topology.nodes.iter().enumerate().filter(|(_, node)| !node.mounts.is_empty());
        nodes.map(|(id, node)| (id, request(node))).collect()
    }

    pub(super) fn facts_of(&self, node: NodeId) -> Vec<MountFacts> {
        self.mounted.as_ref().and_then(|mounted| mounted.get(&node)).cloned().unwrap_or_default()
    }

    pub(super) fn are_made(&self) -> bool {
        self.mounted.is_some()
    }

    /// Whether the mounts are just as the cell's settings say.
    pub(super) fn is_usual(&self) -> bool {
        self.variant == MountVariant::default()
    }

    /// For the mounts that are made from now on.
    pub(super) async fn vary(&mut self, cluster: &mut Cluster, variant: MountVariant) -> Result<(), Stop> {
        let before = std::mem::replace(&mut self.variant, variant);
        if before != self.variant {
            self.unmount(cluster).await?;
        }
        let server = self.topology.server().filter(|server| self.topology.nodes[*server].has_spare_disk);
        if let Some(server) = server.filter(|_| before.is_on_xfs != self.variant.is_on_xfs) {
            cluster.call(vec![(server, Request::ServeSpare(self.variant.is_on_xfs))]).await?;
        }
        Ok(())
    }

    pub(super) async fn mount(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        self.mount_as(cluster, false).await
    }

    /// For the making of files, which a read-only mount needs too.
    pub(super) async fn mount_writable(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        let is_read_only =
            self.topology.nodes.iter().flat_map(|node| &node.mounts).any(|it| it.is_read_only());
        self.mount_as(cluster, is_read_only).await
    }

    async fn mount_as(&mut self, cluster: &mut Cluster, is_opened_up: bool) -> Result<(), Stop> {
        if std::mem::replace(&mut self.is_opened_up, is_opened_up) != is_opened_up {
            self.unmount(cluster).await?;
        }
        if self.mounted.is_some() {
            return Ok(());
        }
        let during = std::mem::replace(&mut cluster.during, "the mount".into());
        let mut variant = self.variant.clone();
        variant.options.extend(is_opened_up.then(|| "rw".into()));
        let requests = self.requests(|node| Request::Mount(variant.of(&node.mounts)));
        let facts = |answer: NodeReply| match answer.reply {
            Reply::Mounted(mut facts) => {
                facts.truncate(self.topology.nodes[answer.node].mounts.len());
                Some((answer.node, facts))
            }
            _ => None,
        };
        let mounted = BTreeMap::from_iter(cluster.ask(requests, facts).await?);
        if self.first.is_none() && self.is_usual() && !is_opened_up {
            self.first = mounted.values().flatten().next().cloned().map(MountRecord::from);
        }
        self.mounted = Some(mounted);
        cluster.during = during;
        Ok(())
    }

    pub(super) async fn unmount(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        if self.mounted.is_some() {
            cluster.call(self.requests(|_| Request::Unmount)).await?;
            self.mounted = None;
        }
        Ok(())
    }

    /// Unmounts at the end of a workload. One that kept its mount may rightly have left programs there, which are ended.
    pub(super) async fn release(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        match self.unmount(cluster).await {
            Err(Stop::Test(..)) => cluster.end_programs(&Vec::from_iter(cluster.nodes())).await?,
            other => return other,
        }
        self.unmount(cluster).await.map_err(|stop| match stop {
            Stop::Test(failure, _) => Stop::Cell(failure),
            other => other,
        })
    }

    pub(super) async fn remount(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        self.unmount(cluster).await?;
        self.mount(cluster).await
    }

    pub(super) async fn hold_files_open(&self, cluster: &mut Cluster, count: u32) -> Result<(), Stop> {
        let hold = |node: &Node| Request::Hold {
            prefix: format!("{}/held.{}", node.mounts[0].folder, node.number),
            count,
        };
        cluster.call(self.requests(hold)).await.map(drop)
    }

    /// Mounts, and leaves the work folder there and empty.
    pub async fn empty_folder(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        self.clear(cluster, false).await
    }

    /// Removes the work folder, and unmounts.
    pub(super) async fn remove_folder(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        self.clear(cluster, true).await?;
        self.has_external_folder = false;
        self.unmount(cluster).await
    }

    async fn clear(&mut self, cluster: &mut Cluster, remove: bool) -> Result<(), Stop> {
        // Files that are held open, or cached by another client, would outlast their removal.
        self.unmount(cluster).await?;
        self.mount_writable(cluster).await?;
        self.has_external_folder = self.topology.server().is_none();
        let mut requests =
            self.requests(|node| Request::Clear { folder: node.mounts[0].folder.clone(), remove });
        // All clients share the folder.
        requests.truncate(1);
        cluster.call(requests).await.map(drop)
    }
}
