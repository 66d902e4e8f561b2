//! The cache: folders named by their content's key, safe to share between runners.
//!
//! This file has the layout on disk. Users keep their caches from one release to the next, so neither it
//! nor anything that goes into a key may change.

mod entry;
mod hash;
mod holds;
mod integrity;
mod prune;
mod sharing;

pub use entry::Entry;
pub use hash::{key_of, sha256, sha256_of_file};
pub use integrity::is_intact;
pub use prune::{PruneRules, Pruned, size_limit, trim_if_grown};

use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::units::Bytes;
use nix::sys::time::TimeSpec;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The file in which an entry says what it is.
const LABEL: &str = "label";

/// Each kind has a folder in the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum EntryKind {
    Downloads,
    Kernels,
    Images,
    Sources,
    /// Checkouts with their object files.
    Builds,
    /// What a name such as "Debian's newest 6.12" was last resolved to.
    Pins,
    /// Which kernels unfinished work still needs.
    Holds,
}

impl EntryKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    sharing: Option<sharing::Sharing>,
    thread_locks: entry::ThreadLocks,
}

impl Cache {
    /// The user's cache, wherever the environment puts it.
    pub fn open() -> Result<Self> {
        let root = path_in("KMATRIX_CACHE")
            .or_else(|| Some(path_in("XDG_CACHE_HOME")?.join("kmatrix")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/kmatrix")))
            .ok_or_else(|| Error::Host("there is no home folder for the cache; set KMATRIX_CACHE".into()))?;
        Self::at(&root)
    }

    pub fn at(root: &Path) -> Result<Self> {
        let doing = format!("cannot use the cache {} (KMATRIX_CACHE moves it)", root.display());
        let root = fs::create_dir_all(root).and_then(|()| root.canonicalize()).or_host(&doing)?;
        let sharing = sharing::Sharing::of(&root.metadata().or_host(doing)?);
        Ok(Self { root, sharing, thread_locks: entry::ThreadLocks::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn folder(&self, kind: EntryKind) -> PathBuf {
        self.root.join(kind.name())
    }

    fn entry_path(&self, kind: EntryKind, key: &str) -> PathBuf {
        self.folder(kind).join(key)
    }

    /// Where an entry is while it is being made or removed. What another user's killed runner left there may not be
    /// ours to clear, so then the name has this user's id too.
    fn staging_path(&self, kind: EntryKind, key: &str) -> PathBuf {
        let usual = self.folder(kind).join(format!(".{key}.partial"));
        match sharing::is_another_users(&usual) {
            true => self.folder(kind).join(format!(".{key}.partial-{}", nix::unistd::geteuid())),
            false => usual,
        }
    }

    /// The time of this file is the entry's last use.
    fn lock_path(&self, kind: EntryKind, key: &str) -> PathBuf {
        self.folder(kind).join(format!(".{key}.lock"))
    }

    /// The keys that kmatrix has used in a kind's folder. Each has a lock, which is made before its entry and is never
    /// removed. The folder may have been there before the cache, and nothing else in it is ours.
    fn keys(&self, kind: EntryKind) -> BTreeSet<String> {
        let key = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            name.strip_prefix('.')?.strip_suffix(".lock").filter(|key| is_key(key)).map(str::to_owned)
        };
        fs::read_dir(self.folder(kind)).into_iter().flatten().flatten().filter_map(key).collect()
    }

    /// On NFS a shared lock needs a file that is open for reading, and an exclusive one for writing.
    fn open_lock(&self, kind: EntryKind, key: &str) -> Result<File> {
        let (path, entry) = (self.lock_path(kind, key), self.entry_path(kind, key));
        // Another program may name its downloads by their hashes too.
        if kind != EntryKind::Pins && entry.exists() && !path.exists() && !entry.join(LABEL).exists() {
            let fix = "move it away, or name another cache in KMATRIX_CACHE";
            return Err(Error::Host(format!(
                "{} is in the way, and kmatrix did not make it; {fix}",
                entry.display()
            )));
        }
        let opened = self
            .make_folder(kind)
            .and_then(|()| File::options().create(true).read(true).append(true).open(&path));
        self.share(&path);
        match opened {
            // Another user may have made it this very moment, and have yet to share it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => File::open(&path)
                .ok()
                .filter(|_| sharing::may_write(&self.folder(kind)))
                .ok_or_else(|| self.no_access(&path)),
            other => other.or_host(format_args!("cannot open {}", path.display())),
        }
    }
}

/// Whether a name is one that [`key_of`] or [`sha256`] gives.
fn is_key(name: &str) -> bool {
    [24, 64].contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Sets a file's time to now. This way of doing so works for all who may write to the file, and not only for its owner.
/// If it fails, an entry is only pruned sooner.
fn touch(file: &File) {
    let _ = nix::sys::stat::futimens(file, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW);
}

/// The path in an environment variable, unless that is empty.
pub(super) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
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
pub fn free_space(path: &Path) -> nix::Result<Bytes> {
    nix::sys::statvfs::statvfs(path).map(|disk| Bytes(disk.blocks_available() * disk.fragment_size()))
}
