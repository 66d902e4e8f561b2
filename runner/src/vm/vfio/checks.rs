//! Whether ports can be handed to guests, and without harm to the host.

use super::{DRIVER, PciFunction};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::units::{Bytes, MIB};
use nix::sys::resource::{Resource, getrlimit};
use std::fs;

/// QEMU pins a little more than the guest's memory.
const PINNED_EXTRA: u64 = 128 * MIB;

fn names_in(folder: std::path::PathBuf) -> Vec<String> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

/// `guests` has each one's ports, and its memory.
pub fn check(guests: &[(Vec<PciFunction>, u64)], may_bind: bool) -> Result<()> {
    let is_root = nix::unistd::geteuid().is_root();
    for (ports, memory) in guests {
        for port in ports {
            let obstacle = port
                .absence()
                .or_else(|| port.use_by_host())
                .or_else(|| port.shared_group(ports))
                .or_else(|| port.wrong_driver(may_bind, is_root));
            let group = port.link("iommu_group");
            let rival = guests
                .iter()
                .flat_map(|(theirs, _)| theirs)
                .find(|other| !ports.contains(other) && other.link("iommu_group") == group);
            let obstacle = obstacle.or_else(|| {
                Some(format!("is in IOMMU group {} with the other side's port {}, and a group goes to one guest; use two cards, or virtual functions", group?, rival?.address()))
            });
            obstacle.map_or(Ok(()), |why| Err(Error::Host(format!("the port {} {why}", port.address()))))?;
        }
        let (needed, limit) =
            (memory + PINNED_EXTRA, getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft));
        if !ports.is_empty() && !is_root && limit < needed {
            let (needed, limit) = (Bytes(needed), Bytes(limit).roughly());
            return Err(Error::Host(format!(
                "a guest with a real port has all of its memory locked, {needed}, and the limit is {limit}; raise `ulimit -l`, or LimitMEMLOCK for a service"
            )));
        }
    }
    Ok(())
}

impl PciFunction {
    fn absence(&self) -> Option<String> {
        let why = match () {
            () if !self.0.exists() => "is not in this host; `lspci -D` lists those that are",
            () if !self.read("class").starts_with("0x02") => "is not a network card",
            () if self.link("iommu_group").is_none() => {
                "is behind no IOMMU; turn VT-d or AMD-Vi on in the firmware, and boot an Intel host with intel_iommu=on"
            }
            () if self.read("sriov_numvfs").parse::<u32>().is_ok_and(|count| count > 0) => {
                "has virtual functions; name those, or remove them"
            }
            () => return None,
        };
        Some(why.into())
    }

    fn interfaces(&self) -> Vec<std::path::PathBuf> {
        let virtio = names_in(self.0.clone())
            .into_iter()
            .filter(|name| name.starts_with("virtio"))
            .map(|name| self.0.join(name).join("net"));
        let folders = virtio.chain([self.0.join("net")]);
        folders
            .flat_map(|folder| names_in(folder.clone()).into_iter().map(move |name| folder.join(name)))
            .collect()
    }

    /// Every interface that is up has a link-local address and routes for it, so those do not count.
    fn use_by_host(&self) -> Option<String> {
        let use_of = |folder: &std::path::PathBuf| {
            let name = folder.file_name()?.to_string_lossy();
            let address = |entry: nix::ifaddrs::InterfaceAddress| {
                let address =
                    entry.address.filter(|_| entry.interface_name.split(':').next() == Some(&name))?;
                let v6 = address
                    .as_sockaddr_in6()
                    .map(|address| address.ip())
                    .filter(|ip| !ip.is_unicast_link_local());
                address
                    .as_sockaddr_in()
                    .map(|address| address.ip().to_string())
                    .or(v6.map(|ip| ip.to_string()))
            };
            let table = |file: &str| fs::read_to_string(format!("/proc/net/{file}")).unwrap_or_default();
            let has_route = table("route").lines().any(|line| line.split('\t').next() == Some(&name))
                || table("ipv6_route").lines().any(|line| {
                    line.split(' ').next_back() == Some(&name)
                        && !line.starts_with("fe80")
                        && !line.starts_with("ff")
                });
            let upper = names_in(folder.clone())
                .into_iter()
                .find_map(|entry| Some(format!("is a part of {}", entry.strip_prefix("upper_")?)));
            let own = nix::ifaddrs::getifaddrs()
                .ok()
                .and_then(|mut all| all.find_map(address))
                .map(|ip| format!("has the host's address {ip}"));
            let what = own.or(has_route.then(|| "carries one of the host's routes".into())).or(upper)?;
            Some(format!("is {name}, which {what}; name another port, or free this one"))
        };
        let is_hidden = self.0.join("net").exists() && self.interfaces().is_empty();
        let elsewhere = is_hidden
            .then(|| "has an interface in another network namespace, which may be using it".to_owned());
        self.interfaces().iter().find_map(use_of).or(elsewhere)
    }

