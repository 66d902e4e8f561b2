//! Kernels from binary packages, in any distribution's layout.

use super::entry::{BUILTIN, Kernel, Provenance, Staging};
use crate::context::Extent;
use crate::provision::Provisioner;
use crate::provision::archive::{self, Body, Member};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::Location;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

pub fn resolve(provisioner: &Provisioner, files: &[Location]) -> Result<Kernel> {
    let names: Vec<String> = files.iter().map(Location::to_string).collect();
    // Two URLs may look alike once their secrets are hidden, and each hash must count.
    let numbered = |(index, name): (usize, &String)| match names[..index].contains(name) {
        true => format!("{name} ({})", index + 1),
        false => name.clone(),
    };
    let names = Vec::from_iter(names.iter().enumerate().map(numbered));
    let hashes = files.iter().map(|file| super::hash_of(provisioner, file)).collect::<Result<Vec<_>>>()?;
    let provenance =
        Provenance { origin: names.join(" and "), inputs: names.into_iter().zip(hashes).collect() };
    let kernel = Kernel::make(provisioner, &provenance, |staging| {
        let mut releases = BTreeSet::new();
        for file in files {
            releases.extend(unpack(provisioner, &super::obtain(provisioner, file)?.path, staging)?);
        }
        match releases.len() {
            0 | 1 => Ok(()),
            _ => Err(Error::Input(format!(
                "these packages hold several kernels ({}); give only those of one",
                Vec::from_iter(releases).join(", ")
            ))),
        }
    })?;
    // Ubuntu's image comes so. With no config, nothing can tell what it lacks before it fails to boot.
    if kernel.config().is_none() && kernel.builtin().is_none() && !kernel.has_module("sunrpc") {
        let origin = &provenance.origin;
        provisioner.context.warn(format!(
            "{origin} has an image with no config and no NFS modules; if there is a package with its modules, name both"
        ));
    }
    Ok(kernel)
}

/// It gives the releases of the images and modules in the package.
pub fn unpack(provisioner: &Provisioner, package: &Path, staging: &Staging) -> Result<BTreeSet<String>> {
    let mut releases = BTreeSet::new();
    let _task = provisioner.context.begin("unpacking the kernel", Extent::Unknown);
    archive::walk_package(&provisioner.context, package, |Member { path, body, .. }| {
        let Body::File(body) = body else { return Ok(()) };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let beside_modules = folder
            .trim_start_matches("usr/")
            .strip_prefix("lib/modules/")
            .is_some_and(|rest| !rest.contains('/'));
        let place = match name {
            _ if folder != "boot" && !beside_modules => staging.module(&path),
            _ if name.starts_with("vmlinuz") && !name.ends_with(".hmac") && !name.ends_with(".sig") => {
                Some(staging.image())
            }
            _ if name == "config" || name.starts_with("config-") => Some(staging.config()),
            BUILTIN => Some(staging.builtin()),
            _ => staging.module(&path),
        };
        let Some(place) = place else { return Ok(()) };
        releases.extend(release_of(&path).map(str::to_owned));
        io::copy(body, &mut File::create(place)?).map(drop)
    })?;
    Ok(releases)
}

/// The release that an image or a module is of, where its path says so.
fn release_of(path: &str) -> Option<&str> {
    let in_modules = path.trim_start_matches("usr/").strip_prefix("lib/modules/");
    in_modules.and_then(|rest| Some(rest.split_once('/')?.0)).or(path.strip_prefix("boot/vmlinuz-"))
}
