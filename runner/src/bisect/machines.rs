//! Boots a bisection's cells, on the same kind of machines from its first round to its last.

use super::kernels::RoleKernel;
use crate::provision::{Provisioner, kernel};
use crate::run::{self, Round};
use crate::store;
use crate::trial::RunContext;
use crate::vm::{Hosting, host};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Cell, Comparison, KernelSpec, Plan};
use kmatrix_core::record::bisection::{Header, Question, Scope};
use kmatrix_core::record::{FORMAT, Limits, Trial};
use kmatrix_core::units::Span;
use std::path::Path;

/// How often in a row QEMU may break before the host is given up.
const HOST_TRIES: u32 = 3;

pub struct Machines(RunContext);

impl Machines {
    /// For a new bisection, with the header that describes them.
    pub fn new(
        provisioner: &Provisioner,
        question: &Question,
        hosting: &Hosting,
        budget: Option<Span>,
    ) -> Result<(Self, Header)> {
        let plan = &question.plan;
        let hypervisor = run::hypervisor(&provisioner.context, plan, hosting)?;
        let run_context = RunContext::new(provisioner, hypervisor, plan, run::new_tag(), false)?;
        let header = Header {
            format: FORMAT,
            question: question.clone(),
            host: host::facts(&run_context.hypervisor, Some(plan)),
            inputs: run_context.inputs.versions(),
            tag: run_context.tag.clone(),
            invocation: store::this_invocation(Limits { rounds: plan.rounds, budget }, host::load()),
        };
        Ok((Self(run_context), header))
    }

    /// For a bisection that is resumed. It fails if they would not give the same numbers.
    pub fn as_before(provisioner: &Provisioner, header: &Header, hosting: &Hosting) -> Result<Self> {
        let plan = &header.question.plan;
        let hosting = run::same_hosting(&header.host, hosting)?;
        let hypervisor = run::hypervisor(&provisioner.context, plan, &hosting)?;
        let run_context = RunContext::new(provisioner, hypervisor, plan, header.tag.clone(), false)?;
        run::check_unchanged(&run_context, &header.host, &header.inputs)?;
        Ok(Self(run_context))
    }

    pub fn has_kernel(&self, spec: &KernelSpec) -> bool {
        self.0.kernels.contains_key(spec)
    }

    /// Fetches or builds it, and gives its key.
    pub fn add_kernel(&mut self, spec: &KernelSpec) -> Result<String> {
        let kernel = kernel::resolve(&self.0.provisioner, spec, false)?;
        let key = kernel.identity.key.clone();
        self.0.kernels.insert(spec.clone(), kernel);
        Ok(key)
    }

    /// What happened while a kernel that has been added was made.
    pub fn note_on(&self, spec: &KernelSpec) -> Option<String> {
        self.0.kernels.get(spec)?.identity.note.clone()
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
        let plan = plan_of(question, cells);
        let tests = if scope.tests.is_empty() { plan.judged_tests(0) } else { scope.tests.clone() };
        let tests = (0..cells.len()).map(|cell| (cell, tests.clone())).collect();
        let round = Round { number, tests, point: scope.point, last_batch: 0, capture: Default::default() };
        let mut why = String::new();
        for _ in 0..HOST_TRIES {
            let mut trials = Vec::new();
            run::run_round(&self.0, &plan, &round, folder, &mut |batch| {
                trials.extend(batch);
                Ok(())
            })?;
            trials.sort_by_key(|trial| trial.cell);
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
    failure.is_the_hosts().then(|| failure.describe(&folder.join(&trial.logs)))
}
