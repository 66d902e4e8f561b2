//! Whether a matrix's kernels can be had, and have what its cells need.

use super::{Diagnosis, Health};
use crate::context::Context;
use crate::provision::{Provisioner, kernel};
use crate::trial;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{KernelSource, Plan};
use kmatrix_core::topology::Topology;
use std::collections::{BTreeSet, HashMap};

/// Nothing is built or booted.
pub fn checks(context: &Context, plan: &Plan) -> Result<Vec<Diagnosis>> {
    let (provisioner, mut checks, mut kernels) = (Provisioner::open(context)?, Vec::new(), HashMap::new());
    for spec in plan.kernels() {
        if let KernelSource::Build(_) = spec.source {
            checks
                .push(Diagnosis::new(Health::Unknown, format!("kernel `{}` is built by the run", spec.name)));
            continue;
        }
        match kernel::resolve(&provisioner, spec, false) {
            Ok(kernel) => {
                checks.push(Diagnosis::ok(format!("kernel `{}`: {}", spec.name, kernel.identity)));
                kernels.insert(spec.clone(), kernel);
            }
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(why) => checks.push(Diagnosis::new(Health::Missing, why.to_string())),
        }
    }
    let mut told = BTreeSet::new();
    for cell in &plan.cells {
        let topology = Topology::of(&cell.settings, "");
        if topology.nodes.iter().all(|node| kernels.contains_key(&node.guest.kernel))
            && let Some(failure) = trial::obstacle(&topology, &kernels)
            && told.insert(failure.title.clone())
        {
            let state = if failure.is_fault() { Health::Missing } else { Health::Absent };
            checks.push(Diagnosis::new(
                state,
                format!("cell {}, {}: {}", cell.id, failure.node, failure.title),
            ));
        }
    }
    Ok(checks)
}
