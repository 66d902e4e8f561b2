//! One cell's settings: the sections of a matrix in which cells may differ.

use super::client::ClientKeys;
use super::kernels::{self, KernelKeys};
use super::link::LinkKeys;
use super::mount::MountKeys;
use super::server::{self, ServerKeys};
use super::timeout::TimeoutKeys;
use super::{
    Client, Guest, Link, Mount, Proto, Sec, Server, Timeouts, Xprtsec, combinations, fit, is_default,
};
use crate::recipe::Release;
use crate::role::Role;
use crate::units::{Bytes, MIB};
use crate::workload::{self, CellShape, TypedEntry, WorkloadEntry};
use crate::yaml::{Deferred, Parsed, Placed, Reading, Result, ValueOrMap, YamlNode, names_of};
use kmatrix_protocol::FileSystem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Deserialize, JsonSchema)]
pub struct CellKeys {
    /// Named kernels, added to the stock ones.
    #[schemars(with = "BTreeMap<String, KernelKeys>")]
    kernels: YamlNode,
    /// The kernel of both sides: a name, or a definition in place. A side's own kernel comes first.
    #[serde(default)]
    #[schemars(with = "ValueOrMap<String, KernelKeys>", extend("examples" = kernels::stock_names()))]
    kernel: Option<YamlNode>,
    /// The release of Debian that programs come from, such as bookworm. By default trixie.
    #[serde(default)]
    tools: Option<Parsed<Release>>,
    /// The NFS client.
    #[serde(default)]
    pub client: Placed<ClientKeys>,
    /// The NFS server.
    #[serde(default)]
    pub server: Placed<Option<Deferred<ServerKeys>>>,
    /// The network between client and server.
    #[serde(default)]
    pub link: Placed<LinkKeys>,
    /// How the client mounts the export.
    #[serde(default)]
    pub mount: Placed<MountKeys>,
    /// What to measure. Each entry is one kind with its settings.
    #[serde(default)]
    pub workloads: Placed<Vec<TypedEntry>>,
    /// How long to wait for a guest.
    #[serde(default)]
    timeout: TimeoutKeys,
}

/// The first parts of the paths that can be axes.
pub fn sections() -> Vec<&'static str> {
    names_of::<CellKeys>()
}

impl CellKeys {
    pub fn resolve(&self, reading: &mut Reading) -> Result<Settings> {
        // A mistake in a kernel that no cell uses is still a mistake.
        for kernel in self.kernels.entries("`kernels`")? {
            kernels::source(&kernel.value)?;
        }
        self.kernel.iter().try_for_each(|kernel| kernels::choose(kernel, &self.kernels).map(drop))?;
        let server = server::resolve(self.server.as_ref(), &self.kernels)?;
        let mut client = self.client.then(|keys| keys.resolve(&self.kernels))?;
        let usual_ip = self.mount.then(|keys| keys.usual_ip())?;
        let link = self.link.then(|keys| keys.resolve(&client, &server, usual_ip))?;
        let workloads = self.workloads.then(|entries| workload::resolve_entries(entries, reading))?;
        let mount = self.mount.then(|keys| keys.resolve(&link, reading))?;
        // They go first, so that the user's own parameters win.
        for guest in std::iter::once(&mut client.guest).chain(&mut client.others) {
            guest.module_params.splice(0..0, mount.module_params());
        }
        let has_appliance =
            client.guest.appliance.is_some() || server.own().is_some_and(|own| own.guest.appliance.is_some());
        let (timeout, tools) =
            (self.timeout.resolve(has_appliance), self.tools.clone().unwrap_or_default().0);
        let mut settings = Settings { client, server, link, mount, workloads, timeout, tools };
        let shape = settings.shape();
        if !settings.workloads.iter().all(|it| it.kind.is_optional()) {
            let is_writable = !settings.mount.is_read_only();
            settings
                .workloads
                .retain(|it| !it.kind.is_optional() || (is_writable && it.kind.check(shape).is_ok()));
        }
        fit::check(self, &settings)?;
        combinations::check(self, &settings)?;
        Ok(settings)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub client: Client,
    pub server: Server,
    pub link: Link,
    pub mount: Mount,
    pub workloads: Vec<WorkloadEntry>,
    pub timeout: Timeouts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Release,
}

impl Settings {
    pub fn shape(&self) -> CellShape {
        CellShape {
            clients: self.client.count,
            mounts_each: self.mount.count,
            has_own_server: self.server.own().is_some(),
            has_disk: self.server.own().is_some_and(|server| server.export != FileSystem::Tmpfs),
            is_v4: self.mount.vers.is_v4(),
            version: self.mount.vers.name(),
            obstacle_to_recovery: self.obstacle_to_recovery(),
        }
    }

