//! From a kernel's description to a bootable kernel in the cache.

mod build;
mod debian;
mod debian_range;
mod entry;
mod local;
mod mainline;
pub mod modules;
mod package;
mod select;
mod strip;
mod symbols;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_archives;
mod vmlinux;

pub use build::{
    BASE_LACKS, Building, ConfigFile, Git, has_base_config, names_whole_config, patch_diffs, patch_names,
    toolchain,
};
pub use debian_range::debians_between;
pub use entry::Kernel;
pub use select::select;
pub use symbols::SymbolCache;
#[cfg(any(test, fuzzing))]
pub use {
    build::{as_series, patches_in},
    kmatrix_core::kconfig::options as config_options,
    vmlinux::BootHeader,
};

use crate::provision::Provisioner;
use crate::provision::download::{self, HashedFile};
use crate::provision::parallel::side_by_side;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Build, Code, KernelSource, KernelSpec, Location};
use kmatrix_core::record::KernelIdentity;

/// With `refresh`, a name that can move, such as a Debian series, is looked up again.
pub fn resolve(provisioner: &Provisioner, spec: &KernelSpec, refresh: bool) -> Result<Kernel> {
    let kernel = match &spec.source {
        KernelSource::Debian(wanted) => debian::resolve(provisioner, wanted, refresh),
        KernelSource::Mainline(tag) => mainline::resolve(provisioner, &tag.to_string(), refresh),
        KernelSource::Package(files) => package::resolve(provisioner, files),
        KernelSource::Image { image, modules } => local::image(provisioner, image, modules.as_deref()),
        KernelSource::Host => local::host(provisioner),
        KernelSource::Build(build) => build::resolve(provisioner, &spec.name, build, refresh),
    };
    kernel.map_err(|error| error.during(format_args!("kernel `{}`", spec.name)))
}

/// The very kernel that earlier work recorded: from the cache, or for Debian's from its packages. With `None`, only
/// resolving its source again can tell.
pub fn recorded(
    provisioner: &Provisioner,
    spec: &KernelSpec,
    identity: &KernelIdentity,
) -> Result<Option<Kernel>> {
    match (Kernel::find(provisioner, &identity.key)?, &spec.source) {
        (None, KernelSource::Debian(wanted)) => debian::as_recorded(provisioner, wanted, identity)
            .map(Some)
            .map_err(|error| error.during(format_args!("kernel `{}` ({})", spec.name, identity.origin))),
        (found, _) => Ok(found),
    }
}

/// The same, where only its key was recorded. One of Debian's is then found only while the mirror lists it.
pub fn with_key(provisioner: &Provisioner, spec: &KernelSpec, key: &str) -> Result<Option<Kernel>> {
    match (Kernel::find(provisioner, key)?, &spec.source) {
        (None, KernelSource::Debian(wanted)) => debian::with_key(provisioner, wanted, key),
        (found, _) => Ok(found),
    }
}

/// The kernels of `specs`, in their order. Those that are prebuilt come first, side by side. The others are
/// built one at a time, since a build uses every core.
pub fn resolve_all(provisioner: &Provisioner, specs: &[&KernelSpec], refresh: bool) -> Result<Vec<Kernel>> {
    let prebuilt = resolve_prebuilt(provisioner, specs, refresh)?;
    let or_build = |(spec, kernel): (&&KernelSpec, Option<Kernel>)| match kernel {
        Some(kernel) => Ok(kernel),
        None => resolve(provisioner, spec, refresh),
    };
    specs.iter().zip(prebuilt).map(or_build).collect()
}

/// Gets those of `specs` that need no build, side by side. Each of the others is `None`.
pub fn resolve_prebuilt(
    provisioner: &Provisioner,
    specs: &[&KernelSpec],
    refresh: bool,
) -> Result<Vec<Option<Kernel>>> {
    side_by_side(provisioner, specs, |provisioner, spec| match spec.source {
        KernelSource::Build(_) => Ok(None),
        _ => resolve(provisioner, spec, refresh).map(Some),
    })
}

/// Gets the source of a kernel that is built, and says what it is.
pub fn fetch_source(
    provisioner: &Provisioner,
    spec: &KernelSpec,
    build: &Build,
    refresh: bool,
) -> Result<String> {
    build::fetch(provisioner, build, refresh)
        .map_err(|error| error.during(format_args!("kernel `{}`", spec.name)))
}

/// Keeps these kernels in the cache for the work in `folder`, but for those that can always be made again. A tree, a
/// branch, a patch or a package may all be something else by the time that the work goes on.
pub fn hold<'a>(
    provisioner: &Provisioner,
    kernels: impl IntoIterator<Item = (&'a KernelSpec, &'a Kernel)>,
    folder: &std::path::Path,
) -> Result<()> {
    let is_lasting = |source: &KernelSource| match source {
        KernelSource::Build(Build { code: Code::Git { rev, .. }, patches, .. }) => {
            patches.is_empty() && rev.len() == 40 && hex::decode(rev).is_ok()
        }
        other => matches!(other, KernelSource::Mainline(_)),
    };
    let mut passing = kernels.into_iter().filter(|(spec, _)| !is_lasting(&spec.source));
    passing.try_for_each(|(_, kernel)| provisioner.cache.hold(&kernel.identity.key, folder))
}

/// A URL comes with its hash, so nothing is downloaded for this.
fn hash_of(provisioner: &Provisioner, location: &Location) -> Result<String> {
    match location {
        Location::Url { sha256, .. } => Ok(sha256.clone()),
        Location::Path { .. } => obtain(provisioner, location).map(|file| file.sha256),
    }
}

/// The file at a path or a URL.
fn obtain(provisioner: &Provisioner, location: &Location) -> Result<HashedFile> {
    match location {
        Location::Path { path, sha256 } => HashedFile::local(path, sha256.as_deref()),
        Location::Url { url, sha256 } => download::file(provisioner, url, sha256),
    }
}
