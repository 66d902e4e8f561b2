//! What is peculiar to some hosts, and would spoil a run or its figures.

use super::{Diagnosis, Health};
use crate::context::Context;
use crate::provision::cache::Cache;
use crate::provision::debian::Mirrors;
use crate::provision::scratch;
use crate::run::shards::slurm_partitions;
use crate::vm::{self, AccelChoice, Hypervisor, placement, tap};
use kmatrix_core::record::Accel;
use kmatrix_core::text::secrets;
use std::path::Path;

pub fn of_figures(context: &Context) -> Vec<Diagnosis> {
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

fn scratch_folder() -> Option<Diagnosis> {
    let folder = scratch::folder(&Cache::open().ok()?);
    Some(match (tempfile::tempfile_in(&folder), scratch::doubt(&folder)) {
        (Err(why), _) => Diagnosis::new(
            Health::Absent,
            format!("a folder for the export's disk: {}: {why}; set KMATRIX_SCRATCH", folder.display()),
        ),
        (_, Some(doubt)) => Diagnosis::new(Health::Noisy, doubt),
        (_, None) => Diagnosis::ok(format!("the export's disk goes in {}", folder.display())),
    })
}

fn link(taps: Result<(), String>, is_kvm: bool) -> Diagnosis {
    match (taps, is_kvm) {
        (Ok(()), true) => Diagnosis::new(Health::Ok, "the default link is a tap"),
        (Ok(()), false) => {
            Diagnosis::new(Health::Ok, "the default link is a socket pair, and taps can be made")
        }
        (Err(why), true) => Diagnosis::new(
            Health::Noisy,
            format!("the default link is a socket pair, on which QEMU may limit the throughput: {why}"),
        ),
        (Err(why), false) => Diagnosis::new(Health::Absent, why),
    }
}

/// `release` is that of the host's kernel.
fn vhost(device: std::io::Result<()>, release: &str, is_root: bool) -> Diagnosis {
    let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    match device {
        Err(why) => Diagnosis::new(
            Health::Noisy,
            format!(
                "/dev/vhost-net: {why}; without it QEMU's main thread moves every packet, so load vhost_net and join the group kvm"
            ),
        ),
        Ok(()) if version < vec![6, 4] && !is_root => {
            Diagnosis::new(Health::Noisy, placement::VHOST_NEEDS_ROOT)
        }
        Ok(()) => Diagnosis::new(Health::Ok, "vhost-net"),
    }
}

pub fn mirror() -> Diagnosis {
    let roots = Vec::from_iter(Mirrors::of_this_host().main.iter().map(|root| secrets::hide(root)));
    Diagnosis::ok(format!("mirror {}; KMATRIX_MIRROR names another", roots.join(", then ")))
}

/// `None` on a host that is not set up for it. Its commands would search DNS for a controller there.
pub fn slurm(context: &Context) -> Option<Diagnosis> {
    let configs = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];
    let is_set_up =
        std::env::var_os("SLURM_CONF").is_some() || configs.iter().any(|file| Path::new(file).exists());
    is_set_up.then(|| match slurm_partitions(context) {
        Ok(names) => Diagnosis::ok(format!("partitions {}", names.join(", "))),
        Err(why) => Diagnosis::new(
            Health::Absent,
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
            [Health::Noisy, Health::Absent]
        );
    }

    #[test]
    fn vhost_threads_need_root_only_before_6_4() {
        let cases = [("5.14.0-427.el9.x86_64", false), ("6.1.0-9-amd64", true), ("6.12-rc1", false)];
        assert_eq!(
            cases.map(|(release, is_root)| vhost(Ok(()), release, is_root).state),
            [Health::Noisy, Health::Ok, Health::Ok]
        );
    }
}
