//! The `mount` section: how the client mounts the export.

use super::link::{Ip, Link};
use super::mount_words::{self, Words};
use super::{Sec, Xprtsec, is_default};
use crate::units::{Bytes, GIB, KIB, MIB};
use crate::yaml::{Fault, Number, OneOf, Placed, Reading, Result, Size};
use kmatrix_protocol::ModuleParam;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

const MAX_MOUNTS_EACH: u32 = 64;

/// The kernel keeps readahead in whole pages.
pub type Readahead = Size<0, GIB, { 4 * KIB }>;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct MountKeys {
    /// The NFS version.
    vers: Placed<OneOf<Version>>,
    /// The transport. udp needs version 2 or 3.
    proto: Placed<OneOf<Proto>>,
    /// The security flavour. Kerberos authenticates with krb5, signs with krb5i, and encrypts with krb5p.
    sec: Placed<OneOf<Sec>>,
    /// TLS on the connection. With mtls the client shows a certificate too.
    xprtsec: Placed<OneOf<Xprtsec>>,
    /// Whether the locks of versions 2 and 3 go to the server. By default they do.
    lock: Placed<Option<bool>>,
    /// More options, as mount -o takes them, or a whole line of fstab or /proc/mounts, or an nfsmount.conf.
    options: Vec<Placed<String>>,
    /// The mount's readahead. By default the kernel's.
    readahead: Option<Readahead>,
    /// Mounts on each client. By default one for each link.
    count: Placed<Option<Number<1, MAX_MOUNTS_EACH>>>,
    /// rsize and wsize. By default the server's largest.
    block_size: Placed<Option<Size<KIB, { 4 * MIB }>>>,
    /// TCP connections for each mount.
    nconnect: Placed<Number<1, 16>>,
    /// The most calls in flight on a connection. By default the kernel's.
    slots: Option<Number<2, 1024>>,
}

impl Default for MountKeys {
    fn default() -> Self {
        Self {
            vers: OneOf(Version::V4_2).into(),
            proto: OneOf(Proto::Tcp).into(),
            sec: OneOf(Sec::Sys).into(),
            xprtsec: OneOf(Xprtsec::None).into(),
            lock: None.into(),
            options: Vec::new(),
            readahead: None,
            count: None.into(),
            block_size: None.into(),
            nconnect: Number(1).into(),
            slots: None,
        }
    }
}

impl MountKeys {
    /// The version of IP that the link gets, unless something else decides that.
    pub fn usual_ip(&self) -> Result<Ip> {
        Ok(if Words::of(&self.options)?.ask_for_ipv6() { Ip::V6 } else { Ip::V4 })
    }

    pub fn resolve(&self, link: &Link, reading: &mut Reading) -> Result<Mount> {
        let mut words = Words::of(&self.options)?;
        let vers = words.version(&self.vers)?;
        let proto = words.choice(&self.proto, "proto", |word| {
            let name = word.strip_prefix("proto=").unwrap_or(word);
            Proto::ALL.into_iter().find(|proto| [Ip::V4, link.ip].iter().any(|ip| proto.netid(*ip) == name))
        })?;
        let sec = words.choice(&self.sec, "sec", |word| Sec::named(word.strip_prefix("sec=")?))?;
        let xprtsec =
            words.choice(&self.xprtsec, "xprtsec", |word| Xprtsec::named(word.strip_prefix("xprtsec=")?))?;
        let lock = words.lock(&self.lock)?;
        words.refuse_other_transports(proto.netid(link.ip))?;
        let lock = !vers.is_v4() && lock.unwrap_or(true);
        words.drop_foreign(link.uplink.is_none(), !vers.is_v4() && !lock, reading);
        if proto == Proto::Udp && vers.is_v4() {
            let what = format!("NFSv{} does not run over UDP", vers.name());
            return Err(self.proto.fault(what, "set `mount.vers` to 2 or 3, or exclude this cell"));
        }
        let count = self.count.map_or(link.count, |count| count.0);
        if count < link.count {
            let fix = format!("give a whole number from {} to {MAX_MOUNTS_EACH}", link.count);
            return Err(self.count.unusable(fix));
        }
        Ok(Mount {
            vers,
            proto,
            sec,
            xprtsec,
            lock,
            options: self.with_own_keys(words.rest(), proto)?,
            readahead: self.readahead.map(|size| size.0),
            slots: self.slots.map(|slots| slots.0),
            count,
        })
    }

