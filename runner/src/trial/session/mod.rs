//! One booted cell, from the set-up of its nodes through its samples to its end.

mod jobs;
mod measure;
mod mounts;
mod output;
mod verify;

use super::cluster::{Answer, Cluster, Stop};
use crate::vm::vfio::Claim;
use jobs::Clients;
use kmatrix_core::matrix::Settings;
use kmatrix_core::record::{CardRecord, Sample};
use kmatrix_core::sample;
use kmatrix_core::schedule::Step;
use kmatrix_core::topology::Topology;
use kmatrix_core::workload::{ExportState, Work};
use kmatrix_protocol::{Reply, Request};
use measure::Meter;
use mounts::Mounts;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tokio::time::Instant;

/// A host that is so loaded that the runner always seems suspended must still get on.
const RETAKES: u32 = 2;

pub struct CellSession<'a> {
    pub cluster: Cluster,
    pub topology: &'a Topology<'a>,
    pub mounts: Mounts<'a>,
    /// Of real cards, by node.
    pub cards: BTreeMap<String, Vec<CardRecord>>,
    settings: &'a Settings,
    clients: Clients<'a>,
    meter: Meter<'a>,
    export: ExportState,
    /// The workload whose files are in the export.
    workload: Option<usize>,
    is_paused: bool,
    logs: PathBuf,
    /// After the cluster, whose machines must have gone before the ports are given back.
    _ports: Claim,
}

/// What a session is made of, besides its machines.
pub struct SessionSetup<'a> {
    pub settings: &'a Settings,
    pub topology: &'a Topology<'a>,
    pub counts_instructions: bool,
    pub logs: PathBuf,
    /// For the content of the files.
    pub seed: u64,
}

impl<'a> CellSession<'a> {
    pub fn new(cluster: Cluster, ports: Claim, setup: SessionSetup<'a>) -> Self {
        let SessionSetup { settings, topology, counts_instructions, logs, seed } = setup;
        Self {
            cluster,
            topology,
            mounts: Mounts::new(topology),
            cards: BTreeMap::new(),
            settings,
            clients: Clients { topology, count: settings.client.count, counts_instructions },
            meter: Meter::new(topology, counts_instructions),
            export: ExportState::new(seed),
            workload: None,
            is_paused: false,
            logs,
            _ports: ports,
        }
    }

    /// Gives the booted nodes their parts. `modules` has a list for each.
    pub async fn set_up(&mut self, modules: Vec<Vec<String>>) -> Result<(), Stop> {
        self.cluster.during = "set-up".into();
        let setups = self.topology.nodes.iter().zip(modules).map(|(node, modules)| node.setup(modules));
        self.cluster.call(setups.map(Request::Configure).enumerate().collect()).await?;
        if self.settings.link.is_real() {
            let cards = |answer: Answer| match answer.reply {
                Reply::Cards(cards) => Some(cards.into_iter().map(CardRecord::from).collect()),
                _ => None,
            };
            let cards = self.cluster.ask(self.cluster.to_everyone(&Request::Cards), cards).await?;
            self.cards = self.cluster.names.iter().cloned().zip(cards).collect();
        }
        self.meter.calibrate(&mut self.cluster, self.clients).await
    }

