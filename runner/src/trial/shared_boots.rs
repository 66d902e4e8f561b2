//! Boots that the cells of one round share: a guest that is alike in all of them boots once, and each gets a copy.
//!
//! Whatever sets that boot apart is then on both sides of every pair, and cannot pass for a difference. A guest
//! that differs in any one cell gets a boot of its own in all of them, except in exploring.

use super::RunContext;
use super::boot::{Booter, EVENT_QUEUE};
use super::cluster::{Cluster, Stop};
use crate::context::Extent;
use crate::runtime::block_on;
use crate::vm::{Launch, Machine, SavedState, SimulatedClock, Snapshot};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::Settings;
use kmatrix_core::record::{Accel, FailureKind};
use kmatrix_core::topology::NodeId;
use kmatrix_protocol::Request;
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::mpsc;

const COPIED_HERE: &str =
    "[kmatrix: the cells of this round share the boot above; this one's copy goes on from here]\n";
/// With more cells than this, looking at each of them takes long enough to be told.
const MANY_CELLS: usize = 100;

/// `None` where the boot failed, and each cell must make its own.
type Saved = Option<Arc<Snapshot>>;

/// By shape. Each is empty until some cell asks for it.
pub struct SharedBoots(HashMap<String, Mutex<Option<Saved>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BootSharing {
    /// For boots that count as evidence.
    GuestsOfAllCells,
    /// For exploring, which judges nothing.
    EveryGuest,
}

impl SharedBoots {
    pub fn new(run: &RunContext, cells: &[&Settings], sharing: BootSharing) -> Self {
        let shapes = shared_shapes(run, cells, sharing).unwrap_or_default();
        Self(shapes.into_iter().map(|shape| (shape, Mutex::default())).collect())
    }

    pub(super) fn has(&self, shape: &str) -> bool {
        self.0.contains_key(shape)
    }

    /// The first to ask for a shape boots it, and the others wait.
    pub(super) fn get(&self, shape: &str, booter: &Booter, node: NodeId) -> Result<Saved> {
        let mut saved = self.0[shape].lock().unwrap_or_else(PoisonError::into_inner);
        if saved.is_none() {
            *saved = Some(boot_for_all(booter, node)?);
        }
        Ok(saved.clone().flatten())
    }
}

/// A cell that cannot be launched says why in its own trial.
fn shared_shapes(run: &RunContext, cells: &[&Settings], sharing: BootSharing) -> Option<BTreeSet<String>> {
    // Only an emulated boot is slow enough to be worth saving, and nothing real can be copied.
    let is_emulated = run.hypervisor.accel == Accel::Tcg;
    let is_virtual =
        |cell: &&Settings| !cell.link.is_real() && cell.guests().all(|(_, guest)| guest.appliance.is_none());
    if cells.len() < 2 || !is_emulated || !cells.iter().all(is_virtual) {
        return None;
    }
    let mut shared: Option<BTreeSet<String>> = None;
    let begin =
        || run.context().begin("looking for guests that all cells share", Extent::Steps(cells.len() as u64));
    let task = (cells.len() > MANY_CELLS).then(begin);
    for (cell, done) in cells.iter().zip(0..) {
        run.context().check().ok()?;
        task.iter().for_each(|task| task.advance(done, String::new()));
        let topology = run.topology(cell);
        if run.obstacle(&topology).is_none() {
            let (launches, _) = Booter::new(run, cell, &topology, PathBuf::new()).launches().ok()?;
            let mut shapes = BTreeSet::from_iter(launches.iter().filter_map(Launch::shape));
            match (sharing, &mut shared) {
                (_, None) => {}
                (BootSharing::GuestsOfAllCells, Some(earlier)) => {
                    shapes.retain(|shape| earlier.contains(shape))
                }
                (BootSharing::EveryGuest, Some(earlier)) => shapes.append(earlier),
            }
            shared = Some(Some(shapes).filter(|shapes| !shapes.is_empty())?);
        }
    }
    shared
}

/// Boots one node alone, and saves it. If that fails, each cell's own boot will tell whether the kernel is at fault.
fn boot_for_all(booter: &Booter, id: NodeId) -> Result<Saved> {
    let node = &booter.topology.nodes[id];
    let (log, (sender, events)) =
        (booter.logs.join(format!("{}.shared.log", node.name)), mpsc::channel(EVENT_QUEUE));
    // The others hold the far ends of its cables, without which it would be saved with its links down.
    let (mut others, images) = booter.launches()?;
    let clock = booter.clock(SimulatedClock::alone)?;
    let machine =
        Machine::start(&booter.run.hypervisor, others.remove(id), &log, 0, &sender, clock.as_ref())?;
    let mut cluster = booter.cluster(vec![(node.name.clone(), machine)], events, clock);
    let load = Request::LoadModules(images[id].modules.clone(), node.guest.module_params.clone());
    let state = block_on(async {
        let state = boot_and_save(&mut cluster, load).await;
        cluster.stop().await;
        state
    });
    match state {
        Ok(state) => {
            let take_log = || std::fs::read(&log).and_then(|text| std::fs::remove_file(&log).map(|()| text));
            let console = [take_log().or_host(log.display())?, COPIED_HERE.into()].concat();
            Ok(Some(Arc::new(Snapshot { state, console })))
        }
        Err(Stop::Run(error)) => Err(error),
        Err(Stop::Cell(failure) | Stop::Test(failure, _)) => {
            cluster.context.check()?;
            let (name, title, log) = (&node.name, failure.title, log.display());
            cluster.context.warn(format!(
                "each cell boots its own {name}, since one for all failed: {title}; see {log}"
            ));
            Ok(None)
        }
    }
}

async fn boot_and_save(cluster: &mut Cluster, load_modules: Request) -> Result<SavedState, Stop> {
    cluster.context.unless_cancelled(cluster.machines[0].connect_monitor()).await?;
    cluster.await_boot().await?;
    cluster.call(vec![(0, load_modules)]).await?;
    let state = cluster.context.unless_cancelled(cluster.machines[0].save()).await?;
    state.map_err(|error| cluster.failure(0, FailureKind::Machine, format!("cannot save it: {error}")).into())
}
