//! What is in the cache, and taking things out of it.

use super::{Cache, LABEL, Shelf, remove, taken};
use kmatrix_core::error::{Blame, Result};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use walkdir::os::unix::MetadataExt;

pub struct Item {
    pub shelf: Shelf,
    key: String,
    pub path: PathBuf,
    pub label: Option<String>,
    /// On disk.
    pub bytes: u64,
    pub idle: Duration,
}

impl Cache<'_> {
    pub fn root(&self) -> &std::path::Path {
        &self.root
    }

    /// The entries of one shelf, and what killed runners left half made.
    pub fn items(&self, shelf: Shelf) -> Vec<Item> {
        let folders = fs::read_dir(self.root.join(shelf.name())).into_iter().flatten().flatten();
        let item = |folder: fs::DirEntry| {
            let (name, path) = (folder.file_name().to_string_lossy().into_owned(), folder.path());
            let key = name.trim_start_matches('.').trim_end_matches(".partial").to_owned();
            let last_use = fs::metadata(self.lock_path(shelf, &key))
                .or_else(|_| folder.metadata())
                .and_then(|lock| lock.modified());
            let files = walkdir::WalkDir::new(&path).into_iter().flatten();
            Item {
                shelf,
                label: if name == key {
                    fs::read_to_string(path.join(LABEL)).ok()
                } else {
                    Some("unfinished".into())
                },
                bytes: files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum(),
                idle: last_use.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default(),
                key,
                path,
            }
        };
        folders.filter(|folder| folder.path().is_dir()).map(item).collect()
    }

    /// Removes an item, unless a runner is using it.
    pub fn evict(&self, item: &Item) -> Result<bool> {
        let lock = self.lock_file(item.shelf, &item.key)?;
        if !taken(lock.try_lock())? {
            return Ok(false);
        }
        // Renamed first, so that an interrupted removal leaves no entry with files missing.
        let doomed = self.staging_path(item.shelf, &item.key);
        let moved = if item.path == doomed {
            Ok(())
        } else {
            remove(&doomed).and_then(|()| fs::rename(&item.path, &doomed))
        };
        moved
            .and_then(|()| remove(&doomed))
            .or_host(format_args!("cannot remove {}", item.path.display()))?;
        Ok(true)
    }
}