    /// The agent must be able to start each node again by itself, and the server must see the client's locks.
    fn obstacle_to_recovery(&self) -> Option<&'static str> {
        let (Some(server), Self { mount, link, .. }) = (self.server.own(), self) else {
            return Some("an external server");
        };
        let has_local_locks =
            mount.options.iter().any(|it| ["local_lock=all", "local_lock=posix"].contains(&&**it));
        let obstacles = [
            (server.ganesha, "nfs-ganesha"),
            (
                link.is_real() || self.guests().any(|(_, guest)| guest.appliance.is_some()),
                "real ports or machines",
            ),
            (mount.sec != Sec::Sys || mount.xprtsec != Xprtsec::None, "Kerberos or TLS"),
            (mount.proto == Proto::Rdma || server.pnfs, "RDMA or pNFS"),
            (mount.count > 1 || link.count > 1, "several mounts or links in a client"),
            (mount.vers == super::Version::V2, "NFSv2"),
            (has_local_locks || !(mount.vers.is_v4() || mount.lock), "locks that stay on the client"),
            (mount.options.iter().any(|it| it.starts_with("soft")), "a soft mount, which may rightly fail"),
        ];
        obstacles.into_iter().find_map(|(holds, what)| holds.then_some(what))
    }

    /// Over all clients.
    pub fn mounts(&self) -> u32 {
        self.shape().mounts()
    }

    /// The most that the export holds at once.
    pub fn footprint(&self) -> Bytes {
        self.workloads.iter().map(|workload| workload.kind.footprint(self.shape())).max().unwrap_or(Bytes(0))
    }

    /// For each mount: 16M in all, or on a slow link half a second's worth.
    pub fn short_file(&self) -> Bytes {
        Bytes(self.link.rate.map_or(u64::MAX, |rate| rate.0 / 16).min(16 * MIB) / u64::from(self.mounts()))
    }

    /// One for each role that kmatrix boots.
    pub fn guests(&self) -> impl Iterator<Item = (Role, &Guest)> {
        let server = self.server.own().map(|server| (Role::Server, &server.guest));
        std::iter::once((Role::Client, &self.client.guest)).chain(server)
    }

    /// The same, and then the clients that have kernels of their own.
    pub fn all_guests(&self) -> impl Iterator<Item = (Role, &Guest)> {
        self.guests().chain(self.client.others.iter().map(|guest| (Role::Client, guest)))
    }

    /// In the order of [`Self::all_guests`].
    pub fn guests_mut(&mut self) -> impl Iterator<Item = (Role, &mut Guest)> {
        let server = match &mut self.server {
            Server::Own(server) => Some((Role::Server, &mut server.guest)),
            Server::External { .. } => None,
        };
        let others = self.client.others.iter_mut().map(|guest| (Role::Client, guest));
        std::iter::once((Role::Client, &mut self.client.guest)).chain(server).chain(others)
    }

    pub fn has_pnfs(&self) -> bool {
        self.server.own().is_some_and(|server| server.pnfs)
    }

    /// The fragments in `kernels/config` that a built kernel needs for this cell, on top of the base config.
    pub fn config_fragments(&self) -> impl Iterator<Item = &'static str> + use<> {
        let wanted = [
            ("kerberos", self.mount.sec != Sec::Sys),
            ("tls", self.mount.xprtsec != Xprtsec::None),
            ("rdma", self.mount.proto == Proto::Rdma),
            ("pnfs", self.has_pnfs()),
            ("btrfs", self.server.own().is_some_and(|server| server.export == FileSystem::Btrfs)),
            ("debugfs", self.guests().any(|(_, guest)| guest.writes_under("/sys/kernel/debug/"))),
        ];
        wanted.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name))
    }
}
