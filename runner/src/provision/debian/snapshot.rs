//! Debian's snapshot archive, which has the packages that have left the mirrors. It lists them as JSON, names each
//! file by its SHA-1, and signs neither.

use super::Package;
use crate::provision::{Provisioner, download};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::without_password;
use kmatrix_core::units::MIB;
use serde::Deserialize;

/// What a package has as its suite.
const SUITE: &str = "snapshot";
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
}

pub struct Snapshot<'a>(pub &'a Provisioner);

impl Snapshot<'_> {
    /// Empty if the archive knows no such thing.
    fn list(&self, path: &str) -> Result<Vec<Item>> {
        let url = format!("{}/mr/{path}", self.0.sites.snapshot);
        let json = download::small(&self.0.context, &url, 16 * MIB).map_err(|error| error.during(NAME))?;
        let listing = json.map(|json| serde_json::from_slice::<Listing>(&json)).transpose();
        let listing =
            listing.or_host(format_args!("{} is not a listing of {NAME}", without_password(&url)))?;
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

    /// The URL of a package's file, which ends with its SHA-1.
    pub fn url_of(&self, Package { name, version, .. }: &Package) -> Result<String> {
        let is_ours = |file: &Item| {
            ["amd64", "all"].contains(&file.architecture.as_str())
                && hex::decode(&file.hash).is_ok_and(|hash| hash.len() == 20)
        };
        match self.list(&format!("binary/{name}/{version}/binfiles"))?.into_iter().find(is_ours) {
            Some(file) => Ok(format!("{}/file/{}", self.0.sites.snapshot, file.hash)),
            None => Err(Error::NotFound(format!("{NAME} has no {name} {version} for amd64"))),
        }
    }

    /// Downloads a package of which only the name and the version are known, and fills in the rest.
    pub fn complete(&self, package: Package) -> Result<Package> {
        let url = self.url_of(&package)?;
        let _task =
            self.0.context.begin(format!("downloading {}", package.name), crate::context::Extent::Unknown);
        let sha256 = download::by_sha1(self.0, &url, url.rsplit('/').next().unwrap_or_default())?;
        Ok(Package { suite: SUITE.into(), url, sha256, ..package })
    }
}
