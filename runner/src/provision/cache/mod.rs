//! The cache: folders named by their content's key, safe to share between runners.
//!
//! An entry is built beside its place under an exclusive lock, and appears by a rename. Whoever
//! uses it holds a shared lock, so it is never removed from under a run.

mod seal;
mod upkeep;

pub use seal::is_intact;
pub use upkeep::Item;

use kmatrix_core::error::{Blame, Error, Result};
use crate::event::{Event, Sink};
use crate::interrupt;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Long enough for another runner to build a distribution's config on a laptop.
const LOCK_LIMIT: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    Downloads,
    Kernels,
    Images,
    Sources,
    /// Checkouts with their object files.
    Builds,
    /// What a name such as "Debian's newest 6.12" was last resolved to.
    Pins,
}

/// The file in which an entry says what it is.
const LABEL: &str = "label";

impl Shelf {
    /// All but the pins, which take no room and whose loss would change what a name means.
    pub const BULKY: [Self; 5] = [Self::Kernels, Self::Builds, Self::Sources, Self::Downloads, Self::Images];

    pub fn name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::Kernels => "kernels",
            Self::Images => "images",
            Self::Sources => "sources",
            Self::Builds => "builds",
            Self::Pins => "pins",
        }
    }
}

pub struct Cache<'a> {
    root: PathBuf,
    pub events: Sink<'a>,
}

/// A folder that stays in the cache while this is held.
#[derive(Debug)]
pub struct Entry {
    pub path: PathBuf,
    _lock: File,
}

impl<'a> Cache<'a> {
    pub fn open(events: Sink<'a>) -> Result<Self> {
        let variable =
            |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = variable("KMATRIX_CACHE")
            .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("kmatrix")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/kmatrix")))
            .ok_or_else(|| Error::Host("there is no home folder for the cache; set KMATRIX_CACHE".into()))?;
        Self::at(&root, events)
    }

    pub fn at(root: &Path, events: Sink<'a>) -> Result<Self> {
        let doing = format!("cannot use the cache {} (KMATRIX_CACHE moves it)", root.display());
        let root = fs::create_dir_all(root).and_then(|()| root.canonicalize()).or_host(doing)?;
        Ok(Self { root, events })
    }

    fn place(&self, shelf: Shelf, key: &str) -> PathBuf {
        self.root.join(shelf.name()).join(key)
    }

    fn lock_path(&self, shelf: Shelf, key: &str) -> PathBuf {
        self.place(shelf, &format!(".{key}.lock"))
    }

    fn staging_path(&self, shelf: Shelf, key: &str) -> PathBuf {
        self.place(shelf, &format!(".{key}.partial"))
    }

    fn lock_file(&self, shelf: Shelf, key: &str) -> Result<File> {
        let path = self.lock_path(shelf, key);
        let open = || {
            fs::create_dir_all(self.root.join(shelf.name()))?;
            File::options().create(true).append(true).open(&path)
        };
        open().or_host(format_args!("cannot open {}", path.display()))
    }

    /// Calls `attempt` until it gives something, while another runner is in the way.
    fn patiently<T>(&self, path: &Path, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        let mut told = false;
        loop {
            if let Some(done) = attempt()? {
                return Ok(done);
            }
            if start.elapsed() > LOCK_LIMIT {
                return Err(Error::Host(format!("another kmatrix has held {} for 6 hours", path.display())));
            }
            if start.elapsed() > Duration::from_secs(2) && !std::mem::replace(&mut told, true) {
                (self.events)(Event::Note(format!(
                    "waiting for another kmatrix to finish with {}",
                    path.display()
                )));
            }
            interrupt::sleep(Duration::from_millis(fastrand::u64(10..100)))?;
        }
    }

    /// The entry, if it is there and `sound`.
    pub fn find(&self, shelf: Shelf, key: &str, sound: impl Fn(&Path) -> bool) -> Result<Option<Entry>> {
        let (path, lock) = (self.place(shelf, key), self.lock_file(shelf, key)?);
        self.patiently(&path, || Ok(taken(lock.try_lock_shared())?.then_some(())))?;
        // The lock's time is the entry's last use.
        let _ = lock.set_modified(SystemTime::now());
        Ok((path.is_dir() && sound(&path)).then_some(Entry { path, _lock: lock }))
    }

