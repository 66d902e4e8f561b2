//! Gets one cell of a plan ready for `kmatrix shell`.

use super::prepare;
use crate::provision::Provisioner;
use crate::trial::RunContext;
use crate::vm::{AccelChoice, Hosting};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::Plan;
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

/// Gets the kernels of a plan from [`only_cell`].
pub fn prepare_shell(provisioner: &Provisioner, plan: &Plan, accel: AccelChoice) -> Result<RunContext> {
    let hypervisor =
        prepare::hypervisor(&provisioner.context, plan, &Hosting { accel, ..Hosting::default() })?;
    let (run, header) = prepare::for_new_run(provisioner, hypervisor, plan, false)?;
    provisioner.context.note(format!("booting {} under {}", plan.cells[0].id, header.machines()));
    Ok(run)
}
