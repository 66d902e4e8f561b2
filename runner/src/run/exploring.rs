//! The part of a run that explores. It comes before the first round, and adds its suspects to the plan.

use super::prepare;
use super::round::simulated_cells_at_once;
use crate::context::{Extent, Task};
use crate::runtime::{block_on, share_out};
use crate::store::{self, Writer};
use crate::trial::{Aim, BootSharing, LabCell, RunContext, SharedBoots};
use crate::vm::{AccelChoice, Hosting, Hypervisor};
use futures_util::future::join_all;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::explore::{self, CellGroup, Lab, Observation, ProgramSearch, Scrutiny};
use kmatrix_core::listing::Listing;
use kmatrix_core::matrix::{Clock, Plan};
use kmatrix_core::profile::Method;
use kmatrix_core::record::exploring::{Exploring, ExploringEntry};
use kmatrix_core::workload::program::Program;
use kmatrix_core::workload::suspect::Suspect;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The cells of a search wait for the slowest of them, and only two work while a program is shrunk.
const CELLS_PER_CORE: usize = 4;

/// The booted cells of one search.
struct GroupLab<'a, 'w> {
    cells: BTreeMap<usize, LabCell<'a>>,
    start: Instant,
    writer: &'a Mutex<&'w mut Writer>,
    /// Those of all searches.
    suspects: &'a Mutex<Vec<Suspect>>,
    task: &'a Task,
    /// The seconds of the task that were done before.
    done: u64,
}

impl Lab for GroupLab<'_, '_> {
    fn observe(
        &mut self,
        cells: &[usize],
        programs: &[Listing],
        scrutiny: Scrutiny,
    ) -> Result<Vec<Vec<Observation>>> {
        let first = programs.first().map(Listing::to_string).unwrap_or_default();
        self.task.advance(self.done + self.start.elapsed().as_secs(), format!("{first:.60}"));
        let asked = self.cells.iter_mut().filter(|(index, _)| cells.contains(index));
        let each = asked.map(async |(index, cell)| Ok((*index, cell.observe(programs, scrutiny).await?)));
        let mut seen = block_on(join_all(each)).into_iter().collect::<Result<BTreeMap<_, _>>>()?;
        Ok(cells.iter().filter_map(|cell| seen.remove(cell)).collect())
    }

    fn observe_locally(&mut self, cell: usize, listing: &Listing) -> Result<Observation> {
        self.cells
            .get_mut(&cell)
            .map_or_else(|| Ok(Observation::default()), |it| block_on(it.observe_locally(listing)))
    }

    fn time_spent(&self) -> Option<Duration> {
        self.cells.values().all(|cell| !cell.cannot_boot).then(|| self.start.elapsed())
    }

