//! Debian's kernels: from a series or a version to the packages that hold it.

use super::entry::{Kernel, Provenance};
use crate::provision::Provisioner;
use crate::provision::cache::EntryKind;
use crate::provision::debian::{Archive, Package, SnapshotArchive, is_sha256};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::DebianKernel;
use kmatrix_core::record::KernelIdentity;
use serde::Serialize;
use std::cell::LazyCell;

/// The series of each stable release, and the suites that have it.
pub const STABLE_SERIES: [(&str, &[&str]); 3] = [
    ("5.10", &["bullseye"]),
    ("6.1", &["bookworm", "bullseye"]),
    ("6.12", &["trixie", "bookworm", "bookworm-backports"]),
];
pub const SUITES_OF_OTHER_SERIES: &[&str] = &["forky", "trixie-backports", "sid"];

pub fn suites_of(version: &str) -> &'static [&'static str] {
    let stable = STABLE_SERIES.iter().find(|(stable, _)| *stable == series(version));
    stable.map_or(SUITES_OF_OTHER_SERIES, |(_, suites)| suites)
}

pub fn series(version: &str) -> String {
    version.split(['.', '-', '+', '~']).take(2).collect::<Vec<_>>().join(".")
}

/// What a pin's key is made from. A type of its own keeps users' pins valid when the matrix's type changes.
#[derive(Serialize)]
struct PinName<'a> {
    version: &'a str,
    suite: Option<&'a str>,
    flavour: &'a str,
}

impl<'a> PinName<'a> {
    fn of(wanted: &'a DebianKernel) -> Self {
        Self { version: &wanted.version, suite: wanted.suite.as_deref(), flavour: &wanted.flavour }
    }
}

pub fn resolve(provisioner: &Provisioner, wanted: &DebianKernel, refresh: bool) -> Result<Kernel> {
    let packages = pinned_packages(provisioner, wanted, refresh)?;
    unpack(provisioner, &provenance_of(&packages), &packages)
}

pub fn pinned_packages(
    provisioner: &Provisioner,
    wanted: &DebianKernel,
    refresh: bool,
) -> Result<Vec<Package>> {
    let anywhere = || {
        let in_snapshot = || in_snapshot(provisioner, &Archive::new(provisioner), wanted);
        or_from_snapshot(look_up(provisioner, wanted), wanted.suite.is_some(), in_snapshot)
    };
    let pinned = |refresh| provisioner.pinned(&PinName::of(wanted), refresh, anywhere);
    let packages = pinned(refresh)?;
    if packages.iter().any(Package::is_unchecked) { pinned(true) } else { Ok(packages) }
}

fn provenance_of(packages: &[Package]) -> Provenance {
    let origin =
        packages.first().map(|first| format!("Debian {} {}", first.suite, first.version)).unwrap_or_default();
    let inputs = packages.iter().map(|p| (format!("{}_{}", p.name, p.version), p.sha256.clone())).collect();
    Provenance { origin, inputs }
}

/// The build on the mirror that gives this key. A key follows from the hashes in the index.
pub fn with_key(provisioner: &Provisioner, wanted: &DebianKernel, key: &str) -> Result<Option<Kernel>> {
    let archive = Archive::new(provisioner);
    for suite in
        wanted.suite.as_deref().map_or_else(|| suites_of(&wanted.version).to_vec(), |suite| vec![suite])
    {
        let all = archive.packages(suite, "main", &|name| release_in(name, &wanted.flavour).is_some())?;
        let mut builds = all
            .iter()
            .filter_map(|it| select(&all, &DebianKernel { version: it.version.clone(), ..wanted.clone() }));
        if let Some(packages) = builds.find(|packages| provenance_of(packages).key(provisioner) == key) {
            return unpack(provisioner, &provenance_of(&packages), &packages).map(Some);
        }
    }
    Ok(None)
}