    /// An IOMMU cannot keep the members of a group apart, so one guest gets all of them or none.
    fn shared_group(&self, ours: &[Self]) -> Option<String> {
        let group = self.link("iommu_group")?;
        let is_idle = |member: &Self| {
            member.read("class").starts_with("0x0604")
                || member.link("driver").is_none_or(|driver| driver == DRIVER || driver == "pci-stub")
        };
        let members = names_in(self.0.join("iommu_group/devices"))
            .into_iter()
            .map(|address| Self(self.0.with_file_name(address)));
        let other = members.filter(|member| !ours.contains(member)).find(|member| !is_idle(member))?;
        Some(format!(
            "shares IOMMU group {group} with {}, which {} drives; give the whole group to one side, or move the card to another slot",
            other.address(),
            other.link("driver")?
        ))
    }

    fn wrong_driver(&self, may_bind: bool, is_root: bool) -> Option<String> {
        let driver = self.link("driver").unwrap_or_else(|| "no driver".into());
        let fix = if may_bind {
            "only root can change that"
        } else {
            "set `link.bind: true` to have it taken for each trial"
        };
        (driver != DRIVER && !(may_bind && is_root))
            .then(|| format!("is bound to {driver}; {fix}, or bind it to {DRIVER} yourself"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    /// Functions by name, class, IOMMU group and driver.
    fn refusal(functions: &[(&str, &str, Option<u32>, &str)], guests: &[&[&str]]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, class, group, driver) in functions {
            let folder = root.path().join(name);
            fs::create_dir(&folder)
                .and_then(|()| fs::write(folder.join("class"), class))
                .and_then(|()| symlink(driver, folder.join("driver")))
                .unwrap();
            if let Some(group) = group.map(|group| root.path().join(group.to_string())) {
                fs::create_dir_all(group.join("devices").join(name))
                    .and_then(|()| symlink(group, folder.join("iommu_group")))
                    .unwrap();
            }
        }
        let guests: Vec<_> = guests
            .iter()
            .map(|ports| (ports.iter().map(|name| PciFunction(root.path().join(name))).collect(), 0))
            .collect();
        check(&guests, false)
            .err()
            .map(|error| error.to_string())
            .filter(|why| !why.contains("ulimit"))
            .unwrap_or_default()
    }

    #[test]
    fn each_obstacle_is_named() {
        let [a, b] = ["a", "b"].map(|name| (name, "0x020000", Some(7), DRIVER));
        for (functions, guests, words) in [
            (&[a][..], &[&["z"][..]][..], "is not in this host"),
            (&[("a", "0x010802", Some(7), "nvme")], &[&["a"]], "is not a network card"),
            (&[("a", "0x020000", None, "igb")], &[&["a"]], "is behind no IOMMU"),
            (&[("a", "0x020000", Some(7), "igb")], &[&["a"]], "is bound to igb; set `link.bind: true`"),
            (
                &[a, ("disk", "0x010802", Some(7), "nvme")],
                &[&["a"]],
                "shares IOMMU group 7 with disk, which nvme drives",
            ),
            (&[a, b], &[&["a"], &["b"]], "is in IOMMU group 7 with the other side's port b"),
        ] {
            assert!(refusal(functions, guests).contains(words), "{words}");
        }
        assert_eq!(refusal(&[a, b, ("bridge", "0x060400", Some(7), "pcieport")], &[&["a", "b"]]), "");
    }
}
