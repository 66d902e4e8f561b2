//! The `server` section: a server that kmatrix boots, or the address of one that is there already.

use super::guest::{Guest, GuestKeys, Memory};
use super::mount::Readahead;
use crate::role::Role;
use crate::units::{Bytes, GIB, KIB, MIB};
use crate::yaml::{self, Deferred, Node, Number, OneOf, Parsed, Placed, Result, Scalar, Size};
use kmatrix_protocol::FileSystem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::str::FromStr;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerKeys {
    #[serde(rename = "..")]
    #[schemars(flatten)]
    guest: GuestKeys,
    /// The guest's memory. It sets the largest rsize and wsize.
    memory: Memory,
    /// The NFS server. ganesha needs an export on a disk.
    software: Placed<OneOf<Software>>,
    /// The exported file system. ext4 and xfs are on a disk.
    export: Placed<OneOf<FileSystem>>,
    /// The disk under an ext4 or xfs export.
    disk: Placed<DiskKeys>,
    /// The disk's readahead. By default the kernel's.
    readahead: Placed<Option<Readahead>>,
    /// cold drops the server's caches before each sample. It needs an export on a disk.
    cache: Placed<OneOf<Cache>>,
    /// The server's threads.
    threads: Number<1, 1024>,
    /// false or async answers writes before they are safe.
    sync: Placed<OneOf<Writes>>,
    /// Whether the server grants delegations. With ganesha it never does.
    delegations: Placed<bool>,
    /// The largest rsize and wsize. By default it follows from memory.
    max_block_size: Option<Size<{ 4 * KIB }, { 4 * MIB }, KIB>>,
    /// IP_ADDRESS:/EXPORT of a server of your own. The other keys are then ignored.
    external: Option<String>,
}

