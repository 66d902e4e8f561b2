//! What all the trials of a run or a bisection share.

use super::inputs::Inputs;
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::kernel::Kernel;
use crate::vm::Hypervisor;
use crate::vm::placement::{self, Core};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{KernelSpec, Measure, Plan};
use std::collections::HashMap;

pub struct RunContext {
    pub provisioner: Provisioner,
    pub hypervisor: Hypervisor,
    pub cores_by_job: Vec<Vec<Core>>,
    /// A cell's kernels must be here before its trial.
    pub kernels: HashMap<KernelSpec, Kernel>,
    pub inputs: Inputs,
    /// Sets this run apart on an external server.
    pub tag: String,
}

impl RunContext {
    /// With all but the kernels.
    pub fn new(
        provisioner: &Provisioner,
        hypervisor: Hypervisor,
        plan: &Plan,
        tag: String,
        refresh: bool,
    ) -> Result<Self> {
        Ok(Self {
            provisioner: provisioner.clone(),
            cores_by_job: placement::cores_by_job(&hypervisor.placement)?,
            hypervisor: Hypervisor { counts_instructions: plan.measure == Measure::Cost, ..hypervisor },
            kernels: HashMap::new(),
            inputs: Inputs::gather(provisioner, plan, refresh)?,
            tag,
        })
    }

    pub fn context(&self) -> &Context {
        &self.provisioner.context
    }
}