/// The very build that a run recorded, whatever its series has moved on to. The run's hashes vouch for the files.
pub fn as_recorded(
    provisioner: &Provisioner,
    wanted: &DebianKernel,
    identity: &KernelIdentity,
) -> Result<Kernel> {
    let recorded = |(file, sha256): (&String, &String)| {
        let (name, version) = file.split_once('_').filter(|_| is_sha256(sha256))?;
        Some(Package {
            name: name.into(),
            version: version.into(),
            sha256: sha256.clone(),
            ..Package::default()
        })
    };
    let mut packages = Vec::from_iter(identity.inputs.iter().filter_map(recorded));
    let version = packages.first().map_or(&wanted.version, |first| &first.version).clone();
    let on_mirror = LazyCell::new(|| {
        look_up(provisioner, &DebianKernel { version, ..wanted.clone() }).unwrap_or_default()
    });
    let mut downloaded = Vec::new();
    for package in &mut packages {
        if let Some(entry) = provisioner.find_entry(EntryKind::Downloads, &package.sha256, |_| true)? {
            downloaded.push(entry);
        } else if let Some(listed) = on_mirror.iter().find(|it| it.sha256 == package.sha256) {
            package.url.clone_from(&listed.url);
        } else {
            package.url = SnapshotArchive(provisioner).url_of(package).map_err(|error| match error {
                Error::NotFound(why) => {
                    Error::Input(format!("it has left the mirror, and {why}; start a new run"))
                }
                other => other,
            })?;
        }
    }
    let provenance = Provenance { origin: identity.origin.clone(), inputs: identity.inputs.clone() };
    let has_all_modules = provenance.key(provisioner) != identity.key;
    unpack(&Provisioner { keeps_all_modules: has_all_modules, ..provisioner.clone() }, &provenance, &packages)
}

fn unpack(provisioner: &Provisioner, provenance: &Provenance, packages: &[Package]) -> Result<Kernel> {
    Kernel::make(provisioner, provenance, |staging| {
        packages.iter().try_for_each(|package| {
            let file = package
                .download(provisioner)
                .map_err(|error| error.during("old builds leave the mirror, and --refresh looks again"))?;
            super::package::unpack(provisioner, &file.path, staging).map(drop)
        })
    })
}

/// What the mirror does not have may be in the snapshot archive, which has no suites. A mirror that fails, or whose
/// signature does, is not passed over.
pub fn or_from_snapshot<T>(
    on_mirror: Result<T>,
    has_suite: bool,
    in_snapshot: impl FnOnce() -> Result<Option<T>>,
) -> Result<T> {
    let (why, lack): (String, fn(String) -> Error) = match on_mirror {
        Err(Error::Input(why)) if !has_suite => (why, Error::Input),
        Err(Error::NotFound(why)) if !has_suite => (why, Error::NotFound),
        other => return other,
    };
    match in_snapshot() {
        Ok(found) => found.ok_or_else(|| lack(format!("{why}. Its snapshot archive has none either"))),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        // The archive may answer tomorrow, so a bisection must not take the kernel for one that cannot be had.
        Err(Error::Host(failure)) => Err(Error::Host(format!("{why}. {failure}"))),
        Err(failure) => Err(lack(format!("{why}. {failure}"))),
    }
}

/// Those that are `wanted` or go on from it, the newest first.
pub fn newest_first(mut versions: Vec<String>, wanted: &str) -> Vec<String> {
    versions.retain(|version| starts_with_version(version, wanted));
    versions.sort_by(|a, b| deb_version::compare_versions(b, a));
    versions
}

pub(super) fn in_snapshot(
    provisioner: &Provisioner,
    archive: &Archive,
    wanted: &DebianKernel,
) -> Result<Option<Vec<Package>>> {
    /// An upload may have failed to build for amd64.
    const MOST_UPLOADS: usize = 5;
    let snapshot = SnapshotArchive(provisioner);
    let mut versions = newest_first(snapshot.kernel_versions()?, &wanted.version);
    if versions.is_empty() {
        // It may be a release as `uname -r` gives it, such as 6.1.0-9-amd64.
        let abi = wanted.version.trim_end_matches(&format!("-{}", wanted.flavour));
        let release = format!("{abi}-{}", wanted.flavour);
        let names = [format!("linux-image-{release}-unsigned"), format!("linux-binary-unsigned-{release}")];
        let of_image = names.iter().map(|name| snapshot.versions_of(name)).collect::<Result<Vec<_>>>()?;
        versions = newest_first(of_image.concat(), &series(abi));
    }
    for version in versions.iter().take(MOST_UPLOADS) {
        if let Some(chosen) = select(&snapshot.kernel_packages(version)?, wanted) {
            return snapshot.complete(archive, &chosen).map(Some);
        }
    }
    Ok(None)
}