impl Default for ServerKeys {
    fn default() -> Self {
        Self {
            guest: GuestKeys::default(),
            memory: Size(Bytes(2 * GIB)).into(),
            software: OneOf(Software::Nfsd).into(),
            export: OneOf(FileSystem::Tmpfs).into(),
            disk: Placed::default(),
            readahead: None.into(),
            cache: OneOf(Cache::Warm).into(),
            threads: Number(8),
            sync: OneOf(Writes::Sync).into(),
            delegations: true.into(),
            max_block_size: None,
            external: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Software {
    Nfsd,
    Ganesha,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Cache {
    Warm,
    Cold,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Writes {
    #[serde(alias = "true")]
    Sync,
    #[serde(alias = "false")]
    Async,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct DiskKeys {
    /// The disk's size.
    size: Option<Size<{ 512 * MIB }, { 8192 * GIB }>>,
    /// The most operations a second. By default no limit.
    iops: Option<Number<1, 10_000_000>>,
    /// The most bytes a second, such as 50M/s. By default no limit.
    bandwidth: Option<Parsed<Bandwidth>>,
    /// The serial number of an appliance's disk to format. All that is on it is lost.
    erase: Option<String>,
}

#[derive(Clone, Copy)]
struct Bandwidth(Bytes);

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.trim_end_matches("/s").parse::<Bytes>() {
            Ok(rate) if (64 * KIB..=1024 * GIB).contains(&rate.0) => Ok(Self(rate)),
            _ => Err("give bytes a second, from 64K up, such as 50M/s".into()),
        }
    }
}

impl Scalar for Bandwidth {
    const PATTERN: &str = r"^\s*[0-9.]+\s*([KMGTkmgt][Ii]?)?[Bb]?\s*(/s)*$";
}

pub fn resolve(section: Option<&Deferred<ServerKeys>>, kernels: &Node) -> Result<Server> {
    let keys = match section.map(|section| &section.node) {
        None => Placed::default(),
        // `false` lets an axis have our own server in one cell and an external one in another.
        Some(node) => match node.get("external").filter(|external| external.as_flag() != Some(false)) {
            None => yaml::read::<Placed<ServerKeys>>(node, "`server`")?,
            Some(address) => {
                // The other keys may be there for the cells that have a server of our own.
                yaml::read::<ServerKeys>(&node.without_values(), "`server`")?;
                return external(address);
            }
        },
    };
    keys.then(|keys| keys.resolve_own(kernels)).map(|own| Server::Own(Box::new(own)))
}

fn external(node: &Node) -> Result<Server> {
    let malformed =
        || node.unusable("give an IP address and an export, as in 192.0.2.1:/srv/nfs; guests have no DNS");
    let (host, path) = node.text()?.split_once(":/").ok_or_else(malformed)?;
    let address = host.trim_matches(['[', ']']).parse().map_err(|_| malformed())?;
    Ok(Server::External { address, export: format!("/{path}") })
}

impl ServerKeys {
    fn resolve_own(&self, kernels: &Node) -> Result<OwnServer> {
        let ganesha = self.software.0 == Software::Ganesha;
        let server = OwnServer {
            guest: self.guest.resolve(Role::Server, &self.memory, kernels)?,
            ganesha,
            export: self.export.0,
            disk: self.disk.resolve(),
            readahead: self.readahead.map(|size| size.0),
            cold: self.cache.0 == Cache::Cold,
            threads: self.threads.0,
            sync: self.sync.0 == Writes::Sync,
            delegations: if self.delegations.is_given() { *self.delegations } else { !ganesha },
            max_block_size: self.max_block_size.map(|size| size.0),
        };
        self.check_disk_to_erase(&server)?;
        if server.export == FileSystem::Tmpfs {
            self.check_nothing_needs_a_disk(&server)?;
        }
        if ganesha {
            self.check_ganesha(&server)?;
        }
        Ok(server)
    }

    fn check_disk_to_erase(&self, server: &OwnServer) -> Result<()> {
        let formats_real_disk = server.guest.appliance.is_some() && server.export != FileSystem::Tmpfs;
        let has_other_keys = self.disk.node().and_then(Node::as_map).is_some_and(|keys| keys.len() > 1);
        if formats_real_disk == server.disk.erase.is_some() && !(formats_real_disk && has_other_keys) {
            return Ok(());
        }
        let what = "an appliance formats a disk only if it is named, and only an appliance has one to name";
        let fix = "for an appliance with ext4 or xfs, write just `disk: { erase: SERIAL }`; \
                   all that is on that disk is lost";
        Err(if self.disk.is_given() { self.disk.fault(what, fix) } else { self.export.fault(what, fix) })
    }

    fn check_nothing_needs_a_disk(&self, server: &OwnServer) -> Result<()> {
        let needing_a_disk = [
            ("disk", self.disk.node()),
            ("readahead", self.readahead.node()),
            ("cache", self.cache.node().filter(|_| server.cold)),
            ("software", self.software.node().filter(|_| server.ganesha)),
        ];
        for (key, node) in needing_a_disk {
            if let Some(node) = node {
                let what = format!("this `server.{key}` needs an export on a disk");
                return Err(node.fault(what, "set `server.export` to ext4 or xfs"));
            }
        }
        Ok(())
    }

    fn check_ganesha(&self, server: &OwnServer) -> Result<()> {
        let what = "nfs-ganesha over a local file system is always sync, with no delegations";
        let fix = "remove this, or exclude the cell";
        if !server.sync {
            return Err(self.sync.fault(what, fix));
        }
        if server.delegations {
            return Err(self.delegations.fault(what, fix));
        }
        Ok(())
    }
}

impl DiskKeys {
    fn resolve(&self) -> Disk {
        let serial = self.erase.as_deref().map(str::trim).filter(|serial| !serial.is_empty());
        Disk {
            erase: serial.map(str::to_owned),
            size: self.size.map(|size| size.0),
            iops: self.iops.map(|iops| iops.0),
            bandwidth: self.bandwidth.map(|Parsed(Bandwidth(rate))| rate),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Server {
    Own(Box<OwnServer>),
    External { address: IpAddr, export: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnServer {
    pub guest: Guest,
    pub ganesha: bool,
    pub export: FileSystem,
    pub disk: Disk,
    pub readahead: Option<Bytes>,
    /// Whether its caches are dropped before each sample.
    pub cold: bool,
    pub threads: u32,
    pub sync: bool,
    pub delegations: bool,
    pub max_block_size: Option<Bytes>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    /// The serial number of an appliance's own disk, which is then formatted.
    #[serde(default)]
    pub erase: Option<String>,
    pub size: Option<Bytes>,
    pub iops: Option<u32>,
    /// Bytes a second.
    pub bandwidth: Option<Bytes>,
}

impl Server {
    pub fn own(&self) -> Option<&OwnServer> {
        match self {
            Self::Own(own) => Some(own),
            Self::External { .. } => None,
        }
    }
}
