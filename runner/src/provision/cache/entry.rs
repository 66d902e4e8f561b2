//! Finding and making the cache's entries, while other runners do the same.
//!
//! An entry is built beside its place under an exclusive lock, and appears by a rename. Whoever uses it
//! holds a shared lock, so it is never removed from under a run.

use super::sharing::is_another_users;
use super::{Cache, EntryKind, key_of, label, prune, remove, touch};
use crate::atomic;
use crate::context::{Context, is_taken};
use crate::provision::Provisioner;
use crate::runtime::block_on;
use kmatrix_core::error::{Blame, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// A folder that stays in the cache while this is held.
#[derive(Debug)]
pub struct Entry {
    pub path: PathBuf,
    _lock: File,
}

/// Lets this runner's own threads at an entry one at a time. The entry's lock would do that too, but a wait
/// for it is reported as one for another kmatrix.
#[derive(Clone, Default)]
pub(super) struct ThreadLocks(Arc<Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>>);

impl ThreadLocks {
    /// This wait ends within the deadlines of the thread that is waited for.
    fn lock(&self, context: &Context, path: &Path) -> Result<tokio::sync::OwnedMutexGuard<()>> {
        let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let lock = locks.entry(path.to_owned()).or_default().clone();
        drop(locks);
        block_on(context.unless_cancelled(lock.lock_owned()))
    }
}

impl Provisioner {
    /// The entry, if it is there and valid.
    pub fn find_entry(
        &self,
        kind: EntryKind,
        key: &str,
        is_valid: impl Fn(&Path) -> bool,
    ) -> Result<Option<Entry>> {
        let (path, lock) = (self.cache.entry_path(kind, key), self.cache.open_lock(kind, key)?);
        self.context.lock_shared(&lock, &path.to_string_lossy())?;
        touch(&lock);
        Ok((path.is_dir() && is_valid(&path)).then_some(Entry { path, _lock: lock }))
    }

    /// The entry, which `build` makes in an empty folder if it is missing or not valid.
    pub fn entry(
        &self,
        kind: EntryKind,
        key: &str,
        is_valid: impl Fn(&Path) -> bool,
        mut build: impl FnMut(&Path) -> Result<()>,
    ) -> Result<Entry> {
        let path = self.cache.entry_path(kind, key);
        let _thread_lock = self.cache.thread_locks.lock(&self.context, &path)?;
        // Waiting for the exclusive lock alone would outlast the whole run of whoever made the entry first.
        self.context.wait_for_lock(&path.to_string_lossy(), || {
            if let Some(entry) = self.find_entry(kind, key, &is_valid)? {
                return Ok(Some(entry));
            }
            let lock = self.cache.open_lock(kind, key)?;
            if !is_taken(lock.try_lock(), "the cache")? || (path.is_dir() && is_valid(&path)) {
                return Ok(None);
            }
            if path.exists() {
                self.context.warn(format!("{} is damaged, and is made again", path.display()));
            }
            self.cache.build_into_place(kind, key, &mut build)?;
            lock.lock_shared().or_host(format_args!("cannot write {}", path.display()))?;
            Ok(Some(Entry { path: path.clone(), _lock: lock }))
        })
    }

    /// A folder that is changed in place, by one runner at a time. It is empty the first time. Each user of the cache
    /// gets their own, since git and make write in it with their user's umask.
    pub fn claim(&self, kind: EntryKind, key: &str, what: &str) -> Result<Entry> {
        let (path, lock) = (self.cache.entry_path(kind, key), self.cache.open_lock(kind, key)?);
        if !is_another_users(&path) {
            self.context.lock(&lock, &path.to_string_lossy())?;
        }
        // Another user may also have made it during the wait.
        if is_another_users(&path) {
            drop(lock);
            return self.claim(kind, &key_of(&(key, nix::unistd::geteuid().as_raw())), what);
        }
        touch(&lock);
        fs::create_dir_all(&path).or_host(format_args!("cannot write {}", path.display()))?;
        label(&path, what)?;
        Ok(Entry { path, _lock: lock })
    }

    /// What `name` was last resolved to. `resolve` is asked only the first time, or to `refresh`.
    pub fn pinned<T: Serialize + DeserializeOwned>(
        &self,
        name: &impl Serialize,
        refresh: bool,
        resolve: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = key_of(name);
        let path = self.cache.entry_path(EntryKind::Pins, &key);
        let _thread_lock = self.cache.thread_locks.lock(&self.context, &path)?;
        let lock = self.cache.open_lock(EntryKind::Pins, &key)?;
        self.context.lock(&lock, &path.to_string_lossy())?;
        let stored = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some(value) = stored.filter(|_| !refresh) {
            return Ok(value);
        }
        let value = resolve()?;
        atomic::write(&path, serde_json::to_vec(&value).or_host(path.display())?)?;
        self.cache.share(&path);
        Ok(value)
    }
}

impl Cache {
    fn build_into_place(
        &self,
        kind: EntryKind,
        key: &str,
        build: &mut dyn FnMut(&Path) -> Result<()>,
    ) -> Result<()> {
        let (staging, place) = (&self.staging_path(kind, key), &self.entry_path(kind, key));
        let doing = format!("cannot write {}", place.display());
        prune::note_growth(self);
        remove(staging).and_then(|()| fs::create_dir(staging)).or_host(&doing)?;
        let built = build(staging).and_then(|()| {
            self.share(staging);
            remove(place).and_then(|()| fs::rename(staging, place)).or_host(&doing)
        });
        let _ = remove(staging);
        built
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_core::error::Error;
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::Duration;

    fn has_content(folder: &Path) -> bool {
        fs::read(folder.join("f")).is_ok_and(|bytes| bytes == b"content")
    }

    fn fill(folder: &Path) -> Result<()> {
        fs::write(folder.join("f"), "content").or_host("write")
    }

    #[test]
    fn runners_and_their_threads_build_an_entry_once() {
        let root = tempfile::tempdir().unwrap();
        let builds = AtomicU32::new(0);
        let slowly = |folder: &Path| {
            builds.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(100));
            fill(folder)
        };
        let [one, other] = [(); 2].map(|()| Provisioner::for_test(root.path()));
        let entries = std::thread::scope(|scope| {
            [&one, &one, &other, &other]
                .map(|runner| scope.spawn(move || runner.entry(EntryKind::Kernels, "k", has_content, slowly)))
                .map(|thread| thread.join().unwrap().unwrap())
        });
        assert!(entries.iter().all(|entry| has_content(&entry.path)));
        assert_eq!(builds.into_inner(), 1);
    }

    #[test]
    fn failed_build_leaves_no_entry_and_a_damaged_one_is_rebuilt() {
        let root = tempfile::tempdir().unwrap();
        let provisioner = Provisioner::for_test(root.path());
        let failing = |folder: &Path| fill(folder).and(Err(Error::Interrupted));
        assert!(provisioner.entry(EntryKind::Kernels, "k", has_content, failing).is_err());
        assert!(provisioner.find_entry(EntryKind::Kernels, "k", |_| true).unwrap().is_none());

        let get = || provisioner.entry(EntryKind::Kernels, "k", has_content, fill).unwrap().path;
        fs::write(get().join("f"), "damaged").unwrap();
        assert!(has_content(&get()));
    }

    #[test]
    fn another_programs_folder_under_an_entrys_name_is_not_replaced() {
        let root = tempfile::tempdir().unwrap();
        let theirs = root.path().join("downloads/k/theirs");
        fs::create_dir_all(&theirs).unwrap();
        let made = Provisioner::for_test(root.path()).entry(EntryKind::Downloads, "k", has_content, fill);
        assert!(made.unwrap_err().to_string().contains("kmatrix did not make it") && theirs.exists());
    }

    #[test]
    fn pin_holds_until_it_is_refreshed() {
        let root = tempfile::tempdir().unwrap();
        let provisioner = Provisioner::for_test(root.path());
        let pinned = |refresh, newest: u32| provisioner.pinned(&"name", refresh, || Ok(newest)).unwrap();
        assert_eq!([pinned(false, 1), pinned(false, 2), pinned(true, 3), pinned(false, 4)], [1, 1, 3, 3]);
    }
}
