//! What all the trials of a run or a bisection share.

use super::inputs::Inputs;
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::kernel::{Kernel, SymbolCache};
use crate::vm::placement::{self, Core};
use crate::vm::{Hypervisor, plugin};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{KernelSpec, Measure, Plan, Profiling};
use kmatrix_core::profile::{HostAbilities, Method};
use kmatrix_core::record::{Accel, Failure};
use kmatrix_core::support::{self, Parts};
use kmatrix_core::topology::{Node, Topology};
use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

pub struct RunContext {
    pub provisioner: Provisioner,
    pub hypervisor: Hypervisor,
    pub cores_by_job: Vec<Vec<Core>>,
    /// A cell's kernels must be here before its trial.
    pub kernels: HashMap<KernelSpec, Kernel>,
    pub inputs: Inputs,
    /// Sets this run apart on an external server.
    pub tag: String,
    pub symbols: SymbolCache,
    told: Mutex<HashSet<String>>,
}

fn profiling(context: &Context, hypervisor: &Hypervisor, plan: &Plan) -> Result<Option<Method>> {
    let is_emulated = hypervisor.accel == Accel::Tcg;
    let method = |plugin_version| Method::of(plan, HostAbilities { is_emulated, plugin_version });
    if !method(Some(1)).is_some_and(Method::uses_plugin) {
        return Ok(method(None));
    }
    let version = plugin::probe(context, &hypervisor.program)?.inspect_err(|why| {
        let instead = match plan.profile {
            Profiling::Auto if plan.measure == Measure::Time => {
                "; with `profile: true`, the guests sample themselves"
            }
            _ => "",
        };
        context.note(format!(
            "no function's instructions are counted, since this QEMU takes no plugin ({why}){instead}"
        ));
    });
    Ok(method(version.ok()))
}

/// What a cell's kernels lack, as far as their files tell.
pub fn obstacle(topology: &Topology, kernels: &HashMap<KernelSpec, Kernel>) -> Option<Failure> {
    let missing_module = |node: &Node| {
        let kernel = &kernels[&node.guest.kernel];
        let (config, builtin) = (kernel.config(), kernel.builtin());
        support::missing_module(node, &Parts { config, builtin, has_module: &|name| kernel.has_module(name) })
    };
    support::foreseen(topology, |spec| kernels[spec].config())
        .or_else(|| topology.nodes.iter().find_map(missing_module))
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
        let profiling = profiling(&provisioner.context, &hypervisor, plan)?;
        Ok(Self {
            provisioner: provisioner.clone(),
            cores_by_job: placement::cores_by_job(&hypervisor.placement)?,
            hypervisor: Hypervisor {
                counts_instructions: plan.measure == Measure::Cost,
                profiling,
                ..hypervisor
            },
            kernels: HashMap::new(),
            inputs: Inputs::gather(provisioner, plan, refresh)?,
            tag,
            symbols: SymbolCache::default(),
            told: Mutex::default(),
        })
    }

    pub fn obstacle(&self, topology: &Topology) -> Option<Failure> {
        obstacle(topology, &self.kernels)
    }

    /// For what every boot would say again.
    pub fn warn_once(&self, text: String) {
        if self.told.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
            self.context().warn(text);
        }
    }

    pub fn context(&self) -> &Context {
        &self.provisioner.context
    }
}
