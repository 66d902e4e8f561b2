//! The `mount` section.

use super::fields::Fields;
use super::link::{Ip, Link};
use super::tree::{Node, Result};
use crate::units::{Bytes, GIB, KIB};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub vers: Version,
    pub proto: Proto,
    /// Without those that only repeat `vers` and `proto`.
    pub options: Vec<String>,
    pub readahead: Option<Bytes>,
    /// The most calls in flight on a connection.
    pub slots: Option<u32>,
    /// On each client, spread over the links in turn.
    pub count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Version {
    #[serde(rename = "2")]
    V2,
    #[serde(rename = "3")]
    V3,
    #[serde(rename = "4.0")]
    V4_0,
    #[serde(rename = "4.1")]
    V4_1,
    #[serde(rename = "4.2")]
    V4_2,
}

impl Version {
    const ALL: [Self; 5] = [Self::V2, Self::V3, Self::V4_0, Self::V4_1, Self::V4_2];

    /// As the kernel writes it after `vers=`.
    pub fn name(self) -> &'static str {
        ["2", "3", "4.0", "4.1", "4.2"][self as usize]
    }

    pub fn is_v4(self) -> bool {
        self >= Self::V4_0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proto {
    Tcp,
    Udp,
}

impl Proto {
    /// As the kernel writes it after `proto=`.
    pub fn netid(self, ip: Ip) -> &'static str {
        match (self, ip) {
            (Self::Tcp, Ip::V4) => "tcp",
            (Self::Tcp, Ip::V6) => "tcp6",
            (Self::Udp, Ip::V4) => "udp",
            (Self::Udp, Ip::V6) => "udp6",
        }
    }
}

pub fn mount(root: &Fields, link: &Link) -> Result<Mount> {
    let fields = root.section(
        "mount",
        &["vers", "proto", "options", "readahead", "count", "block_size", "nconnect", "slots"],
    )?;
    let vers = fields
        .choice("vers", &Version::ALL.map(|version| (version.name(), version)))?
        .unwrap_or(Version::V4_2);
    let proto = fields.choice("proto", &[("tcp", Proto::Tcp), ("udp", Proto::Udp)])?.unwrap_or(Proto::Tcp);
    if proto == Proto::Udp && vers.is_v4() {
        let what = format!("NFSv{} does not run over UDP", vers.name());
        return Err(fields.at("proto").fault(what, "set `mount.vers` to 2 or 3, or exclude this cell"));
    }
    let count = fields.number("count", link.count..=64)?.unwrap_or(link.count);
    let mut options = fields.list("options", |node| options(node, vers, proto, link.ip))?.concat();
    let block_size = fields
        .read("block_size", |node| node.parse_within(Bytes(KIB)..=Bytes(4096 * KIB)))?
        .map(|size| size.0);
    let nconnect = fields.number("nconnect", 1..=16)?.map(u64::from);
    for (key, option, value) in [
        ("block_size", "rsize", block_size),
        ("block_size", "wsize", block_size),
        ("nconnect", "nconnect", nconnect),
    ] {
        if value.is_some() && options.iter().any(|given| given.starts_with(&format!("{option}="))) {
            return Err(fields
                .at(key)
                .fault(format!("`mount.options` has {option} too"), "keep one of the two"));
        }
        options.extend(value.map(|value| format!("{option}={value}")));
    }
    // The kernel would make one connection and say nothing.
    if proto == Proto::Udp
        && options.iter().any(|option| option.starts_with("nconnect=") && option != "nconnect=1")
    {
        return Err(fields
            .at("nconnect")
            .fault("UDP has no connections to multiply", "remove nconnect, or exclude this cell"));
    }
    let slots = fields.number("slots", 2..=1024)?;
    Ok(Mount { vers, proto, options, slots, readahead: fields.read("readahead", readahead)?, count })
}

pub fn readahead(node: &Node) -> Result<Bytes> {
    let size = node.parse_within(Bytes(0)..=Bytes(GIB))?;
    Some(size)
        .filter(|size| size.0 % (4 * KIB) == 0)
        .ok_or_else(|| node.unusable("give a multiple of 4K, with its unit"))
}

fn options(node: &Node, vers: Version, proto: Proto, ip: Ip) -> Result<Vec<String>> {
    let is_version = |name: &str| name == vers.name() || (name == "4" && vers.is_v4());
    let is_transport = |name: &str| name == proto.netid(ip) || name == proto.netid(Ip::V4);
    let mut kept = Vec::new();
    for option in node.text()?.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        let (agrees, setting) = match option.split_once('=').unwrap_or((option, "")) {
            ("vers" | "nfsvers", name) => (is_version(name), "`mount.vers`"),
            ("minorversion", minor) => (is_version(&format!("4.{minor}")), "`mount.vers`"),
            ("v2" | "v3" | "v4" | "v4.0" | "v4.1" | "v4.2", "") => (is_version(&option[1..]), "`mount.vers`"),
            ("proto", name) => (is_transport(name), "`mount.proto` and `link.ip`"),
            ("tcp" | "udp" | "rdma", "") => (is_transport(option), "`mount.proto`"),
            _ => {
                kept.push(option.to_owned());
                continue;
            }
        };
        if !agrees {
            let what =
                format!("`{option}` contradicts this mount's vers={},proto={}", vers.name(), proto.netid(ip));
            return Err(node.fault(what, format!("take it out of the options, and use {setting}")));
        }
    }
    Ok(kept)
}
