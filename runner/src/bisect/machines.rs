//! Boots a bisection's cells, on the same kind of machines from its first round to its last.

use super::kernels::RoleKernel;
use crate::provision::Provisioner;
use crate::provision::kernel::{self, Building, Kernel};
use crate::run::fixups::{self, FixupTest};
use crate::run::{self, Round};
use crate::store;
use crate::trial::RunContext;
use crate::vm::{Hosting, host};
use kmatrix_core::analysis::Crowding;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Cell, Comparison, KernelSource, KernelSpec, Plan};
use kmatrix_core::record::bisection::{Between, Question, Scope, SearchHeader};
use kmatrix_core::record::{BuildRules, FORMAT, KernelIdentity, Limits, Trial};
use kmatrix_core::units::Span;
use std::path::Path;

/// How often in a row QEMU may break before the host is given up.
const HOST_TRIES: u32 = 3;

pub struct Machines {
    run: RunContext,
    default_link_is_tap: bool,
}

impl Machines {
    /// For a new bisection, with the header that describes them.
    pub fn new(
        provisioner: &Provisioner,
        question: &Question,
        hosting: &Hosting,
        budget: Option<Span>,
    ) -> Result<(Self, SearchHeader)> {
        let plan = &mut question.plan.clone();
        let hypervisor = run::hypervisor(&provisioner.context, plan, hosting)?;
        let default_link_is_tap = run::default_link::is_tap(&provisioner.context, plan, hypervisor.accel)?;
        let run_context = RunContext::new(provisioner, hypervisor, plan, run::new_tag(), false)?;
        let host = host::facts(&run_context.hypervisor, Some(plan));
        let crowding = Crowding::of(question.settings(), host.cores).filter(|_| !plan.is_simulated());
        if let Some(why) = Crowding::obstacle(crowding, crowding).filter(|_| question.target.needs_cores()) {
            let fix = "use fewer CPUs or a larger host, or give --metric a count or `failure`";
            return Err(Error::Host(format!("{why}; {fix}")));
        }
        let header = SearchHeader {
            format: FORMAT,
            question: question.clone(),
            host,
            inputs: run_context.inputs.versions(),
            tag: run_context.tag.clone(),
            invocation: store::this_invocation(Limits::firm(plan.rounds, budget), host::load()),
            build_rules: BuildRules::ByEra,
            default_link_is_tap,
        };
        Ok((Self { run: run_context, default_link_is_tap }, header))
    }

    /// For a bisection that is resumed. It fails if they would not give the same numbers.
    pub fn as_before(provisioner: &Provisioner, header: &SearchHeader, hosting: &Hosting) -> Result<Self> {
        let Question { plan, between, .. } = &header.question;
        let is_built = |spec: &KernelSpec| matches!(spec.source, KernelSource::Build(_));
        let searches_prebuilt = matches!(between, Between::Kernels(specs) if !specs.iter().any(is_built));
        run::check_builds_alike(
            header.build_rules,
            !searches_prebuilt || plan.kernels().into_iter().any(is_built),
        )?;
        run::check_same_block_size(header.build_rules, plan)?;
        let hosting = run::same_hosting(&header.host, plan, hosting)?;
        let plan = &mut plan.clone();
        let hypervisor = run::hypervisor(&provisioner.context, plan, &hosting)?;
        let run_context = RunContext::new(provisioner, hypervisor, plan, header.tag.clone(), false)?;
        run::check_unchanged(&run_context, &header.host, &header.inputs)?;
        Ok(Self { run: run_context, default_link_is_tap: header.default_link_is_tap })
    }

    /// If it has been added.
    pub fn kernel(&self, spec: &KernelSpec) -> Option<&Kernel> {
        self.run.kernels.get(spec)
    }