    fn keep(&mut self, entry: &ExploringEntry) -> Result<()> {
        self.suspects.lock().unwrap_or_else(PoisonError::into_inner).extend(entry.suspect.clone());
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).add_exploring(entry)
    }

    fn suspects(&self) -> Vec<Suspect> {
        self.suspects.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Lets programs on v4.2 have an export that can clone, if every server's kernel has XFS.
fn offer_xfs(run: &RunContext, plan: &mut Plan) {
    let (steps, mut offered) = (["export xfs", "statfs ."].map(String::from).into(), plan.clone());
    let workload = Program { steps, ..Program::default() }.into_workload("program");
    let mut cells = offered.cells.iter_mut().map(|cell| &mut cell.settings);
    let is_possible = cells.all(|settings| {
        if settings.mount.vers.name() == "4.2" {
            settings.workloads = vec![workload.clone()];
        }
        run.obstacle(&run.topology(settings)).is_none()
    });
    if is_possible {
        *plan = offered;
    }
}

/// The run's cells as programs need them, on the simulated clock whichever the run has. The inner error says why this
/// host or these cells cannot be explored.
fn simulated(run: &RunContext, plan: &Plan) -> Result<Result<(Hypervisor, Plan), String>> {
    let mut plan = Plan { clock: Clock::Simulated, ..plan.clone() };
    for settings in plan.cells.iter_mut().map(|cell| &mut cell.settings) {
        settings.workloads = vec![Program::default().into_workload("program")];
        if let Some(obstacle) = settings.obstacle_to_simulation() {
            return Ok(Err(format!("the clock cannot be simulated {obstacle}")));
        }
        if settings.has_pnfs() || settings.server.own().is_none_or(|server| server.ganesha) {
            return Ok(Err("the server must be able to change its export between two mounts".into()));
        }
    }
    offer_xfs(run, &mut plan);
    let hosting = Hosting { accel: AccelChoice::Tcg, ..Hosting::default() };
    let hypervisor = match prepare::hypervisor(run.context(), &mut plan, &hosting) {
        Err(Error::Host(why)) => return Ok(Err(why)),
        other => other?,
    };
    Ok(Ok((Hypervisor { profiling: Some(Method::Counting), ..hypervisor }, plan)))
}

/// Gives the functions of the new kernel that were aimed at, each with its subsystem, and how many searches came one
/// after another.
fn search_all(
    run: &RunContext,
    plan: &Plan,
    asked: &Exploring,
    writer: &mut Writer,
) -> Result<(BTreeMap<String, String>, u32)> {
    let (groups, past, folder) =
        (CellGroup::all(plan), writer.run.exploring_entries()?, writer.run.folder.clone());
    let new = writer.run.header.check.as_ref().map(|check| &check.kernels[1].name);
    let Some(kernel) = plan.kernels().into_iter().find(|spec| Some(&spec.name) == new) else {
        return Ok((BTreeMap::new(), 1));
    };
    let largest = groups.iter().map(|group| group.cells.len()).max().unwrap_or(1);
    // A large host has several searches for each group.
    let room = (simulated_cells_at_once(run, plan, CELLS_PER_CORE) / largest).max(1);
    let searches = groups.len() * (room / groups.len().max(1)).max(1);
    let turns = searches.div_ceil(room).max(1).try_into().unwrap_or(u32::MAX);
    let budget = asked.budget.0 / turns;
    let task = run.context().begin("exploring", Extent::Steps(asked.budget.0.as_secs()));
    let settings = Vec::from_iter(plan.cells.iter().map(|cell| &cell.settings));
    let boots = SharedBoots::new(run, &settings, BootSharing::EveryGuest, false);
    let suspects = &Mutex::new(Vec::from_iter(past.iter().filter_map(|entry| entry.suspect.clone())));
    let (writer, functions) = (Mutex::new(writer), Mutex::new(BTreeMap::new()));
    share_out(0..room.min(searches), (0..searches).zip(groups.iter().cycle()), |_, (search, group)| {
        let topologies =
            Vec::from_iter(group.cells.iter().map(|cell| run.topology(&plan.cells[*cell].settings)));
        let (aim, folder) = (Aim { kernel, changed: &asked.changed }, &folder);
        let cells = group.cells.iter().zip(&topologies).map(|(&index, topology)| {
            let (cell, name) = (&plan.cells[index], format!("exploring-{}", search + 1));
            let new_logs = move || Ok(folder.join(store::log_folder(folder, &name, index, &cell.id)?));
            (index, LabCell::new((run, &boots), (cell, topology), aim, Box::new(new_logs)))
        });
        let done = budget.as_secs() * (search / room) as u64;
        let mut lab = GroupLab {
            cells: cells.collect(),
            start: Instant::now(),
            writer: &writer,
            suspects,
            task: &task,
            done,
        };
        let result = ProgramSearch::new(&mut lab, (search, group), (asked, &past), budget).run();
        for cell in lab.cells.values_mut() {
            block_on(cell.shut_down());
            functions.lock().unwrap_or_else(PoisonError::into_inner).append(&mut cell.functions);
        }
        result
    })?;
    Ok((functions.into_inner().unwrap_or_else(PoisonError::into_inner), turns))
}

/// Does what is left of the run's exploring, and gives the seconds that all of it has taken.
pub fn finish(run: &mut RunContext, plan: &mut Plan, writer: &mut Writer) -> Result<f64> {
    let Some(asked) = writer.run.header.exploring.clone().filter(|it| it.result.is_none()) else {
        return Ok(0.0);
    };
    let (functions, turns) = match simulated(run, plan)? {
        Ok((hypervisor, plan)) => {
            run.inputs.add_tools(&run.provisioner, &plan, false)?;
            let own = std::mem::replace(&mut run.hypervisor, hypervisor);
            let functions = search_all(run, &plan, &asked, writer);
            run.hypervisor = own;
            functions?
        }
        Err(why) => {
            run.context().warn(format!("nothing is explored: {why}"));
            (BTreeMap::new(), 1)
        }
    };
    let result = explore::conclude(plan, &asked, &writer.run.exploring_entries()?, &functions, turns);
    run.inputs.add_tools(&run.provisioner, plan, false)?;
    let seconds = result.seconds;
    writer.end_exploring(prepare::stored(plan), Exploring { result: Some(result), ..asked }).map(|()| seconds)
}
