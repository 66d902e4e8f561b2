//! Mounts NFS with mount(2), and reports what the kernel made of it.

use crate::network::Network;
use crate::{counters, failure, init};
use anyhow::{Context, Result, anyhow};
use kmatrix_protocol::{Feature, MountFacts, MountSetup};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount, umount};
use std::ffi::CString;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Mounts {
    /// Each mount point, with the folder that sysfs has for as long as its file system lives.
    targets: Vec<(String, String)>,
}

impl Mounts {
    pub fn mount(&mut self, setups: &[MountSetup], network: &Network) -> Result<Vec<MountFacts>> {
        let mut facts = Vec::new();
        for setup in setups {
            // NFSv4 builds its client identity from the host name at the time of the mount.
            nix::unistd::sethostname(&setup.identity)?;
            network.within(setup.namespace, || mount_one(setup))?;
            let (described, in_sysfs) = tune_and_describe(setup)?;
            self.targets.push((setup.target.clone(), in_sysfs));
            facts.push(described);
            counters::step();
        }
        Ok(facts)
    }

    pub fn unmount(&mut self) -> Result<()> {
        while let Some((target, in_sysfs)) = self.targets.first() {
            unmount_when_free(target)?;
            flush_until_gone(in_sysfs);
            self.targets.remove(0);
            counters::step();
        }
        Ok(())
    }
}

/// A process that a script puts in the background starts in the mount, and may not have left it when the script ends.
fn unmount_when_free(target: &str) -> Result<()> {
    let unless_busy = || Some(umount(target)).filter(|result| *result != Err(Errno::EBUSY));
    let doing = || format!("cannot unmount {target}");
    let result = init::poll(Duration::from_secs(5), unless_busy)
        .context("it is still in use; have what runs in the background `cd /` first");
    result.with_context(doing).map_err(failure::of_test)?.with_context(doing)
}

/// A write that fails leaves the pages behind it dirty, and those keep the file system alive after the unmount. The next
/// mount would share it, caches and all. Each flush gets rid of the pages up to the next error.
fn flush_until_gone(in_sysfs: &str) {
    const QUIET: Duration = Duration::from_millis(200);
    let mut last_traffic = (None, Instant::now());
    init::poll(Duration::from_secs(60), || {
        // One that sends nothing is kept alive by something else, such as a mount that a script has made.
        if !Path::new(in_sysfs).exists() || last_traffic.1.elapsed() > QUIET {
            return Some(());
        }
        nix::unistd::sync();
        let bytes = Some(counters::wire_bytes());
        if bytes != last_traffic.0 {
            last_traffic = (bytes, Instant::now());
        }
        None
    });
}

/// Separates what mount(8) turns into flags from what it hands to the file system.
fn split_options(options: &str) -> (MsFlags, Vec<&str>) {
    let mut flags = MsFlags::empty();
    let mut rest = Vec::new();
    for option in options.split(',') {
        match option {
            "noatime" => flags |= MsFlags::MS_NOATIME,
            "nodiratime" => flags |= MsFlags::MS_NODIRATIME,
            "relatime" => flags |= MsFlags::MS_RELATIME,
            "strictatime" => flags |= MsFlags::MS_STRICTATIME,
            "nosuid" => flags |= MsFlags::MS_NOSUID,
            "nodev" => flags |= MsFlags::MS_NODEV,
            "noexec" => flags |= MsFlags::MS_NOEXEC,
            "" | "defaults" | "atime" | "diratime" | "suid" | "dev" | "exec" | "auto" | "noauto"
            | "nofail" | "_netdev" => {}
            _ => rest.push(option),
        }
    }
    (flags, rest)
}

fn mount_one(setup: &MountSetup) -> Result<()> {
    fs::create_dir_all(&setup.target)?;
    let (flags, options) = split_options(&setup.options);
    let data = options.join(",");
    mount(Some(setup.source.as_str()), setup.target.as_str(), Some("nfs"), flags, Some(data.as_str()))
        .map_err(|errno| {
            let about_options = matches!(errno, Errno::EINVAL | Errno::EPROTONOSUPPORT);
            let words = about_options.then(|| objection(&setup.source, &options)).flatten();
            let why = words.as_deref().unwrap_or(errno.desc());
            let message = format!("the mount was refused: {why} (mount -o {data} {})", setup.source);
            match missing_feature(&options, errno, why) {
                Some(feature) => failure::unsupported(feature, message),
                None => anyhow!(message),
            }
        })
}

