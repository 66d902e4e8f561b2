//! The matrix file: read, overlaid, expanded into cells, and typed. Only this file touches the disk.
//!
//! Each section has a file with two structs. The one whose name ends in `Keys` is what the user may type, and
//! the schema is generated from it, doc comments and defaults included. Its `resolve` checks the keys against
//! one another and gives the other struct, which the rest of the program reads.
//!
//! That second struct is stored in run folders and hashed. So a new field in it takes
//! `#[serde(default, skip_serializing_if = "…")]`, which keeps old runs readable and their hashes the same.

mod axes;
mod both_sides;
mod build;
mod cell;
mod client;
mod clock;
mod combinations;
mod compared_servers;
mod definition;
mod expansion;
mod exports;
mod fit;
mod guest;
mod implied;
mod kernels;
mod link;
mod location;
mod mount;
mod mount_words;
mod nfsmount_conf;
mod overlay;
mod path;
mod plan;
mod profiling;
mod questions;
pub(crate) mod samples;
mod security;
mod server;
mod shadowed;
mod tag;
#[cfg(test)]
pub mod tests;
#[cfg(test)]
mod tests_of_effect;
mod thresholds;
mod timeout;
mod unused;

pub use both_sides::KEY as BOTH_SIDES;
pub use build::{Build, Code, ConfigItem, PatchSource};
pub use cell::Settings;
pub use client::Client;
pub use clock::Clock;
pub use compared_servers::EXPORT_OF_COMPARED_SERVERS;
pub use exports::Export;
pub use guest::{APPLIANCE_PORT, Appliance, Guest, MAX_OWN_CMDLINE};
pub use kernels::{DebianKernel, KernelSource, KernelSpec, shown_name};
pub use link::{HostPort, Ip, Link, LinkKind, Model, Offloads, Uplink, address_and_prefix};
pub use location::Location;
pub use mount::{Mount, Proto, Version};
pub use mount_words::why_dropped;
pub use overlay::ComparedKernels;
pub use plan::{Cell, Comparison, Count, Measure, Plan, Tests, schema};
pub use profiling::Profiling;
pub use questions::Until;
pub use security::{Sec, Xprtsec};
pub use server::{Disk, OwnServer, Server};
pub use tag::Tag;
pub use timeout::Timeouts;

use crate::error::{Blame, Error, Result};
use crate::role::Role;
use crate::units::MIB;
use crate::yaml::{Loader, MapEntry, Reading, SourceText, YamlNode};
use overlay::Layers;
use std::path::Path;

const MAX_FILE: u64 = MIB;

/// For `skip_serializing_if`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn source(path: &Path, text: String) -> SourceText {
    let folder = path.parent().unwrap_or(Path::new("")).to_owned();
    let here = std::env::current_dir().unwrap_or_default();
    SourceText { name: path.strip_prefix(here).unwrap_or(path).display().to_string(), folder, text }
}

fn read(path: &Path) -> Result<SourceText, String> {
    Ok(source(path, crate::text::read(path, MAX_FILE)?))
}

/// fio takes any bytes in a comment.
fn read_job(path: &Path) -> Result<SourceText, String> {
    Ok(source(path, crate::text::decode_anyhow(&crate::text::read_bytes(path, MAX_FILE)?).0))
}

#[derive(Debug)]
pub struct Loaded {
    pub plan: Plan,
    /// What the matrix says that will have no effect, or not the one that it seems to.
    pub warnings: Vec<String>,
}

impl Loaded {
    pub fn telling(self, warn: impl Fn(String)) -> Plan {
        self.warnings.into_iter().for_each(warn);
        self.plan
    }
}

pub fn load(file: &Path, sets: &[String]) -> Result<Loaded> {
    load_with(file, sets, &read, &read_job)
}

/// The matrix with kernels that a command brings. It comes with its text, as from [`whole_text`].
pub fn load_comparing(file: &Path, sets: &[String], compared: &ComparedKernels) -> Result<(Loaded, String)> {
    let (tree, mut layers) = overlaid(file, sets, &read)?;
    let tree = overlay::compare(&tree, compared, &mut layers)?;
    Ok((planned(file, &tree, &layers, &read_job)?, text_of(&tree)))
}

/// The matrix as one text that stands alone, with what it extends and every `--set` worked in.
pub fn whole_text(file: &Path, sets: &[String]) -> Result<String> {
    Ok(text_of(&overlaid(file, sets, &read)?.0))
}

fn text_of(tree: &YamlNode) -> String {
    let keys = tree.as_map().unwrap_or_default().iter().map(|entry| entry.key.as_str());
    crate::yaml::write(&tree.with_only(&Vec::from_iter(keys.filter(|key| *key != "extends"))))
}

/// Tells whether a matrix gives the setting at a path, as a value or as an axis.
pub fn givens(file: &Path, sets: &[String]) -> Result<impl Fn(&str) -> bool + use<>> {
    let (tree, _) = overlaid(file, sets, &read)?;
    Ok(move |path: &str| {
        path::lookup(&tree, path).is_some() || tree.get("matrix").is_some_and(|axes| axes.get(path).is_some())
    })
}