    /// Fetches or builds it. With a `compiler`, no other is tried.
    pub fn add_kernel(
        &mut self,
        spec: &KernelSpec,
        compiler: Option<String>,
        check: FixupTest,
    ) -> Result<&Kernel> {
        // Both roles may name one series, and it must stand for one build.
        if self.run.kernels.contains_key(spec) && !matches!(spec.source, KernelSource::Build(_)) {
            return Ok(&self.run.kernels[spec]);
        }
        let own = &self.run.provisioner;
        let provisioner = &own.with_building(Building { compiler, ..own.building.clone() });
        let kernel = fixups::if_needed(provisioner, spec, kernel::resolve(provisioner, spec, false)?, check)?;
        Ok(self.run.kernels.entry(spec.clone()).insert_entry(kernel).into_mut())
    }

    /// The very build of a prebuilt kernel that was measured before, whatever its name stands for by now. Where that
    /// cannot be had, this gives the one that it does stand for.
    pub fn add_again(
        &mut self,
        spec: &KernelSpec,
        key: &str,
        identity: Option<&KernelIdentity>,
    ) -> Result<&Kernel> {
        let found = match identity {
            Some(identity) => kernel::recorded(&self.run.provisioner, spec, identity)?,
            None => kernel::with_key(&self.run.provisioner, spec, key)?,
        };
        let kernel = found.map_or_else(|| kernel::resolve(&self.run.provisioner, spec, false), Ok)?;
        Ok(self.run.kernels.entry(spec.clone()).insert_entry(kernel).into_mut())
    }

    /// A trial of each cell, in order, with its logs under `folder`. The kernels must have been added.
    pub fn run_round(
        &self,
        question: &Question,
        cells: &[Vec<RoleKernel>],
        scope: &Scope,
        number: u32,
        folder: &Path,
    ) -> Result<Vec<Trial>> {
        let mut plan = Plan { clock: self.run.hypervisor.clock, ..plan_of(question, cells) };
        if self.default_link_is_tap {
            plan.settle_default_links(true);
        }
        let tests = if scope.tests.is_empty() { plan.judged_tests(0) } else { scope.tests.clone() };
        let tests = (0..cells.len()).map(|cell| (cell, tests.clone())).collect();
        let suites = (0..cells.len()).map(|cell| (cell, question.suite_requests())).collect();
        let round =
            Round { number, tests, suites, point: scope.point, last_batch: 0, capture: Default::default() };
        let mut why = String::new();
        for _ in 0..HOST_TRIES {
            let mut trials = Vec::new();
            run::run_round(&self.run, &plan, &round, folder, &mut |batch| {
                trials.extend(batch);
                Ok(())
            })?;
            trials.sort_by_key(|trial| trial.cell);
            trials
                .iter()
                .flat_map(|trial| &trial.remarks)
                .for_each(|remark| self.run.warn_once(remark.clone()));
            match trials.iter().find_map(|trial| qemu_failure(trial, folder)) {
                Some(failure) => why = failure,
                None => return Ok(trials),
            }
        }
        Err(Error::Host(format!("{HOST_TRIES} times in a row, {why}")))
    }
}

/// The question's one cell with each of these sets of kernels. The first is the baseline of the others.
fn plan_of(question: &Question, cells: &[Vec<RoleKernel>]) -> Plan {
    let cell = |kernels: &Vec<RoleKernel>| {
        let mut settings = question.settings().clone();
        for ((_, guest), kernel) in settings.guests_mut().zip(kernels) {
            guest.kernel = kernel.spec.clone();
        }
        let names: Vec<&str> = kernels.iter().map(|kernel| kernel.spec.name.as_str()).collect();
        Cell { id: names.join("/"), values: Vec::new(), settings }
    };
    let with_first = |cell| Comparison { axis: String::new(), cell, baseline: Some(0), obstacle: None };
    Plan {
        cells: cells.iter().map(cell).collect(),
        comparisons: (1..cells.len()).map(with_first).collect(),
        ..question.plan.clone()
    }
}

/// Such a failure says nothing about the kernel.
fn qemu_failure(trial: &Trial, folder: &Path) -> Option<String> {
    let failure = trial.failure.as_ref()?;
    failure.is_host_failure().then(|| failure.describe(&folder.join(&trial.logs)))
}
