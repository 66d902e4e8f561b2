//! From a cell to its nodes, booted, linked and told their parts, and back to nothing.

use super::cluster::{Cluster, Stop};
use super::launch::{self, Launcher};
use super::session::{CellSession, SessionSetup};
use super::{RunContext, SharedBoots};
use crate::provision::Provisioner;
use crate::provision::image::Initramfs;
use crate::runtime::block_on;
use crate::vm::placement::{self, Core};
use crate::vm::vfio::{self, PciFunction};
use crate::vm::{self, GuestConfig, Launch, Machine, NodeEvent, Port, SimulatedClock};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Server, Settings};
use kmatrix_core::record::{Failure, FailureKind, KernelWarning};
use kmatrix_core::topology::{Node, NodeId, Topology};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::mpsc;

/// A guest that prints faster than its output is taken has to wait, once this many events are queued.
pub(super) const EVENT_QUEUE: usize = 64;

/// Boots one cell, and shuts it down.
#[derive(Clone)]
pub struct Booter<'a> {
    pub run: &'a RunContext,
    /// The run's, unless the boot is to be cancelled at another time than the run.
    provisioner: Provisioner,
    settings: &'a Settings,
    pub topology: &'a Topology<'a>,
    pub logs: PathBuf,
    /// For the content of the files.
    pub seed: u64,
    /// For the simulated clock's small delays.
    pub shake: u32,
    /// The cores of this trial's job. With none, nothing is pinned.
    pub cores: &'a [Core],
    pub shared_boots: Option<&'a SharedBoots>,
    pub with_shell: bool,
    /// Such a boot is traced, and not profiled.
    pub is_for_capture: bool,
    /// A node, and the port of its stub.
    pub gdb: Option<(NodeId, u16)>,
}

/// Boots a cell and sets it up, only to see whether that fails.
pub fn boot_once(run: &RunContext, settings: &Settings) -> Result<Option<Failure>> {
    let logs = tempfile::tempdir().or_host("cannot make a folder for the consoles")?;
    let topology = run.topology(settings);
    let (booter, mut slot) = (Booter::new(run, settings, &topology, logs.path().to_owned()), None);
    let booted = block_on(async {
        let booted = booter.boot(&mut slot).await.map(drop);
        if let Some(session) = slot.take() {
            booter.shut_down(session).await;
        }
        booted
    });
    run.context().check()?;
    match booted {
        Ok(()) => Ok(None),
        Err(Stop::Cell(failure) | Stop::Test(failure, _)) => Ok(Some(*failure)),
        Err(Stop::Run(error)) => Err(error),
    }
}

fn real_ports(node: &Node) -> Vec<PciFunction> {
    node.passthrough.iter().map(|address| PciFunction::at(address)).collect()
}

impl<'a> Booter<'a> {
    pub fn new(
        run: &'a RunContext,
        settings: &'a Settings,
        topology: &'a Topology<'a>,
        logs: PathBuf,
    ) -> Self {
        let provisioner = run.provisioner.clone();
        Self {
            run,
            provisioner,
            settings,
            topology,
            logs,
            seed: 0,
            shake: fastrand::u32(..),
            cores: &[],
            shared_boots: None,
            with_shell: false,
            is_for_capture: false,
            gdb: None,
        }
    }