    /// The words of `options`, and then those that other keys stand for.
    fn with_own_keys(&self, mut options: Vec<String>, proto: Proto) -> Result<Vec<String>> {
        if let Some(Size(Bytes(size))) = *self.block_size {
            self.block_size.then(|_| add_option(&mut options, "rsize", size))?;
            self.block_size.then(|_| add_option(&mut options, "wsize", size))?;
        }
        if self.nconnect.is_given() {
            self.nconnect.then(|count| add_option(&mut options, "nconnect", count.0))?;
        }
        // The kernel would make one connection and say nothing.
        let multiplies = |option: &String| option.starts_with("nconnect=") && option != "nconnect=1";
        if proto == Proto::Udp && options.iter().any(multiplies) {
            let fix = "remove nconnect, or exclude this cell";
            return Err(self.nconnect.fault("UDP has no connections to multiply", fix));
        }
        Ok(options)
    }
}

fn add_option(options: &mut Vec<String>, name: &str, value: impl Display) -> Result<()> {
    if options.iter().any(|given| given.starts_with(&format!("{name}="))) {
        return Err(Fault::new(format!("`mount.options` has {name} too"), "keep one of the two"));
    }
    options.push(format!("{name}={value}"));
    Ok(())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub vers: Version,
    pub proto: Proto,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sec: Sec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub xprtsec: Xprtsec,
    /// Whether lockd takes the locks of NFSv2 or v3 to the server. NFSv4 has its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lock: bool,
    /// Without those that only repeat the fields above.
    pub options: Vec<String>,
    pub readahead: Option<Bytes>,
    /// The most calls in flight on a connection.
    pub slots: Option<u32>,
    /// On each client, spread over the links in turn.
    pub count: u32,
}

impl Mount {
    pub fn is_read_only(&self) -> bool {
        crate::workload::is_read_only(self.options.iter().map(String::as_str))
    }

    pub fn has_crypto(&self) -> bool {
        self.sec != Sec::Sys || self.xprtsec != Xprtsec::None
    }

    /// The last value that its options give to this one. `actimeo` stands for the four times of the attribute cache.
    pub fn value_of(&self, option: &str) -> Option<&str> {
        let sets_it = |name: &str| name == option || (name == "actimeo" && option.starts_with("ac"));
        let mut pairs = self.options.iter().filter_map(|word| word.split_once('='));
        pairs.rfind(|(name, _)| sets_it(name)).map(|(_, value)| value)
    }

    /// The larger of the rsize and the wsize that it asks for.
    pub fn block_size(&self) -> Option<u64> {
        ["rsize", "wsize"].into_iter().filter_map(|option| self.value_of(option)?.parse().ok()).max()
    }

    /// Without those that can do nothing in a guest.
    pub fn without_idle_options(&self) -> Self {
        let has_nolock = !self.vers.is_v4() && !self.lock;
        let options = self.options.iter().filter(|word| mount_words::why_idle(word, has_nolock).is_none());
        Self { options: options.cloned().collect(), ..self.clone() }
    }

    /// What the client's modules must be given. The kernel has a limit of slots for each transport.
    pub(super) fn module_params(&self) -> Vec<ModuleParam> {
        let Some(slots) = self.slots else { return Vec::new() };
        let param =
            |name: &str| ModuleParam { module: "sunrpc".into(), name: name.into(), value: slots.to_string() };
        ["tcp_slot_table_entries", "tcp_max_slot_table_entries", "udp_slot_table_entries"].map(param).into()
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
pub enum Version {
    #[serde(rename = "2")]
    #[strum(serialize = "2")]
    V2,
    #[serde(rename = "3")]
    #[strum(serialize = "3")]
    V3,
    #[serde(rename = "4.0")]
    #[strum(serialize = "4.0")]
    V4_0,
    #[serde(rename = "4.1")]
    #[strum(serialize = "4.1")]
    V4_1,
    #[serde(rename = "4.2")]
    #[strum(serialize = "4.2")]
    V4_2,
}

impl Version {
    pub(super) const ALL: [Self; 5] = [Self::V2, Self::V3, Self::V4_0, Self::V4_1, Self::V4_2];

    /// As the kernel writes it after `vers=`.
    pub fn name(self) -> &'static str {
        self.into()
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
    Rdma,
}

impl Proto {
    const ALL: [Self; 3] = [Self::Tcp, Self::Udp, Self::Rdma];

    /// As the kernel writes it after `proto=`.
    pub fn netid(self, ip: Ip) -> &'static str {
        match (self, ip) {
            (Self::Tcp, Ip::V4) => "tcp",
            (Self::Tcp, Ip::V6) => "tcp6",
            (Self::Udp, Ip::V4) => "udp",
            (Self::Udp, Ip::V6) => "udp6",
            (Self::Rdma, Ip::V4) => "rdma",
            (Self::Rdma, Ip::V6) => "rdma6",
        }
    }
}