fn look_up(provisioner: &Provisioner, wanted: &DebianKernel) -> Result<Vec<Package>> {
    let archive = Archive::new(provisioner);
    let suites =
        wanted.suite.as_deref().map_or_else(|| suites_of(&wanted.version).to_vec(), |suite| vec![suite]);
    let mut others = Vec::new();
    for suite in &suites {
        let packages =
            archive.packages(suite, "main", &|name| release_in(name, &wanted.flavour).is_some())?;
        if let Some(chosen) = select(&packages, wanted) {
            return Ok(chosen);
        }
        others.extend(whole_versions(&packages, wanted));
    }
    others.sort_by(|a, b| deb_version::compare_versions(b, a));
    others.dedup();
    if others.iter().any(|version| series(version) == series(&wanted.version)) {
        others.retain(|version| series(version) == series(&wanted.version));
    }
    others.truncate(12);
    Err(Error::Input(format!(
        "Debian has no {} kernel {} in {}; it has: {}",
        wanted.flavour,
        wanted.version,
        suites.join(", "),
        if others.is_empty() { "none of that flavour".to_owned() } else { others.join(", ") }
    )))
}

/// The backports keep an old build's image, and drop its modules.
fn whole_versions(packages: &[Package], wanted: &DebianKernel) -> Vec<String> {
    let is_whole = |version: &String| {
        select(packages, &DebianKernel { version: version.clone(), ..wanted.clone() }).is_some()
    };
    packages.iter().map(|package| package.version.clone()).filter(is_whole).collect()
}

/// The kernel release that a package holds a part of, if it is of this flavour.
pub fn release_in<'a>(package: &'a str, flavour: &str) -> Option<&'a str> {
    let kinds = ["linux-image-", "linux-binary-unsigned-", "linux-binary-", "linux-modules-", "linux-base-"];
    let release = kinds.iter().find_map(|kind| package.strip_prefix(kind))?.trim_end_matches("-unsigned");
    let abi = release.strip_suffix(flavour)?.strip_suffix('-')?;
    // `6.1.0-50-cloud` is another flavour's.
    let is_number = |part: &str| part.starts_with(|c: char| c.is_ascii_digit()) || part.starts_with("rc");
    abi.split('-').all(|part| is_number(part) || part == "trunk").then_some(release)
}

/// A name with a bare series, such as `linux-image-6.12-amd64`, is a real kernel's only in Debian's experimental suite.
fn is_metapackage(release: &str, version: &str, flavour: &str) -> bool {
    release == format!("{}-{flavour}", series(release)) && !version.contains("~exp")
}

/// Whether `text` is `wanted`, or goes on from it at a boundary: 6.1 is not the start of 6.12.
pub fn starts_with_version(text: &str, wanted: &str) -> bool {
    text.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '+', '~']))
}

