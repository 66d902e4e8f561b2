//! Facts about the machine that the runner is on.

use crate::machine::Hypervisor;
use crate::store::Host;
use crate::units::{Bytes, KIB};
use std::fs::read_to_string;

fn field(file: &str, name: &str) -> Option<String> {
    let text = read_to_string(file).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

fn meminfo(name: &str) -> Option<u64> {
    Some(field("/proc/meminfo", name)?.trim_end_matches(" kB").parse::<u64>().ok()? * KIB)
}

pub fn facts(hypervisor: &Hypervisor) -> Host {
    let uname = nix::sys::utsname::uname().ok();
    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    Host {
        name: text(uname.as_ref().map(|uname| uname.nodename())),
        kernel: text(uname.as_ref().map(|uname| uname.release())),
        cpu: field("/proc/cpuinfo", "model name").unwrap_or_default(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        memory: Bytes(meminfo("MemTotal").unwrap_or(0)),
        qemu: hypervisor.version.clone(),
        accel: hypervisor.accel,
        accel_reason: hypervisor.reason.clone(),
        guest_cpu: hypervisor.accel.cpu_model().to_owned(),
    }
}

/// What guests can have without swapping, and within a container's limit.
pub fn free_memory() -> u64 {
    let own_group = field("/proc/self/cgroup", "0:").unwrap_or_default();
    let own_group = std::path::Path::new("/sys/fs/cgroup").join(own_group.trim_start_matches([':', '/']));
    let limits = own_group
        .ancestors()
        .filter_map(|group| read_to_string(group.join("memory.max")).ok()?.trim().parse().ok());
    limits.chain(meminfo("MemAvailable")).min().unwrap_or(u64::MAX)
}

pub fn load() -> Option<f64> {
    read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}
