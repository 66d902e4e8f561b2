//! An appliance's image: a kernel and an initramfs for PXE, and a UEFI disk that boots them.

use super::{Contents, Initramfs, Need, packaged};
use crate::provision::cache::Cache;
use kmatrix_core::error::{Blame, Error, Result};
use crate::provision::kernel::{Kernel, config_options};
use kmatrix_core::units::MIB;
use kmatrix_protocol::appliance::Config;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A panic reboots into this kernel again, after time to read it.
const CMDLINE: &str = "console=tty0 console=ttyS0,115200 loglevel=5 panic=10";
const SECTOR: u64 = 512;
/// Before the partition, and after it, for the two partition tables.
const MARGIN: u64 = MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DiskFormat {
    Raw,
    Qcow2,
}

pub struct Written {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub cmdline: String,
}

/// `config.cmdline` has the user's words, which go after ours.
pub fn build(
    cache: &Cache,
    kernel: &Kernel,
    config: Config,
    out: &Path,
    format: DiskFormat,
) -> Result<Written> {
    let options = config_options(&kernel.config().unwrap_or_default());
    if let Some(option) = ["EFI_STUB", "KEXEC_FILE"]
        .iter()
        .find(|option| !options.is_empty() && options.get(**option).is_none_or(|value| value != "y"))
    {
        return Err(Error::Input(format!(
            "an image's own kernel needs CONFIG_{option}=y; a distribution's, such as debian-6.12, has it"
        )));
    }
    let config = Config { cmdline: format!("{CMDLINE} {}", config.cmdline).trim_end().to_owned(), ..config };
    let contents = Contents {
        needs: &[],
        tuned: Vec::new(),
        drivers: Need::Cards.modules().to_vec(),
        busybox: false,
        files: Vec::new(),
    };
    let read = |path: PathBuf| std::fs::read(&path).or_host(format_args!("cannot read {}", path.display()));
    let (image, mut initramfs) =
        (read(kernel.bzimage()?)?, read(Initramfs::new(cache, kernel, &contents)?.path())?);
    // The key is added here, so that it is never in the cache.
    config.append_to(&mut initramfs).or_host("cannot write the initramfs")?;
    let entry = format!("title kmatrix\nlinux /vmlinuz\ninitrd /initramfs\noptions {}\n", config.cmdline);
    let loader = packaged::file(cache, "systemd-boot-efi", "efi/systemd-bootx64.efi")?;
    let files: [(&str, &[u8]); 5] = [
        ("EFI/BOOT/BOOTX64.EFI", &loader),
        ("loader/loader.conf", b"timeout 0\neditor no\n"),
        ("loader/entries/kmatrix.conf", entry.as_bytes()),
        ("vmlinuz", &image),
        ("initramfs", &initramfs),
    ];
    let written = Written {
        kernel: beside(out, "vmlinuz"),
        initramfs: beside(out, "initramfs"),
        cmdline: config.cmdline.clone(),
    };
    put(out, |file| {
        let doing = format!("cannot write {}", out.display());
        if format == DiskFormat::Raw {
            return write_disk(file.as_file(), &files).or_host(doing);
        }
        let raw = crate::process::memory_file(b"").or_host(&doing)?;
        write_disk(&raw, &files).or_host(&doing)?;
        to_qcow2(&raw, file.path())
    })?;
    for (path, bytes) in [(&written.kernel, &image), (&written.initramfs, &initramfs)] {
        put(path, |file| file.write_all(bytes).or_host(format_args!("cannot write {}", path.display())))?;
    }
    Ok(written)
}

fn beside(out: &Path, ending: &str) -> PathBuf {
    let mut name = out.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

/// By a rename, and open to its owner alone, since it holds a key.
fn put(path: &Path, fill: impl FnOnce(&mut tempfile::NamedTempFile) -> Result<()>) -> Result<()> {
    let doing = format!("cannot write {}", path.display());
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::Input(format!(
            "{doing}: it is not a plain file; write the image to one, and copy that to the disk"
        )));
    }
    let mut file = tempfile::NamedTempFile::new_in(kmatrix_core::text::folder_of(path)).or_input(&doing)?;
    fill(&mut file)?;
    file.persist(path).map(drop).or_host(doing)
}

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

fn write_disk(mut disk: &std::fs::File, files: &[(&str, &[u8])]) -> io::Result<()> {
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

fn to_qcow2(raw: &std::fs::File, out: &Path) -> Result<()> {
    let source = format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(raw));
    let mut convert = std::process::Command::new("qemu-img");
    // A path that starts with a slash cannot be taken for one of QEMU's protocols.
    convert
        .args(["convert", "-f", "raw", "-O", "qcow2", &source])
        .arg(std::path::absolute(out).or_host("cannot write the image")?);
    let output = crate::process::output(convert, b"", Duration::from_secs(600))
        .map_err(|error| error.during("qcow2 needs qemu-img (Debian: qemu-utils)"))?;
    output.status.success().then_some(()).ok_or_else(|| {
        Error::Host(format!("qemu-img failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
    })
}
