//! An appliance's image: a kernel and an initramfs for PXE, and a UEFI disk that boots them.

use super::{Contents, Initramfs, Key, disk, packaged};
use crate::atomic::write_private;
use crate::provision::Provisioner;
use crate::provision::kernel::{self, Kernel};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::KernelSpec;
use kmatrix_core::recipe::Need;
use kmatrix_protocol::appliance::Config;
use kmatrix_protocol::{Endpoint, Mac};
use std::io::Write;
use std::path::{Path, PathBuf};

/// A panic reboots into this kernel again, after time to read it.
const CMDLINE: &str = "console=tty0 console=ttyS0,115200 loglevel=5 panic=10";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DiskFormat {
    Raw,
    Qcow2,
}

impl DiskFormat {
    pub fn by_name(disk: &Path) -> Self {
        if disk.extension().is_some_and(|ending| ending == "qcow2") { Self::Qcow2 } else { Self::Raw }
    }
}

/// The image that the user asks for.
pub struct ImageRequest<'a> {
    pub kernel: KernelSpec,
    pub out: &'a Path,
    pub format: DiskFormat,
    /// Without one, it is the user's usual key.
    pub key_file: Option<&'a Path>,
    pub port: u16,
    /// Without one, the appliance asks DHCP.
    pub address: Option<Endpoint>,
    pub card: Option<Mac>,
    /// The user's words for the kernel's command line, which go after ours.
    pub cmdline: &'a str,
}

/// What there is besides the disk.
pub struct Written {
    pub pxe: PxeFiles,
    pub key_file: PathBuf,
}

/// What boots the same appliance over the network.
pub struct PxeFiles {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub cmdline: String,
}

/// Gets the kernel, makes the key if there is none, and writes the image.
pub fn build(provisioner: &Provisioner, request: ImageRequest) -> Result<Written> {
    let kernel = kernel::resolve(provisioner, &request.kernel.for_kexec(), false)?;
    let key_file = Key::place(request.key_file)?;
    let config = Config {
        port: request.port,
        address: request.address,
        card: request.card,
        cmdline: format!("{CMDLINE} {}", request.cmdline.replace(['\n', '\r'], " ")).trim_end().to_owned(),
        credentials: Key::read_or_make(&key_file)?.appliance,
    };
    Ok(Written { pxe: write(provisioner, &kernel, &config, request.out, request.format)?, key_file })
}

fn write(
    provisioner: &Provisioner,
    kernel: &Kernel,
    config: &Config,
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
    let contents = Contents {
        needs: &[],
        tuned: Vec::new(),
        drivers: Need::Cards.modules().to_vec(),
        busybox: false,
        is_traced: false,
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
    // The image and its initramfs hold a key.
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
