//! The `server` section.

use super::fields::Fields;
use super::nodes::{GUEST_KEYS, Guest, guest};
use super::tree::{Node, Result};
use crate::units::{Bytes, GIB, KIB, MIB};
use kmatrix_protocol::FileSystem;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

const OWN_KEYS: [&str; 9] =
    ["software", "export", "disk", "readahead", "cache", "threads", "sync", "delegations", "max_block_size"];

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

pub fn server(root: &Fields) -> Result<Server> {
    let fields = root.section("server", &[&GUEST_KEYS[..], &OWN_KEYS, &["external"]].concat())?;
    // The other keys may be there for the cells of the same matrix that have a server of our own.
    match fields.get("external").filter(|node| node.flag().unwrap_or(true)) {
        Some(node) => external(node),
        None => own(root, &fields).map(|own| Server::Own(Box::new(own))),
    }
}

fn external(node: &Node) -> Result<Server> {
    let parts = node
        .text()?
        .split_once(":/")
        .and_then(|(host, path)| Some((host.trim_matches(['[', ']']).parse().ok()?, path)));
    let (address, path) = parts.ok_or_else(|| {
        node.unusable("give an IP address and an export, as in 192.0.2.1:/srv/nfs; guests have no DNS")
    })?;
    Ok(Server::External { address, export: format!("/{path}") })
}

fn own(root: &Fields, fields: &Fields) -> Result<OwnServer> {
    let disk = fields.section("disk", &["size", "iops", "bandwidth", "erase"])?;
    let bandwidth = |node: &Node| {
        let rate = node
            .text()?
            .trim_end_matches("/s")
            .parse::<Bytes>()
            .ok()
            .filter(|rate| (64 * KIB..=1024 * GIB).contains(&rate.0));
        rate.ok_or_else(|| node.unusable("give bytes a second, from 64K up, such as 50M/s"))
    };
    let block_size = |node: &Node| {
        let size = node.parse_within(Bytes(4 * KIB)..=Bytes(4 * MIB))?;
        Some(size).filter(|size| size.0 % KIB == 0).ok_or_else(|| node.unusable("give a whole number of K"))
    };
    let file_systems = [("tmpfs", FileSystem::Tmpfs), ("ext4", FileSystem::Ext4), ("xfs", FileSystem::Xfs)];
    let ganesha = fields.choice("software", &[("nfsd", false), ("ganesha", true)])?.unwrap_or(false);
    let server = OwnServer {
        guest: guest(root, "server", fields, 2 * GIB)?,
        ganesha,
        export: fields.choice("export", &file_systems)?.unwrap_or(FileSystem::Tmpfs),
        disk: Disk {
            erase: disk
                .text("erase")?
                .map(|serial| serial.trim().to_owned())
                .filter(|serial| !serial.is_empty()),
            size: disk.read("size", |node| node.parse_within(Bytes(512 * MIB)..=Bytes(8192 * GIB)))?,
            iops: disk.number("iops", 1..=10_000_000)?,
            bandwidth: disk.read("bandwidth", bandwidth)?,
        },
        readahead: fields.read("readahead", super::mount::readahead)?,
        cold: fields.choice("cache", &[("warm", false), ("cold", true)])?.unwrap_or(false),
        threads: fields.number("threads", 1..=1024)?.unwrap_or(8),
        sync: fields
            .choice("sync", &[("true", true), ("false", false), ("sync", true), ("async", false)])?
            .unwrap_or(true),
        delegations: fields.flag("delegations")?.unwrap_or(!ganesha),
        max_block_size: fields.read("max_block_size", block_size)?,
    };
    let is_own_disk = server.guest.appliance.is_some() && server.export != FileSystem::Tmpfs;
    if is_own_disk != server.disk.erase.is_some()
        || (is_own_disk && disk.node.as_map().is_some_and(|keys| keys.len() > 1))
    {
        return Err(fields.get("disk").unwrap_or(fields.at("export")).fault(
            "an appliance formats a disk only if it is named, and only an appliance has one to name",
            "for an appliance with ext4 or xfs, write just `disk: { erase: SERIAL }`; all that is on that disk is lost",
        ));
    }
    let on_disk = [
        ("disk", fields.get("disk").is_some()),
        ("readahead", server.readahead.is_some()),
        ("cache", server.cold),
        ("software", ganesha),
    ];
    if let Some((key, _)) = on_disk.iter().find(|(_, asked)| *asked && server.export == FileSystem::Tmpfs) {
        return Err(fields.at(key).fault(
            format!("this `server.{key}` needs an export on a disk"),
            "set `server.export` to ext4 or xfs",
        ));
    }
    if let Some((key, _)) = [("sync", !server.sync), ("delegations", server.delegations)]
        .iter()
        .find(|(_, asked)| *asked && ganesha)
    {
        return Err(fields.at(key).fault(
            "nfs-ganesha over a local file system is always sync, with no delegations",
            "remove this, or exclude the cell",
        ));
    }
    Ok(server)
}
