//! Lists what is in the cache, and takes out what has not been used lately.

use super::sharing::may_write;
use super::{Cache, EntryKind, LABEL, remove, touch};
use crate::context::{Context, is_taken};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::units::{Bytes, GIB, Span};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use walkdir::os::unix::MetadataExt;

/// All but the pins, which take no room and whose loss would change what a name means.
const PRUNABLE: [EntryKind; 5] =
    [EntryKind::Kernels, EntryKind::Builds, EntryKind::Sources, EntryKind::Downloads, EntryKind::Images];
/// How long an item may be idle where no rule is given.
const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 86_400);
/// The size that the cache is kept to, unless `KMATRIX_CACHE_SIZE` gives another. It has room for a few build folders,
/// and for the kernels of a month's nights.
const DEFAULT_LIMIT: Bytes = Bytes(20 * GIB);
/// What was used this lately stays even over the limit, or each command would build again what the last one removed.
const RECENT: Duration = Duration::from_secs(86_400);
/// Measuring a build folder takes a second, so the limit is applied no more often than this.
const TRIM_EVERY: Duration = Duration::from_secs(3600);
/// The time of this file is when the limit was last applied.
const TRIMMED: &str = ".trimmed";

/// The cache that this process has added to.
static GROWN: OnceLock<Cache> = OnceLock::new();

/// An entry, or what a killed runner left half made.
pub struct Item {
    pub kind: EntryKind,
    key: String,
    pub path: PathBuf,
    pub label: Option<String>,
    /// On disk.
    pub bytes: u64,
    pub idle: Duration,
    /// The folder of an unfinished run or a bisection that needs it.
    pub held_for: Option<PathBuf>,
}

/// What to remove. An item goes if any one rule says so.
#[derive(Debug, Default)]
pub struct PruneRules {
    /// What has been idle this long. With no `max_size` either, it is 30 days.
    pub older_than: Option<Span>,
    /// The longest idle, until the rest fits in this.
    pub max_size: Option<Bytes>,
    /// What is held for unfinished work too.
    pub all: bool,
    /// Whether what was used in the last day stays.
    pub spares_recent: bool,
}

#[derive(Debug)]
pub struct Pruned {
    pub removed: usize,
    /// Items that would have gone, but that a runner is using, that unfinished work needs, or that are another user's.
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
        let is_due = idle_limit.is_some_and(|limit| item.idle >= limit)
            || self.max_size.is_some_and(|limit| cache_size.0 > limit.0);
        self.all || (is_due && !(self.spares_recent && item.idle < RECENT))
    }
}

pub fn size_limit() -> Result<Bytes> {
    match std::env::var("KMATRIX_CACHE_SIZE").ok().filter(|size| !size.is_empty()) {
        Some(size) => size.parse().or_input("KMATRIX_CACHE_SIZE"),
        None => Ok(DEFAULT_LIMIT),
    }
}

pub(super) fn note_growth(cache: &Cache) {
    GROWN.get_or_init(|| cache.clone());
}

/// Brings the cache back to its limit, if this process has added to it. It is for the end of a command, when removing
/// files can disturb none of its samples.
pub fn trim_if_grown(context: &Context) {
    match GROWN.get().map(Cache::trim).transpose().map(Option::flatten) {
        Ok(Some(Pruned { removed: 1.., freed, .. })) => context.note(format!(
            "the cache was over its limit, so its {} that had been idle longest were removed; KMATRIX_CACHE_SIZE sets the limit",
            freed.roughly()
        )),
        Ok(_) => {}
        Err(error) => context.warn(format!("cannot keep the cache to its limit: {error}")),
    }
}

fn age_of(path: &Path) -> Option<Duration> {
    path.metadata().and_then(|file| file.modified()).ok()?.elapsed().ok()
}

impl Cache {
    /// `None` if that was done a short while ago.
    fn trim(&self) -> Result<Option<Pruned>> {
        let (max_size, stamp) = (Some(size_limit()?), self.root.join(TRIMMED));
        if age_of(&stamp).is_some_and(|age| age < TRIM_EVERY) {
            return Ok(None);
        }
        let _ = fs::File::options().create(true).append(true).open(&stamp).inspect(touch);
        self.share(&stamp);
        self.prune(&PruneRules { max_size, spares_recent: true, ..PruneRules::default() }).map(Some)
    }

    /// Everything that takes room.
    pub fn all_items(&self) -> Vec<Item> {
        PRUNABLE.into_iter().flat_map(|kind| self.items(kind)).collect()
    }

