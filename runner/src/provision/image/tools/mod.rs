//! The tools image: Debian's packages on a squashfs, made without root and without running any of them.

mod alternatives;
mod packages;
mod squashfs;

use crate::context::Extent;
use crate::provision::Provisioner;
use crate::provision::cache::{self, Entry, EntryKind};
use crate::provision::debian::Package;
use crate::provision::parallel::side_by_side;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::recipe::{self, Release, TOOLS_RECIPE};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

const IMAGE: &str = "tools.squashfs";
/// Raise it when the same packages give another image.
const LAYOUT: u32 = 2;

pub struct Tools {
    /// The version of each package in it.
    pub versions: BTreeMap<String, String>,
    entry: Entry,
}

impl Tools {
    /// The image with the `wanted` packages and all that they depend on.
    pub fn new(
        provisioner: &Provisioner,
        release: &Release,
        wanted: &BTreeSet<String>,
        refresh: bool,
    ) -> Result<Self> {
        let pinned = |refresh: bool| {
            let resolve = || packages::with_dependencies(provisioner, release, wanted);
            provisioner.pinned(&(recipe::TOOLS, release, wanted), refresh, resolve)
        };
        let make = || match Self::of_packages(provisioner, wanted, pinned(refresh)?) {
            // The versions that were pinned have left the mirror since.
            Err(Error::NotFound(_)) => Self::of_packages(provisioner, wanted, pinned(true)?),
            result => result,
        };
        make().map_err(|error| error.during("the tools image"))
    }

    fn of_packages(
        provisioner: &Provisioner,
        wanted: &BTreeSet<String>,
        packages: Vec<Package>,
    ) -> Result<Self> {
        let hashes: Vec<&String> = packages.iter().map(|package| &package.sha256).collect();
        let key = cache::key_of(&(LAYOUT, &TOOLS_RECIPE.omit, hashes));
        let is_valid = |folder: &Path| folder.join(IMAGE).is_file() && cache::is_intact(folder);
        let entry = provisioner.entry(EntryKind::Images, &key, is_valid, |folder| {
            let names: Vec<&str> = wanted.iter().map(String::as_str).collect();
            cache::label(folder, &format!("tools: {}", names.join(", ")))?;
            write(provisioner, &packages, folder)?;
            // The first look seals it.
            is_valid(folder)
                .then_some(())
                .ok_or("it cannot be read back")
                .or_host("cannot store the tools image")
        })?;
        let versions = packages.into_iter().map(|package| (package.name, package.version)).collect();
        Ok(Self { versions, entry })
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.entry.path.join(IMAGE)).or_host("cannot open the tools image")
    }
}

fn write(provisioner: &Provisioner, packages: &[Package], folder: &Path) -> Result<()> {
    // One bar for all the packages, each of which is downloaded and then unpacked.
    let task = provisioner.context.begin("making the tools image", Extent::Steps(2 * packages.len() as u64));
    let steps = AtomicU64::new(0);
    let begin_step = |package: &Package| task.advance(steps.fetch_add(1, Ordering::Relaxed), &package.name);
    let quiet = provisioner.with_context(provisioner.context.without_tasks());

    // The downloads are let go and found again below, since holding them all could take too many open files.
    side_by_side(&quiet, packages, |quiet, package| {
        begin_step(package);
        package.download(quiet).map(drop)
    })?;
    let mut image = squashfs::Squashfs::new(folder)?;
    for package in packages {
        begin_step(package);
        image.add_package(&quiet.context, &package.download(&quiet)?.path)?;
    }
    image.write(&folder.join(IMAGE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::test_archives::deb;
    use crate::provision::test_server::{response, serve_together};

    #[test]
    fn packages_are_downloaded_side_by_side_and_all_go_into_the_image() {
        let deb_of = |name: &str| deb(&format!("bin/{name}"), name.as_bytes());
        let server = serve_together(2, move |path| response(200, &deb_of(&path[1..])));
        let package = |name: &str| Package {
            url: format!("{server}/{name}"),
            sha256: cache::sha256(&deb_of(name)),
            ..Package::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let packages = vec![package("fio"), package("sh")];
        let tools =
            Tools::of_packages(&Provisioner::for_test(folder.path()), &BTreeSet::new(), packages).unwrap();

        let image =
            backhand::FilesystemReader::from_reader(std::io::BufReader::new(tools.open().unwrap())).unwrap();
        let paths: Vec<_> = image.files().map(|file| file.fullpath.to_str().unwrap()).collect();
        assert_eq!(paths, ["/", "/usr", "/usr/bin", "/usr/bin/fio", "/usr/bin/sh"]);
    }

    #[test]
    fn damaged_image_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let image = || {
            let tools =
                Tools::of_packages(&Provisioner::for_test(folder.path()), &BTreeSet::new(), Vec::new());
            tools.unwrap().entry.path.join(IMAGE)
        };
        std::fs::write(image(), "damaged").unwrap();
        assert!(std::fs::read(image()).unwrap().starts_with(b"hsqs"));
    }
}
