//! One cell's settings, typed and checked against one another.

use super::fields::Fields;
use super::tree::Result;
use super::{
    Client, Guest, HostPort, Kind, Link, LinkKind, Mount, OwnServer, Server, Workload, kernels, link, mount,
    nodes, server, workloads,
};
use crate::units::{Bytes, MIB, Span};
use kmatrix_protocol::{FileSystem, Io, ModuleParam};
use serde::{Deserialize, Serialize};

/// The sections in which cells may differ.
pub const SECTIONS: [&str; 7] = ["kernels", "client", "server", "link", "mount", "workloads", "timeout"];
/// Each mount has an address in a /24.
const MAX_MOUNTS: u32 = 250;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub client: Client,
    pub server: Server,
    pub link: Link,
    pub mount: Mount,
    pub workloads: Vec<Workload>,
    pub timeout: Timeouts,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    /// From QEMU's start to the agent's first word.
    pub boot: Span,
    /// How long a request may go without any sign of progress.
    pub stall: Span,
}

impl Settings {
    /// Over all clients.
    pub fn mounts(&self) -> u32 {
        self.client.count * self.mount.count
    }

    /// The most that the export holds at once.
    pub fn footprint(&self) -> Bytes {
        Bytes(
            self.workloads
                .iter()
                .map(|workload| workload.footprint(self.client.count, self.mount.count))
                .max()
                .unwrap_or(0),
        )
    }

    /// For each mount: 16M in all, or on a slow link half a second's worth.
    pub fn short_file(&self) -> Bytes {
        Bytes(self.link.rate.map_or(u64::MAX, |rate| rate.0 / 16).min(16 * MIB) / u64::from(self.mounts()))
    }

    /// While instructions are counted, a guest has one CPU and a clock that they drive.
    pub fn obstacle_to_counting(&self) -> Option<&'static str> {
        let is_timed =
            |workload: &Workload| matches!(workload.kind, Kind::Stream(_) | Kind::Tcp(_) | Kind::Fio(_));
        let obstacles = [
            (self.guests().any(|guest| guest.cpus > 1), "in a guest with several CPUs"),
            (self.link.is_shaped(), "on a link with a rate, delay or loss"),
            (self.link.is_real() && self.server.own().is_some(), "with real ports or on an appliance"),
            (self.server.own().is_none(), "on an external server"),
            (
                self.workloads.iter().any(is_timed),
                "for `stream`, `tcp-stream` or `fio`, which go by the guest's clock",
            ),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        std::iter::once(&self.client.guest).chain(self.server.own().map(|server| &server.guest))
    }

    pub fn guests_mut(&mut self) -> impl Iterator<Item = &mut Guest> {
        let server = if let Server::Own(server) = &mut self.server { Some(&mut server.guest) } else { None };
        std::iter::once(&mut self.client.guest).chain(server)
    }
}

pub fn settings(root: &Fields) -> Result<Settings> {
    // A mistake in a kernel that no cell uses is still a mistake.
    for kernel in root.at("kernels").entries("`kernels`")? {
        kernels::source(&kernel.value)?;
    }
    let server = server::server(root)?;
    let client = nodes::client(root)?;
    let link = link::link(root, &client, &server)?;
    let timeout = root.section("timeout", &["boot", "stall"])?;
    let limit = |key: &str, default: u64| {
        let given = timeout.read(key, |node| node.parse_within(Span::seconds(1)..=Span::seconds(86_400)))?;
        Ok(given.unwrap_or(Span::seconds(default)))
    };
    let mut settings = Settings {
        client,
        server,
        mount: mount::mount(root, &link)?,
        link,
        workloads: workloads::workloads(root)?,
        timeout: Timeouts { boot: limit("boot", 90)?, stall: limit("stall", 30)? },
    };
    // A server's firmware takes minutes.
    if settings.guests().any(|guest| guest.appliance.is_some()) {
        settings.timeout.boot = limit("boot", 600)?;
    }
    settings.client.guest.module_params.splice(0..0, settings.mount.slots.into_iter().flat_map(slot_params));
    check_fit(root, &settings)?;
    Ok(settings)
}

