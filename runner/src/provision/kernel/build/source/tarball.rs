//! Source from a tarball, such as Debian's.

use super::FetchedTree;
use super::fast_import::{BRANCH, FastImport};
use crate::context::{Context, Extent};
use crate::provision::Provisioner;
use crate::provision::archive::{self, Body};
use crate::provision::cache::{self, EntryKind};
use crate::provision::debian::{Archive, Package, SnapshotArchive};
use crate::provision::kernel::build::git::{Git, HashFormat};
use crate::provision::kernel::{debian, hash_of, obtain};
use kmatrix_core::error::{Blame, Error, Result, blame_file};
use kmatrix_core::matrix::Location;
use std::fs::File;
use std::path::Path;

/// Holds the hash of the source's top folder, and is written last.
const TREE: &str = "tree";

pub struct Tarball {
    pub sha256: String,
    pub origin: String,
    location: Location,
    /// Set where `location` is a Debian package that holds the tarball.
    package: Option<Package>,
}

impl Tarball {
    pub fn at(provisioner: &Provisioner, location: &Location) -> Result<Self> {
        let sha256 = hash_of(provisioner, location)?;
        Ok(Self { sha256, origin: location.to_string(), location: location.clone(), package: None })
    }

    pub fn of_debian(
        provisioner: &Provisioner,
        version: &str,
        suite: Option<&str>,
        refresh: bool,
    ) -> Result<Self> {
        let name = format!("linux-source-{}", debian::series(version));
        let look_up = || {
            let suites = suite.map_or_else(|| debian::suites_of(version).to_vec(), |suite| vec![suite]);
            for suite in &suites {
                let builds = Archive::new(provisioner)
                    .packages(suite, "main", &|package| package == name)?
                    .into_iter();
                let matching =
                    builds.filter(|package| debian::starts_with_version(&package.version, version));
                if let Some(newest) =
                    matching.max_by(|a, b| deb_version::compare_versions(&a.version, &b.version))
                {
                    return Ok(newest);
                }
            }
            Err(Error::Input(format!("Debian has no source of {version} in {}", suites.join(", "))))
        };
        let in_snapshot = || {
            let snapshot = SnapshotArchive(provisioner);
            let newest = debian::newest_first(snapshot.versions_of(&name)?, version).into_iter().next();
            let wanted = Vec::from_iter(newest.map(|version| Package {
                name: name.clone(),
                version,
                ..Package::default()
            }));
            Ok(snapshot.complete(&Archive::new(provisioner), &wanted)?.pop())
        };
        let anywhere = || debian::or_from_snapshot(look_up(), suite.is_some(), in_snapshot);
        let pinned = |refresh| provisioner.pinned(&(&name, version, suite), refresh, anywhere);
        let mut package = pinned(refresh)?;
        if package.is_unchecked() {
            package = pinned(true)?;
        }
        let Package { version, url, sha256, .. } = package.clone();
        let location = Location::Url { url, sha256: sha256.clone() };
        Ok(Self { sha256, origin: format!("Debian's {name} {version}"), location, package: Some(package) })
    }

    pub fn import(&self, provisioner: &Provisioner) -> Result<FetchedTree> {
        let entry = provisioner.entry(
            EntryKind::Sources,
            &self.sha256,
            |folder| folder.join(TREE).is_file(),
            |folder| {
                let file = match &self.package {
                    Some(package) => package.download(provisioner)?,
                    None => obtain(provisioner, &self.location)?,
                };
                let _task = provisioner.context.begin(format!("unpacking {}", self.origin), Extent::Unknown);
                let git = Git::create(&provisioner.context, &folder.join("git"), &[], HashFormat::Sha1)?;
                self.commit(&provisioner.context, &git, &file.path)?;
                cache::label(folder, &self.origin)?;
                std::fs::write(folder.join(TREE), top_folder(&git, &self.origin)?)
                    .or_host("cannot write to the cache")
            },
        )?;
        let tree = std::fs::read_to_string(entry.path.join(TREE)).or_host("cannot read the cache")?;
        Ok(FetchedTree { objects: vec![entry.path.join("git/objects")], tree, _entry: Some(entry) })
    }

    /// Makes the tarball in `file` a commit of `git`'s.
    fn commit(&self, context: &Context, git: &Git, file: &Path) -> Result<()> {
        let mut import = FastImport::start(context, git)?;
        let read = if self.package.is_some() {
            archive::walk_package(context, file, |member| match member.body {
                Body::File(body)
                    if member.path.starts_with("usr/src/linux-source-") && member.path.contains(".tar") =>
                {
                    import.commit(body)
                }
                _ => Ok(()),
            })
        } else {
            let read = File::open(file).and_then(|file| import.commit(file));
            read.map_err(|error| {
                blame_file(format_args!("cannot unpack {} as a tarball", self.origin), &error)
            })
        };
        context.check()?;
        // Whichever side gave up first knows the reason.
        if !import.has_stopped_reading() {
            read?;
        }
        import.finish(&self.origin)
    }
}

/// The tree that has the kernel's Makefile: the tarball's own top, or a folder just below it.
fn top_folder(git: &Git, origin: &str) -> Result<String> {
    let below = git.run(["ls-tree", "-d", BRANCH])?;
    let below = below.lines().filter_map(|line| line.split_whitespace().nth(2)).map(str::to_owned);
    for tree in git.resolve(&format!("{BRANCH}^{{tree}}"))?.into_iter().chain(below) {
        if git.resolve(&format!("{tree}:Kconfig"))?.is_some() {
            return Ok(tree);
        }
    }
    Err(Error::Input(format!("{origin} holds no kernel source: there is no Kconfig at its top")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::test_archives::tarball;

    /// The names at the top of the source that `tarball` gives.
    fn imported(tarball: &[u8]) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        let (provisioner, path) = (Provisioner::for_test(folder.path()), folder.path().join("linux.tar"));
        std::fs::write(&path, tarball).unwrap();
        let source =
            Tarball::at(&provisioner, &Location::Path { path, sha256: None })?.import(&provisioner)?;
        let git = Git::create(
            &provisioner.context,
            &folder.path().join("reader"),
            &source.objects,
            HashFormat::Sha1,
        )?;
        git.run(["ls-tree", "--name-only", &source.tree])
    }

    #[test]
    fn source_is_the_folder_that_has_the_kconfig() {
        assert_eq!(imported(&tarball("linux-6.1/Kconfig", b"")).unwrap(), "Kconfig");
        assert!(matches!(imported(&tarball("linux-6.1/README", b"")), Err(Error::Input(_))));
    }

    #[test]
    fn cut_tarball_is_blamed_on_the_file_and_not_on_git() {
        let error = imported(&tarball("Kconfig", &[b'#'; 4096])[..2048]).unwrap_err();
        assert!(matches!(&error, Error::Input(why) if why.contains("cut short")), "{error}");
    }
}
