//! Kernels that a run or a bisection needs in order to go on, and that could not be made again.
//!
//! A hold is a file that is named after the kernel and the folder, and has the folder's path in it. It ends when it is
//! released, or when that folder is deleted.

use super::{Cache, EntryKind, is_key, key_of};
use crate::atomic;
use kmatrix_core::error::{Blame, Result};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

struct Hold {
    file: PathBuf,
    kernel: String,
    folder: PathBuf,
}

impl Cache {
    /// Keeps the kernel with this key for the work in `folder`.
    pub fn hold(&self, kernel: &str, folder: &Path) -> Result<()> {
        let folder = folder.canonicalize().or_host(folder.display())?.into_os_string().into_vec();
        let file = self.entry_path(EntryKind::Holds, &format!("{kernel}.{}", key_of(&folder)));
        if !file.exists() {
            self.make_folder(EntryKind::Holds).or_host(format_args!("cannot write {}", file.display()))?;
            atomic::write(&file, folder)?;
            self.share(&file);
        }
        Ok(())
    }

    /// Lets go of all that was held for `folder`, or for one within it. If that fails, the kernels only stay longer.
    pub fn release(&self, folder: &Path) {
        let Ok(folder) = folder.canonicalize() else { return };
        self.holds()
            .filter(|hold| hold.folder.starts_with(&folder))
            .for_each(|hold| _ = fs::remove_file(hold.file));
    }

    /// The key of each held kernel, with a folder that needs it. A folder that this user cannot see may well be there.
    pub(super) fn held_kernels(&self) -> BTreeMap<String, PathBuf> {
        let (lasting, ended): (Vec<_>, Vec<_>) =
            self.holds().partition(|hold| hold.folder.try_exists().unwrap_or(true));
        ended.into_iter().for_each(|hold| _ = fs::remove_file(hold.file));
        lasting.into_iter().map(|hold| (hold.kernel, hold.folder)).collect()
    }

    fn holds(&self) -> impl Iterator<Item = Hold> {
        fs::read_dir(self.folder(EntryKind::Holds)).into_iter().flatten().flatten().filter_map(|file| {
            let name = file.file_name().into_string().ok()?;
            let (kernel, _) =
                name.split_once('.').filter(|(kernel, folder)| is_key(kernel) && is_key(folder))?;
            let folder = OsString::from_vec(fs::read(file.path()).ok()?).into();
            Some(Hold { file: file.path(), kernel: kernel.to_owned(), folder })
        })
    }
}
