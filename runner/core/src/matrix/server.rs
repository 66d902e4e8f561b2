//! The `server` section: a server that kmatrix boots, or the address of one that is there already.

use super::guest::{Guest, GuestKeys, Memory};
use super::mount::Readahead;
use super::{Export, is_default};
use crate::role::Role;
use crate::units::{Bytes, GIB, KIB, MIB, Span};
use crate::yaml::{self, Deferred, Number, OneOf, Parsed, Placed, Result, Scalar, Size, Time, YamlNode};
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
    /// The exported file system. All but tmpfs are on a disk. With pNFS it is xfs, and where server kernels are compared, ext4.
    export: Placed<OneOf<FileSystem>>,
    /// The disk under the export.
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
    /// A line of /etc/exports, or its words, such as rw,async,root_squash,no_wdelay.
    options: Placed<Vec<Placed<String>>>,
    /// The lease time of NFSv4, such as 30s. By default the server's own.
    lease: Placed<Option<Time<10_000, 3_600_000>>>,
    /// With block, clients read and write the export's disk themselves. It needs version 4.1 or 4.2.
    pnfs: Placed<OneOf<Layout>>,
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
            options: Placed::default(),
            lease: None.into(),
            pnfs: OneOf(Layout::None).into(),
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

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Layout {
    #[serde(alias = "false")]
    None,
    Block,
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

pub fn resolve(section: Option<&Deferred<ServerKeys>>, kernels: &YamlNode) -> Result<Server> {
    let keys = match section.map(|section| &section.node) {
        None => Placed::default(),
        // `false` lets an axis have our own server in one cell and an external one in another.
        Some(node) => match node.get("external").filter(|external| external.as_flag() != Some(false)) {
            None => {
                node.get("export").map_or(Ok(()), refuse_exports_line)?;
                yaml::read::<Placed<ServerKeys>>(node, "`server`")?
            }
            Some(address) => {
                // The other keys may be there for the cells that have a server of our own.
                yaml::read::<ServerKeys>(&node.without_values(), "`server`")?;
                return external(address);
            }
        },
    };
    keys.then(|keys| keys.resolve_own(kernels)).map(|own| Server::Own(Box::new(own)))
}

fn refuse_exports_line(export: &YamlNode) -> Result<()> {
    let Some(line) = export.as_scalar().filter(|text| text.contains(['/', '(', ','])) else { return Ok(()) };
    let words = line.split_once('(').and_then(|(_, rest)| rest.split(')').next()).unwrap_or("rw,async");
    Err(export.fault(
        "`export` is the file system to export (tmpfs, ext4, xfs or btrfs), not a path or an exports line",
        format!("put the line's words in `server.options`: `options: \"{words}\"`; its `async` is also `server.sync: false`"),
    ))
}

fn external(node: &YamlNode) -> Result<Server> {
    let malformed =
        || node.unusable("give an IP address and an export, as in 192.0.2.1:/srv/nfs; guests have no DNS");
    let (host, path) = node.text()?.split_once(":/").ok_or_else(malformed)?;
    let address = host.trim_matches(['[', ']']).parse().map_err(|_| malformed())?;
    Ok(Server::External { address, export: format!("/{path}") })
}

/// A switch that has both a key and a word of `options`.
fn agreed<T>(key: &Placed<T>, name: &str, by_key: bool, by_word: Option<bool>) -> Result<bool> {
    match by_word {
        Some(by_word) if key.is_given() && by_word != by_key => {
            Err(key
                .fault(format!("`server.options` contradicts this `server.{name}`"), "keep one of the two"))
        }
        _ => Ok(by_word.unwrap_or(by_key)),
    }
}

impl ServerKeys {
    fn resolve_own(&self, kernels: &YamlNode) -> Result<OwnServer> {
        let ganesha = self.software.0 == Software::Ganesha;
        let (options, export) = self.export_options()?;
        let pnfs = agreed(&self.pnfs, "pnfs", self.pnfs.0 == Layout::Block, export.has_pnfs())?;
        if self.lease.is_some_and(|Time(lease)| lease.0.subsec_nanos() > 0) {
            return Err(self.lease.unusable("give a whole number of seconds"));
        }
        let server = OwnServer {
            guest: self.guest.resolve(Role::Server, None, &self.memory, kernels)?,
            ganesha,
            export: if pnfs && !self.export.is_given() { FileSystem::Xfs } else { self.export.0 },
            disk: self.disk.resolve(),
            readahead: self.readahead.map(|size| size.0),
            cold: self.cache.0 == Cache::Cold,
            threads: self.threads.0,
            sync: !agreed(&self.sync, "sync", self.sync.0 == Writes::Async, export.is_async())?,
            delegations: if self.delegations.is_given() { *self.delegations } else { !ganesha },
            max_block_size: self.max_block_size.map(|size| size.0),
            options,
            lease: self.lease.map(|time| time.0),
            pnfs,
        };
        if pnfs && server.export != FileSystem::Xfs {
            return Err(self
                .export
                .fault("only xfs hands out block layouts", "write xfs, or exclude the cell"));
        }
        self.check_disk_to_erase(&server)?;
        if server.export == FileSystem::Tmpfs {
            self.check_nothing_needs_a_disk(&server)?;
        }
        if ganesha {
            self.check_ganesha(&server)?;
        }
        Ok(server)
    }

    fn export_options(&self) -> Result<(Vec<String>, Export)> {
        let (mut words, mut export) = (Vec::new(), Export::default());
        for text in self.options.iter() {
            let own = super::exports::words_in(text)
                .map_err(|fix| text.fault("this is not one list of an export's options", fix))?;
            for word in own {
                export.add(word).map_err(|fix| text.fault(format!("an export cannot have `{word}`"), fix))?;
                words.push(word.to_owned());
            }
        }
        Ok((words, export))
    }

    fn check_disk_to_erase(&self, server: &OwnServer) -> Result<()> {
        let formats_real_disk = server.guest.appliance.is_some() && server.export != FileSystem::Tmpfs;
        let has_other_keys = self.disk.node().and_then(YamlNode::as_map).is_some_and(|keys| keys.len() > 1);
        if formats_real_disk == server.disk.erase.is_some() && !(formats_real_disk && has_other_keys) {
            return Ok(());
        }
        let what = "an appliance formats a disk only if it is named, and only an appliance has one to name";
        let fix = "for an appliance with an export on a disk, write just `disk: { erase: SERIAL }`; \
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
                return Err(node.fault(what, "set `server.export` to ext4, xfs or btrfs"));
            }
        }
        Ok(())
    }

    fn check_ganesha(&self, server: &OwnServer) -> Result<()> {
        let what = "nfs-ganesha over a local file system is always sync, with no delegations";
        let fix = "remove this, or exclude the cell";
        if !server.options.is_empty() {
            return Err(self.options.fault("nfs-ganesha takes no words of /etc/exports", fix));
        }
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
    /// The words of an `/etc/exports` line. [`Export`] reads them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Option<Span>,
    /// Whether it hands out block layouts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pnfs: bool,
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
