//! Debian's archive: finding a mirror, checking its signature, and reading its package index.

mod index;
mod mirror;
mod snapshot;
mod trust;

#[cfg(any(test, fuzzing))]
pub use index::packages;
pub use index::{Package, is_sha256, paragraphs};
pub use mirror::Mirrors;
pub use snapshot::SnapshotArchive;

use crate::provision::Provisioner;
use crate::provision::{archive, download};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::secrets;
use kmatrix_core::units::MIB;
use std::io::Read;

/// Oldest first.
const RELEASES: [&str; 4] = ["bullseye", "bookworm", "trixie", "forky"];
const INDEX: &str = "binary-amd64/Packages.xz";

pub struct Archive<'a> {
    provisioner: &'a Provisioner,
    mirrors: Mirrors,
    keyring: Option<std::path::PathBuf>,
}

impl<'a> Archive<'a> {
    pub fn new(provisioner: &'a Provisioner) -> Self {
        Self {
            provisioner,
            mirrors: Mirrors::of_this_host(),
            keyring: std::env::var_os("KMATRIX_KEYRING").map(Into::into),
        }
    }

    #[cfg(test)]
    pub fn trusting(provisioner: &'a Provisioner, signer: &tests::Signer) -> Self {
        Self { provisioner, mirrors: Mirrors::default(), keyring: Some(signer.keyring()) }
    }

