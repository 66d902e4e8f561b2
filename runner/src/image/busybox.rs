//! Debian's static busybox, which gives a guest a shell.

use crate::archive::{self, Body};
use crate::cache::Cache;
use crate::debian::{Archive, Package};
use crate::error::{Error, Result};
use std::io::Read;

const PACKAGE: &str = "busybox-static";
const SUITE: &str = "trixie";

/// Unpacked once, however many guests get it.
pub fn busybox(cache: &Cache) -> Result<&'static [u8]> {
    static PROGRAM: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    match PROGRAM.get() {
        Some(program) => Ok(program),
        None => unpack(cache).map(|program| PROGRAM.get_or_init(|| program).as_slice()),
    }
}

fn unpack(cache: &Cache) -> Result<Vec<u8>> {
    let missing = || Error::Host(format!("Debian's {PACKAGE} is not on the mirror, or holds no busybox"));
    let newest =
        || Archive::new(cache).packages(SUITE, "main", &|name| name == PACKAGE)?.pop().ok_or_else(missing);
    let download = |refresh: bool| cache.pinned::<Package>(&PACKAGE, refresh, newest)?.download(cache);
    // The version that was pinned may have left the mirror since.
    let held = download(false)
        .or_else(|error| if matches!(error, Error::Host(_)) { download(true) } else { Err(error) })?;
    let mut program = Vec::new();
    archive::walk_package(&held.path, |member| match member.body {
        Body::File(body) if member.path.ends_with("bin/busybox") => {
            body.take(64 << 20).read_to_end(&mut program).map(drop)
        }
        _ => Ok(()),
    })?;
    Some(program).filter(|program| !program.is_empty()).ok_or_else(missing)
}
