//! The file system that is exported.

use crate::{init, tools};
use anyhow::{Context, Result};
use kmatrix_protocol::{EXPORT, EXPORT_DISK, FileSystem, SPARE_DISK, ServerSetup};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, umask};
use std::os::unix::fs::PermissionsExt;

/// A disk that is not new has its file system already.
pub fn make(setup: &ServerSetup, is_new: bool) -> Result<()> {
    make_at(EXPORT, setup, is_new)
}

/// Mounts the spare file system over the export, or takes it away. Each keeps its files meanwhile.
pub fn cover(setup: &ServerSetup, is_covered: bool) -> Result<()> {
    const SPARE: &str = "/spare";
    if !is_covered {
        // nfsd's caches still refer to the mount.
        return Ok(umount2(EXPORT, MntFlags::MNT_DETACH)?);
    }
    if !std::fs::exists(SPARE)? {
        make_at(
            SPARE,
            &ServerSetup { file_system: FileSystem::Xfs, disk: SPARE_DISK.into(), ..setup.clone() },
            true,
        )?;
    }
    Ok(mount(Some(SPARE), EXPORT, None::<&str>, MsFlags::MS_BIND, None::<&str>)?)
}

fn make_at(folder: &str, setup: &ServerSetup, is_new: bool) -> Result<()> {
    format_and_mount(folder, setup, is_new)?;
    // A squashed client must be able to change the files that the agent makes for it.
    if setup.nfsd.as_ref().is_some_and(|nfsd| nfsd.export.squashes) {
        umask(Mode::empty());
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o777))?;
    }
    Ok(())
}

fn format_and_mount(folder: &str, setup: &ServerSetup, is_new: bool) -> Result<()> {
    // The runner's disks are new and sparse. A real one holds anything.
    let extended =
        if setup.disk == EXPORT_DISK { "nodiscard,assume_storage_prezeroed=1" } else { "lazy_itable_init=1" };
    // The order of a listing follows from this seed. With a random one, the calls for it would differ between boots.
    let extended = format!("{extended},hash_seed=6b6d6174-7269-4800-8000-000000000001");
    // Without the features that the oldest kernel lacks, and without work left for the background.
    let (fstype, format, options): (&str, &[&str], &str) = match setup.file_system {
        FileSystem::Tmpfs => return init::mount_new("tmpfs", folder, "mode=0777"),
        FileSystem::Ext4 => {
            // An emulated CPU has no instruction for checksums. They would be a third of a small write's work, and their
            // fallback code differs between kernels.
            const FEATURES: &str = "^orphan_file,^metadata_csum,^metadata_csum_seed,uninit_bg";
            ("ext4", &["-F", "-b4096", "-O", FEATURES, "-E", &extended], "noinit_itable")
        }
        FileSystem::Xfs => ("xfs", &["-f", "-K", "-i", "nrext64=0", "-m", "bigtime=0,inobtcount=0"], ""),
        FileSystem::Btrfs => ("btrfs", &["-f", "-K", "-O", "^block-group-tree"], ""),
    };
    let disk = init::disk(&setup.disk)?;
    if folder == EXPORT {
        crate::counters::watch_disk(&disk);
    }
    let device = format!("/dev/{disk}");
    if is_new {
        let mut mkfs = tools::command(&format!("/usr/sbin/mkfs.{fstype}"));
        mkfs.arg("-q").args(format).arg(&device);
        tools::run(mkfs, "mkfs")?;
    }
    if let Some(kib) = setup.readahead_kib {
        init::set(&format!("/sys/block/{disk}/queue/read_ahead_kb"), &kib.to_string())?;
    }
    std::fs::create_dir_all(folder)?;
    mount(Some(device.as_str()), folder, Some(fstype), MsFlags::empty(), Some(options))
        .with_context(|| format!("cannot mount the {fstype} export"))
}