    /// Pauses the guests until [`Self::wake`], so that nothing they do can slow the cell whose turn it is.
    pub async fn rest(&mut self) -> Result<(), Stop> {
        let has_appliance = self.topology.nodes.iter().any(|node| node.guest.appliance.is_some());
        // The clock of a peer that cannot be paused runs on, and it would give up on its partner.
        if has_appliance || (self.topology.server().is_none() && self.settings.mount.vers.is_v4()) {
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

    /// A sample during which the runner was suspended is taken again, since its time may include the suspension.
    pub async fn sample(&mut self, step: &Step<'_>) -> Result<Sample, Stop> {
        for _ in 0..RETAKES {
            let start = Instant::now();
            let sample = self.sample_once(step).await?;
            if sample.has_wrong_data || !self.cluster.was_suspended_since(start) {
                return Ok(sample);
            }
            self.cluster
                .context
                .note(format!("the runner was suspended during {step}, which is taken again"));
        }
        self.sample_once(step).await
    }

    async fn sample_once(&mut self, step: &Step<'_>) -> Result<Sample, Stop> {
        self.cluster.during = step.to_string();
        self.switch_workload(step.workload_index).await?;
        let (work, remount) = (self.export.work(step), step.workload.remount);
        self.run_setup_jobs(&*work, remount).await?;
        self.set_caches_and_mount(step).await?;

        let nodes = jobs::prepare(&mut self.cluster, self.clients.each(|view| work.jobs(view))).await?;
        let is_long = !step.is_warm_up() && !step.is_short;
        let mut evidence = self.meter.measure(&mut self.cluster, &nodes, is_long).await?;
        for (node, seen) in evidence.nodes.iter_mut().enumerate() {
            seen.mounts = self.mounts.facts_of(node);
        }
        if work.runs_program() {
            output::keep_and_interpret(&self.cluster, &self.logs, step, &*work, &mut evidence)?;
        }
        evidence.wrong_data =
            verify::check_data(&mut self.cluster, &mut self.mounts, self.clients, &*work, &evidence, remount)
                .await?;
        Ok(sample::record(step, &*work, &evidence, self.settings))
    }

    /// Each workload begins with an empty export. Our own server's is empty after the boot.
    async fn switch_workload(&mut self, workload: usize) -> Result<(), Stop> {
        let earlier = self.workload.replace(workload);
        if earlier != Some(workload) && (earlier.is_some() || self.topology.server().is_none()) {
            self.mounts.empty_folder(&mut self.cluster).await?;
            self.export.forget();
        }
        Ok(())
    }

    async fn run_setup_jobs(&mut self, work: &dyn Work, remount: bool) -> Result<(), Stop> {
        let Self { cluster, mounts, .. } = self;
        if let Some((server, job)) = self.topology.server().zip(work.server_setup()) {
            if remount {
                mounts.unmount(cluster).await?;
            }
            let during = std::mem::replace(&mut cluster.during, "`server_setup`".into());
            jobs::run(cluster, vec![(server, vec![job])]).await?;
            cluster.during = during;
        }
        // The server makes files sooner, but nothing may change behind the back of a mounted client, or of
        // nfs-ganesha's cache.
        let is_nfsd = self.settings.server.own().is_some_and(|server| !server.ganesha);
        let server = self.topology.server().filter(|_| is_nfsd && remount && !work.runs_program());
        let jobs = self.clients.each_or_on(server, |view| work.setup_jobs(view));
        if !jobs.is_empty() {
            match server {
                Some(_) => mounts.unmount(cluster).await?,
                None => mounts.mount(cluster).await?,
            }
            jobs::run(cluster, jobs).await?;
        }
        Ok(())
    }

    /// Leaves the caches, the mounts and the open files as the workload's settings ask.
    async fn set_caches_and_mount(&mut self, step: &Step<'_>) -> Result<(), Stop> {
        let Self { cluster, mounts, .. } = self;
        if step.workload.remount {
            mounts.unmount(cluster).await?;
        }
        let is_cold = self.settings.server.own().is_some_and(|server| server.cold);
        if let Some(server) = self.topology.server().filter(|_| is_cold) {
            cluster.call(vec![(server, Request::DropCaches)]).await?;
        }
        // Even a sleep of no time would last until the timer's next tick.
        if !step.is_warm_up() && !step.workload.pause.0.is_zero() {
            cluster.context.sleep(step.workload.pause.0).await?;
        }
        mounts.mount(cluster).await?;
        if step.workload.held_open > 0 {
            mounts.hold_files_open(cluster, step.workload.held_open).await?;
        }
        Ok(())
    }

    /// Leaves an external server as it was found, and returns each node's kernel log.
    pub async fn finish(&mut self) -> Result<Vec<String>, Stop> {
        let Self { cluster, mounts, .. } = self;
        cluster.during = "shutdown".into();
        if mounts.has_external_folder {
            mounts.remove_folder(cluster).await?;
        }
        let log = |answer: Answer| if let Reply::KernelLog(log) = answer.reply { Some(log) } else { None };
        let logs = cluster.ask(cluster.to_everyone(&Request::KernelLog), log).await?;
        // An appliance stays up, and must not go on calling a server that is gone.
        if self.topology.nodes.iter().any(|node| node.guest.appliance.is_some()) {
            mounts.unmount(cluster).await?;
            cluster.call(cluster.to_everyone(&Request::Rest)).await?;
        }
        Ok(logs)
    }
}
