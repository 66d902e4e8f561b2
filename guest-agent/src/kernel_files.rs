//! Writes the files under `/sys` and `/proc` that a matrix names.

use crate::{failure, init};
use anyhow::Result;
use kmatrix_protocol::Cause;
use std::fs;

/// These are mounted once a path leads into them.
const FILE_SYSTEMS: [(&str, &str); 3] = [
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
    ("configfs", "/sys/kernel/config"),
];

/// Most of nfsd's own files are read-only once it runs.
pub fn is_of_nfsd(path: &str) -> bool {
    path.starts_with("/proc/fs/nfsd/")
}

pub fn write_all<'a>(writes: impl Iterator<Item = &'a (String, String)>) -> Result<()> {
    for (path, value) in writes {
        for (fstype, place) in FILE_SYSTEMS {
            if path.starts_with(place) && fs::read_dir(place).is_ok_and(|mut files| files.next().is_none()) {
                init::mount_new(fstype, place, "")?;
            }
        }
        if !fs::exists(path)? {
            return Err(failure::because(Cause::NoSuchFile, format!("its kernel has no file {path}")));
        }
        init::set(path, value)?;
    }
    Ok(())
}
