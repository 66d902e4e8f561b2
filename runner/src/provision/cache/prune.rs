//! Lists what is in the cache, and takes out what has not been used lately.

use super::{Cache, EntryKind, LABEL, remove};
use crate::context::is_taken;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::units::{Bytes, Span};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use walkdir::os::unix::MetadataExt;

/// All but the pins, which take no room and whose loss would change what a name means.
const PRUNABLE: [EntryKind; 5] =
    [EntryKind::Kernels, EntryKind::Builds, EntryKind::Sources, EntryKind::Downloads, EntryKind::Images];
/// How long an item may be idle where no rule is given.
const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 86_400);

/// An entry, or what a killed runner left half made.
pub struct Item {
    pub kind: EntryKind,
    key: String,
    pub path: PathBuf,
    pub label: Option<String>,
    /// On disk.
    pub bytes: u64,
    pub idle: Duration,
}

/// What to remove. An item goes if any one rule says so.
#[derive(Debug, Default)]
pub struct PruneRules {
    /// What has been idle this long. With no `max_size` either, it is 30 days.
    pub older_than: Option<Span>,
    /// The longest idle, until the rest fits in this.
    pub max_size: Option<Bytes>,
    pub all: bool,
}

#[derive(Debug)]
pub struct Pruned {
    pub removed: usize,
    /// Items that would have gone, but that a runner is using.
    pub in_use: usize,
    pub freed: Bytes,
    pub left: Bytes,
}

impl PruneRules {
    fn should_remove(&self, item: &Item, cache_size: Bytes) -> bool {
        let idle_limit = match (self.older_than, self.max_size) {
            (Some(limit), _) => Some(limit.0),
            (None, Some(_)) => None,
            (None, None) => Some(DEFAULT_IDLE),
        };
        self.all
            || idle_limit.is_some_and(|limit| item.idle >= limit)
            || self.max_size.is_some_and(|limit| cache_size.0 > limit.0)
    }
}

impl Cache {
    /// Everything that takes room.
    pub fn all_items(&self) -> Vec<Item> {
        PRUNABLE.into_iter().flat_map(|kind| self.items(kind)).collect()
    }

    pub fn items(&self, kind: EntryKind) -> Vec<Item> {
        let folders = fs::read_dir(self.folder(kind)).into_iter().flatten().flatten();
        folders.filter(|folder| folder.path().is_dir()).map(|folder| self.item(kind, &folder)).collect()
    }

    fn item(&self, kind: EntryKind, folder: &fs::DirEntry) -> Item {
        let (name, path) = (folder.file_name().to_string_lossy().into_owned(), folder.path());
        let key = name.trim_start_matches('.').trim_end_matches(".partial").to_owned();
        let label =
            if name == key { fs::read_to_string(path.join(LABEL)).ok() } else { Some("unfinished".into()) };
        let files = walkdir::WalkDir::new(&path).into_iter().flatten();
        let bytes = files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum();
        let last_use = fs::metadata(self.lock_path(kind, &key))
            .or_else(|_| folder.metadata())
            .and_then(|lock| lock.modified());
        let idle = last_use.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
        Item { kind, key, path, label, bytes, idle }
    }

    pub fn prune(&self, rules: &PruneRules) -> Result<Pruned> {
        let mut items = self.all_items();
        items.sort_by_key(|item| std::cmp::Reverse(item.idle));
        let left = Bytes(items.iter().map(|item| item.bytes).sum());
        let mut pruned = Pruned { removed: 0, in_use: 0, freed: Bytes(0), left };
        for item in &items {
            if !rules.should_remove(item, pruned.left) {
                continue;
            }
            if self.remove_unless_in_use(item)? {
                pruned.removed += 1;
                pruned.freed.0 += item.bytes;
                pruned.left.0 -= item.bytes;
            } else {
                pruned.in_use += 1;
            }
        }
        Ok(pruned)
    }

    /// Whether the item was removed.
    fn remove_unless_in_use(&self, item: &Item) -> Result<bool> {
        let lock = self.open_lock(item.kind, &item.key)?;
        if !is_taken(lock.try_lock(), "the cache")? {
            return Ok(false);
        }
        let doing = format!("cannot remove {}", item.path.display());
        // Renamed first, so that an interrupted removal leaves no entry with files missing.
        let staging = self.staging_path(item.kind, &item.key);
        if item.path != staging {
            remove(&staging).and_then(|()| fs::rename(&item.path, &staging)).or_host(&doing)?;
        }
        remove(&staging).or_host(&doing)?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::cache::label;
    use std::time::SystemTime;

    /// A cache with the kernels `0`, `5` and `40`, each idle for that many days.
    fn filled() -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        for days in [0, 5, 40] {
            let key = days.to_string();
            let (lock, folder) = (
                cache.open_lock(EntryKind::Kernels, &key).unwrap(),
                cache.entry_path(EntryKind::Kernels, &key),
            );
            lock.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
            fs::create_dir(&folder).unwrap();
            label(&folder, &key.repeat(8192)).unwrap();
        }
        (root, cache)
    }

    fn keys(cache: &Cache) -> Vec<String> {
        let mut keys: Vec<String> = cache.all_items().into_iter().map(|item| item.key).collect();
        keys.sort();
        keys
    }

    #[test]
    fn what_has_been_idle_goes_after_30_days_or_the_time_given() {
        let (_root, cache) = filled();
        cache.prune(&PruneRules::default()).unwrap();
        assert_eq!(keys(&cache), ["0", "5"]);
        cache
            .prune(&PruneRules { older_than: Some(Span::seconds(86_400)), ..PruneRules::default() })
            .unwrap();
        assert_eq!(keys(&cache), ["0"]);
    }

    #[test]
    fn size_limit_takes_only_as_much_as_it_must_and_the_longest_idle_first() {
        let (_root, cache) = filled();
        let size: u64 = cache.all_items().iter().map(|item| item.bytes).sum();
        let prune_to =
            |limit| cache.prune(&PruneRules { max_size: Some(Bytes(limit)), ..PruneRules::default() });
        assert_eq!(prune_to(size).unwrap().removed, 0);
        let pruned = prune_to(size - 1).unwrap();
        assert_eq!(keys(&cache), ["0", "5"]);
        assert_eq!(pruned.freed.0 + pruned.left.0, size);
    }

    #[test]
    fn entry_in_use_stays_and_a_half_made_one_goes() {
        let (_root, cache) = filled();
        fs::create_dir(cache.staging_path(EntryKind::Kernels, "half")).unwrap();
        let user = cache.open_lock(EntryKind::Kernels, "5").unwrap();
        user.lock_shared().unwrap();
        let pruned = cache.prune(&PruneRules { all: true, ..PruneRules::default() }).unwrap();
        assert_eq!((pruned.removed, pruned.in_use), (3, 1));
        assert_eq!(keys(&cache), ["5"]);
    }
}
