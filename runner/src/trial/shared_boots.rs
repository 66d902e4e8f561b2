//! Boots that the cells of one round share: a guest that is alike in all of them boots once, and each gets a copy.
//!
//! Whatever sets that boot apart is then on both sides of every pair, and cannot pass for a difference.
//!
//! A guest that is compared must be new in each cell. On the simulated clock its copies still share the kernel's start:
//! that has no source of chance but the date, so two that begin in the same second are alike to the microsecond. Each copy
//! then gets its own random numbers, and loads and sets up NFS by itself.

use super::RunContext;
use super::boot::{Booter, EVENT_QUEUE};
use super::cluster::{Cluster, Stop};
use crate::context::Extent;
use crate::runtime::block_on;
use crate::vm::{Machine, SavedState, SimulatedClock, Snapshot};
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

/// `None` where the boot failed or has served its cells, and a cell must make its own.
type Saved = Option<Arc<Snapshot>>;

/// How much of a guest's boot its copies have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SharedPart {
    WithModules,
    /// Up to the agent's first word, for so many more copies.
    KernelsStart(usize),
}

struct SharedBoot {
    part: SharedPart,
    /// It is empty until some cell asks for it.
    saved: Option<Saved>,
}

/// By shape.
pub struct SharedBoots(HashMap<String, Mutex<SharedBoot>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BootSharing {
    /// For boots that count as evidence.
    ForVerdicts,
    /// For exploring and captures, which judge nothing.
    EveryGuest,
}

/// What the cells of a round have of one shape of guest.
#[derive(Default)]
struct Demand {
    cells: BTreeSet<usize>,
    guests: usize,
    /// Whether nothing of NFS is in its kernel until the agent loads it.
    has_modular_nfs: bool,
}

impl Demand {
    fn part(&self, cells: usize, sharing: BootSharing, is_simulated: bool) -> Option<SharedPart> {
        match self.cells.len() {
            1 => None,
            own if own == cells || sharing == BootSharing::EveryGuest => Some(SharedPart::WithModules),
            _ => (is_simulated && self.has_modular_nfs).then_some(SharedPart::KernelsStart(self.guests)),
        }
    }
}

impl SharedBoots {
    pub fn new(run: &RunContext, cells: &[&Settings], sharing: BootSharing, is_for_capture: bool) -> Self {
        let demands = demands(run, cells, is_for_capture).unwrap_or_default();
        let booted = BTreeSet::from_iter(demands.values().flat_map(|it| &it.cells)).len();
        let boot = |(shape, demand): (String, Demand)| {
            let part = demand.part(booted, sharing, run.hypervisor.is_simulated())?;
            Some((shape, Mutex::new(SharedBoot { part, saved: None })))
        };
        Self(demands.into_iter().filter_map(boot).collect())
    }

    pub(super) fn has(&self, shape: &str) -> bool {
        self.0.contains_key(shape)
    }

    /// The first to ask for a shape boots it, and the others wait.
    pub(super) fn get(&self, shape: &str, booter: &Booter, node: NodeId) -> Result<Saved> {
        let SharedBoot { part, saved } = &mut *self.0[shape].lock().unwrap_or_else(PoisonError::into_inner);
        if saved.is_none() {
            *saved = Some(boot_for_all(booter, node, *part == SharedPart::WithModules)?);
        }
        let own = saved.clone().flatten();
        // A large matrix has many shapes, and each takes the memory of a guest.
        match part {
            SharedPart::KernelsStart(1) => *saved = Some(None),
            SharedPart::KernelsStart(left) => *left -= 1,
            SharedPart::WithModules => {}
        }
        Ok(own)
    }
}

/// By shape. A cell that cannot be launched says why in its own trial.
fn demands(run: &RunContext, cells: &[&Settings], is_for_capture: bool) -> Option<HashMap<String, Demand>> {
    // Only an emulated boot is slow enough to be worth saving, and nothing real can be copied.
    let is_emulated = run.hypervisor.accel == Accel::Tcg;
    let is_virtual =
        |cell: &&Settings| !cell.link.is_real() && cell.guests().all(|(_, guest)| guest.appliance.is_none());
    if cells.len() < 2 || !is_emulated || !cells.iter().all(is_virtual) {
        return None;
    }
    let mut demands = HashMap::<String, Demand>::new();
    let begin =
        || run.context().begin("looking for guests that cells share", Extent::Steps(cells.len() as u64));
    let task = (cells.len() > MANY_CELLS).then(begin);
    for (index, cell) in cells.iter().enumerate() {
        run.context().check().ok()?;
        task.iter().for_each(|task| task.advance(index as u64, String::new()));
        let topology = run.topology(cell);
        if run.obstacle(&topology).is_some() {
            continue;
        }
        let mut booter = Booter::new(run, cell, &topology, PathBuf::new());
        booter.is_for_capture = is_for_capture;
        let (launches, images) = booter.launches().ok()?;
        for (launch, image) in launches.iter().zip(images) {
            let demand = demands.entry(launch.shape()?).or_default();
            demand.cells.insert(index);
            demand.guests += 1;
            demand.has_modular_nfs = image.modules.iter().any(|module| module == "sunrpc");
        }
    }
    Some(demands)
}

/// Boots one node alone, and saves it. If that fails, each cell's own boot will tell whether the kernel is at fault.
fn boot_for_all(booter: &Booter, id: NodeId, has_modules: bool) -> Result<Saved> {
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
        let state = boot_and_save(&mut cluster, has_modules.then_some(load)).await;
        cluster.stop().await;
        state
    });
    match state {
        Ok(state) => {
            let take_log = || std::fs::read(&log).and_then(|text| std::fs::remove_file(&log).map(|()| text));
            let console = [take_log().or_host(log.display())?, COPIED_HERE.into()].concat();
            Ok(Some(Arc::new(Snapshot { state, console, has_modules })))
        }
        Err(Stop::Run(error)) => Err(error),
        Err(Stop::Cell(failure) | Stop::Test(failure, _)) => {
            cluster.context.check()?;
            // A compared kernel that does not start is an answer, which its cells will give.
            if !has_modules {
                return std::fs::remove_file(&log).map(|()| None).or_host(log.display());
            }
            let (name, title, log) = (&node.name, failure.title, log.display());
            cluster.context.warn(format!(
                "each cell boots its own {name}, since one for all failed: {title}; see {log}"
            ));
            Ok(None)
        }
    }
}

