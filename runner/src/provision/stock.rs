//! The files that come with the program: the stock matrices, their patches, and the matrix's schema.

use super::Provisioner;
use super::cache::{self, Entry, EntryKind};
use crate::atomic::write_with_folder;
use crate::context::Context;
use include_dir::{Dir, DirEntry, include_dir};
use kmatrix_core::error::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub const SCHEMA: &str = include_str!("../../../matrices/schema/matrix.schema.json");
const STARTER: &str = include_str!("../../../matrices/starter.yaml");
/// The schema's name beside a starter matrix.
const SCHEMA_FILE: &str = "matrix.schema.json";

static FOLDERS: [(&str, Dir); 2] = [
    ("matrices", include_dir!("$CARGO_MANIFEST_DIR/../matrices")),
    ("kernels/patches", include_dir!("$CARGO_MANIFEST_DIR/../kernels/patches")),
];

/// Laid out as in the source tree, so that the paths in them hold.
fn files() -> Vec<(PathBuf, &'static [u8])> {
    fn within(top: &str, folder: &Dir<'static>) -> Vec<(PathBuf, &'static [u8])> {
        let each = |entry: &'static DirEntry| match entry {
            DirEntry::Dir(inner) => within(top, inner),
            DirEntry::File(file) => vec![(Path::new(top).join(file.path()), file.contents())],
        };
        folder.entries().iter().flat_map(each).collect()
    }
    FOLDERS.iter().flat_map(|(top, folder)| within(top, folder)).collect()
}

/// The stock matrix that `typed` stands for: `ipv6`, or `matrices/ipv6.yaml` where there is no such folder.
/// A file of the user's always comes first.
pub fn meant_by(typed: &Path) -> Option<PathBuf> {
    let is_path = typed.starts_with("matrices") && !Path::new("matrices").exists();
    let wanted = if is_path { typed.to_owned() } else { format!("matrices/{}.yaml", typed.display()).into() };
    files().into_iter().map(|(path, _)| path).find(|path| *path == wanted && !typed.is_file())
}

/// The user's own file, or else the stock matrix of that name.
pub fn matrix_file(context: &Context, typed: &Path) -> Result<PathBuf> {
    /// Its patches must stay in the cache for as long as the command runs.
    static UNPACKED: OnceLock<Entry> = OnceLock::new();
    let Some(stock) = meant_by(typed) else { return Ok(typed.to_owned()) };
    let copies = [stock.as_path(), stock.strip_prefix("matrices").unwrap_or(&stock)];
    if let Some(copy) = copies.into_iter().find(|copy| copy.is_file()) {
        return Ok(copy.to_owned());
    }
    if let Some(entry) = UNPACKED.get() {
        return Ok(entry.path.join(stock));
    }
    context.note(format!(
        "{} is the stock matrix; `kmatrix init --stock` gives a copy to change",
        typed.display()
    ));
    let entry = unpacked(&Provisioner::open(context)?)?;
    Ok(UNPACKED.get_or_init(|| entry).path.join(stock))
}

/// The folder in the cache that has them all.
pub fn unpacked(provisioner: &Provisioner) -> Result<Entry> {
    let files = files();
    let is_valid = |folder: &Path| {
        files.iter().all(|(path, bytes)| std::fs::read(folder.join(path)).is_ok_and(|found| found == *bytes))
    };
    let hashes: Vec<String> = files.iter().map(|(_, bytes)| cache::sha256(bytes)).collect();
    provisioner.entry(EntryKind::Images, &cache::key_of(&hashes), is_valid, |folder| {
        cache::label(folder, "the stock matrices")?;
        files.iter().try_for_each(|(path, bytes)| write_with_folder(&folder.join(path), bytes))
    })
}

/// Writes a starter matrix to `file` with the schema beside it, or else all the stock files into the current
/// folder, and gives their paths. If a file of the user's is in the way, nothing is written.
pub fn init(file: &Path, all_stock: bool) -> Result<Vec<PathBuf>> {
    let starter = STARTER.replacen("schema/matrix.schema.json", SCHEMA_FILE, 1);
    let files = if all_stock {
        files()
    } else if file.ends_with(SCHEMA_FILE) {
        return Err(Error::Input(format!("{SCHEMA_FILE} is the schema's name; give the matrix another")));
    } else {
        vec![(file.to_owned(), starter.as_bytes()), (file.with_file_name(SCHEMA_FILE), SCHEMA.as_bytes())]
    };
    if let Some((path, _)) = files.iter().find(|(path, bytes)| !may_write(path, bytes)) {
        return Err(Error::Input(format!(
            "{} is there already; move it away, or use another place",
            path.display()
        )));
    }
    // A matrix comes after the files that it names, so that a full disk leaves none that cannot be used.
    files.iter().rev().try_for_each(|(path, bytes)| write_with_folder(path, bytes))?;
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

/// Whether `path` is free, has these bytes already, or has the schema of any release.
fn may_write(path: &Path, bytes: &[u8]) -> bool {
    let is_schema = |found: &[u8]| {
        let json = serde_json::from_slice::<serde_json::Value>(found);
        path.ends_with(SCHEMA_FILE) && json.is_ok_and(|schema| schema["title"] == "kmatrix matrix file")
    };
    path.symlink_metadata().is_err()
        || std::fs::read(path).is_ok_and(|found| found == bytes || is_schema(&found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn init_replaces_an_older_schema_and_never_the_users_matrix() {
        let folder = tempfile::tempdir().unwrap();
        let (matrix, schema) = (folder.path().join("mine.yaml"), folder.path().join(SCHEMA_FILE));
        std::fs::write(&schema, r#"{"title": "kmatrix matrix file"}"#).unwrap();
        assert_eq!(init(&matrix, false).unwrap(), [matrix.clone(), schema.clone()]);
        assert_eq!(std::fs::read_to_string(&schema).unwrap(), SCHEMA);

        std::fs::write(&matrix, "changed").unwrap();
        assert!(matches!(init(&matrix, false), Err(Error::Input(_))));
        assert_eq!(std::fs::read_to_string(&matrix).unwrap(), "changed");
    }
}
