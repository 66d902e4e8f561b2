//! A cache that several users share. Whoever may write to its top folder may use all of it, whatever their umask.

use super::{Cache, EntryKind};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::quoted;
use nix::unistd::{AccessFlags, eaccess, geteuid};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;
use strum::IntoEnumIterator;

const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// What the top folder allows to others than its owner.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    group: u32,
    mode: u32,
}

impl Sharing {
    /// `None` for one user's cache. A sticky folder, such as `/tmp`, says that its users do not trust each other.
    pub(super) fn of(top: &Metadata) -> Option<Self> {
        let is_shared = top.mode() & (GROUP_WRITES | STICKY) == GROUP_WRITES;
        is_shared.then(|| Self { group: top.gid(), mode: top.mode() & 0o077 })
    }

    /// Says whether it changed anything. It cannot change another user's file.
    fn apply(self, path: &Path) -> bool {
        let Some(found) = path.symlink_metadata().ok().filter(|found| !found.is_symlink()) else {
            return false;
        };
        let mode = found.mode() | if found.is_dir() { self.mode } else { self.mode & 0o066 };
        let needs_group = found.gid() != self.group && self.mode & ALL_WRITE == 0;
        (mode != found.mode() || needs_group)
            && (!needs_group || lchown(path, None, Some(self.group)).is_ok())
            && fs::set_permissions(path, Permissions::from_mode(mode)).is_ok()
    }
}

pub(super) fn may_write(path: &Path) -> bool {
    eaccess(path, AccessFlags::R_OK | AccessFlags::W_OK).is_ok()
}

pub(super) fn is_another_users(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.uid() != geteuid().as_raw())
}

impl Cache {
    /// Gives the cache's other users their rights to a file, or to a folder and all that is in it.
    pub(super) fn share(&self, path: &Path) {
        let Some(sharing) = self.sharing else { return };
        for entry in walkdir::WalkDir::new(path).contents_first(true).into_iter().flatten() {
            sharing.apply(entry.path());
        }
    }

    /// Makes the folder of a kind. One from before the cache was shared is shared now, with its entries.
    pub(super) fn make_folder(&self, kind: EntryKind) -> std::io::Result<()> {
        fs::create_dir_all(self.folder(kind))?;
        if self.sharing.is_some_and(|sharing| sharing.apply(&self.folder(kind))) {
            for key in self.keys(kind) {
                self.share(&self.lock_path(kind, &key));
                if kind != EntryKind::Builds {
                    self.share(&self.entry_path(kind, &key));
                }
            }
        }
        Ok(())
    }

    /// Fails unless this user can make entries of every kind, and can lock those that are there.
    pub fn check_access(&self) -> Result<()> {
        for kind in EntryKind::iter().filter(|kind| self.folder(*kind).exists()) {
            let _ = self.make_folder(kind);
            let locks = self.keys(kind).into_iter().map(|key| self.lock_path(kind, &key));
            if let Some(path) = std::iter::once(self.folder(kind)).chain(locks).find(|path| !may_write(path))
            {
                return Err(self.no_access(&path));
            }
        }
        Ok(())
    }

    pub(super) fn no_access(&self, path: &Path) -> Error {
        let root = quoted(&self.root.to_string_lossy());
        Error::Host(format!(
            "this user cannot write to {}; to share the cache with a group of yours, have its owner run \
             `chgrp -R GROUP {root} && chmod -R g+rwX,-t {root}`, or name a cache of your own in KMATRIX_CACHE",
            path.display()
        ))
    }
}
