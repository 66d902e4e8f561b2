//! The files that come with the program: the stock matrices, their patches, and the matrix's schema.

use crate::provision::cache::{self, Cache, Entry, Shelf};
use kmatrix_core::error::{Blame, Result};
use include_dir::{Dir, DirEntry, include_dir};
use std::path::{Path, PathBuf};

pub const SCHEMA: &str = include_str!("../../../matrices/schema/matrix.schema.json");
pub const STARTER: &str = include_str!("../../../matrices/starter.yaml");

static FOLDERS: [(&str, Dir); 2] = [
    ("matrices", include_dir!("$CARGO_MANIFEST_DIR/../matrices")),
    ("kernels/patches", include_dir!("$CARGO_MANIFEST_DIR/../kernels/patches")),
];

/// Laid out as in the source tree, so that the paths in them hold.
pub fn files() -> Vec<(PathBuf, &'static [u8])> {
    fn within(top: &str, folder: &Dir<'static>) -> Vec<(PathBuf, &'static [u8])> {
        let each = |entry: &'static DirEntry| match entry {
            DirEntry::Dir(inner) => within(top, inner),
            DirEntry::File(file) => vec![(Path::new(top).join(file.path()), file.contents())],
        };
        folder.entries().iter().flat_map(each).collect()
    }
    FOLDERS.iter().flat_map(|(top, folder)| within(top, folder)).collect()
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, bytes));
    written.or_host(format_args!("cannot write {}", path.display()))
}

/// The stock matrix that `typed` stands for: `ipv6`, or `matrices/ipv6.yaml` where there is no such folder.
/// A file of the user's always comes first.
pub fn meant_by(typed: &Path) -> Option<PathBuf> {
    let is_path = typed.starts_with("matrices") && !Path::new("matrices").exists();
    let wanted = if is_path { typed.to_owned() } else { format!("matrices/{}.yaml", typed.display()).into() };
    files().into_iter().map(|(path, _)| path).find(|path| *path == wanted && !typed.is_file())
}

/// The folder in the cache that has them all.
pub fn unpacked(cache: &Cache) -> Result<Entry> {
    let files = files();
    let sound = |folder: &Path| {
        files.iter().all(|(path, bytes)| std::fs::read(folder.join(path)).is_ok_and(|found| found == *bytes))
    };
    let hashes: Vec<String> = files.iter().map(|(_, bytes)| cache::sha256(bytes)).collect();
    cache.entry(Shelf::Images, &cache::key_of(&hashes), sound, |folder| {
        cache::label(folder, "the stock matrices")?;
        files.iter().try_for_each(|(path, bytes)| write(&folder.join(path), bytes))
    })
}