/// One errno stands for many mistakes, so only the kernel's own words tell that it was built without something.
fn missing_feature(options: &[&str], errno: Errno, kernel_says: &str) -> Option<Feature> {
    let (is_udp, is_v2) =
        (options.iter().any(|option| option.starts_with("proto=udp")), options.contains(&"vers=2"));
    let kernel_says = kernel_says.to_lowercase();
    if is_udp && kernel_says.contains("unsupported transport protocol") {
        Some(Feature::Udp)
    } else if kernel_says.contains("unknown parameter 'xprtsec'") {
        Some(Feature::Tls)
    } else if options.iter().any(|option| option.starts_with("proto=rdma"))
        && kernel_says.contains("transport")
    {
        Some(Feature::Rdma)
    } else if is_v2 && kernel_says.contains("version unavailable") {
        Some(Feature::ClientV2)
    } else {
        (is_v2 && errno == Errno::EPROTONOSUPPORT).then_some(Feature::ServerV2)
    }
}

/// The kernel's own words against a mount. mount(2) gives only an errno, so this asks again through
/// fsopen(2), which keeps a log.
fn objection(source: &str, options: &[&str]) -> Option<String> {
    const SET_FLAG: libc::c_uint = 0;
    const SET_STRING: libc::c_uint = 1;
    const CREATE: libc::c_uint = 6;
    // SAFETY: the name is a C string, and a non-negative result is a new descriptor that nothing else owns.
    let mut context = unsafe {
        let fd = i32::try_from(libc::syscall(libc::SYS_fsopen, c"nfs".as_ptr(), 0)).ok();
        File::from_raw_fd(fd.filter(|fd| *fd >= 0)?)
    };
    let configure = |command: libc::c_uint, key: Option<&str>, value: Option<&str>| {
        let [key, value] = [key, value].map(|text| text.and_then(|text| CString::new(text).ok()));
        let [key_at, value_at] =
            [&key, &value].map(|text| text.as_ref().map_or(std::ptr::null(), |c| c.as_ptr()));
        // SAFETY: both pointers are null or point at C strings that outlive the call.
        unsafe { libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), command, key_at, value_at, 0) == 0 }
    };
    let _ = configure(SET_STRING, Some("source"), Some(source))
        && options.iter().all(|option| match option.split_once('=') {
            Some((key, value)) => configure(SET_STRING, Some(key), Some(value)),
            None => configure(SET_FLAG, Some(option), None),
        })
        && configure(CREATE, None, None);
    let mut message = [0; 512];
    let length = context.read(&mut message).ok()?;
    // A message starts with a letter for its level, and a space.
    Some(String::from_utf8_lossy(message.get(2..length)?).trim().to_owned())
}

/// Also gives the mount's folder in sysfs.
fn tune_and_describe(setup: &MountSetup) -> Result<(MountFacts, String)> {
    let table = fs::read_to_string("/proc/self/mountinfo")?;
    let fields: Vec<&str> = table
        .lines()
        .map(|line| line.split(' ').collect::<Vec<_>>())
        .rfind(|fields| fields.get(4) == Some(&setup.target.as_str()))
        .with_context(|| format!("nothing is mounted on {}", setup.target))?;
    let [_, _, device, .., fstype, _, options] = fields[..] else {
        return Err(anyhow!("short line in mountinfo"));
    };
    let in_sysfs = format!("/sys/class/bdi/{device}");
    let readahead = format!("{in_sysfs}/read_ahead_kb");
    if let Some(kib) = setup.readahead_kib {
        init::set(&readahead, &kib.to_string())?;
    }
    let readahead_kib = fs::read_to_string(&readahead).ok().and_then(|kib| kib.trim().parse().ok());
    Ok((MountFacts { fstype: fstype.into(), options: options.into(), readahead_kib }, in_sysfs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusal_is_put_down_to_a_missing_feature_only_where_that_was_asked_for() {
        let (no_transport, no_version) =
            ("NFS: Unsupported transport protocol udp", "NFS: Version unavailable");
        assert_eq!(
            missing_feature(&["vers=3", "proto=udp6"], Errno::EINVAL, no_transport),
            Some(Feature::Udp)
        );
        assert_eq!(missing_feature(&["vers=3", "proto=udp"], Errno::EINVAL, "nfs: Unknown parameter"), None);
        assert_eq!(missing_feature(&["vers=2"], Errno::EPROTONOSUPPORT, no_version), Some(Feature::ClientV2));
        assert_eq!(missing_feature(&["vers=2"], Errno::EPROTONOSUPPORT, ""), Some(Feature::ServerV2));
        assert_eq!(missing_feature(&["vers=4.2"], Errno::EPROTONOSUPPORT, ""), None);
    }

    #[test]
    fn fstab_options_become_flags_and_the_rest_reaches_the_kernel() {
        let (flags, rest) = split_options("defaults,noatime,rsize=4096,_netdev,sync");
        assert_eq!((flags, rest), (MsFlags::MS_NOATIME, vec!["rsize=4096", "sync"]));
    }
}
