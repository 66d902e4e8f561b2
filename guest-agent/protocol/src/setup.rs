//! What turns a blank guest into a client or a server.

use crate::{Comeback, Feature};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

pub type Mac = [u8; 6];

pub fn mac_text(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

pub fn parse_mac(text: &str) -> Option<Mac> {
    let byte = |digits: &str| u8::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2);
    text.split([':', '-']).map(byte).collect::<Option<Vec<u8>>>()?.try_into().ok()
}

/// The file of a sysctl that is named with dots or with slashes.
pub fn sysctl_path(name: &str) -> String {
    format!("/proc/sys/{}", if name.contains('/') { name.to_owned() } else { name.replace('.', "/") })
}

/// How a node finds one of its network cards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Card {
    Mac(Mac),
    /// At this PCI address, or behind the bridge there.
    Pci(String),
    /// The first that has a link and is not in use.
    Spare,
}

impl std::fmt::Display for Card {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mac(mac) => f.write_str(&mac_text(*mac)),
            Self::Pci(address) => f.write_str(address),
            Self::Spare => f.write_str("any"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CardFacts {
    pub driver: String,
    /// The speed that was negotiated, where the card has one.
    pub megabits: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeSetup {
    pub hostname: String,
    /// Names of files in [`crate::MODULES`], dependencies first.
    pub modules: Vec<String>,
    pub module_params: Vec<ModuleParam>,
    pub sysctls: Vec<(String, String)>,
    pub links: Vec<LinkSetup>,
    pub has_tools_disk: bool,
    /// Whether each link is to carry RDMA.
    pub has_rdma: bool,
    /// Whether lockd is to serve and take the locks of NFSv2 and v3.
    pub has_lockd: bool,
    /// Whether it is a client that has the export's disk, for pNFS.
    pub has_layout_disk: bool,
    pub server: Option<ServerSetup>,
    /// Started in this order, after the server.
    pub daemons: Vec<DaemonSetup>,
    /// Files of the kernel's, and what the user wants written to them.
    pub writes: Vec<(String, String)>,
    /// Set after a reset. A server then finds its export as it was left, and has a grace period.
    pub comeback: Option<Comeback>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModuleParam {
    pub module: String,
    pub name: String,
    pub value: String,
}

/// One subnet, as one node sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkSetup {
    /// The node's NICs on this link. Several are bridged.
    pub ports: Vec<Card>,
    pub mtu: u32,
    pub shaping: Option<Shaping>,
    pub endpoints: Vec<Endpoint>,
}

/// netem's settings for what leaves a port.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shaping {
    pub bits_per_second: Option<u64>,
    pub delay_ns: u64,
    /// From 0 to 1.
    pub loss: f64,
    pub queue_packets: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
    /// If set, the address goes on a macvlan in a new network namespace of this number.
    pub namespace: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerSetup {
    pub file_system: FileSystem,
    /// The serial number of the disk that is formatted, unless the export is in memory.
    pub disk: String,
    /// Of the export's disk.
    pub readahead_kib: Option<u64>,
    /// `None` where a daemon serves the export.
    pub nfsd: Option<NfsdSetup>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NfsdSetup {
    pub threads: u32,
    pub clients: Vec<IpAddr>,
    pub udp: bool,
    pub rdma: bool,
    pub version_2: bool,
    pub export: ExportSetup,
    pub max_block_size: Option<u64>,
    /// What the mounts ask for. Unless `max_block_size` is given, that is raised to fit.
    pub wanted_block_size: Option<u64>,
    pub lease_seconds: Option<u64>,
}

/// An export, in the numbers that nfsd takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExportSetup {
    pub flags: u32,
    /// The user and the group that a squashed client acts as.
    pub anonymous: [u32; 2],
    /// Whether root is squashed, so that the export must be writable for all.
    pub squashes: bool,
    /// The security flavours that it admits. With none, that is `sys`.
    pub flavours: Vec<u32>,
    /// The kinds of transport security that it admits. With none, any.
    pub transport_modes: Vec<u32>,
}

/// A program that stays in the foreground for as long as the guest lives.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DaemonSetup {
    /// As messages call it.
    pub name: String,
    pub program: String,
    pub arguments: Vec<String>,
    /// A file that the kernel has only if it has the feature that the daemon serves.
    pub sign_of_support: Option<(String, Feature)>,
    /// Made before it starts: folders, files that only root can read, and then whatever a script for `sh` makes.
    pub folders: Vec<String>,
    pub files: Vec<(String, String)>,
    pub script: Option<String>,
    /// It is ready once it has printed this. Without it, once it waits for work.
    pub ready_line: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileSystem {
    Tmpfs,
    Ext4,
    Xfs,
    Btrfs,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MountSetup {
    pub source: String,
    pub target: String,
    /// As `mount -o` takes them, with the addresses that mount.nfs would add.
    pub options: String,
    pub readahead_kib: Option<u64>,
    pub namespace: Option<u32>,
    /// The host name under which this mount introduces itself to the server.
    pub identity: String,
}

/// A mount as the kernel describes it afterwards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MountFacts {
    pub fstype: String,
    pub options: String,
    pub readahead_kib: Option<u64>,
}