/// The newest build that matches: one package, or an image, its modules and the base package that has its config.
fn select(packages: &[Package], wanted: &DebianKernel) -> Option<Vec<Package>> {
    let mut builds: Vec<(&str, &str)> = packages
        .iter()
        .filter_map(|package| Some((release_in(&package.name, &wanted.flavour)?, package.version.as_str())))
        .filter(|(release, version)| !is_metapackage(release, version, &wanted.flavour))
        .filter(|(release, version)| {
            [release, version].iter().any(|text| starts_with_version(text, &wanted.version))
        })
        .collect();
    builds.sort_by(|(_, a), (_, b)| deb_version::compare_versions(b, a));
    builds.into_iter().find_map(|(release, version)| {
        let named = |name: String| {
            packages.iter().find(|package| package.name == name && package.version == version).cloned()
        };
        let binary = named(format!("linux-binary-unsigned-{release}"))
            .or_else(|| named(format!("linux-binary-{release}")));
        match (binary, named(format!("linux-modules-{release}"))) {
            (Some(binary), Some(modules)) => {
                Some([binary, modules].into_iter().chain(named(format!("linux-base-{release}"))).collect())
            }
            // In the split layout, linux-image is an empty package that depends on the two.
            (Some(_), None) | (None, Some(_)) => None,
            (None, None) => named(format!("linux-image-{release}-unsigned"))
                .or_else(|| named(format!("linux-image-{release}")))
                .map(|p| vec![p]),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(version: &str, flavour: &str) -> Vec<String> {
        let packages = [
            ("linux-image-6.1.0-9-amd64", "6.1.27-1"),
            ("linux-image-6.1.0-50-amd64", "6.1.176-1"),
            ("linux-image-6.1.0-50-amd64-unsigned", "6.1.176-1"),
            ("linux-image-6.1.0-51-cloud-amd64", "6.1.177-1"),
            ("linux-image-6.1.0-52-amd64-dbg", "6.1.178-1"),
            ("linux-image-6.12-amd64", "6.12.200-1"),
            ("linux-image-6.12.9+deb13-amd64", "6.12.9-1"),
            ("linux-image-5.13.0-trunk-amd64-unsigned", "5.13.9-1~exp2"),
            ("linux-image-6.15-rc7-amd64", "6.15~rc7-1~exp1"),
            ("linux-image-6.15-amd64", "6.15.6-1~exp1"),
            ("linux-image-7.2.1+deb14-amd64", "7.2.1-1"),
            ("linux-binary-7.2.1+deb14-amd64", "7.2.1-1"),
            ("linux-modules-7.2.1+deb14-amd64", "7.2.1-1"),
            ("linux-base-7.2.1+deb14-amd64", "7.2.1-1"),
            ("linux-base-amd64", "7.2.2-1"),
            ("linux-base-7.2.2+deb14-amd64", "7.2.2-1"),
            ("linux-image-7.2.2+deb14-amd64", "7.2.2-1"),
            ("linux-binary-7.2.2+deb14-amd64", "7.2.2-1"),
        ]
        .map(|(name, version)| Package {
            name: name.into(),
            version: version.into(),
            ..Package::default()
        });
        let wanted = DebianKernel { version: version.into(), suite: None, flavour: flavour.into() };
        select(&packages, &wanted).unwrap_or_default().into_iter().map(|package| package.name).collect()
    }

    #[test]
    fn series_gives_its_newest_build_of_the_flavour() {
        assert_eq!(chosen("6.1", "amd64"), ["linux-image-6.1.0-50-amd64-unsigned"]);
        assert_eq!(chosen("6.1", "cloud-amd64"), ["linux-image-6.1.0-51-cloud-amd64"]);
        assert_eq!(chosen("6.12", "amd64"), ["linux-image-6.12.9+deb13-amd64"]);
    }

    #[test]
    fn kernels_of_the_experimental_suite_are_found_under_its_own_kinds_of_name() {
        assert_eq!(chosen("6.15", "amd64"), ["linux-image-6.15-amd64"]);
        assert_eq!(chosen("5.13", "amd64"), ["linux-image-5.13.0-trunk-amd64-unsigned"]);
    }

    #[test]
    fn exact_version_is_found_by_package_version_or_release() {
        for version in ["6.1.27", "6.1.27-1", "6.1.0-9", "6.1.0-9-amd64"] {
            assert_eq!(chosen(version, "amd64"), ["linux-image-6.1.0-9-amd64"], "{version}");
        }
        assert!(chosen("6.1.2", "amd64").is_empty());
    }

    #[test]
    fn pin_keeps_the_name_that_caches_have_it_under() {
        let wanted = DebianKernel { version: "6.1".into(), suite: None, flavour: "amd64".into() };
        let name = serde_json::to_string(&PinName::of(&wanted)).unwrap();
        assert_eq!(name, r#"{"version":"6.1","suite":null,"flavour":"amd64"}"#);
    }

    #[test]
    fn version_that_lacks_its_modules_is_not_offered() {
        let packages = [("linux-binary-7.1.3-amd64", "7.1.3-1"), ("linux-image-6.18.5-amd64", "6.18.5-1")]
            .map(|(name, version)| Package {
                name: name.into(),
                version: version.into(),
                ..Package::default()
            });
        let wanted = DebianKernel { version: "7.1".into(), suite: None, flavour: "amd64".into() };
        assert_eq!(whole_versions(&packages, &wanted), ["6.18.5-1"]);
    }

    #[test]
    fn split_layout_needs_both_halves_and_takes_the_package_with_the_config() {
        assert_eq!(
            chosen("7.2", "amd64"),
            [
                "linux-binary-7.2.1+deb14-amd64",
                "linux-modules-7.2.1+deb14-amd64",
                "linux-base-7.2.1+deb14-amd64"
            ]
        );
    }
}