fn check_fit(root: &Fields, settings: &Settings) -> Result<()> {
    if settings.mounts() > MAX_MOUNTS {
        let what = format!("{} mounts in all are more than {MAX_MOUNTS}", settings.mounts());
        return Err(root.at("mount").fault(what, "lower `mount.count` or `client.count`"));
    }
    if settings.client.count * settings.link.count > 24 {
        let what = "the server would need more than 24 network cards";
        return Err(root.at("link").fault(what, "lower `link.count` or `client.count`"));
    }
    let addresses: Vec<&String> =
        settings.guests().filter_map(|guest| Some(&guest.appliance.as_ref()?.address)).collect();
    if matches!(addresses[..], [client, server] if client == server) {
        return Err(root
            .at("server")
            .fault("the client and the server are the same appliance", "each needs a machine"));
    }
    if settings.link.kind == LinkKind::Vfio && settings.client.count > 1 {
        return Err(root
            .at("client")
            .fault("a real port serves one client", "use `mount.count` for more connections"));
    }
    if matches!(settings.link.way_out(), Some(HostPort::Tap(_))) && settings.client.count > 1 {
        return Err(root.at("link").fault("one tap serves one client", "use `link.bridge`"));
    }
    for workload in &settings.workloads {
        let complain = |what: String, fix: &str| {
            Err(root.at("workloads").fault(format!("`{}`: {what}", workload.name), fix))
        };
        match &workload.kind {
            Kind::Tcp(_) if settings.server.own().is_none() => {
                return complain("an external server has no agent for raw TCP".into(), "remove the workload");
            }
            kind if kind.server_setup().is_some() && settings.server.own().is_none() => {
                return complain(
                    "an external server has no agent to run `server_setup`".into(),
                    "remove that key",
                );
            }
            Kind::Stream(stream) => {
                let sharers = (settings.client.count * stream.threads(settings.mount.count))
                    .div_ceil(stream.shared.unwrap_or(u32::MAX));
                let divided =
                    stream.io != Io::Direct || stream.tests.iter().any(|test| test.reads(stream.reads) < 1.0);
                // A page that two threads own would be read from the cache by one of them.
                let unfit = |(size, record): &&(Bytes, Bytes)| {
                    size.0.div_ceil(record.0) < sharers.into() || record.0 % 4096 != 0
                };
                if let Some((size, record)) =
                    stream.points.iter().find(unfit).filter(|_| divided && sharers > 1)
                {
                    let what =
                        format!("{size} in records of {record} cannot be divided among {sharers} threads");
                    return complain(
                        what,
                        "use a larger file, or records that are smaller but still a multiple of 4K",
                    );
                }
            }
            _ => {}
        }
    }
    settings.server.own().map_or(Ok(()), |server| check_room(root, server, settings.footprint()))
}

fn check_room(root: &Fields, server: &OwnServer, files: Bytes) -> Result<()> {
    let memory = server.guest.memory.0;
    let (room, key) = match server.export {
        _ if server.guest.appliance.is_some() => return Ok(()),
        // tmpfs takes up to half of the memory that the kernel leaves.
        FileSystem::Tmpfs => ((memory - memory / 32 - 64 * MIB) / 2, "memory"),
        _ => (server.disk.size.map_or(u64::MAX, |size| size.0 - size.0 / 10 - 128 * MIB), "disk"),
    };
    if files.0 <= room {
        return Ok(());
    }
    let what = format!(
        "{} of files do not fit in the export, which holds about {}",
        files.roughly(),
        Bytes(room).roughly()
    );
    let place = root.at("server").get(key).unwrap_or(root.at("workloads"));
    Err(place.fault(what, format!("raise `server.{key}`, use smaller files, or change `server.export`")))
}

/// The kernel has limits for each transport.
fn slot_params(slots: u32) -> impl Iterator<Item = ModuleParam> {
    let names = [
        ("sunrpc", "tcp_slot_table_entries"),
        ("sunrpc", "tcp_max_slot_table_entries"),
        ("sunrpc", "udp_slot_table_entries"),
    ];
    names.into_iter().map(move |(module, name)| ModuleParam {
        module: module.into(),
        name: name.into(),
        value: slots.to_string(),
    })
}
