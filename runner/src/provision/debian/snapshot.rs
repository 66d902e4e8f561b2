//! Debian's snapshot archive, which has the packages that have left the mirrors. Its listings are not signed, so
//! they only say where to look. A package's hash comes from the signed index that Debian published with it.

use super::{Archive, Package, RELEASES};
use crate::provision::{Provisioner, download};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::secrets;
use kmatrix_core::units::MIB;
use serde::Deserialize;

const NAME: &str = "Debian's snapshot archive (KMATRIX_SNAPSHOT names another)";

#[derive(Deserialize)]
struct Listing {
    result: Vec<Item>,
}

/// Each kind of listing has some of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    name: String,
    version: String,
    binary_version: String,
    architecture: String,
    hash: String,
    /// Such as `debian-security`.
    archive_name: String,
    /// Such as `20230509T031500Z`.
    first_seen: String,
}

impl Package {
    /// Whether it is a pin of an earlier release, which took the snapshot archive's word for a file.
    pub fn is_unchecked(&self) -> bool {
        self.suite == "snapshot"
    }
}

pub struct SnapshotArchive<'a>(pub &'a Provisioner);

impl SnapshotArchive<'_> {
    /// Empty if the archive knows no such thing.
    fn list(&self, path: &str) -> Result<Vec<Item>> {
        let url = format!("{}/mr/{path}", self.0.sites.snapshot);
        let json = download::small(&self.0.context, &url, 16 * MIB).map_err(|error| error.during(NAME))?;
        let listing = json.map(|json| serde_json::from_slice::<Listing>(&json)).transpose();
        let listing = listing.or_host(format_args!("{} is not a listing of {NAME}", secrets::hide(&url)))?;
        Ok(listing.map(|listing| listing.result).unwrap_or_default())
    }

    /// Those of the source package `linux`.
    pub fn kernel_versions(&self) -> Result<Vec<String>> {
        Ok(self.list("package/linux/")?.into_iter().map(|item| item.version).collect())
    }

    /// The versions of a binary package.
    pub fn versions_of(&self, package: &str) -> Result<Vec<String>> {
        Ok(self.list(&format!("binary/{package}/"))?.into_iter().map(|item| item.binary_version).collect())
    }

    /// All that were built from one version of `linux`, for any architecture. They have no URL or hash yet.
    pub fn kernel_packages(&self, version: &str) -> Result<Vec<Package>> {
        let package = |Item { name, version, .. }| Package { name, version, ..Package::default() };
        Ok(self.list(&format!("package/linux/{version}/binpackages"))?.into_iter().map(package).collect())
    }

    /// The URL of a package's file. Nothing vouches for what is there.
    pub fn url_of(&self, package: &Package) -> Result<String> {
        Ok(format!("{}/file/{}", self.0.sites.snapshot, self.file_of(package)?))
    }

    /// The SHA-1 by which the archive names a package's file.
    fn file_of(&self, Package { name, version, .. }: &Package) -> Result<String> {
        let is_ours = |file: &Item| {
            ["amd64", "all"].contains(&file.architecture.as_str())
                && hex::decode(&file.hash).is_ok_and(|hash| hash.len() == 20)
        };
        match self.list(&format!("binary/{name}/{version}/binfiles"))?.into_iter().find(is_ours) {
            Some(file) => Ok(file.hash),
            None => Err(Error::NotFound(format!("{NAME} has no {name} {version} for amd64"))),
        }
    }

    /// Gives packages of which only the names and the versions are known their URLs and hashes, from one signed index.
    pub fn complete(&self, archive: &Archive, packages: &[Package]) -> Result<Vec<Package>> {
        let Some(first @ Package { name, version, .. }) = packages.first() else { return Ok(Vec::new()) };
        let is_wanted = |name: &str| packages.iter().any(|package| package.name == name);
        let mut refusal = None;
        for (root, suite) in self.places_of(first)? {
            let Some(signed) = archive.in_release(&root, &suite)? else { continue };
            let listed = match archive.verified(&root, &suite, &signed) {
                Ok(release) => archive.index(&root, &suite, &release, "main", &is_wanted)?,
                Err(Error::Host(why)) => {
                    refusal.get_or_insert(format!(" ({why})"));
                    continue;
                }
                Err(other) => return Err(other),
            };
            let as_listed = |wanted: &Package| {
                listed.iter().find(|it| (&it.name, &it.version) == (&wanted.name, &wanted.version)).cloned()
            };
            if let Some(all) = packages.iter().map(as_listed).collect() {
                return Ok(all);
            }
        }
        Err(Error::Input(format!(
            "{NAME} has {name} {version}, but no signed index of its day lists it{}. To use it all the same, name it \
             with a hash that you trust: `package: {}` and `sha256`",
            refusal.unwrap_or_default(),
            secrets::hide(&self.url_of(first)?)
        )))
    }

    /// The roots and suites whose index may list a package, the likeliest first. The archive keeps each day's mirror
    /// under a time, and knows when it first saw a file, but not in which suite.
    fn places_of(&self, package: &Package) -> Result<Vec<(String, String)>> {
        const STAMP: &str = "%Y%m%dT%H%M%SZ";
        let mut sightings = self.list(&format!("file/{}/info", self.file_of(package)?))?;
        sightings.sort_by_key(|it| it.archive_name != "debian-security");
        let of_each_release = |pocket: &str| RELEASES.map(|release| format!("{release}{pocket}")).to_vec();
        let mut places = Vec::new();
        // A file may reach the mirror a little before the index that lists it.
        for delay in [0, 24].map(jiff::SignedDuration::from_hours) {
            for Item { archive_name, first_seen, .. } in &sightings {
                let suites = match archive_name.as_str() {
                    "debian-security" => of_each_release("-security"),
                    "debian" if package.version.contains("~bpo") => of_each_release("-backports"),
                    "debian" => {
                        let unstable = vec!["experimental".into(), "sid".into()];
                        [of_each_release("-proposed-updates"), unstable, of_each_release("")].concat()
                    }
                    _ => continue,
                };
                let seen = jiff::civil::DateTime::strptime(STAMP, first_seen);
                let Ok(time) = seen.and_then(|seen| seen.checked_add(delay)) else { continue };
                let root =
                    format!("{}/archive/{archive_name}/{}", self.0.sites.snapshot, time.strftime(STAMP));
                places.extend(suites.into_iter().map(|suite| (root.clone(), suite)));
            }
        }
        Ok(places)
    }
}
