//! One cell's settings, typed and checked against one another.

use super::fields::Fields;
use super::tree::Result;
use super::{Client, Export, Link, Mount, Server, Workload, kernels, link, mount, nodes, workloads};
use crate::units::{Bytes, MIB, Span};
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
            self.workloads.iter().map(|workload| workload.footprint().0).max().unwrap_or(0)
                * u64::from(self.mounts()),
        )
    }
}

pub fn settings(root: &Fields) -> Result<Settings> {
    // A mistake in a kernel that no cell uses is still a mistake.
    for kernel in root.at("kernels").entries("`kernels`")? {
        kernels::source(&kernel.value)?;
    }
    let link = link::link(root)?;
    let timeout = root.section("timeout", &["boot", "stall"])?;
    let limit = |key: &str, default: u64| {
        let given = timeout.read(key, |node| node.parse_within(Span::seconds(1)..=Span::seconds(86_400)))?;
        Ok(given.unwrap_or(Span::seconds(default)))
    };
    let settings = Settings {
        client: nodes::client(root)?,
        server: nodes::server(root)?,
        mount: mount::mount(root, &link)?,
        link,
        workloads: workloads::workloads(root)?,
        timeout: Timeouts { boot: limit("boot", 90)?, stall: limit("stall", 30)? },
    };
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
    // tmpfs takes up to half of the memory that the kernel leaves.
    let memory = settings.server.guest.memory;
    let room = (memory.0 - memory.0 / 32 - 64 * MIB) / 2;
    if settings.server.export == Export::Tmpfs && settings.footprint().0 > room {
        let what = format!(
            "{} of files do not fit in the tmpfs export, which holds about {} on a server of {memory}",
            settings.footprint(),
            Bytes(room / MIB * MIB),
        );
        let place = root.at("server").get("memory").unwrap_or(root.at("workloads"));
        return Err(place.fault(what, "raise `server.memory`, or use smaller files"));
    }
    Ok(())
}
