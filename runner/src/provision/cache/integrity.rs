//! Tells whether an entry of many files is still as it was made, most often without reading them.

use super::{key_of, sha256_of_file};
use serde::{Deserialize, Serialize};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Holds the [`Digests`]. Hidden files are no part of an entry.
const FILE: &str = ".seal";

#[derive(Serialize, Deserialize)]
struct Digests {
    /// Of the files' names, sizes and times.
    #[serde(rename = "outside")]
    metadata: String,
    content: String,
}

fn digest<T: Serialize>(folder: &Path, of: impl Fn(&Path) -> io::Result<T>) -> io::Result<String> {
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            all.push((entry.file_name().to_string_lossy().into_owned(), of(entry.path())?));
        }
    }
    Ok(key_of(&all))
}

/// A folder with no digests gets them. One whose times have changed, as when a cache is copied, is read whole.
pub fn is_intact(folder: &Path) -> bool {
    let look = || -> io::Result<bool> {
        let metadata =
            digest(folder, |path| path.metadata().map(|file| (file.len(), file.mtime(), file.mtime_nsec())))?;
        let earlier: Option<Digests> = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => Some(serde_json::from_slice(&bytes?)?),
        };
        if earlier.as_ref().is_some_and(|earlier| earlier.metadata == metadata) {
            return Ok(true);
        }
        let content = digest(folder, sha256_of_file)?;
        if earlier.is_some_and(|earlier| earlier.content != content) {
            return Ok(false);
        }
        // Without it, the next look only takes longer.
        let _ = crate::atomic::write(&folder.join(FILE), serde_json::to_vec(&Digests { metadata, content })?);
        Ok(true)
    };
    look().unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::SystemTime;

    #[test]
    fn new_times_are_no_damage_and_a_changed_or_missing_file_is() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, file) = (folder.path(), folder.path().join("nfs"));
        fs::write(&file, "one").unwrap();
        assert!(is_intact(folder));
        fs::File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(is_intact(folder));
        fs::write(&file, "two").unwrap();
        assert!(!is_intact(folder));
        fs::remove_file(&file).unwrap();
        assert!(!is_intact(folder));
    }
}
