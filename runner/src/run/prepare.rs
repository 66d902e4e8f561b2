//! The hypervisor and the kernels for a plan, and for a resumed run the same ones again.

use super::host;
use crate::provision::cache::Cache;
use kmatrix_core::error::{Error, Result};
use crate::provision::kernel::{self, Kernel};
use crate::vm::placement::Placement;
use crate::vm::{Accel, AccelChoice, Hypervisor};
use kmatrix_core::matrix::{Measure, Plan};
use crate::store::{self, Header, KernelRecord};
use crate::trial::Lab;
use kmatrix_core::units::Bytes;
use std::collections::BTreeMap;

pub fn hypervisor(plan: &Plan, choice: AccelChoice, placement: &Placement) -> Result<Hypervisor> {
    let guest_memory = |cell: &kmatrix_core::matrix::Cell| {
        let counted = cell
            .settings
            .guests()
            .zip([cell.settings.client.count, 1])
            .filter(|(guest, _)| guest.appliance.is_none());
        counted.map(|(guest, count)| guest.memory.0 * u64::from(count)).sum::<u64>()
    };
    let (most, free) = (plan.cells.iter().map(guest_memory).max(), host::free_memory(placement));
    let needed = most.unwrap_or(0) * u64::from(placement.jobs.unwrap_or(1));
    if placement.huge_pages && free < needed {
        let (needed, free) = (Bytes(needed), Bytes(free));
        return Err(Error::Host(format!(
            "--huge-pages: the guests need {needed} of them, and {free} is free; raise the sysctl vm.nr_hugepages"
        )));
    }
    let hypervisor = match (plan.measure, choice) {
        _ if most == Some(0) => Hypervisor::absent(),
        (Measure::Time, _) => Hypervisor::detect(choice)?,
        (Measure::Cost, AccelChoice::Kvm) => {
            return Err(Error::Input("`measure: cost` needs emulation; leave --accel out".into()));
        }
        (Measure::Cost, _) => {
            Hypervisor { reason: "to count instructions".into(), ..Hypervisor::detect(AccelChoice::Tcg)? }
        }
    };
    Ok(Hypervisor { placement: placement.clone(), ..hypervisor })
}

/// Sets a run apart on an external server.
pub fn new_tag() -> String {
    format!("kmatrix-{:016x}", fastrand::u64(..))
}

/// Gets every kernel that a plan names, and describes the run that is about to begin.
pub fn equip<'a>(
    cache: &'a Cache,
    hypervisor: Hypervisor,
    plan: &Plan,
    refresh: bool,
) -> Result<(Lab<'a>, Header)> {
    let mut lab = Lab::new(cache, hypervisor, plan, new_tag(), refresh)?;
    let mut records = Vec::new();
    for spec in plan.kernels() {
        let kernel = kernel::resolve(cache, spec, refresh)?;
        records.push(KernelRecord { spec: spec.clone(), identity: kernel.identity.clone() });
        lab.kernels.insert(spec.clone(), kernel);
    }
    let host = host::facts(&lab.hypervisor, Some(plan));
    let plan = plan.convert(|settings| Some(Some(settings.clone()))).expect("no cell is refused");
    let header = Header {
        format: store::FORMAT,
        host: Some(host),
        shard: None,
        merged: Vec::new(),
        kernels: records,
        inputs: lab.inputs(),
        tag: lab.tag.clone(),
        plan,
    };
    Ok((lab, header))
}

/// The accelerator that a run began under, unless another is asked for.
pub fn same_accel(then: &store::Host, asked: AccelChoice) -> Result<AccelChoice> {
    let accel = if then.accel == Accel::Kvm { AccelChoice::Kvm } else { AccelChoice::Tcg };
    match [accel, AccelChoice::Auto].contains(&asked) || then.accel == Accel::None {
        true => Ok(accel),
        false => Err(Error::Input(format!(
            "the run began under {}; leave --accel out, or start a new run",
            then.accel.name()
        ))),
    }
}

/// Likewise, how its guests were placed.
pub fn same_placement<'a>(then: &'a store::Host, asked: &Placement) -> Result<&'a Placement> {
    match *asked == then.placement || *asked == Placement::default() {
        true => Ok(&then.placement),
        false => Err(Error::Input("the run began with other --jobs, --pin, --cores or --huge-pages; leave them out, or start a new run".into())),
    }
}

/// Whether the host and the workloads' files give the same numbers as when a run began.
pub fn check_unchanged(lab: &Lab, then: &store::Host, inputs: &BTreeMap<String, String>) -> Result<()> {
    let now = host::facts(&lab.hypervisor, None);
    let facts = [
        ("CPU", &then.cpu, &now.cpu),
        ("QEMU", &then.qemu, &now.qemu),
        ("guest CPU", &then.guest_cpu, &now.guest_cpu),
    ];
    if let Some((what, then, now)) = facts.iter().find(|(_, then, now)| then != now) {
        let fix = "their numbers cannot be mixed, so start a new run";
        return Err(Error::Input(format!(
            "the run began with the {what} \"{then}\", and here it is \"{now}\": {fix}"
        )));
    }
    if let Some((name, _)) =
        lab.inputs().iter().find(|(name, now)| inputs.get(*name).is_some_and(|then| then != *now))
    {
        return Err(Error::Input(format!(
            "{name} has changed since the run began; put it back, or start a new run"
        )));
    }
    Ok(())
}

/// Gets the very kernels that a run began with, on a host that gives the same numbers.
pub fn re_equip<'a>(
    cache: &'a Cache,
    hypervisor: Hypervisor,
    header: &Header,
    then: &store::Host,
    plan: &Plan,
) -> Result<Lab<'a>> {
    let mut lab = Lab::new(cache, hypervisor, plan, header.tag.clone(), false)?;
    check_unchanged(&lab, then, &header.inputs)?;
    for KernelRecord { spec, identity } in &header.kernels {
        let kernel =
            Kernel::find(cache, identity)?.map_or_else(|| kernel::resolve(cache, spec, false), Ok)?;
        if (&kernel.identity.key, &kernel.identity.sha256) != (&identity.key, &identity.sha256) {
            return Err(Error::Input(format!(
                "the run's kernel `{}` ({}) has left the cache, and its source now gives another; start a new run",
                spec.name, identity.origin
            )));
        }
        lab.kernels.insert(spec.clone(), kernel);
    }
    match plan.kernels().into_iter().find(|spec| !lab.kernels.contains_key(spec)) {
        Some(spec) => Err(Error::Input(format!(
            "the run has no record of its kernel `{}`, so it cannot go on",
            spec.name
        ))),
        None => Ok(lab),
    }
}