    /// The `wanted` packages of a suite and, for a release's own name, of its security suite.
    pub fn packages(
        &self,
        suite: &str,
        component: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Package>> {
        let mut packages = self.suite(suite, component, wanted)?.ok_or_else(|| {
            Error::NotFound(format!(
                "the mirror has no suite `{suite}`, and Debian's archive of old releases gave none; check the name, or \
                 point KMATRIX_MIRROR or KMATRIX_ARCHIVE at one that has it"
            ))
        })?;
        if RELEASES.contains(&suite) {
            match self.suite(&format!("{suite}-security"), component, wanted)? {
                Some(updates) => packages.extend(updates),
                None => self.provisioner.context.warn(format!(
                    "the mirror has no {suite}-security, so newer builds may exist; KMATRIX_SECURITY_MIRROR names one"
                )),
            }
        }
        Ok(packages)
    }

    /// From the first mirror that has the suite with a good signature, or from the archive of old releases if all say
    /// that they lack it.
    fn suite(
        &self,
        suite: &str,
        component: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Vec<Package>>> {
        let (context, roots, mut first_failure) =
            (&self.provisioner.context, self.mirrors.for_suite(suite), None);
        let packages = |root: &str, release: &str| {
            self.warn_if_expired(suite, release);
            self.index(root, suite, release, component, wanted).map(Some)
        };
        for (index, root) in roots.iter().enumerate() {
            let release = match self.in_release(root, suite) {
                // The last may be the built-in one, out of the reach of a host whose own mirror has answered.
                Err(Error::Host(_)) if index > 0 && index + 1 == roots.len() => continue,
                signed => signed
                    .and_then(|signed| signed.map(|signed| self.verified(root, suite, &signed)).transpose()),
            };
            match release {
                Ok(Some(release)) => return packages(root, &release),
                Ok(None) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        if let Some(failure) = first_failure {
            return Err(failure.during("Debian's mirror (KMATRIX_MIRROR names another)"));
        }
        let pocket = if suite.ends_with("-security") { "-security" } else { "" };
        let root = format!("{}{pocket}", self.provisioner.sites.old_releases);
        match self.in_release(&root, suite) {
            Ok(Some(signed)) => packages(&root, &self.verified(&root, suite, &signed)?),
            Ok(None) => Ok(None),
            Err(Error::Interrupted) => Err(Error::Interrupted),
            Err(failure) => {
                context.note(format!("Debian's archive of old releases: {failure}"));
                Ok(None)
            }
        }
    }

    fn in_release(&self, root: &str, suite: &str) -> Result<Option<Vec<u8>>> {
        let context = &self.provisioner.context;
        context.note(format!("reading the index of Debian {suite}"));
        download::small(context, &format!("{root}/dists/{suite}/InRelease"), 8 * MIB)
    }

    fn verified(&self, root: &str, suite: &str, signed: &[u8]) -> Result<String> {
        let name = format!("{}/dists/{suite}/InRelease", secrets::hide(root));
        let release = trust::verify(&self.provisioner.context, signed, self.keyring.as_deref(), || {
            self.debian_keyring()
        })
        .map_err(|error| error.during(&name))?;
        let fields = paragraphs(&release).next().unwrap_or_default();
        if ![fields.get("Codename"), fields.get("Suite")].contains(&Some(suite)) {
            return Err(Error::Host(format!("{name} is signed, but is that of another suite")));
        }
        Ok(release)
    }

    fn warn_if_expired(&self, suite: &str, release: &str) {
        let fields = paragraphs(release).next().unwrap_or_default();
        let expiry = fields.get("Valid-Until").map(|date| date.replace("UTC", "+0000"));
        let expiry = expiry.and_then(|date| jiff::fmt::rfc2822::parse(&date).ok());
        if let Some(expiry) = expiry.filter(|expiry| expiry.timestamp() < jiff::Timestamp::now()) {
            let warning =
                format!("the mirror's index of {suite} expired on {}; newer builds may exist", expiry.date());
            self.provisioner.context.warn(warning);
        }
    }

    fn index(
        &self,
        root: &str,
        suite: &str,
        release: &str,
        component: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Package>> {
        let fields = paragraphs(release).next().unwrap_or_default();
        let name = format!("{component}/{INDEX}");
        let listed =
            fields.get("SHA256").unwrap_or_default().lines().find(|line| line.ends_with(&format!(" {name}")));
        let sha256 =
            listed.and_then(|line| line.split_whitespace().next()).filter(|hash| index::is_sha256(hash));
        let sha256 =
            sha256.ok_or_else(|| Error::Host(format!("the index of {suite} does not list {name}")))?;
        // By hash, a mirror that is being updated cannot hand out an index newer than its signature.
        let by_hash = format!("{root}/dists/{suite}/{component}/binary-amd64/by-hash/SHA256/{sha256}");
        let file = match download::file(self.provisioner, &by_hash, sha256) {
            Err(Error::Host(_) | Error::NotFound(_)) => {
                download::file(self.provisioner, &format!("{root}/dists/{suite}/{name}"), sha256)
            }
            file => file,
        }?;
        let unpacked = std::fs::File::open(&file.path).and_then(|file| archive::decompress(file, 512 * MIB));
        let packages =
            unpacked.and_then(|text| index::packages(std::io::BufReader::new(text), root, suite, wanted));
        packages.map_err(|error| Error::Host(format!("cannot read the index of {suite}: {error}")))
    }

    /// Debian's keys, from the mirror itself. They come unchecked: `trust` accepts only those it knows.
    fn debian_keyring(&self) -> Result<Vec<u8>> {
        const SUITE: &str = "trixie";
        let missing = || {
            Error::Host("the mirror has no debian-archive-keyring; install it, or set KMATRIX_KEYRING".into())
        };
        let mut answers =
            self.mirrors.for_suite(SUITE).iter().map(|root| (root, self.in_release(root, SUITE)));
        let found = answers.find_map(|(root, answer)| Some((root, answer.ok()??)));
        self.provisioner.context.check()?;
        let (root, signed) = found.ok_or_else(missing)?;
        let signed = String::from_utf8_lossy(&signed);
        let release = signed.split_once("\n\n").map_or("", |(_armour, release)| release);
        let package =
            self.index(root, SUITE, release, "main", &|name| name == "debian-archive-keyring")?.pop();
        let file = package.ok_or_else(missing)?.download(self.provisioner)?;
        let mut keys = Vec::new();
        archive::walk_package(&self.provisioner.context, &file.path, |member| match member.body {
            archive::Body::File(body)
                if member.path.starts_with("usr/share/keyrings/debian-archive-keyring.") =>
            {
                body.take(8 * MIB).read_to_end(&mut keys).map(drop)
            }
            _ => Ok(()),
        })?;
        Ok(keys)
    }
}

#[cfg(test)]
pub(super) mod tests;
