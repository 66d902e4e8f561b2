//! A disk image that UEFI firmware boots, made without root.

use crate::context::Context;
use crate::process;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::units::MIB;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Cursor, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

const SECTOR: u64 = 512;
/// Before the partition, and after it, for the two partition tables.
const MARGIN: u64 = MIB;

fn file_system(files: &[(&str, &[u8])]) -> io::Result<Vec<u8>> {
    // Firmware need only read FAT32, which needs some 33M to have enough clusters.
    let size = files.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>().next_multiple_of(MIB) * 17 / 16
        + 40 * MIB;
    let mut volume =
        Cursor::new(vec![0; usize::try_from(size.next_multiple_of(MIB)).map_err(io::Error::other)?]);
    let options = fatfs::FormatVolumeOptions::new()
        .fat_type(fatfs::FatType::Fat32)
        .bytes_per_cluster(512)
        .volume_label(*b"KMATRIX    ");
    fatfs::format_volume(&mut volume, options)?;
    let mounted = fatfs::FileSystem::new(&mut volume, fatfs::FsOptions::new())?;
    for (path, bytes) in files {
        path.match_indices('/')
            .try_for_each(|(end, _)| mounted.root_dir().create_dir(&path[..end]).map(drop))?;
        mounted.root_dir().create_file(path)?.write_all(bytes)?;
    }
    mounted.unmount()?;
    Ok(volume.into_inner())
}

/// Writes a partition table, and an EFI system partition that holds `files`.
pub fn write_raw(mut disk: &File, files: &[(&str, &[u8])]) -> io::Result<()> {
    let volume = file_system(files)?;
    let size = volume.len() as u64 + 2 * MARGIN;
    disk.set_len(size)?;
    let sectors = u32::try_from(size / SECTOR - 1).map_err(io::Error::other)?;
    gpt::mbr::ProtectiveMBR::with_lb_size(sectors).overwrite_lba0(&mut disk).map_err(io::Error::other)?;
    let mut table =
        gpt::GptConfig::new().writable(true).create_from_device(disk, None).map_err(io::Error::other)?;
    table.update_partitions(BTreeMap::new()).map_err(io::Error::other)?;
    table
        .add_partition_at(
            "kmatrix",
            1,
            MARGIN / SECTOR,
            volume.len() as u64 / SECTOR,
            gpt::partition_types::EFI,
            0,
        )
        .map_err(io::Error::other)?;
    table.write().map_err(io::Error::other)?;
    disk.write_all_at(&volume, MARGIN)?;
    disk.sync_all()
}

pub fn convert_to_qcow2(context: &Context, raw: &File, out: &Path) -> Result<()> {
    let source = format!("/proc/{}/fd/{}", std::process::id(), raw.as_raw_fd());
    let mut convert = std::process::Command::new("qemu-img");
    // A path that starts with a slash cannot be taken for one of QEMU's protocols.
    convert
        .args(["convert", "-f", "raw", "-O", "qcow2", &source])
        .arg(std::path::absolute(out).or_host("cannot write the image")?);
    let output = process::output(context, convert, b"", Duration::from_secs(600))
        .map_err(|error| error.during("qcow2 needs qemu-img (Debian: qemu-utils)"))?;
    output.status.success().then_some(()).ok_or_else(|| {
        Error::Host(format!("qemu-img failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
    })
}
