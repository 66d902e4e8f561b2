//! What is peculiar to some hosts, and would spoil a run or its figures.

use super::{Check, State};
use crate::context::Context;
use crate::provision::cache::Cache;
use crate::provision::debian::Mirrors;
use crate::provision::scratch;
use crate::run::shards::slurm_partitions;
use crate::vm::{self, AccelChoice, Hypervisor, placement, tap};
use kmatrix_core::record::Accel;
use kmatrix_core::text::secrets;
use std::path::Path;

pub fn of_figures(context: &Context) -> Vec<Check> {
    let is_kvm = Hypervisor::detect(context, AccelChoice::Auto).is_ok_and(|found| found.accel == Accel::Kvm);
    let mut checks = Vec::from_iter(scratch_folder());
    checks.push(link(tap::probe(context).map_err(|why| why.to_string()), is_kvm));
    if is_kvm {
        let release = nix::sys::utsname::uname().map(|uname| uname.release().to_string_lossy().into_owned());
        checks.push(vhost(
            vm::open_vhost().map(drop),
            &release.unwrap_or_default(),
            nix::unistd::geteuid().is_root(),
        ));
    }
    checks
}

fn scratch_folder() -> Option<Check> {
    let folder = scratch::folder(&Cache::open().ok()?);
    Some(match (tempfile::tempfile_in(&folder), scratch::doubt(&folder)) {
        (Err(why), _) => Check::new(
            State::Absent,
            format!("a folder for the export's disk: {}: {why}; set KMATRIX_SCRATCH", folder.display()),
        ),
        (_, Some(doubt)) => Check::new(State::Noisy, doubt),
        (_, None) => Check::ok(format!("the export's disk goes in {}", folder.display())),
    })
}

fn link(taps: Result<(), String>, is_kvm: bool) -> Check {
    match (taps, is_kvm) {
        (Ok(()), true) => Check::new(State::Ok, "the default link is a tap"),
        (Ok(()), false) => Check::new(State::Ok, "the default link is a socket pair, and taps can be made"),
        (Err(why), true) => Check::new(
            State::Noisy,
            format!("the default link is a socket pair, on which QEMU may limit the throughput: {why}"),
        ),
        (Err(why), false) => Check::new(State::Absent, why),
    }
}

/// `release` is that of the host's kernel.
fn vhost(device: std::io::Result<()>, release: &str, is_root: bool) -> Check {
    let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    match device {
        Err(why) => Check::new(
            State::Noisy,
            format!(
                "/dev/vhost-net: {why}; without it QEMU's main thread moves every packet, so load vhost_net and join the group kvm"
            ),
        ),
        Ok(()) if version < vec![6, 4] && !is_root => Check::new(State::Noisy, placement::VHOST_NEEDS_ROOT),
        Ok(()) => Check::new(State::Ok, "vhost-net"),
    }
}

pub fn mirror() -> Check {
    let roots = Vec::from_iter(Mirrors::of_this_host().main.iter().map(|root| secrets::hide(root)));
    Check::ok(format!("mirror {}; KMATRIX_MIRROR names another", roots.join(", then ")))
}

/// `None` on a host that is not set up for it. Its commands would search DNS for a controller there.
pub fn slurm(context: &Context) -> Option<Check> {
    let configs = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];
    let is_set_up =
        std::env::var_os("SLURM_CONF").is_some() || configs.iter().any(|file| Path::new(file).exists());
    is_set_up.then(|| match slurm_partitions(context) {
        Ok(names) => Check::ok(format!("partitions {}", names.join(", "))),
        Err(why) => Check::new(
            State::Absent,
            format!("an answer from Slurm ({})", why.to_string().lines().next().unwrap_or_default()),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lack_of_taps_spoils_figures_only_under_kvm() {
        assert_eq!(
            [true, false].map(|is_kvm| link(Err("no tap".into()), is_kvm).state),
            [State::Noisy, State::Absent]
        );
    }

    #[test]
    fn vhost_threads_need_root_only_before_6_4() {
        let cases = [("5.14.0-427.el9.x86_64", false), ("6.1.0-9-amd64", true), ("6.12-rc1", false)];
        assert_eq!(
            cases.map(|(release, is_root)| vhost(Ok(()), release, is_root).state),
            [State::Noisy, State::Ok, State::Ok]
        );
    }
}
