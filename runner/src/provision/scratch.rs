//! Where the guests' disks are kept. On a network file system, a trial would measure that too.

use super::cache::{Cache, path_in};
use nix::sys::statfs::statfs;
use std::path::{Path, PathBuf};

const NETWORK_FILE_SYSTEMS: [(u32, &str); 9] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x5346_414f, "AFS"),
    (0x0102_1997, "9P"),
];

/// The name of the network file system that a folder is on, if it is on one.
pub fn network_file_system(folder: &Path) -> Option<&'static str> {
    let magic = u32::try_from(statfs(folder).ok()?.filesystem_type().0).ok()?;
    NETWORK_FILE_SYSTEMS.iter().find(|(known, _)| *known == magic).map(|(_, name)| *name)
}

/// The user's choice, or else the cache if that is local, or else a local folder for temporary files.
pub fn folder(cache: &Cache) -> PathBuf {
    // `/tmp` comes last, since it is often in memory.
    let places =
        [Some(cache.root().to_owned()), path_in("TMPDIR"), Some("/var/tmp".into()), Some("/tmp".into())];
    let local =
        || places.into_iter().flatten().find(|place| place.is_dir() && network_file_system(place).is_none());
    path_in("KMATRIX_SCRATCH").or_else(local).unwrap_or_else(|| cache.root().to_owned())
}

/// Why the figures of a disk in this folder are not to be trusted.
pub fn doubt(folder: &Path) -> Option<String> {
    let (name, folder) = (network_file_system(folder)?, folder.display());
    Some(format!(
        "the export's disk is in {folder}, which is on {name}; set KMATRIX_SCRATCH to a local folder"
    ))
}