    /// The session is put in `slot` as soon as there is one, so that it is there to shut down after a failure.
    pub async fn boot<'s>(
        &self,
        slot: &'s mut Option<CellSession<'a>>,
    ) -> Result<&'s mut CellSession<'a>, Stop> {
        let Self { run, settings, topology, .. } = *self;
        run.obstacle(topology).map_or(Ok(()), Err)?;
        let wanted: Vec<(Vec<PciFunction>, u64)> =
            topology.nodes.iter().map(|node| (real_ports(node), node.guest.memory.0)).collect();
        let ports = vfio::claim(&self.provisioner.context, &wanted, settings.link.bind)?;
        // The images are held until the guests have read them, so that no `cache prune` takes them.
        let (launches, images) = self.launches()?;
        let setup = SessionSetup {
            settings,
            topology,
            logs: self.logs.clone(),
            seed: self.seed,
            run,
            profiling: run.hypervisor.profiling.filter(|_| !self.is_for_capture),
        };
        let session = slot.insert(CellSession::new(self.start(launches)?, ports, setup));
        self.await_kernels(&mut session.cluster).await?;
        tracing::debug!(logs = %self.logs.display(), "every agent has spoken");
        session.set_up(images.into_iter().map(|image| image.modules).collect()).await?;
        tracing::debug!(logs = %self.logs.display(), "every node is set up");
        Ok(session)
    }

    pub(super) fn launches(&self) -> Result<(Vec<Launch<'a>>, Vec<Initramfs>)> {
        let Self { run, settings, with_shell, .. } = *self;
        let provisioner = &self.provisioner;
        let export_disk = launch::export_disk(run, settings)?;
        let launch = |node| {
            Launcher {
                run,
                provisioner,
                settings,
                node,
                export_disk: export_disk.as_ref(),
                with_shell,
                with_tracefs: self.is_for_capture,
            }
            .launch()
        };
        let (mut launches, images): (Vec<Launch>, Vec<Initramfs>) =
            self.topology.nodes.iter().map(launch).collect::<Result<_>>()?;
        let mut guests: BTreeMap<NodeId, &mut GuestConfig> = BTreeMap::new();
        for (node, launch) in launches.iter_mut().enumerate() {
            if let Launch::Guest(config) = launch {
                guests.insert(node, config);
            }
        }
        self.plug_in_cables(&mut guests)?;
        self.give_out_cores(&mut guests);
        if let Some((node, port)) = self.gdb {
            let guest =
                guests.get_mut(&node).ok_or_else(|| Error::Input("--gdb needs a QEMU guest".into()))?;
            guest.gdb_port = Some(port);
        }
        Ok((launches, images))
    }

    fn plug_in_cables(&self, guests: &mut BTreeMap<NodeId, &mut GuestConfig>) -> Result<()> {
        let link = &self.settings.link;
        for ends in &self.topology.cables {
            let plugs = vm::cable(&self.provisioner.context, link, self.run.hypervisor.accel)?;
            for (&(node, mac), plug) in ends.iter().zip(plugs) {
                let port = Port { mac, model: link.model, offloads: link.offloads, plug };
                guests.entry(node).and_modify(|guest| guest.ports.push(port));
            }
        }
        Ok(())
    }

    fn give_out_cores(&self, guests: &mut BTreeMap<NodeId, &mut GuestConfig>) {
        let cpus_and_memory_node =
            |node: &Node| (node.guest.cpus, real_ports(node).first().and_then(PciFunction::node));
        let wanted =
            Vec::from_iter(guests.keys().map(|node| cpus_and_memory_node(&self.topology.nodes[*node])));
        for (guest, pinning) in guests.values_mut().zip(placement::pinnings(self.cores, &wanted)) {
            guest.pinning = Some(pinning);
        }
    }

    /// Starts the nodes side by side. Those that boot go first, since a copy may have to wait for its original.
    fn start(&self, launches: Vec<Launch>) -> Result<Cluster> {
        let (hypervisor, (sender, events)) = (&self.run.hypervisor, mpsc::channel(EVENT_QUEUE));
        let shared_shape = |launch: &Launch| {
            let (shape, boots) = launch.shape().zip(self.shared_boots)?;
            boots.has(&shape).then_some((shape, boots))
        };
        let mut launches = Vec::from_iter(launches.into_iter().enumerate());
        launches.sort_by_cached_key(|(_, launch)| shared_shape(launch).is_some());
        let clock = self.clock(|shake| SimulatedClock::of_cell(self.topology, &self.settings.link, shake))?;
        let mut machines = BTreeMap::new();
        for (id, mut launch) in launches {
            if let (Some((shape, boots)), Launch::Guest(config)) = (shared_shape(&launch), &mut launch) {
                config.snapshot = boots.get(&shape, self, id)?;
            }
            let name = self.topology.nodes[id].name.clone();
            let log = self.logs.join(format!("{name}.log"));
            machines
                .insert(id, (name, Machine::start(hypervisor, launch, &log, id, &sender, clock.as_ref())?));
        }
        Ok(self.cluster(machines.into_values().collect(), events, clock))
    }

    /// `None` on the real clock.
    pub(super) fn clock(
        &self,
        make: impl FnOnce(u32) -> std::io::Result<Arc<SimulatedClock>>,
    ) -> Result<Option<Arc<SimulatedClock>>> {
        let clock = self.run.hypervisor.is_simulated().then(|| make(self.shake));
        clock.transpose().or_host("cannot make the simulated clock")
    }

    pub(super) fn cluster(
        &self,
        machines: Vec<(String, Machine)>,
        events: mpsc::Receiver<NodeEvent>,
        clock: Option<Arc<SimulatedClock>>,
    ) -> Cluster {
        Cluster::new(&self.provisioner.context, machines, events, self.settings.timeout, clock)
    }

    /// Until each node is up, in the kernel that it was given.
    async fn await_kernels(&self, cluster: &mut Cluster) -> Result<(), Stop> {
        let monitors =
            futures_util::future::join_all(cluster.machines.iter_mut().map(Machine::connect_monitor));
        self.provisioner.context.unless_cancelled(monitors).await?;
        for (id, booted) in cluster.await_boot().await?.iter().enumerate() {
            let release = &self.run.kernels[&self.topology.nodes[id].guest.kernel].identity.release;
            if booted != release {
                return Err(cluster
                    .failure(id, FailureKind::Error, format!("it runs {booted}, not {release}"))
                    .into());
            }
            if !cluster.machines[id].pin().await.or_host("cannot pin a guest's threads")? {
                self.run.warn_once(placement::VHOST_NEEDS_ROOT.into());
            }
        }
        Ok(())
    }

    /// Ends the guests, and returns what their kernels complained of.
    pub async fn shut_down(&self, mut session: CellSession<'_>) -> Vec<KernelWarning> {
        let (warnings, has_left_folder) = (session.cluster.stop().await, session.mounts.has_external_folder);
        // A fresh client may need the same real ports.
        drop(session);
        if has_left_folder && let Server::External { address, export } = &self.settings.server {
            let (context, folder) = (self.run.context(), format!("{} in {address}:{export}", self.run.tag));
            context.note(format!("removing {folder}"));
            if self.remove_external_folder().await.is_err() {
                context.warn(format!("could not remove {folder}; remove it yourself"));
            }
        }
        warnings
    }

    /// The guests were cut off with our folder still on the server, so a fresh client removes it.
    async fn remove_external_folder(&self) -> Result<(), Stop> {
        let mut booter = Booter::new(self.run, self.settings, self.topology, self.logs.join("clean-up"));
        booter.provisioner.context = self.provisioner.context.uncancellable();
        std::fs::create_dir_all(&booter.logs).or_host(booter.logs.display())?;
        let mut slot = None;
        let session = booter.boot(&mut slot).await?;
        session.mounts.has_external_folder = true;
        session.finish().await.map(drop)
    }
}