/// The roles for which a matrix names no kernel.
pub fn roles_left_out(file: &Path, sets: &[String]) -> Result<Vec<Role>> {
    let is_given = givens(file, sets)?;
    let is_named = |role: &Role| {
        is_given(both_sides::KEY)
            || ["kernel", "kernels", "external"].iter().any(|key| is_given(&format!("{role}.{key}")))
    };
    Ok(Role::ALL.into_iter().filter(|role| !is_named(role)).collect())
}

/// For a command that brings the kernels of some `roles` itself, and compares them. Where the matrix names none, any will do.
pub fn load_lacking_kernels(file: &Path, sets: &[String], roles: &[Role]) -> Result<Loaded> {
    let lacking = roles_left_out(file, sets)?.into_iter().filter(|role| roles.contains(role));
    let stand_ins = lacking.map(|role| format!("{role}.kernel=debian-6.1"));
    let sets = Vec::from_iter(sets.iter().cloned().chain(stand_ins));
    let mut loaded = load(file, &sets)?;
    if roles.contains(&Role::Server) && !compared_servers::has_axis(&loaded.plan) {
        compared_servers::move_export_to_disk(&overlaid(file, &sets, &read)?.0, &mut loaded);
    }
    Ok(loaded)
}

/// A matrix that is not in a file. Its relative paths start from the root folder.
pub fn from_text(text: &str) -> Result<Plan> {
    let read = |_: &Path| Ok(SourceText { name: "input".into(), folder: "/".into(), text: text.into() });
    Ok(load_with(Path::new("input"), &[], &read, &|_| Err("there are no files".into()))?.plan)
}

fn load_with(file: &Path, sets: &[String], read: Loader, read_job: Loader) -> Result<Loaded> {
    let (tree, layers) = overlaid(file, sets, read)?;
    planned(file, &tree, &layers, read_job)
}

fn planned(file: &Path, tree: &YamlNode, layers: &Layers, read_job: Loader) -> Result<Loaded> {
    let mut reading = Reading::new(read_job);
    let plan =
        plan::plan(tree, layers, &file.file_stem().unwrap_or_default().to_string_lossy(), &mut reading)?;
    let mut loaded = Loaded { plan: plan.with_links_alike(), warnings: reading.warnings };
    if compared_servers::has_axis(&loaded.plan) {
        compared_servers::move_export_to_disk(tree, &mut loaded);
    }
    Ok(loaded)
}

fn overlaid(file: &Path, sets: &[String], read: Loader) -> Result<(YamlNode, Layers)> {
    let source = read(file).or_input(format_args!("cannot read the matrix {}", file.display()))?;
    let mut layers = Layers::default();
    let tree = overlay::flatten(source, read, &mut layers)?;
    let tree = sets.iter().try_fold(tree, |tree, argument| overlay::set(&tree, argument, &mut layers))?;
    Ok((tree, layers))
}

pub fn kernel_named(known: &[KernelSpec], name: &str) -> Result<KernelSpec> {
    let fix = || crate::text::suggestion(name, known.iter().map(|spec| spec.name.as_str()));
    known
        .iter()
        .find(|spec| spec.name == shown_name(name))
        .cloned()
        .or_else(|| KernelSpec::implied_by(name))
        .ok_or_else(|| Error::Input(format!("no kernel is named `{name}`; {}", fix())))
}

/// The kernels that the values of a flag name, with commas between them. Where the flag is given several times, a value
/// may also be one name that has commas or spaces of its own.
pub fn kernels_named(known: &[KernelSpec], values: &[String]) -> Result<Vec<KernelSpec>> {
    let of_value = |value: &String| match kernel_named(known, value) {
        Ok(spec) if values.len() > 1 => vec![Ok(spec)],
        _ => value.split(',').map(|name| kernel_named(known, name.trim())).collect(),
    };
    values.iter().flat_map(of_value).collect()
}

/// The two ends, if the one value of a flag is `OLD..NEW`.
pub fn ends_of_range(values: &[String]) -> Option<[&str; 2]> {
    let [value] = values else { return None };
    value.split_once("..").filter(|_| !value.contains(',')).map(<[&str; 2]>::from)
}

/// A matrix's own kernels, whether or not its cells use them, and then the stock ones.
pub fn named_kernels(file: Option<&Path>, sets: &[String]) -> Result<Vec<KernelSpec>> {
    let tree = file.map(|file| overlaid(file, sets, &read)).transpose()?;
    let all = kernels::with_stock(tree.as_ref().and_then(|(tree, _)| tree.get("kernels")))?;
    // One that does not stand alone is completed by an axis.
    let spec = |entry: &MapEntry| {
        Some(KernelSpec { name: shown_name(&entry.key), source: kernels::source(&entry.value).ok()? })
    };
    Ok(all.entries("`kernels`")?.iter().filter_map(spec).collect())
}
