//! The matrix file: read, overlaid, expanded into cells, and typed. Only this file touches the disk.

mod axes;
mod build;
mod cards;
mod cell;
mod fields;
mod kernels;
mod link;
mod mount;
mod nodes;
mod overlay;
mod path;
mod plan;
mod server;
#[cfg(test)]
pub mod tests;
mod tree;
mod workloads;
mod yaml;

pub use build::{Build, Code, ConfigItem, PatchSource};
pub use cell::{Settings, Timeouts};
pub use kernels::{DebianKernel, KernelSource, KernelSpec, Location};
pub use link::{HostPort, Ip, Link, LinkKind, Model, Offloads, address_and_prefix};
pub use mount::{Mount, Proto, Version};
pub use nodes::{APPLIANCE_PORT, Appliance, Client, Guest};
pub use plan::{Cell, Comparison, Count, Measure, Plan, Tests};
pub use server::{OwnServer, Server};
pub use workloads::{
    Command, FileTest, Fio, IOZONE, Kind, Metadata, Stream, StreamTest, Tcp, Workload, operation_name,
};

use crate::error::{Blame, Error, Result};
use crate::units::MIB;
use std::path::Path;
use tree::Source;

const MAX_FILE: u64 = MIB;

fn read(path: &Path) -> Result<Source, String> {
    let folder = path.parent().unwrap_or(Path::new("")).to_owned();
    let here = std::env::current_dir().unwrap_or_default();
    let name = path.strip_prefix(here).unwrap_or(path).display().to_string();
    Ok(Source { name, folder, text: crate::text::read(path, MAX_FILE)? })
}

pub fn load(file: &Path, sets: &[String]) -> Result<Plan> {
    load_with(file, sets, &read)
}

/// For a bisection, which brings the kernels of some `sides` itself. Where the matrix names none, any will do.
pub fn load_lacking_kernels(file: &Path, sets: &[String], sides: &[&str]) -> Result<Plan> {
    let tree = overlaid(file, sets, &read)?;
    let is_given = |path: &str| {
        path::lookup(&tree, path).is_some() || tree.get("matrix").is_some_and(|axes| axes.get(path).is_some())
    };
    let lacking = sides
        .iter()
        .filter(|side| !is_given(&format!("{side}.kernel")) && !is_given(&format!("{side}.external")));
    load(
        file,
        &sets
            .iter()
            .cloned()
            .chain(lacking.map(|side| format!("{side}.kernel=debian-6.1")))
            .collect::<Vec<_>>(),
    )
}

#[cfg(any(test, fuzzing))]
pub fn from_text(text: &str) -> Result<Plan> {
    load_with(Path::new("input"), &[], &|_| {
        Ok(Source { name: "input".into(), folder: "/".into(), text: text.into() })
    })
}

fn load_with(file: &Path, sets: &[String], read: overlay::Loader) -> Result<Plan> {
    Ok(plan::plan(&overlaid(file, sets, read)?, &file.file_stem().unwrap_or_default().to_string_lossy())?)
}

fn overlaid(file: &Path, sets: &[String], read: overlay::Loader) -> Result<tree::Node> {
    let source = read(file).or_input(format_args!("cannot read the matrix {}", file.display()))?;
    let tree = overlay::flatten(source, read)?;
    Ok(sets.iter().try_fold(tree, |tree, argument| overlay::set(&tree, argument))?)
}

pub fn kernel_named(known: &[KernelSpec], name: &str) -> Result<KernelSpec> {
    let fix = || crate::text::suggestion(name, known.iter().map(|spec| spec.name.as_str()));
    known
        .iter()
        .find(|spec| spec.name == name)
        .cloned()
        .ok_or_else(|| Error::Input(format!("no kernel is named `{name}`; {}", fix())))
}

/// A matrix's own kernels, whether or not its cells use them, and then the stock ones.
pub fn named_kernels(file: Option<&Path>, sets: &[String]) -> Result<Vec<KernelSpec>> {
    let tree = file.map(|file| overlaid(file, sets, &read)).transpose()?;
    let all = kernels::with_stock(tree.as_ref().and_then(|tree| tree.get("kernels")))?;
    // One that does not stand alone is completed by an axis.
    let spec = |entry: &tree::Entry| {
        Some(KernelSpec { name: entry.key.clone(), source: kernels::source(&entry.value).ok()? })
    };
    Ok(all.entries("`kernels`")?.iter().filter_map(spec).collect())
}
