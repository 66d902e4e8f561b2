//! Debian's control file format, and the package index written in it.

use super::Mirrors;
use crate::provision::Provisioner;
use crate::provision::download::{self, HashedFile};
use crate::provision::sites::Sites;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::secrets::{hide, is_left_out};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::io::{self, BufRead};

/// Pins are stored in this form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub suite: String,
    #[serde(serialize_with = "without_login", deserialize_with = "with_login")]
    pub url: String,
    pub sha256: String,
    /// `Pre-Depends` and `Depends`, as the index has them.
    #[serde(skip)]
    pub depends: String,
}

fn without_login<S: Serializer>(url: &str, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&hide(url))
}

/// A pin has no credentials, since others may read the cache. It gets those that this host has for its mirror now.
fn with_login<'a, D: Deserializer<'a>>(from: D) -> Result<String, D::Error> {
    let url = String::deserialize(from)?;
    if !is_left_out(&url) {
        return Ok(url);
    }
    let (Mirrors { main, security }, sites) = (Mirrors::of_this_host(), Sites::of_this_host());
    let mut roots =
        main.into_iter().chain(security).chain([sites.snapshot, sites.old_releases, sites.mainline]);
    Ok(roots.find_map(|root| Some(format!("{root}{}", url.strip_prefix(&hide(&root))?))).unwrap_or(url))
}

impl Package {
    /// Old builds leave the mirror. The snapshot archive's copy is held to the same hash.
    pub fn download(&self, provisioner: &Provisioner) -> Result<HashedFile> {
        let from = |url: &str| download::file(provisioner, url, &self.sha256);
        match from(&self.url) {
            Err(Error::NotFound(gone)) => super::SnapshotArchive(provisioner)
                .url_of(self)
                .and_then(|url| from(&url))
                .map_err(|error| match error {
                    Error::Interrupted => error,
                    other => Error::NotFound(format!("{gone}; {other}")),
                }),
            file => file,
        }
    }
}

#[derive(Default)]
pub struct Paragraph(Vec<(String, String)>);

impl Paragraph {
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value.trim())
    }
}

pub fn paragraphs(text: &str) -> impl Iterator<Item = Paragraph> {
    let mut all = vec![Paragraph::default()];
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some(Paragraph(fields)) = all.last_mut() else { break };
        if line.trim().is_empty() {
            all.push(Paragraph::default());
        } else if let Some((_, value)) = fields.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
            value.extend(["\n", line]);
        } else if let Some((name, value)) = line.split_once(':') {
            fields.push((name.to_owned(), value.to_owned()));
        }
    }
    all.into_iter().filter(|paragraph| !paragraph.0.is_empty())
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Streams through an index of some 50 MB, keeping only the packages whose names are `wanted`.
pub fn packages(
    mut index: impl BufRead,
    root: &str,
    suite: &str,
    wanted: &dyn Fn(&str) -> bool,
) -> io::Result<Vec<Package>> {
    let package = |fields: Paragraph| {
        Some(Package {
            name: fields.get("Package")?.to_owned(),
            version: fields.get("Version")?.to_owned(),
            suite: suite.to_owned(),
            depends: ["Pre-Depends", "Depends"].map(|field| fields.get(field).unwrap_or_default()).join(","),
            url: format!("{root}/{}", fields.get("Filename")?),
            sha256: fields.get("SHA256").filter(|hash| is_sha256(hash))?.to_owned(),
        })
    };
    let (mut packages, mut kept, mut line, mut keeping) = (Vec::new(), Vec::new(), Vec::new(), false);
    loop {
        line.clear();
        let at_end = index.read_until(b'\n', &mut line)? == 0;
        if let Some(name) = line.strip_prefix(b"Package:") {
            keeping = wanted(String::from_utf8_lossy(name).trim());
        }
        if line.len() <= 1 {
            packages
                .extend(paragraphs(&String::from_utf8_lossy(&std::mem::take(&mut kept))).filter_map(package));
        } else if keeping {
            kept.extend(&line);
        }
        if at_end {
            return Ok(packages);
        }
    }
}
