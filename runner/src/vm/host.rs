//! Facts about the machine that the runner is on.

use super::Hypervisor;
use kmatrix_core::matrix::Plan;
use kmatrix_core::record::{Host, Placement, Tuning};
use kmatrix_core::units::{Bytes, KIB};
use std::collections::BTreeSet;
use std::fs::read_to_string;

fn field(file: &str, name: &str) -> Option<String> {
    let text = read_to_string(file).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

fn meminfo(name: &str) -> Option<u64> {
    Some(field("/proc/meminfo", name)?.trim_end_matches(" kB").parse::<u64>().ok()? * KIB)
}

/// What makes a host's speed wander, where the kernel says.
pub fn tuning() -> Tuning {
    let read = |file: &str| {
        read_to_string(format!("/sys/devices/system/cpu/{file}")).ok().map(|text| text.trim().to_owned())
    };
    let policies = std::fs::read_dir("/sys/devices/system/cpu/cpufreq").into_iter().flatten().flatten();
    let governors: BTreeSet<String> = policies
        .filter_map(|policy| read(&format!("cpufreq/{}/scaling_governor", policy.file_name().display())))
        .collect();
    Tuning {
        governor: Some(Vec::from_iter(governors).join(", ")).filter(|names| !names.is_empty()),
        turbo: read("intel_pstate/no_turbo")
            .map(|off| off == "0")
            .or(read("cpufreq/boost").map(|on| on == "1")),
        smt: read("smt/active").map(|on| on == "1"),
        load: load(),
    }
}

pub fn facts(hypervisor: &Hypervisor, plan: Option<&Plan>) -> Host {
    let guests = plan.iter().flat_map(|plan| &plan.cells).flat_map(|cell| cell.settings.guests());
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
        guest_cpu: hypervisor.cpu_model().to_owned(),
        clock: hypervisor.clock,
        clock_reason: hypervisor.clock_reason.clone(),
        batches_packets: false,
        tuning: tuning(),
        placement: hypervisor.placement.clone(),
        appliances: guests.filter_map(|(_, guest)| Some(guest.appliance.as_ref()?.address.clone())).collect(),
    }
}

/// What guests can have without swapping, and within a container's limit.
pub fn free_memory(placement: &Placement) -> u64 {
    if placement.huge_pages {
        let count = |name: &str| {
            field("/proc/meminfo", name).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0)
        };
        return count("HugePages_Free").saturating_sub(count("HugePages_Rsvd"))
            * meminfo("Hugepagesize").unwrap_or(0);
    }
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
