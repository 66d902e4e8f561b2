//! One booted cell, from the set-up of its nodes through its samples to its end.

mod capture;
mod clean_up;
mod jobs;
mod measure;
mod mounts;
mod observers;
mod output;
mod profiler;
mod programs;
mod read_back;
mod recovery;
mod secrets;
mod stages;
mod suites;
mod verify;

pub use stages::{Prepared, UncheckedSample};

use super::RunContext;
use super::cluster::{Cluster, NodeReply, Stop};
use crate::vm::Machine;
use crate::vm::vfio::Claim;
use jobs::Clients;
use kmatrix_core::drivers;
use kmatrix_core::matrix::{Proto, Settings};
use kmatrix_core::profile::Method;
use kmatrix_core::record::{CardRecord, ReadBacks};
use kmatrix_core::topology::{NodeId, Topology};
use kmatrix_core::workload::ExportState;
use kmatrix_protocol::{NodeSetup, Readings, Reply, Request, Source};
use measure::SampleMeter;
use mounts::CellMounts;
use profiler::Profiler;
use secrets::TrialKeys;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub struct CellSession<'a> {
    pub cluster: Cluster,
    pub topology: &'a Topology<'a>,
    pub mounts: CellMounts<'a>,
    /// Of real cards, by node.
    pub cards: BTreeMap<String, Vec<CardRecord>>,
    /// Of ciphers and RDMA, by node. They are known after the first mount.
    pub drivers: BTreeMap<String, Vec<String>>,
    /// They are known after the first mount too.
    pub read_backs: ReadBacks,
    pub profiler: Profiler<'a>,
    run: &'a RunContext,
    settings: &'a Settings,
    clients: Clients<'a>,
    meter: SampleMeter<'a>,
    export: ExportState,
    /// What each node is told after a boot.
    setups: Vec<NodeSetup>,
    /// The workload whose files are in the export.
    workload: Option<usize>,
    is_paused: bool,
    /// Seeded by the simulated clock's shake.
    dice: fastrand::Rng,
    logs: PathBuf,
    /// After the cluster, whose machines must have gone before the ports are given back.
    _ports: Claim,
}

/// What a session is made of, besides its machines.
pub struct SessionSetup<'a> {
    pub settings: &'a Settings,
    pub topology: &'a Topology<'a>,
    pub logs: PathBuf,
    /// For the content of the files.
    pub seed: u64,
    pub run: &'a RunContext,
    pub profiling: Option<Method>,
}

fn has_appliance(topology: &Topology) -> bool {
    topology.nodes.iter().any(|node| node.guest.appliance.is_some())
}

impl<'a> CellSession<'a> {
    pub fn new(cluster: Cluster, ports: Claim, setup: SessionSetup<'a>) -> Self {
        let SessionSetup { settings, topology, logs, seed, run, profiling } = setup;
        Self {
            dice: fastrand::Rng::with_seed(cluster.clock.as_ref().map_or(0, |clock| clock.shake.into())),
            cluster,
            topology,
            mounts: CellMounts::new(topology),
            cards: BTreeMap::new(),
            drivers: BTreeMap::new(),
            read_backs: ReadBacks::new(),
            run,
            profiler: Profiler::new(run, topology, profiling),
            settings,
            clients: Clients { topology, count: settings.client.count },
            meter: SampleMeter::new(topology, &settings.mount),
            export: ExportState::new(seed),
            setups: Vec::new(),
            workload: None,
            is_paused: false,
            logs,
            _ports: ports,
        }
    }

