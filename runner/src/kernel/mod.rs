//! From a kernel's description to a bootable kernel in the cache.

mod debian;
mod entry;
mod local;
pub mod modules;
mod package;
mod vmlinux;

pub use entry::{Identity, Kernel};

use crate::cache::Cache;
use crate::download::{self, Held};
use crate::error::Result;
use crate::matrix::{KernelSource, KernelSpec, Location};

/// With `refresh`, a name that can move, such as a Debian series, is looked up again.
pub fn resolve(cache: &Cache, spec: &KernelSpec, refresh: bool) -> Result<Kernel> {
    let kernel = match &spec.source {
        KernelSource::Debian(wanted) => debian::resolve(cache, wanted, refresh),
        KernelSource::Package(files) => package::resolve(cache, files),
        KernelSource::Image { image, modules } => local::image(cache, image, modules.as_deref()),
        KernelSource::Host => local::host(cache),
    };
    kernel.map_err(|error| error.during(format_args!("kernel `{}`", spec.name)))
}

fn obtain(cache: &Cache, location: &Location) -> Result<Held> {
    match location {
        Location::Path { path, sha256 } => Held::local(path, sha256.as_deref()),
        Location::Url { url, sha256 } => download::file(cache, url, sha256),
    }
}
