//! The matrix file: read, overlaid, expanded into cells, and typed. Only [`load`] touches the disk.

mod axes;
mod cell;
mod fields;
mod kernels;
mod link;
mod mount;
mod nodes;
mod overlay;
mod path;
mod plan;
#[cfg(test)]
pub mod tests;
mod tree;
mod workloads;
mod yaml;

pub use cell::{Settings, Timeouts};
pub use kernels::{DebianKernel, KernelSource, KernelSpec, Location};
pub use link::{Ip, Link};
pub use mount::{Mount, Proto, Version};
pub use nodes::{Client, Export, Guest, Server};
pub use plan::{Cell, Count, Plan};
pub use workloads::{Kind, Workload};

use crate::error::{Blame, Result};
use crate::units::MIB;
use std::path::Path;
use tree::Source;

const MAX_FILE: u64 = MIB;

pub fn load(file: &Path, sets: &[String]) -> Result<Plan> {
    load_with(file, sets, &|path| {
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let here = std::env::current_dir().unwrap_or_default();
        let name = path.strip_prefix(here).unwrap_or(path).display().to_string();
        Ok(Source { name, folder, text: crate::text::read(path, MAX_FILE)? })
    })
}

fn load_with(file: &Path, sets: &[String], read: overlay::Loader) -> Result<Plan> {
    let source = read(file).or_input(format_args!("cannot read the matrix {}", file.display()))?;
    let tree = overlay::flatten(source, read)?;
    let tree = sets.iter().try_fold(tree, |tree, argument| overlay::set(&tree, argument))?;
    Ok(plan::plan(&tree, &file.file_stem().unwrap_or_default().to_string_lossy())?)
}
