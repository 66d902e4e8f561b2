//! Files that only grow, with a JSON record on each line. A last line with no newline is a write
//! that did not finish, and is no record.

use super::secrets;
use kmatrix_core::error::{Blame, Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub fn read<T: DeserializeOwned>(path: PathBuf) -> Result<impl Iterator<Item = Result<T>>> {
    let doing = format!("cannot read {}", path.display());
    let mut file = BufReader::new(File::open(&path).or_input(&doing)?);
    Ok((1..).map_while(move |number: u64| {
        let mut line = Vec::new();
        if let Err(error) = file.read_until(b'\n', &mut line) {
            return Some(Err(error).or_host(&doing));
        }
        let damaged =
            format_args!("{}:{number} is damaged; delete that line to do without it", path.display());
        line.ends_with(b"\n").then(|| secrets::decode(&line).or_input(damaged))
    }))
}

/// Fails if the file is gone from a folder that has its header. To go on with an empty one would forget all that was
/// measured and decided.
pub fn check_kept(path: &Path) -> Result<()> {
    if path.try_exists().unwrap_or(true) {
        return Ok(());
    }
    Err(lost(path, "is missing"))
}

pub fn lost(path: &Path, how: &str) -> Error {
    Error::Input(format!(
        "{} {how}, and kmatrix cannot go on without it; put the file back, or start anew in another folder",
        path.display()
    ))
}

/// Opens a file for appending, made if need be. One runner has it at a time.
pub fn claim(path: &Path) -> Result<File> {
    let doing = format!("cannot write to {}", path.parent().unwrap_or(path).display());
    let file = File::options().create(true).read(true).append(true).open(path).or_host(&doing)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(Error::Input(format!("{doing}: another kmatrix is running in it")));
        }
        other => other.or_host(&doing)?,
    }
    cut_torn_record(&file).or_host(&doing)?;
    Ok(file)
}

/// Adds all of the records or, on a full disk, none.
pub fn append<T: Serialize>(file: &mut File, records: &[T]) -> io::Result<()> {
    let mut lines = Vec::new();
    for record in records {
        lines.extend(secrets::encode(record, false)?.0.bytes());
        lines.push(b'\n');
    }
    let length = file.metadata()?.len();
    file.write_all(&lines).and_then(|()| file.sync_data()).inspect_err(|_| _ = file.set_len(length))
}

fn cut_torn_record(file: &File) -> io::Result<()> {
    let (mut end, mut block) = (file.metadata()?.len(), [0; 4096]);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..usize::try_from(end - start).unwrap_or(0)];
        file.read_exact_at(block, start)?;
        match memchr::memrchr(b'\n', block) {
            Some(at) => return file.set_len(start + at as u64 + 1),
            None => end = start,
        }
    }
    file.set_len(0)
}
