//! Gets one cell of a plan ready for `kmatrix shell`.

use super::{default_link, prepare};
use crate::provision::Provisioner;
use crate::trial::RunContext;
use crate::vm::{AccelChoice, Hosting};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Clock, Measure, Plan, Profiling};
use kmatrix_core::text::suggestion;

/// An error names no more cells than this.
const CELLS_NAMED: usize = 50;

/// The plan with only the chosen cell.
pub fn only_cell(mut plan: Plan, id: Option<&str>) -> Result<Plan> {
    let ids = || plan.cells.iter().map(|cell| cell.id.as_str());
    let index = match id {
        Some(id) => ids()
            .position(|known| known == id)
            .ok_or_else(|| format!("there is no cell `{id}`; {}", suggestion(id, ids().take(CELLS_NAMED)))),
        None if plan.cells.len() == 1 => Ok(0),
        None => {
            Err(format!("choose a cell with --cell: {}", Vec::from_iter(ids().take(CELLS_NAMED)).join(", ")))
        }
    };
    plan.cells = vec![plan.cells.swap_remove(index.map_err(Error::Input)?)];
    plan.comparisons.clear();
    Ok(plan)
}

/// Gives every guest of a plan from [`only_cell`] more packages and modules.
pub fn add_to_guests(plan: &mut Plan, packages: &[String], modules: &[String]) {
    for (_, guest) in plan.cells[0].settings.guests_mut() {
        guest.packages.extend_from_slice(packages);
        guest.modules.extend(modules.iter().map(|name| name.replace('-', "_")));
    }
}

/// Gets the kernels of a plan from [`only_cell`]. One of them must have each of the `modules`.
pub fn prepare_shell(
    provisioner: &Provisioner,
    plan: &mut Plan,
    modules: &[String],
    accel: AccelChoice,
) -> Result<RunContext> {
    // A person at a prompt lives in real time.
    (plan.profile, plan.clock, plan.measure) = (Profiling::False, Clock::Real, Measure::Time);
    let hypervisor =
        prepare::hypervisor(&provisioner.context, plan, &Hosting { accel, ..Hosting::default() })?;
    default_link::settle(&provisioner.context, plan, hypervisor.accel)?;
    let (run, header) = prepare::for_new_run(provisioner, hypervisor, plan, false)?;
    let is_missing =
        |name: &&String| !run.kernels.values().any(|kernel| kernel.has_module(&name.replace('-', "_")));
    if let Some(name) = modules.iter().find(is_missing) {
        return Err(Error::Input(format!(
            "--module: no kernel of the cell has a module `{name}`; if it is built in, leave it out"
        )));
    }
    provisioner.context.note(format!("booting {} under {}", plan.cells[0].id, header.machines()));
    Ok(run)
}
