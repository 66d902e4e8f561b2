//! Takes the next kernel from the runner, and starts it.

use anyhow::{Context, Result};
use kmatrix_protocol::appliance::{BootFile, Config, Inventory, TOKEN};
use nix::sys::reboot::RebootMode;
use std::convert::Infallible;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;

fn path(part: BootFile) -> &'static str {
    match part {
        BootFile::Kernel => "/next-kernel",
        BootFile::Initramfs => "/next-initramfs",
    }
}

/// `None` in the image's own kernel.
pub fn token() -> Result<Option<String>> {
    Ok(fs::read_to_string("/proc/cmdline")?
        .split_whitespace()
        .find_map(|word| word.strip_prefix(TOKEN))
        .map(str::to_owned))
}

/// It begins a change of kernel, so what an earlier runner left half sent is dropped.
pub fn inventory() -> Result<Inventory> {
    for part in [BootFile::Kernel, BootFile::Initramfs] {
        File::create(path(part))?;
    }
    Ok(Inventory { token: token()?, drivers: crate::network::cards::drivers() })
}

pub fn receive(part: BootFile, bytes: &[u8]) -> Result<()> {
    File::options()
        .append(true)
        .open(path(part))?
        .write_all(bytes)
        .context("there is no room for the next kernel")
}

/// The appliance's own settings go after the runner's initramfs, so that the next agent is an appliance's too.
pub fn load(config: &Config, cmdline: &str) -> Result<()> {
    config.append_to(File::options().append(true).open(path(BootFile::Initramfs))?)?;
    let (kernel, initramfs) = (File::open(path(BootFile::Kernel))?, File::open(path(BootFile::Initramfs))?);
    let cmdline = CString::new(format!("{} {cmdline}", config.cmdline))?;
    // SAFETY: the descriptors are open, and the length is that of the string with its NUL.
    let result = unsafe {
        let length = cmdline.as_bytes_with_nul().len();
        libc::syscall(
            libc::SYS_kexec_file_load,
            kernel.as_raw_fd(),
            initramfs.as_raw_fd(),
            length,
            cmdline.as_ptr(),
            0_u64,
        )
    };
    nix::errno::Errno::result(result)
        .map(drop)
        .context("kexec failed (CONFIG_KEXEC_FILE, and Secure Boot off)")
}

pub fn start() -> Result<Infallible> {
    Ok(nix::sys::reboot::reboot(RebootMode::RB_KEXEC)?)
}

/// At once, through the firmware, into the image's own kernel.
pub fn reboot() -> Result<Infallible> {
    // An orderly reboot may wait for a stuck device.
    let _ = crate::init::set("/proc/sysrq-trigger", "b");
    Ok(nix::sys::reboot::reboot(RebootMode::RB_AUTOBOOT)?)
}