async fn boot_and_save(cluster: &mut Cluster, load_modules: Option<Request>) -> Result<SavedState, Stop> {
    cluster.context.unless_cancelled(cluster.machines[0].connect_monitor()).await?;
    cluster.await_boot().await?;
    if let Some(request) = load_modules {
        cluster.call(vec![(0, request)]).await?;
    }
    let state = cluster.context.unless_cancelled(cluster.machines[0].save()).await?;
    state.map_err(|error| cluster.failure(0, FailureKind::Machine, format!("cannot save it: {error}")).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compared_guest_shares_only_its_kernels_start_and_only_where_that_has_no_chance_and_no_nfs() {
        let part = |cells: usize, has_modular_nfs, sharing, is_simulated| {
            let demand = Demand { cells: (0..cells).collect(), guests: cells, has_modular_nfs };
            demand.part(4, sharing, is_simulated)
        };
        let (judged, whole) = (BootSharing::ForVerdicts, Some(SharedPart::WithModules));
        assert_eq!(
            [part(4, false, judged, false), part(2, false, BootSharing::EveryGuest, false)],
            [whole; 2]
        );
        assert_eq!(part(2, true, judged, true), Some(SharedPart::KernelsStart(2)));
        assert_eq!(
            [part(2, true, judged, false), part(2, false, judged, true), part(1, true, judged, true)],
            [None; 3]
        );
    }
}
