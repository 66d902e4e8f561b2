//! Files from a URL or from the user's disk, each checked against its hash.

mod http;
#[cfg(test)]
mod tests;

pub use http::check_whole;

use super::Provisioner;
use super::cache::{self, Entry, EntryKind};
use crate::context::Context;
use crate::process;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::secrets;
use kmatrix_core::units::GIB;
use std::fs::File;
use std::path::{Path, PathBuf};

const MAX_FILE: u64 = 4 * GIB;
/// What a download is called within its entry.
const FILE_NAME: &str = "file";

/// A file and its hash. One that is in the cache stays there while this is held.
pub struct HashedFile {
    pub path: PathBuf,
    pub sha256: String,
    _entry: Option<Entry>,
}

impl HashedFile {
    /// One of the user's own files.
    pub fn local(path: &Path, expected: Option<&str>) -> Result<Self> {
        let sha256 = cache::sha256_of_file(path).or_input(format_args!("cannot read {}", path.display()))?;
        if expected.is_some_and(|expected| expected != sha256) {
            return Err(Error::Input(format!(
                "{} has the SHA-256 {sha256}, not the one given",
                path.display()
            )));
        }
        Ok(Self { path: path.to_owned(), sha256, _entry: None })
    }
}

/// The file with this hash: from the cache, or else from the URL. If the server does not have it, the error
/// is [`Error::NotFound`].
pub fn file(provisioner: &Provisioner, url: &str, sha256: &str) -> Result<HashedFile> {
    let check_hash = |folder: &Path| match cache::sha256_of_file(&folder.join(FILE_NAME)) {
        Ok(found) if found == sha256 => Ok(()),
        Ok(found) => Err(format!("its SHA-256 is {found} and should be {sha256}")),
        Err(error) => Err(error.to_string()),
    };
    let is_valid = |folder: &Path| check_hash(folder).is_ok();
    let entry = provisioner.entry(EntryKind::Downloads, sha256, is_valid, |folder| {
        cache::label(folder, &secrets::hide(url))?;
        let mut file = File::create(folder.join(FILE_NAME)).or_host("cannot write to the cache")?;
        http::get(&provisioner.context, url, &mut file, MAX_FILE, &|| check_hash(folder))
    })?;
    Ok(HashedFile { path: entry.path.join(FILE_NAME), sha256: sha256.to_owned(), _entry: Some(entry) })
}

/// A small file with no known hash, or `None` if the server says that there is none.
pub fn small(context: &Context, url: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    let doing = "cannot keep a download";
    let mut file = process::memory_file(b"").or_host(doing)?;
    match http::get(context, url, &mut file, limit, &|| Ok(())) {
        Ok(()) => process::contents(&file).map(Some).or_host(doing),
        Err(Error::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
