//! From a kernel's description to a bootable kernel in the cache.

mod build;
mod debian;
mod entry;
mod lighten;
mod local;
pub mod modules;
mod package;
mod vmlinux;

pub use build::{ConfigFile, Git, config_options, names_whole_config, patch_names, toolchain};
pub use entry::{Identity, Kernel};
#[cfg(any(test, fuzzing))]
pub use {build::patches_in, vmlinux::BootHeader};

use crate::provision::cache::Cache;
use crate::provision::download::{self, Held};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Build, KernelSource, KernelSpec, Location};

/// With `refresh`, a name that can move, such as a Debian series, is looked up again.
pub fn resolve(cache: &Cache, spec: &KernelSpec, refresh: bool) -> Result<Kernel> {
    let kernel = match &spec.source {
        KernelSource::Debian(wanted) => debian::resolve(cache, wanted, refresh),
        KernelSource::Package(files) => package::resolve(cache, files),
        KernelSource::Image { image, modules } => local::image(cache, image, modules.as_deref()),
        KernelSource::Host => local::host(cache),
        KernelSource::Build(build) => build::resolve(cache, &spec.name, build, refresh),
    };
    kernel.map_err(|error| error.during(format_args!("kernel `{}`", spec.name)))
}

/// Gets the source of a kernel that is built, and says what it is.
pub fn fetch_source(cache: &Cache, spec: &KernelSpec, build: &Build, refresh: bool) -> Result<String> {
    build::fetch(cache, build, refresh).map_err(|error| error.during(format_args!("kernel `{}`", spec.name)))
}

/// A URL comes with its hash, so nothing is downloaded for this.
fn hash_of(cache: &Cache, location: &Location) -> Result<String> {
    match location {
        Location::Url { sha256, .. } => Ok(sha256.clone()),
        Location::Path { .. } => obtain(cache, location).map(|held| held.sha256),
    }
}

fn obtain(cache: &Cache, location: &Location) -> Result<Held> {
    match location {
        Location::Path { path, sha256 } => Held::local(path, sha256.as_deref()),
        Location::Url { url, sha256 } => download::file(cache, url, sha256),
    }
}
