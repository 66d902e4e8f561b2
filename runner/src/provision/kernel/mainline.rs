//! Ubuntu's builds of mainline tags. Each has a folder with its packages, and a file that lists their hashes.

use super::entry::{Kernel, Provenance};
use crate::provision::debian::{Package, is_sha256};
use crate::provision::{Provisioner, download};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::secrets;
use kmatrix_core::units::MIB;

pub fn resolve(provisioner: &Provisioner, tag: &str, refresh: bool) -> Result<Kernel> {
    let packages: Vec<Package> =
        provisioner.pinned(&("mainline", tag), refresh, || look_up(provisioner, tag))?;
    let inputs = packages.iter().map(|package| (package.name.clone(), package.sha256.clone())).collect();
    Kernel::make(provisioner, &Provenance { origin: format!("Ubuntu's build of {tag}"), inputs }, |staging| {
        packages.iter().try_for_each(|Package { url, sha256, .. }| {
            // A tag with a file missing is as good as one with no build, which a bisection steps around.
            let file = download::file(provisioner, url, sha256).map_err(|error| match error {
                Error::NotFound(why) => Error::Input(why),
                other => other,
            })?;
            super::package::unpack(provisioner, &file.path, staging).map(drop)
        })
    })
}

/// The image's package, and that of its modules.
fn look_up(provisioner: &Provisioner, tag: &str) -> Result<Vec<Package>> {
    let top = format!("{}/{tag}", provisioner.sites.mainline);
    // Older builds have all architectures in one folder.
    for folder in [format!("{top}/amd64"), top.clone()] {
        let list =
            download::small(&provisioner.context, &format!("{folder}/CHECKSUMS"), MIB).map_err(|error| {
                error.during("Ubuntu's mainline builds (KMATRIX_MAINLINE names another copy)")
            })?;
        let list = String::from_utf8_lossy(list.as_deref().unwrap_or_default());
        let packages = ["linux-image-", "linux-modules-"].map(|kind| listed(&list, kind, &folder));
        if let [Some(image), Some(modules)] = packages {
            return Ok(vec![image, modules]);
        }
    }
    Err(Error::Input(format!(
        "{} has no kernel for amd64. Some tags failed to build there, and most old stable ones have been deleted: take \
         a neighbour, such as one whose last number is a multiple of five, or build it with `git`",
        secrets::hide(&top)
    )))
}

/// The list has each file twice, with its SHA-1 and with its SHA-256.
fn listed(list: &str, kind: &str, folder: &str) -> Option<Package> {
    list.lines().find_map(|line| {
        let [sha256, name] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let is_wanted = name.starts_with(kind) && name.contains("-generic_") && name.ends_with("_amd64.deb");
        (is_wanted && is_sha256(sha256) && !name.contains('/') && !name.contains("-extra-")).then(|| {
            Package {
                name: name.into(),
                url: format!("{folder}/{name}"),
                sha256: sha256.into(),
                ..Package::default()
            }
        })
    })
}
