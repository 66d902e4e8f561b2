//! The first moments of a guest: pseudo file systems, and access to the kernel's settings and log.

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use std::fs;
use std::time::{Duration, Instant};

pub fn boot() -> Result<()> {
    for (fstype, target) in [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev")] {
        mount_new(fstype, target, "")?;
    }
    const OPEN_FILES: u64 = 1 << 20;
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, OPEN_FILES, OPEN_FILES)?;
    // Only then does the kernel raise the console's level, without which a hung task's stack is not shown.
    let _ = set("/proc/sys/kernel/hung_task_panic", "1");
    let _ = fs::write("/sys/module/firmware_class/parameters/path", kmatrix_protocol::FIRMWARE);
    Ok(())
}

/// Copies of one boot would all draw the same random numbers, so each mixes in something of its own.
pub fn reseed(own: &[u8]) {
    use std::{io::Write, os::fd::AsRawFd};
    const RNDRESEEDCRNG: libc::Ioctl = 0x5207;
    if let Ok(mut device) = fs::OpenOptions::new().write(true).open("/dev/urandom") {
        let _ = device.write_all(own);
        // SAFETY: this request takes no argument. A generator that has no seed yet refuses it, and needs none.
        unsafe { libc::ioctl(device.as_raw_fd(), RNDRESEEDCRNG) };
    }
}

/// Cuts short the waits for RCU while modules load and the network is set up. A remount must not be hurried:
/// what the unmount freed would then be reclaimed during the next sample.
pub fn hurried<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    const SWITCH: &str = "/sys/kernel/rcu_expedited";
    let Ok(before) = fs::read_to_string(SWITCH) else { return work() };
    set(SWITCH, "1")?;
    let result = work();
    set(SWITCH, before.trim())?;
    result
}

/// Mounts a file system that has no device.
pub fn mount_new(fstype: &str, target: &str, options: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    mount(Some(fstype), target, Some(fstype), MsFlags::empty(), Some(options))
        .with_context(|| format!("cannot mount {fstype} on {target}"))
}

/// Writes a control file of the kernel, in one call and without creating it.
pub fn set(path: &str, value: &str) -> Result<()> {
    use std::io::Write;
    let write = || fs::OpenOptions::new().write(true).open(path)?.write_all(format!("{value}\n").as_bytes());
    write().with_context(|| format!("cannot write {value:?} to {path}"))
}

/// Polls for something that the kernel sets up in the background.
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> Result<T> {
    // A copper 10G link can take half a minute to train.
    const LIMIT: Duration = Duration::from_secs(60);
    poll(LIMIT, look).with_context(|| format!("{what} did not appear within {} s", LIMIT.as_secs()))
}

/// The wait does not count as a stall.
pub fn sleep(mut left: Duration) {
    while !left.is_zero() {
        let part = left.min(Duration::from_secs(1));
        std::thread::sleep(part);
        left -= part;
        crate::counters::step();
    }
}

/// Looks again and again, until something is found or the time is up. The wait does not count as a stall.
pub fn poll<T>(limit: Duration, look: impl FnMut() -> Option<T>) -> Option<T> {
    poll_every(Duration::from_millis(2), limit, look)
}

/// The same, with this pause between two looks.
pub fn poll_every<T>(pause: Duration, limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() >= limit {
            return found;
        }
        crate::counters::step();
        std::thread::sleep(pause);
    }
}

fn find_disk(serial: &str) -> Option<String> {
    let disks = fs::read_dir("/sys/block").ok()?.flatten();
    // virtio, NVMe, and SCSI or SATA, whose page has a header of four bytes.
    let places = [("serial", 0), ("device/serial", 0), ("device/vpd_pg80", 4)];
    let has_it = |disk: &fs::DirEntry| {
        places.iter().any(|(file, header)| {
            fs::read(disk.path().join(file))
                .is_ok_and(|found| found.get(*header..).map(<[u8]>::trim_ascii) == Some(serial.as_bytes()))
        })
    };
    let disks: Vec<fs::DirEntry> = disks.filter(has_it).collect();
    // The namespaces of one NVMe drive share its number, and a guess would format the wrong one.
    let [disk] = &disks[..] else { return None };
    Some(disk.file_name().to_string_lossy().into_owned())
}

/// The name of the disk with this serial number.
pub fn disk(serial: &str) -> Result<String> {
    wait_for(&format!("one disk with the serial number `{serial}` (is its driver in the kernel?)"), || {
        find_disk(serial)
    })
}

pub fn kernel_log() -> Result<String> {
    const READ_ALL: libc::c_int = 3;
    const CAPACITY: libc::c_int = 1 << 20;
    let mut log = vec![0u8; CAPACITY as usize];
    // SAFETY: the kernel writes at most CAPACITY bytes, which is the buffer's length.
    let length = unsafe { libc::klogctl(READ_ALL, log.as_mut_ptr().cast(), CAPACITY) };
    log.truncate(usize::try_from(length).map_err(|_| std::io::Error::last_os_error())?);
    Ok(String::from_utf8_lossy(&log).into_owned())
}
