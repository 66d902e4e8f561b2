//! The hypervisor and the kernels for a plan, and for a resumed run the same ones again.

use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::kernel::{self, Kernel};
use crate::trial::RunContext;
use crate::vm::{AccelChoice, Hosting, Hypervisor, host};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Cell, KernelSource, KernelSpec, Measure, Plan};
use kmatrix_core::record::{Accel, FORMAT, Header, Host, KernelRecord, Placement};
use kmatrix_core::topology::Topology;
use kmatrix_core::units::Bytes;
use std::collections::BTreeMap;

/// Of all its QEMU guests together.
fn guest_memory(cell: &Cell) -> u64 {
    let guests = Topology::of(&cell.settings, "").nodes.into_iter().map(|node| node.guest);
    guests.filter(|guest| guest.appliance.is_none()).map(|guest| guest.memory.0).sum()
}

pub fn hypervisor(context: &Context, plan: &Plan, hosting: &Hosting) -> Result<Hypervisor> {
    let (choice, placement) = (hosting.accel, &hosting.placement);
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
        (Measure::Time, _) => Hypervisor::detect(context, choice)?,
        (Measure::Cost, AccelChoice::Kvm) => {
            return Err(Error::Input("`measure: cost` needs emulation; leave --accel out".into()));
        }
        (Measure::Cost, _) => Hypervisor {
            reason: "to count instructions".into(),
            ..Hypervisor::detect(context, AccelChoice::Tcg)?
        },
    };
    Ok(Hypervisor { placement: placement.clone(), ..hypervisor })
}

/// Sets a run apart on an external server.
pub fn new_tag() -> String {
    format!("kmatrix-{:016x}", fastrand::u64(..))
}

/// The cache keeps only those of a distribution's modules that NFS is likely to need. If the plan names another, it
/// gets a copy of the kernel that has them all.
fn with_named_modules(
    provisioner: &Provisioner,
    plan: &Plan,
    spec: &KernelSpec,
    kernel: Kernel,
) -> Result<Kernel> {
    let guests = plan.cells.iter().flat_map(|cell| cell.settings.all_guests()).map(|(_, guest)| guest);
    let mut named = guests.filter(|guest| guest.kernel == *spec).flat_map(|guest| &guest.modules);
    if named.all(|name| kernel.has_module(name)) || matches!(spec.source, KernelSource::Build(_)) {
        return Ok(kernel);
    }
    kernel::resolve(&Provisioner { keeps_all_modules: true, ..provisioner.clone() }, spec, false)
}

/// Gets every kernel that a plan names, and describes the run that is about to begin.
pub fn for_new_run(
    provisioner: &Provisioner,
    hypervisor: Hypervisor,
    plan: &Plan,
    refresh: bool,
) -> Result<(RunContext, Header)> {
    let mut run = RunContext::new(provisioner, hypervisor, plan, new_tag(), refresh)?;
    let (specs, mut records) = (plan.kernels(), Vec::new());
    for (kernel, spec) in kernel::resolve_all(provisioner, &specs, refresh)?.into_iter().zip(specs) {
        let kernel = with_named_modules(provisioner, plan, spec, kernel)?;
        records.push(KernelRecord { spec: spec.clone(), identity: kernel.identity.clone() });
        run.kernels.insert(spec.clone(), kernel);
    }
    let header = Header {
        format: FORMAT,
        host: Some(host::facts(&run.hypervisor, Some(plan))),
        shard: None,
        merged: Vec::new(),
        kernels: records,
        inputs: run.inputs.versions(),
        tag: run.tag.clone(),
        plan: plan.convert(|settings| Some(Some(settings.clone()))).expect("no cell is refused"),
    };
    Ok((run, header))
}

/// The accelerator and the placement that a run began with. Asking for others is an error.
pub fn same_hosting(then: &Host, asked: &Hosting) -> Result<Hosting> {
    let accel = if then.accel == Accel::Kvm { AccelChoice::Kvm } else { AccelChoice::Tcg };
    if ![accel, AccelChoice::Auto].contains(&asked.accel) && then.accel != Accel::None {
        let why = format!("the run began under {}; leave --accel out, or start a new run", then.accel.name());
        return Err(Error::Input(why));
    }
    if asked.placement != then.placement && asked.placement != Placement::default() {
        let why = "the run began with other --jobs, --pin, --cores or --huge-pages; leave them out, or start a new run";
        return Err(Error::Input(why.into()));
    }
    Ok(Hosting { accel, placement: then.placement.clone() })
}

/// Whether the host and the workloads' files give the same numbers as when a run began.
pub fn check_unchanged(run: &RunContext, then: &Host, inputs: &BTreeMap<String, String>) -> Result<()> {
    let now = host::facts(&run.hypervisor, None);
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
        run.inputs.versions().iter().find(|(name, now)| inputs.get(*name).is_some_and(|then| then != *now))
    {
        return Err(Error::Input(format!(
            "{name} has changed since the run began; put it back, or start a new run"
        )));
    }
    Ok(())
}

/// Gets the very kernels that a run began with, on a host that gives the same numbers.
pub fn for_resumed_run(
    provisioner: &Provisioner,
    hypervisor: Hypervisor,
    header: &Header,
    then: &Host,
    plan: &Plan,
) -> Result<RunContext> {
    let mut run = RunContext::new(provisioner, hypervisor, plan, header.tag.clone(), false)?;
    check_unchanged(&run, then, &header.inputs)?;
    for KernelRecord { spec, identity } in &header.kernels {
        let kernel = Kernel::find(provisioner, identity)?.map_or_else(
            || with_named_modules(provisioner, plan, spec, kernel::resolve(provisioner, spec, false)?),
            Ok,
        )?;
        if (&kernel.identity.key, &kernel.identity.sha256) != (&identity.key, &identity.sha256) {
            return Err(Error::Input(format!(
                "the run's kernel `{}` ({}) has left the cache, and its source now gives another; start a new run",
                spec.name, identity.origin
            )));
        }
        run.kernels.insert(spec.clone(), kernel);
    }
    match plan.kernels().into_iter().find(|spec| !run.kernels.contains_key(spec)) {
        Some(spec) => Err(Error::Input(format!(
            "the run has no record of its kernel `{}`, so it cannot go on",
            spec.name
        ))),
        None => Ok(run),
    }
}
