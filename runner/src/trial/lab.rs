//! All that trials need from the host, got before the first boot.

use super::topology::Topology;
use crate::provision::cache::Cache;
use kmatrix_core::error::{Blame, Error, Result};
use crate::provision::image::Tools;
use crate::provision::kernel::Kernel;
use crate::vm::Hypervisor;
use crate::vm::placement::Core;
use kmatrix_core::matrix::{KernelSpec, Measure, Plan};
use kmatrix_core::units::{Bytes, MIB};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The user's files live in the guest's memory.
const MAX_FILE: u64 = 128 * MIB;

pub struct Lab<'a> {
    pub cache: &'a Cache<'a>,
    pub hypervisor: Hypervisor,
    /// Each job's cores.
    pub shares: Vec<Vec<Core>>,
    pub kernels: HashMap<KernelSpec, Kernel>,
    /// By the packages asked for.
    pub tools: HashMap<BTreeSet<String>, Tools>,
    /// Read once, so that an edit in mid-run cannot give cells different jobs.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Sets this run apart on an external server.
    pub tag: String,
}

impl<'a> Lab<'a> {
    /// With all but the kernels.
    pub fn new(
        cache: &'a Cache,
        hypervisor: Hypervisor,
        plan: &Plan,
        tag: String,
        refresh: bool,
    ) -> Result<Self> {
        let hypervisor = Hypervisor { counts_instructions: plan.measure == Measure::Cost, ..hypervisor };
        let mut lab = Self {
            cache,
            shares: hypervisor.placement.shares()?,
            hypervisor,
            kernels: HashMap::new(),
            tools: HashMap::new(),
            files: BTreeMap::new(),
            tag,
        };
        for path in
            plan.cells.iter().flat_map(|cell| &cell.settings.workloads).flat_map(|workload| workload.files())
        {
            if !lab.files.contains_key(path) {
                lab.files.insert(path.clone(), read(path)?);
            }
        }
        for node in plan.cells.iter().flat_map(|cell| Topology::of(&cell.settings, "").nodes) {
            if !node.tools.is_empty() && !lab.tools.contains_key(&node.tools) {
                lab.tools.insert(node.tools.clone(), Tools::new(cache, &node.tools, refresh)?);
            }
        }
        Ok(lab)
    }

    /// The version of each package and the hash of each file.
    pub fn inputs(&self) -> BTreeMap<String, String> {
        let mut packages: BTreeMap<&String, BTreeSet<&str>> = BTreeMap::new();
        for (name, version) in self.tools.values().flat_map(|tools| &tools.versions) {
            packages.entry(name).or_default().insert(version);
        }
        let packages =
            packages.into_iter().map(|(name, versions)| (name.clone(), Vec::from_iter(versions).join(", ")));
        packages
            .chain(
                self.files
                    .iter()
                    .map(|(path, bytes)| (path.display().to_string(), crate::provision::cache::sha256(bytes))),
            )
            .collect()
    }
}

/// A script or a fio job that was saved on Windows would not run, so those become plain UTF-8. Other files stay as they are.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let doing = format!("cannot read the workload's file {}", path.display());
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .or_input(&doing)?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Error::Input(format!("{doing}: it is over the limit of {}", Bytes(MAX_FILE))));
    }
    let is_job = |text: &String| {
        text.starts_with("#!")
            || text
                .lines()
                .find(|line| !line.trim().is_empty() && !line.starts_with([';', '#']))
                .is_some_and(|line| line.starts_with('[') && line.trim_end().ends_with(']'))
    };
    Ok(kmatrix_core::text::decode(&bytes).ok().filter(is_job).map_or(bytes, String::into_bytes))
}
