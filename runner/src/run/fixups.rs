//! Gives a kernel its fixups when it builds without them, and then does not boot.

use crate::provision::Provisioner;
use crate::provision::kernel::{self, Building, Kernel};
use crate::trial::{self, RunContext};
use crate::vm::{AccelChoice, Hypervisor};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{self, Guest, KernelSource, KernelSpec};
use kmatrix_core::record::Failure;

/// How to tell whether a kernel needs its fixups.
pub enum FixupTest<'a> {
    /// It had this key when it was measured before.
    Key(&'a str),
    /// By booting it, with the CPUs and the command line of this guest.
    Boot(Option<&'a Guest>),
}

/// `kernel` is that of `spec`, and is given back unless one with the fixups does better.
pub fn if_needed(
    provisioner: &Provisioner,
    spec: &KernelSpec,
    kernel: Kernel,
    check: FixupTest,
) -> Result<Kernel> {
    let names_fixups = matches!(&spec.source, KernelSource::Build(build) if !build.fixups.is_empty());
    if !names_fixups || kernel.has_fixups() {
        return Ok(kernel);
    }
    let (context, name) = (&provisioner.context, &spec.name);
    let with_fixups = || {
        let building = Building { takes_fixups: true, ..provisioner.building.clone() };
        match kernel::resolve(&provisioner.with_building(building), spec, false) {
            Err(Error::Input(why)) => {
                context.warn(why);
                Ok(None)
            }
            other => other.map(Some),
        }
    };
    let like = match check {
        FixupTest::Key(key) if key == kernel.identity.key => return Ok(kernel),
        FixupTest::Key(_) => return Ok(with_fixups()?.unwrap_or(kernel)),
        FixupTest::Boot(like) => like,
    };
    let Some(failure) = boot_failure(provisioner, spec, &kernel, like)? else { return Ok(kernel) };
    context.note(format!("{name} does not boot as it is ({}); trying with its fixups", failure.title));
    Ok(match with_fixups()? {
        Some(fixed) if boot_failure(provisioner, spec, &fixed, like)?.is_none() => fixed,
        _ => kernel,
    })
}

/// Boots it as a client and as a server, in plain guests. `None` too where the host cannot tell.
fn boot_failure(
    provisioner: &Provisioner,
    spec: &KernelSpec,
    kernel: &Kernel,
    like: Option<&Guest>,
) -> Result<Option<Failure>> {
    let hypervisor = match Hypervisor::detect(&provisioner.context, AccelChoice::Auto) {
        Err(Error::Host(_)) => return Ok(None),
        other => other?,
    };
    let mut plan = matrix::from_text(
        "{client.kernel: debian-6.1, server.kernel: debian-6.1, workloads: [iozone: {sizes: 256K}], profile: false}",
    )?;
    for (_, guest) in plan.cells[0].settings.guests_mut() {
        guest.kernel = spec.clone();
        if let Some(like) = like {
            (guest.cpus, guest.memory, guest.cmdline) =
                (like.cpus, like.memory.min(guest.memory), like.cmdline.clone());
        }
    }
    let mut run = RunContext::new(provisioner, hypervisor, &plan, String::new(), false)?;
    let Some(kernel) = Kernel::find(provisioner, &kernel.identity.key)? else { return Ok(None) };
    run.kernels.insert(spec.clone(), kernel);
    let _task = provisioner
        .context
        .begin(format!("checking that {} boots", spec.name), crate::context::Extent::Unknown);
    Ok(trial::boot_once(&run, &plan.cells[0].settings)?
        .filter(|failure| failure.is_fault() && !failure.is_host_failure()))
}