    pub fn items(&self, kind: EntryKind) -> Vec<Item> {
        let (keys, held) = (self.keys(kind), self.held_kernels());
        let item = |folder: fs::DirEntry| {
            let (name, path) = (folder.file_name().into_string().ok()?, folder.path());
            let staged =
                name.strip_prefix('.').and_then(|name| name.split_once(".partial")).map(|(key, _)| key);
            let key = keys
                .get(staged.unwrap_or(&name))
                .filter(|_| folder.file_type().is_ok_and(|it| it.is_dir()))?;
            let files = walkdir::WalkDir::new(&path).into_iter().flatten();
            Some(Item {
                kind,
                key: key.clone(),
                label: staged.map_or_else(|| label_of(&path), |_| Some("unfinished".into())),
                bytes: files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum(),
                idle: age_of(&self.lock_path(kind, key)).unwrap_or_default(),
                held_for: held.get(&name).cloned(),
                path,
            })
        };
        fs::read_dir(self.folder(kind)).into_iter().flatten().flatten().filter_map(item).collect()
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
            if (rules.all || item.held_for.is_none())
                && may_write(&item.path)
                && self.remove_unless_in_use(item)?
            {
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
        let mut path = item.path.clone();
        if path == self.entry_path(item.kind, &item.key) {
            path = self.staging_path(item.kind, &item.key);
            remove(&path).and_then(|()| fs::rename(&item.path, &path)).or_host(&doing)?;
        }
        remove(&path).or_host(&doing)?;
        Ok(true)
    }
}

/// An earlier release may have left a URL's token in it.
fn label_of(entry: &Path) -> Option<String> {
    fs::read_to_string(entry.join(LABEL)).ok().map(|label| kmatrix_core::text::secrets::hide(&label))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::cache::label;
    use std::time::SystemTime;

    fn key(number: u64) -> String {
        format!("{number:024}")
    }

    /// A cache with the kernels `0`, `5` and `40`, each idle for that many days.
    fn filled() -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        for days in [0, 5, 40] {
            let key = key(days);
            let (lock, folder) = (
                cache.open_lock(EntryKind::Kernels, &key).unwrap(),
                cache.entry_path(EntryKind::Kernels, &key),
            );
            lock.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
            fs::create_dir(&folder).unwrap();
            label(&folder, &key.repeat(512)).unwrap();
        }
        (root, cache)
    }

    fn keys(cache: &Cache) -> Vec<u64> {
        let mut keys: Vec<u64> =
            cache.all_items().into_iter().map(|item| item.key.parse().unwrap()).collect();
        keys.sort_unstable();
        keys
    }

    #[test]
    fn what_has_been_idle_goes_after_30_days_or_the_time_given() {
        let (_root, cache) = filled();
        cache.prune(&PruneRules::default()).unwrap();
        assert_eq!(keys(&cache), [0, 5]);
        cache
            .prune(&PruneRules { older_than: Some(Span::seconds(86_400)), ..PruneRules::default() })
            .unwrap();
        assert_eq!(keys(&cache), [0]);
    }

    #[test]
    fn size_limit_takes_only_as_much_as_it_must_and_the_longest_idle_first() {
        let (_root, cache) = filled();
        let size: u64 = cache.all_items().iter().map(|item| item.bytes).sum();
        let prune_to =
            |limit| cache.prune(&PruneRules { max_size: Some(Bytes(limit)), ..PruneRules::default() });
        assert_eq!(prune_to(size).unwrap().removed, 0);
        let pruned = prune_to(size - 1).unwrap();
        assert_eq!(keys(&cache), [0, 5]);
        assert_eq!(pruned.freed.0 + pruned.left.0, size);
    }

    #[test]
    fn held_kernel_stays_until_it_is_released_or_its_folder_is_deleted() {
        let (root, cache) = filled();
        let [first, second] = ["first", "second"].map(|name| root.path().join(name));
        for (folder, kernel) in [(&first, 5), (&second, 40)] {
            fs::create_dir(folder).unwrap();
            cache.hold(&key(kernel), folder).unwrap();
        }
        let left = || {
            cache.prune(&PruneRules { max_size: Some(Bytes(0)), ..PruneRules::default() }).unwrap();
            keys(&cache)
        };
        assert_eq!(left(), [5, 40]);
        cache.release(&first);
        assert_eq!(left(), [40]);
        fs::remove_dir(&second).unwrap();
        assert!(left().is_empty());
    }

    #[test]
    fn entry_in_use_stays_and_a_half_made_one_goes() {
        let (_root, cache) = filled();
        cache.open_lock(EntryKind::Kernels, &key(7)).unwrap();
        fs::create_dir(cache.staging_path(EntryKind::Kernels, &key(7))).unwrap();
        let user = cache.open_lock(EntryKind::Kernels, &key(5)).unwrap();
        user.lock_shared().unwrap();
        let pruned = cache.prune(&PruneRules { all: true, ..PruneRules::default() }).unwrap();
        assert_eq!((pruned.removed, pruned.in_use), (3, 1));
        assert_eq!(keys(&cache), [5]);
    }
}