    /// The entry, which `build` makes in an empty folder if it is missing or not `sound`.
    pub fn entry(
        &self,
        shelf: Shelf,
        key: &str,
        sound: impl Fn(&Path) -> bool,
        mut build: impl FnMut(&Path) -> Result<()>,
    ) -> Result<Entry> {
        let path = self.place(shelf, key);
        self.patiently(&path, || {
            if let Some(entry) = self.find(shelf, key, &sound)? {
                return Ok(Some(entry));
            }
            let lock = self.lock_file(shelf, key)?;
            if !taken(lock.try_lock())? || (path.is_dir() && sound(&path)) {
                return Ok(None);
            }
            if path.exists() {
                (self.events)(Event::Warning(format!("{} is damaged, and is made again", path.display())));
            }
            let staging = self.staging_path(shelf, key);
            let doing = format!("cannot write {}", path.display());
            remove(&staging).and_then(|()| fs::create_dir(&staging)).or_host(&doing)?;
            let built = build(&staging)
                .and_then(|()| remove(&path).and_then(|()| fs::rename(&staging, &path)).or_host(&doing))
                .and_then(|()| lock.lock_shared().or_host(&doing));
            let _ = remove(&staging);
            built.map(|()| Some(Entry { path: path.clone(), _lock: lock }))
        })
    }

    /// A folder that is changed in place, by one runner at a time. It is empty the first time.
    pub fn claim(&self, shelf: Shelf, key: &str, what: &str) -> Result<Entry> {
        let (path, lock) = (self.place(shelf, key), self.lock_file(shelf, key)?);
        self.patiently(&path, || Ok(taken(lock.try_lock())?.then_some(())))?;
        let _ = lock.set_modified(SystemTime::now());
        fs::create_dir_all(&path).or_host(format_args!("cannot write {}", path.display()))?;
        label(&path, what)?;
        Ok(Entry { path, _lock: lock })
    }

    /// What `name` was last resolved to; `resolve` is asked only the first time, or to `refresh`.
    pub fn pinned<T: Serialize + DeserializeOwned>(
        &self,
        name: &impl Serialize,
        refresh: bool,
        resolve: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = key_of(name);
        let (path, lock) = (self.place(Shelf::Pins, &key), self.lock_file(Shelf::Pins, &key)?);
        self.patiently(&path, || Ok(taken(lock.try_lock())?.then_some(())))?;
        let stored = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some(value) = stored.filter(|_| !refresh) {
            return Ok(value);
        }
        let value = resolve()?;
        // A torn pin does not parse, and is resolved again.
        let json = serde_json::to_vec(&value).map_err(io::Error::from);
        json.and_then(|json| fs::write(&path, json))
            .or_host(format_args!("cannot write {}", path.display()))?;
        Ok(value)
    }
}

fn taken(attempt: Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).or_host("cannot lock the cache"),
    }
}

/// Says what an entry is, for `kmatrix cache`.
pub fn label(folder: &Path, what: &str) -> Result<()> {
    fs::write(folder.join(LABEL), what).or_host(format_args!("cannot write to {}", folder.display()))
}

/// Removes a folder or a file, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// What is free on the disk that has this file.
pub fn room(path: &Path) -> nix::Result<kmatrix_core::units::Bytes> {
    nix::sys::statvfs::statvfs(path)
        .map(|disk| kmatrix_core::units::Bytes(disk.blocks_available() * disk.fragment_size()))
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&buffer[..length]),
        }
    }
}

/// A key for all that goes into an entry.
pub fn key_of(inputs: &impl Serialize) -> String {
    sha256(&serde_json::to_vec(inputs).expect("keys are made of strings and numbers"))[..24].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering};

    fn has_content(folder: &Path) -> bool {
        fs::read(folder.join("f")).is_ok_and(|bytes| bytes == b"content")
    }

    fn fill(folder: &Path) -> Result<()> {
        fs::write(folder.join("f"), "content").or_host("write")
    }

    #[test]
    fn runners_side_by_side_build_an_entry_once() {
        let root = tempfile::tempdir().unwrap();
        let builds = AtomicU32::new(0);
        let get = || {
            let slowly = |folder: &Path| {
                builds.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(100));
                fill(folder)
            };
            Cache::at(root.path(), &|_| {}).unwrap().entry(Shelf::Kernels, "k", has_content, slowly).unwrap()
        };
        let entries = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(get)).map(|thread| thread.join().unwrap())
        });
        assert!(entries.iter().all(|entry| has_content(&entry.path)));
        assert_eq!(builds.into_inner(), 1);
    }

    #[test]
    fn failed_build_leaves_no_entry_and_a_damaged_one_is_rebuilt() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path(), &|_| {}).unwrap();
        let failing = |folder: &Path| fill(folder).and(Err(Error::Interrupted));
        assert!(cache.entry(Shelf::Kernels, "k", has_content, failing).is_err());
        assert!(cache.find(Shelf::Kernels, "k", |_| true).unwrap().is_none());

        let path = cache.entry(Shelf::Kernels, "k", has_content, fill).unwrap().path;
        fs::write(path.join("f"), "damaged").unwrap();
        assert!(has_content(&cache.entry(Shelf::Kernels, "k", has_content, fill).unwrap().path));
    }
}