    /// Gives the booted nodes their parts. `modules` has a list for each.
    pub async fn set_up(&mut self, modules: Vec<Vec<String>>) -> Result<(), Stop> {
        self.cluster.during = "set-up".into();
        let secrets = TrialKeys::new(self.settings, self.topology)?;
        let nodes = self.topology.nodes.iter().zip(modules).enumerate();
        self.setups =
            nodes.map(|(id, (node, modules))| node.setup(modules, |it| secrets.text(id, it))).collect();
        let request = |(setup, machine): (&NodeSetup, &Machine)| {
            let modules = if machine.has_modules { Vec::new() } else { setup.modules.clone() };
            Request::Configure(Box::new(NodeSetup { modules, ..setup.clone() }))
        };
        let requests = self.setups.iter().zip(&self.cluster.machines).map(request).enumerate().collect();
        self.cluster.call(requests).await?;
        secrets::hand_out(&mut self.cluster, self.topology).await?;
        if self.settings.link.is_real() {
            let cards = |answer: NodeReply| match answer.reply {
                Reply::Cards(cards) => Some(cards.into_iter().map(CardRecord::from).collect()),
                _ => None,
            };
            let cards = self.cluster.ask(self.cluster.to_everyone(&Request::Cards), cards).await?;
            self.cards = self.cluster.names.iter().cloned().zip(cards).collect();
        }
        self.profiler.set_up(&mut self.cluster).await?;
        self.cluster.start_clock().await
    }

    /// The server, if its files may be changed in place while nothing is mounted. nfs-ganesha's cache would not see that.
    fn own_nfsd(&self) -> Option<NodeId> {
        self.topology.server().filter(|server| self.topology.nodes[*server].has_nfsd())
    }

    /// Call it with the export mounted.
    async fn find_drivers(&mut self) -> Result<(), Stop> {
        let mount = &self.settings.mount;
        if !self.drivers.is_empty() || !(mount.has_crypto() || mount.proto == Proto::Rdma) {
            return Ok(());
        }
        let request = Request::Read(vec![Source::File("/proc/crypto".into()), Source::RdmaDrivers]);
        let drivers = |answer: NodeReply| {
            let Reply::Readings(Readings { texts, .. }) = answer.reply else { return None };
            let mut drivers = drivers::crypto_in_use(texts.first()?, mount);
            drivers.extend(texts.get(1)?.lines().map(str::to_owned));
            Some(drivers)
        };
        let drivers = self.cluster.ask(self.cluster.to_everyone(&request), drivers).await?;
        self.drivers = self.cluster.names.iter().cloned().zip(drivers).collect();
        Ok(())
    }

    /// The clock of a peer that cannot be paused runs on, and it would give up on a partner that holds its state.
    pub fn can_rest_mounted(&self) -> bool {
        !has_appliance(self.topology)
            && (self.topology.server().is_some() || !self.settings.mount.vers.is_v4())
    }

    /// Pauses the guests until [`Self::wake`], so that nothing they do can slow the cell whose turn it is.
    pub async fn rest(&mut self) -> Result<(), Stop> {
        if !self.can_rest_mounted() {
            if self.workload.is_some_and(|workload| !self.settings.workloads[workload].remount) {
                return Ok(());
            }
            self.mounts.unmount(&mut self.cluster).await?;
        }
        self.is_paused = true;
        self.cluster.set_paused(true).await
    }

    pub async fn wake(&mut self) -> Result<(), Stop> {
        if std::mem::take(&mut self.is_paused) {
            self.cluster.set_paused(false).await?;
        }
        Ok(())
    }

    /// Leaves an external server as it was found, and returns each node's kernel log.
    pub async fn finish(&mut self) -> Result<Vec<String>, Stop> {
        let Self { cluster, mounts, .. } = self;
        cluster.during = "shutdown".into();
        if mounts.has_external_folder || has_appliance(self.topology) {
            mounts.release(cluster).await?;
        }
        if mounts.has_external_folder {
            mounts.remove_folder(cluster).await?;
        }
        let log = |answer: NodeReply| if let Reply::KernelLog(log) = answer.reply { Some(log) } else { None };
        let logs = cluster.ask(cluster.to_everyone(&Request::KernelLog), log).await?;
        // An appliance stays up, and must not go on calling a server that is gone.
        if has_appliance(self.topology) {
            cluster.call(cluster.to_everyone(&Request::Rest)).await?;
        }
        Ok(logs)
    }
}
