//! Keys that are sound, but that have no effect in a cell.
//!
//! One matrix often holds keys that only some of its cells use, so there is a warning only if none does.

use super::axes::Axis;
use super::guest::GuestKeys;
use super::server::ServerKeys;
use super::{LinkKind, Model, Settings, path};
use crate::role::Role;
use crate::yaml::{Reading, Result, Value, YamlNode, names_of};
use kmatrix_protocol::FileSystem;
use std::collections::BTreeMap;

/// A key's path, and why it has no effect in a cell, if it has none.
type Key = (String, Option<&'static str>);

/// Every key that may be without effect.
pub fn keys(settings: &Settings, axes: &[Axis]) -> Vec<Key> {
    let Settings { client, server, link, mount, workloads, .. } = settings;
    let stays_inside = "the link does not leave this host; it is for an external server or an appliance";
    let no_external = "it is for an external server, and there is none";
    let no_appliance = "it is an appliance's key, and this side is a guest";
    let no_tap = "only a virtio card on a tap link has it";
    let (own, is_virtio_tap) = (server.own(), link.kind == LinkKind::Tap && link.model == Model::Virtio);
    let mut sysctls = own.iter().flat_map(|own| &own.guest.sysctl);
    let sets_leases = sysctls.any(|(name, _)| name.replace('/', ".") == "fs.leases-enable");
    let of_delegations =
        if sets_leases { "the sysctl fs.leases-enable decides" } else { "only NFSv4 has delegations" };
    let has_programs = workloads.iter().any(|it| !it.packages(Role::Client).is_empty())
        || own.is_some_and(|own| own.ganesha || own.export != FileSystem::Tmpfs)
        || mount.has_crypto();
    let rules = [
        ("tools", !has_programs, "no guest runs a program from the tools image"),
        ("link.bridge", link.way_out().is_none(), stays_inside),
        ("link.tap", link.way_out().is_none(), stays_inside),
        ("link.address", link.uplink.is_none(), no_external),
        ("link.gateway", link.uplink.is_none(), no_external),
        ("link.bind", link.kind != LinkKind::Vfio, "only `link.kind: vfio` takes ports from the host"),
        ("link.offloads", !is_virtio_tap, no_tap),
        ("link.vhost", !is_virtio_tap, no_tap),
        ("client.key", client.guest.appliance.is_none(), no_appliance),
        ("server.key", own.is_some_and(|own| own.guest.appliance.is_none()), no_appliance),
        ("server.lease", !mount.vers.is_v4(), "only NFSv4 has leases"),
        ("server.delegations", sets_leases || !mount.vers.is_v4(), of_delegations),
        ("mount.lock", mount.vers.is_v4(), "the locks of NFSv4 always go to the server"),
    ];
    let mut keys: BTreeMap<String, Option<&str>> =
        rules.into_iter().map(|(path, is_unused, why)| (path.to_owned(), is_unused.then_some(why))).collect();
    // Nearly every matrix names a server's kernel, and `--set server.external` is not to be scolded for it.
    let of_server = names_of::<ServerKeys>().into_iter().chain(names_of::<GuestKeys>());
    for key in of_server.filter(|key| !["external", "kernel"].contains(key)) {
        let why = keys.entry(format!("server.{key}")).or_default();
        *why = own.map_or(Some("kmatrix does not set up an external server"), |_| *why);
    }
    for workload in workloads {
        let own = workload.kind.keys_in_use().into_iter();
        keys.extend(own.map(|(key, is_used)| {
            (format!("workloads.{}.{key}", workload.name), (!is_used).then_some("none of its tests uses it"))
        }));
    }
    for axis in axes {
        let Some(name) = path::kernel_name(axis.path()) else { continue };
        let is_booted = settings.all_guests().any(|(_, guest)| guest.kernel.name == name);
        keys.insert(axis.path().to_owned(), (!is_booted).then_some("neither side boots that kernel"));
    }
    keys.into_iter().collect()
}

/// Follows the keys that were typed through all the cells.
#[derive(Default)]
pub struct UnusedKeys(BTreeMap<String, (YamlNode, Option<&'static str>)>);

impl UnusedKeys {
    /// Notes the keys of one cell's tree, and gives that without those that have no effect.
    pub fn take_out(&mut self, mut tree: YamlNode, keys: Vec<Key>) -> Result<YamlNode> {
        for (key, why) in keys {
            let Some(value) = path::lookup(&tree, &key) else { continue };
            if why.is_some() {
                tree = path::with(&tree, &key, &value.place, &YamlNode::new(Value::Null, &value.place))?;
            }
            let (_, in_all) = self.0.entry(key).or_insert((value, why));
            *in_all = in_all.and(why);
        }
        Ok(tree)
    }

    pub fn warn(self, reading: &mut Reading) {
        for (key, (value, why)) in self.0 {
            if let Some(why) = why {
                reading.warn(value.fault(format!("`{key}` has no effect: {why}"), "remove it"));
            }
        }
    }
}
