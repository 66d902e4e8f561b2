//! The hypervisor and the kernels for a plan, and for a resumed run the same ones again.

use super::fixups::{self, FixupTest};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::kernel::{self, Kernel};
use crate::trial::RunContext;
use crate::vm::{AccelChoice, CpuLevel, Hosting, Hypervisor, clock_proof, host};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Cell, Clock, Guest, KernelSource, KernelSpec, Measure, Plan, Settings};
use kmatrix_core::record::{Accel, BuildRules, FORMAT, Header, Host, KernelRecord, Placement};
use kmatrix_core::topology::Topology;
use kmatrix_core::units::{Bytes, MIB};
use std::collections::BTreeMap;

/// Of all its QEMU guests together.
fn guest_memory(cell: &Cell) -> u64 {
    let guests = Topology::of(&cell.settings, "").nodes.into_iter().map(|node| node.guest);
    guests.filter(|guest| guest.appliance.is_none()).map(|guest| guest.memory.0).sum()
}

/// It settles the plan's clock too.
pub fn hypervisor(context: &Context, plan: &mut Plan, hosting: &Hosting) -> Result<Hypervisor> {
    let (choice, placement) = (hosting.accel, &hosting.placement);
    let (most, free) = (plan.cells.iter().map(guest_memory).max(), host::free_memory(placement));
    let needed = most.unwrap_or(0) * u64::from(placement.jobs.unwrap_or(1));
    if placement.huge_pages && free < needed {
        let (needed, free) = (Bytes(needed), Bytes(free));
        return Err(Error::Host(format!(
            "--huge-pages: the guests need {needed} of them, and {free} is free; raise the sysctl vm.nr_hugepages"
        )));
    }
    if hosting.clock != Clock::Auto && plan.measure == Measure::Time {
        plan.clock = hosting.clock;
    }
    let hypervisor = match (plan.clock, choice) {
        _ if most == Some(0) => Hypervisor::absent(),
        (Clock::Simulated, AccelChoice::Kvm) => {
            return Err(Error::Input(format!(
                "{} needs emulation; leave --accel out",
                key_that_simulates(plan)
            )));
        }
        (Clock::Simulated, _) => Hypervisor {
            reason: "for the simulated clock".into(),
            ..Hypervisor::detect(context, AccelChoice::Tcg)?
        },
        _ => Hypervisor::detect(context, choice)?,
    };
    let cpu_level = hypervisor.cpu_level.max(hosting.cpu_level);
    let hypervisor = Hypervisor { placement: placement.clone(), cpu_level, ..hypervisor };
    hypervisor.check_cpu_level()?;
    let (clock, clock_reason) = clock_for(context, plan, &hypervisor)?;
    plan.clock = clock;
    Ok(Hypervisor { clock, clock_reason, ..hypervisor })
}

fn key_that_simulates(plan: &Plan) -> &'static str {
    if plan.measure == Measure::Cost { "`measure: cost`" } else { "`clock: simulated`" }
}

/// With the reason, where emulated guests get the real clock and did not ask for it.
fn clock_for(context: &Context, plan: &Plan, hypervisor: &Hypervisor) -> Result<(Clock, Option<String>)> {
    if plan.clock == Clock::Real || hypervisor.accel != Accel::Tcg {
        return Ok((Clock::Real, None));
    }
    match (plan.obstacle_to_simulation(), plan.clock) {
        (None, _) => {}
        (Some(obstacle), Clock::Auto) => {
            return Ok((Clock::Real, Some(format!("it cannot be simulated {obstacle}"))));
        }
        (Some(obstacle), _) => {
            return Err(Error::Input(format!(
                "this goes on from work on the simulated clock, which cannot be had {obstacle}; change the matrix back"
            )));
        }
    }
    match clock_proof::prove(context, hypervisor)? {
        Ok(()) => Ok((Clock::Simulated, None)),
        Err(why) if plan.clock == Clock::Auto => Ok((Clock::Real, Some(why))),
        Err(why) => Err(Error::Host(format!(
            "{} cannot be had here: {why}; name a QEMU with plugins and modules in KMATRIX_QEMU, such as Debian's",
            key_that_simulates(plan)
        ))),
    }
}

/// Sets a run apart on an external server.
pub fn new_tag() -> String {
    format!("kmatrix-{:016x}", fastrand::u64(..))
}

fn guests_with<'a>(plan: &'a Plan, spec: &'a KernelSpec) -> impl Iterator<Item = &'a Guest> {
    let guests = plan.cells.iter().flat_map(|cell| cell.settings.all_guests()).map(|(_, guest)| guest);
    guests.filter(move |guest| guest.kernel == *spec)
}

