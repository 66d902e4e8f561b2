//! An appliance's image: a kernel and an initramfs for PXE, and a UEFI disk that boots them.

use super::{Contents, Initramfs, disk, packaged};
use crate::provision::Provisioner;
use crate::provision::kernel::Kernel;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::recipe::Need;
use kmatrix_protocol::appliance::Config;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A panic reboots into this kernel again, after time to read it.
const CMDLINE: &str = "console=tty0 console=ttyS0,115200 loglevel=5 panic=10";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DiskFormat {
    Raw,
    Qcow2,
}

/// What boots the same appliance over the network.
pub struct PxeFiles {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub cmdline: String,
}

/// `config.cmdline` has the user's words, which go after ours.
pub fn build(
    provisioner: &Provisioner,
    kernel: &Kernel,
    config: Config,
    out: &Path,
    format: DiskFormat,
) -> Result<PxeFiles> {
    let options = kconfig::options(&kernel.config().unwrap_or_default());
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
        (read(kernel.bzimage()?)?, read(Initramfs::new(provisioner, kernel, &contents)?.path())?);
    // The key is added here, so that it is never in the cache.
    config.append_to(&mut initramfs).or_host("cannot write the initramfs")?;
    let entry = format!("title kmatrix\nlinux /vmlinuz\ninitrd /initramfs\noptions {}\n", config.cmdline);
    let loader = packaged::file(provisioner, "systemd-boot-efi", "efi/systemd-bootx64.efi")?;
    let files: [(&str, &[u8]); 5] = [
        ("EFI/BOOT/BOOTX64.EFI", &loader),
        ("loader/loader.conf", b"timeout 0\neditor no\n"),
        ("loader/entries/kmatrix.conf", entry.as_bytes()),
        ("vmlinuz", &image),
        ("initramfs", &initramfs),
    ];
    let written = PxeFiles {
        kernel: beside(out, "vmlinuz"),
        initramfs: beside(out, "initramfs"),
        cmdline: config.cmdline.clone(),
    };
    write_private(out, |file| {
        let doing = format!("cannot write {}", out.display());
        if format == DiskFormat::Raw {
            return disk::write_raw(file.as_file(), &files).or_host(doing);
        }
        let raw = crate::process::memory_file(b"").or_host(&doing)?;
        disk::write_raw(&raw, &files).or_host(&doing)?;
        disk::convert_to_qcow2(&provisioner.context, &raw, file.path())
    })?;
    for (path, bytes) in [(&written.kernel, &image), (&written.initramfs, &initramfs)] {
        write_private(path, |file| {
            file.write_all(bytes).or_host(format_args!("cannot write {}", path.display()))
        })?;
    }
    Ok(written)
}

fn beside(out: &Path, ending: &str) -> PathBuf {
    let mut name = out.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

/// By a rename, and open to its owner alone, since it holds a key.
fn write_private(path: &Path, fill: impl FnOnce(&mut tempfile::NamedTempFile) -> Result<()>) -> Result<()> {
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
