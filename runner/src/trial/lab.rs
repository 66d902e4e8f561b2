//! Cells that stay booted, and run the programs that a search gives them.

use super::boot::Booter;
use super::cluster::Stop;
use super::session::CellSession;
use super::{RunContext, SharedBoots};
use kmatrix_core::error::Result;
use kmatrix_core::explore::{Observation, Scrutiny};
use kmatrix_core::listing::Listing;
use kmatrix_core::matrix::{Cell, KernelSpec};
use kmatrix_core::profile::AddressMap;
use kmatrix_core::profile::subsystems::is_of_nfs;
use kmatrix_core::topology::{NodeId, Topology};
use kmatrix_core::workload::program::ProgramWork;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

/// No program's folder is removed. After so many, new guests are cheaper, and the export is far from full.
const PROGRAMS_A_BOOT: u64 = 1000;

/// What is worth knowing to have run.
#[derive(Clone, Copy)]
pub struct Aim<'a> {
    pub kernel: &'a KernelSpec,
    pub changed: &'a BTreeSet<String>,
}

pub struct LabCell<'a> {
    booter: Booter<'a>,
    cell: &'a Cell,
    aim: Aim<'a>,
    /// Makes a folder for the consoles of one boot.
    new_logs: Box<dyn Fn() -> Result<PathBuf> + 'a>,
    session: Option<CellSession<'a>>,
    programs: u64,
    /// By node, after the boot.
    have_warned: Vec<bool>,
    /// The blocks of code that need not be named again.
    told: HashSet<(NodeId, u64)>,
    /// The aim's kernel's, each with its subsystem.
    pub functions: BTreeMap<String, String>,
    pub cannot_boot: bool,
}

impl<'a> LabCell<'a> {
    pub fn new(
        (run, shared_boots): (&'a RunContext, &'a SharedBoots),
        (cell, topology): (&'a Cell, &'a Topology<'a>),
        aim: Aim<'a>,
        new_logs: Box<dyn Fn() -> Result<PathBuf> + 'a>,
    ) -> Self {
        let mut booter = Booter::new(run, &cell.settings, topology, PathBuf::new());
        booter.shared_boots = Some(shared_boots);
        let (session, programs, have_warned, told, functions, cannot_boot) = Default::default();
        Self { booter, cell, aim, new_logs, session, programs, have_warned, told, functions, cannot_boot }
    }

    fn is_aimed_at(&self, node: NodeId) -> bool {
        self.booter.topology.nodes[node].guest.kernel == *self.aim.kernel
    }

    async fn boot(&mut self) -> Result<(), Stop> {
        self.shut_down().await;
        (self.booter.logs, self.booter.shake) = ((self.new_logs)()?, fastrand::u32(..));
        (self.programs, self.cannot_boot) = (0, true);
        self.told.clear();
        self.have_warned = self.booter.boot(&mut self.session).await?.have_warned().await?;
        self.cannot_boot = false;
        let maps = self.session.iter().flat_map(|session| session.profiler.profiled());
        let functions = maps.filter(|(node, _)| self.is_aimed_at(*node)).flat_map(|(_, map)| map.functions());
        let wanted =
            functions.filter(|(name, subsystem)| is_of_nfs(subsystem) || self.aim.changed.contains(*name));
        let wanted = Vec::from_iter(wanted.map(|(name, subsystem)| (name.to_owned(), subsystem.to_owned())));
        self.functions.extend(wanted);
        Ok(())
    }

    /// If the guests fail or warn, each program runs again by itself, to tell which one does that.
    pub async fn observe(&mut self, programs: &[Listing], scrutiny: Scrutiny) -> Result<Vec<Observation>> {
        let result = self.try_to_observe(programs, scrutiny).await;
        match self.seen_or_ending(result).await? {
            Ok(seen) => Ok(seen),
            Err(ending) if programs.len() == 1 || self.cannot_boot => Ok(vec![ending; programs.len()]),
            Err(_) => {
                let mut seen = Vec::new();
                for alone in programs.chunks(1) {
                    seen.extend(Box::pin(self.observe(alone, scrutiny)).await?);
                }
                Ok(seen)
            }
        }
    }

    /// The server runs the program itself.
    pub async fn observe_locally(&mut self, listing: &Listing) -> Result<Observation> {
        let attempt = async {
            let works = self.get_ready(std::slice::from_ref(listing)).await?;
            let Some(session) = &mut self.session else { return Ok(None) };
            session.observe_locally(&works[0]).await.map(Some)
        };
        let result = attempt.await;
        Ok(self.seen_or_ending(result).await?.unwrap_or_else(|ending| ending))
    }

    /// Guests that have failed or warned give way to new ones.
    async fn seen_or_ending<T>(&mut self, result: Result<Option<T>, Stop>) -> Result<Result<T, Observation>> {
        let failure = match result {
            Ok(Some(seen)) => return Ok(Ok(seen)),
            Ok(None) => None,
            Err(Stop::Run(error)) => return Err(error),
            Err(Stop::Cell(failure) | Stop::Test(failure, _)) => Some(failure),
        };
        let (warning, context) = (self.shut_down().await, self.booter.run.context());
        context.check()?;
        if let Some(failure) = failure.as_ref().filter(|_| self.cannot_boot) {
            context.warn(format!(
                "cell {} is not explored: {}",
                self.cell.id,
                failure.describe(&self.booter.logs)
            ));
        }
        let ending = failure.map(|failure| failure.signature).or(warning).unwrap_or_default();
        tracing::debug!(cell = self.cell.id, "exploring ended in: {ending}");
        Ok(Err(Observation { ending: Some(ending), ..Observation::default() }))
    }

    /// Boots if need be, and gives each program its folder.
    async fn get_ready(&mut self, programs: &[Listing]) -> Result<Vec<ProgramWork>, Stop> {
        if self.session.is_none() || self.programs >= PROGRAMS_A_BOOT {
            self.boot().await?;
        }
        let work = |listing: &Listing| {
            tracing::trace!(cell = self.cell.id, "running `{listing}`");
            self.programs += 1;
            ProgramWork { listing: listing.clone(), figure: None, number: self.programs }
        };
        Ok(programs.iter().map(work).collect())
    }

    /// `None` if a kernel has warned.
    async fn try_to_observe(
        &mut self,
        programs: &[Listing],
        scrutiny: Scrutiny,
    ) -> Result<Option<Vec<Observation>>, Stop> {
        let works = self.get_ready(programs).await?;
        let aimed_at = Vec::from_iter((0..self.have_warned.len()).map(|node| self.is_aimed_at(node)));
        let Some(session) = &mut self.session else { return Ok(None) };
        let mut new_function = |node: NodeId, map: &AddressMap, address| {
            if !aimed_at[node] || self.told.contains(&(node, address)) {
                return None;
            }
            let (name, subsystem) = map.function_at(address);
            let is_changed = self.aim.changed.contains(name);
            self.told.extend((!is_changed).then_some((node, address)));
            (is_changed || is_of_nfs(subsystem)).then(|| name.to_owned())
        };
        let seen = session.observe(&works, scrutiny, &mut new_function).await?;
        Ok((session.have_warned().await? == self.have_warned).then_some(seen))
    }

    /// Gives the signature of the last warning of its kernels.
    pub async fn shut_down(&mut self) -> Option<String> {
        Some(self.booter.shut_down(self.session.take()?).await.pop()?.report.title())
    }
}
