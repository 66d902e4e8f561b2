//! Cells that stay booted, and run the programs that a search gives them.

use super::RunContext;
use super::boot::Booter;
use super::cluster::Stop;
use super::session::CellSession;
use kmatrix_core::error::Result;
use kmatrix_core::explore::Observation;
use kmatrix_core::listing::Listing;
use kmatrix_core::matrix::{Cell, KernelSpec};
use kmatrix_core::profile::subsystems::is_of_nfs;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::topology::{NodeId, Topology};
use kmatrix_core::workload::program::{Program, ProgramWork};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

/// No program's folder is removed. After so many, new guests are cheaper, and the export is far from full.
const PROGRAMS_A_BOOT: u64 = 500;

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
        run: &'a RunContext,
        (cell, topology): (&'a Cell, &'a Topology<'a>),
        aim: Aim<'a>,
        new_logs: Box<dyn Fn() -> Result<PathBuf> + 'a>,
    ) -> Self {
        let booter = Booter::new(run, &cell.settings, topology, PathBuf::new());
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

    /// With no `survey`, the server runs the program itself. Guests that fail or warn give way to new ones.
    pub async fn observe(&mut self, listing: &Listing, survey: Option<&Listing>) -> Result<Observation> {
        tracing::trace!(cell = self.cell.id, "running `{listing}`");
        let failure = match self.try_to_observe(listing, survey).await {
            Ok(Some(observation)) => return Ok(observation),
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
        tracing::debug!(cell = self.cell.id, "`{listing}` ended in: {ending}");
        Ok(Observation { ending: Some(ending), ..Observation::default() })
    }

    /// `None` if a kernel has warned.
    async fn try_to_observe(
        &mut self,
        listing: &Listing,
        survey: Option<&Listing>,
    ) -> Result<Option<Observation>, Stop> {
        if self.session.is_none() || self.programs == PROGRAMS_A_BOOT {
            self.boot().await?;
        }
        self.programs += 1;
        let work = ProgramWork { listing: listing.clone(), figure: None, number: self.programs };
        let aimed_at = Vec::from_iter((0..self.have_warned.len()).map(|node| self.is_aimed_at(node)));
        let Some(session) = &mut self.session else { return Ok(None) };
        let Some(survey) = survey else { return session.observe_locally(&work).await.map(Some) };
        let (workload, mut blocks) = (Program::default().into_workload("program"), Vec::new());
        let step = Step {
            workload: &workload,
            workload_index: 0,
            case: workload.kind.cases()[0],
            turn: Some(1),
            judged: true,
            is_short: true,
            is_spare: false,
            is_simulated: true,
            purpose: Purpose::Timing,
            asked: Default::default(),
        };
        let mut ran = |node: NodeId, address| {
            blocks
                .extend((aimed_at[node] && !self.told.contains(&(node, address))).then_some((node, address)));
        };
        let mut observation = session.observe(&step, (work, survey), &mut ran).await?;
        for (node, map) in session.profiler.profiled() {
            for block @ (_, address) in blocks.iter().filter(|(its, _)| *its == node) {
                let (name, subsystem) = map.function_at(*address);
                let is_changed = self.aim.changed.contains(name);
                observation.functions.extend((is_changed || is_of_nfs(subsystem)).then(|| name.to_owned()));
                self.told.extend((!is_changed).then_some(block));
            }
        }
        Ok((session.have_warned().await? == self.have_warned).then_some(observation))
    }

    /// Gives the signature of the last warning of its kernels.
    pub async fn shut_down(&mut self) -> Option<String> {
        Some(self.booter.shut_down(self.session.take()?).await.pop()?.report.title())
    }
}
