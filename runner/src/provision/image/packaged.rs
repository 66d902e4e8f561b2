//! Single files from Debian's packages: the static busybox that gives a guest a shell, and a boot loader.

use crate::provision::Provisioner;
use crate::provision::archive::{self, Body};
use crate::provision::debian::{Archive, Package};
use kmatrix_core::error::{Error, Result};
use std::io::Read;

const SUITE: &str = "trixie";

/// Unpacked once, however many guests get it.
pub fn busybox(provisioner: &Provisioner) -> Result<&'static [u8]> {
    static PROGRAM: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    match PROGRAM.get() {
        Some(program) => Ok(program),
        None => file(provisioner, "busybox-static", "bin/busybox")
            .map(|program| PROGRAM.get_or_init(|| program).as_slice()),
    }
}

/// The file whose path has this ending.
pub fn file(provisioner: &Provisioner, package: &str, ending: &str) -> Result<Vec<u8>> {
    let missing = || Error::Host(format!("Debian's {package} is not on the mirror, or holds no {ending}"));
    let newest = || {
        Archive::new(provisioner).packages(SUITE, "main", &|name| name == package)?.pop().ok_or_else(missing)
    };
    let download =
        |refresh: bool| provisioner.pinned::<Package>(&package, refresh, newest)?.download(provisioner);
    // The version that was pinned may have left the mirror since.
    let file = match download(false) {
        Err(Error::Host(_) | Error::NotFound(_)) => download(true),
        result => result,
    }?;
    let mut bytes = Vec::new();
    archive::walk_package(&provisioner.context, &file.path, |member| match member.body {
        Body::File(body) if member.path.ends_with(ending) => {
            body.take(64 << 20).read_to_end(&mut bytes).map(drop)
        }
        _ => Ok(()),
    })?;
    Some(bytes).filter(|bytes| !bytes.is_empty()).ok_or_else(missing)
}
