//! What all the trials of a run or a bisection share.

use super::inputs::Inputs;
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::kernel::{Kernel, SymbolCache};
use crate::vm::Hypervisor;
use crate::vm::placement::{self, Core};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{KernelSpec, Measure, Plan, Profiling, Settings};
use kmatrix_core::profile::{HostAbilities, Method};
use kmatrix_core::record::{Accel, Failure};
use kmatrix_core::support::{self, Parts};
use kmatrix_core::topology::{Node, Topology};
use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

pub struct RunContext {
    pub provisioner: Provisioner,
    pub hypervisor: Hypervisor,
    pub measure: Measure,
    pub cores_by_job: Vec<Vec<Core>>,
    /// A cell's kernels must be here before its trial.
    pub kernels: HashMap<KernelSpec, Kernel>,
    pub inputs: Inputs,
    /// Sets this run apart on an external server.
    pub tag: String,
    pub symbols: SymbolCache,
    told: Mutex<HashSet<String>>,
}

fn profiling(context: &Context, hypervisor: &Hypervisor, plan: &Plan) -> Option<Method> {
    let is_emulated = hypervisor.accel == Accel::Tcg;
    let method = |plugin_version| Method::of(plan, HostAbilities { is_emulated, plugin_version });
    if let (Err(why), true) = (&hypervisor.plugin_version, method(Some(1)).is_some_and(Method::uses_plugin)) {
        let instead = if plan.profile == Profiling::Auto {
            "; with `profile: true`, the guests sample themselves"
        } else {
            ""
        };
        context.note(format!(
            "no function's instructions are counted, since this QEMU takes no plugin ({why}){instead}"
        ));
    }
    method(hypervisor.plugin_version.clone().ok())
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
        let profiling = profiling(&provisioner.context, &hypervisor, plan);
        Ok(Self {
            provisioner: provisioner.clone(),
            cores_by_job: placement::cores_by_job(&hypervisor.placement)?,
            hypervisor: Hypervisor { profiling, ..hypervisor },
            measure: plan.measure,
            kernels: HashMap::new(),
            inputs: Inputs::gather(provisioner, plan, refresh)?,
            tag,
            symbols: SymbolCache::default(),
            told: Mutex::default(),
        })
    }

    pub fn topology<'a>(&self, settings: &'a Settings) -> Topology<'a> {
        let topology = Topology::of(settings, &self.tag);
        if self.hypervisor.is_simulated() { topology.without_shaping() } else { topology }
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