/// The cache keeps only those of a distribution's modules that NFS is likely to need. If the plan names another, it
/// gets a copy of the kernel that has them all.
fn with_named_modules(
    provisioner: &Provisioner,
    plan: &Plan,
    spec: &KernelSpec,
    kernel: Kernel,
) -> Result<Kernel> {
    let mut named = guests_with(plan, spec).flat_map(|guest| &guest.modules);
    if named.all(|name| kernel.has_module(name)) || matches!(spec.source, KernelSource::Build(_)) {
        return Ok(kernel);
    }
    kernel::resolve(&provisioner.with_all_modules(), spec, false)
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
        let widest = guests_with(plan, spec).max_by_key(|guest| guest.cpus);
        let kernel = fixups::if_needed(provisioner, spec, kernel, FixupTest::Boot(widest))?;
        records.push(KernelRecord { spec: spec.clone(), identity: kernel.identity.clone() });
        run.kernels.insert(spec.clone(), kernel);
    }
    let header = Header {
        format: FORMAT,
        host: Some(host::facts(&run.hypervisor, Some(plan))),
        shard: None,
        merged: Vec::new(),
        build_rules: BuildRules::ByEra,
        kernels: records,
        inputs: run.inputs.versions(),
        tag: run.tag.clone(),
        node_chooses_link: false,
        check: None,
        exploring: None,
        plan: stored(plan),
    };
    Ok((run, header))
}

/// As a header has it, where an imported cell has no settings.
pub fn stored(plan: &Plan) -> Plan<Option<Settings>> {
    plan.convert(|settings| Some(Some(settings.clone()))).expect("no cell is refused")
}

/// The accelerator, the clock, the CPU and the placement that a run began with. Asking for others is an error.
pub fn same_hosting(then: &Host, plan: &Plan, asked: &Hosting) -> Result<Hosting> {
    let accel = if then.accel == Accel::Kvm { AccelChoice::Kvm } else { AccelChoice::Tcg };
    if ![accel, AccelChoice::Auto].contains(&asked.accel) && then.accel != Accel::None {
        let why = format!("the run began under {}; leave --accel out, or start a new run", then.accel.name());
        return Err(Error::Input(why));
    }
    if asked.placement != then.placement && asked.placement != Placement::default() {
        let why = "the run began with other --jobs, --pin, --cores or --huge-pages; leave them out, or start a new run";
        return Err(Error::Input(why.into()));
    }
    let clock = match (then.clock, plan.measure) {
        (Clock::Auto, Measure::Cost) => {
            return Err(cannot_go_on("counted instructions without the simulated wire"));
        }
        (Clock::Auto, Measure::Time) => Clock::Real,
        (clock, _) => clock,
    };
    Ok(Hosting {
        accel,
        clock,
        cpu_level: CpuLevel::of_model(&then.guest_cpu),
        placement: then.placement.clone(),
    })
}

/// For work that an earlier release began, and did in a way that this one does not.
fn cannot_go_on(old_way: &str) -> Error {
    Error::Input(format!(
        "an earlier kmatrix began this, and {old_way}. Today's figures would not match its own, so it cannot go on; \
         start it anew. The results so far can still be read"
    ))
}

/// Fails if work that `builds` kernels began under other rules than today's.
pub fn check_builds_alike(rules: BuildRules, builds: bool) -> Result<()> {
    if builds && rules != BuildRules::ByEra {
        return Err(cannot_go_on("built its kernels with other flags and options"));
    }
    Ok(())
}

/// The first release left nfsd's limit on the block size as it was, and today that rises to what a mount asks for.
/// That release's folders are the ones with the retired build rules.
pub fn check_same_block_size(rules: BuildRules, plan: &Plan) -> Result<()> {
    /// nfsd's own limit is a power of two between this share of its memory and twice as much, and at most 1M.
    const SHARE: u64 = 8192;
    let was_clamped = |settings: &Settings| {
        let server =
            settings.server.own().filter(|server| !server.ganesha && server.max_block_size.is_none());
        let limit = server.map(|server| (server.guest.memory.0 / SHARE).min(MIB));
        limit.zip(settings.mount.block_size()).is_some_and(|(limit, asked)| asked > limit)
    };
    if rules != BuildRules::ByEra && plan.cells.iter().any(|cell| was_clamped(&cell.settings)) {
        return Err(cannot_go_on("let the server lower the block size that the mount asks for"));
    }
    Ok(())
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
    check_same_block_size(header.build_rules, plan)?;
    let mut run = RunContext::new(provisioner, hypervisor, plan, header.tag.clone(), false)?;
    check_unchanged(&run, then, &header.inputs)?;
    for KernelRecord { spec, identity } in &header.kernels {
        let anew = || {
            check_builds_alike(header.build_rules, matches!(spec.source, KernelSource::Build(_)))?;
            let kernel =
                with_named_modules(provisioner, plan, spec, kernel::resolve(provisioner, spec, false)?)?;
            fixups::if_needed(provisioner, spec, kernel, FixupTest::Key(&identity.key))
        };
        let kernel = kernel::recorded(provisioner, spec, identity)?.map_or_else(anew, Ok)?;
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
