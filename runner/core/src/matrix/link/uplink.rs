//! The way out of the host, to an external server or an appliance.

use super::{Ip, Link, LinkKeys, LinkKind};
use crate::yaml::{Deferred, Fault, Parsed, Result, Scalar};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Uplink {
    /// `None` for a client with a real card.
    pub port: Option<HostPort>,
    /// The first mount's; the others count on from it.
    pub address: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostPort {
    /// A bridge of the host's, to which new taps are added.
    Bridge(String),
    /// A tap that is there already.
    Tap(String),
}

/// A name that the kernel takes for a network device.
pub(super) struct DeviceName(String);

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let is_sound = (1..16).contains(&name.len()) && !name.contains(['/', ' ', '%']);
        if is_sound { Ok(Self(name.to_owned())) } else { Err("name a network device".into()) }
    }
}

impl Scalar for DeviceName {}

/// Such as `192.0.2.50/24`.
pub fn address_and_prefix(text: &str) -> Option<(IpAddr, u8)> {
    let (address, prefix) = text.split_once('/')?;
    let (address, prefix): (IpAddr, u8) = (address.parse().ok()?, prefix.parse().ok()?);
    (1..=if address.is_ipv4() { 32 } else { 128 }).contains(&prefix).then_some((address, prefix))
}

impl LinkKeys {
    pub(super) fn host_port(&self) -> Result<HostPort> {
        let name = |key: &Deferred<Parsed<DeviceName>>| key.read().map(|Parsed(DeviceName(name))| name);
        match (&self.bridge, &self.tap) {
            (Some(bridge), None) => name(bridge).map(HostPort::Bridge),
            (None, Some(tap)) => name(tap).map(HostPort::Tap),
            _ => {
                Err(Fault::new("this link needs one way out of the host", "give `link.bridge` or `link.tap`"))
            }
        }
    }

    pub(super) fn uplink(&self, server: IpAddr, kind: LinkKind) -> Result<Uplink> {
        let port = matches!(kind, LinkKind::Socket | LinkKind::Tap).then(|| self.host_port()).transpose()?;
        let is_same_family = |address: &IpAddr| Ip::of(*address) == Ip::of(server);
        let typed = self.address.as_ref().map(Deferred::read).transpose()?;
        let own = typed.as_deref().and_then(address_and_prefix);
        let Some((address, prefix)) = own.filter(|(address, _)| is_same_family(address)) else {
            return Err(self.address.fault(
                "the client needs an address of the server's family",
                "give `link.address` a free one, such as 192.0.2.50/24",
            ));
        };
        let gateway = |typed: &Deferred<String>| {
            let gateway = typed.read()?.parse().ok().filter(is_same_family);
            gateway.ok_or_else(|| typed.node.unusable("give an address of the server's family"))
        };
        Ok(Uplink { port, address, prefix, gateway: self.gateway.as_ref().map(gateway).transpose()? })
    }

    pub(super) fn check_reaches_external(&self, link: &Link, server: IpAddr) -> Result<()> {
        if link.kind == LinkKind::Socket {
            Err(self.kind.fault("an external server is reached over a tap link", "set `link.kind: tap`"))
        } else if link.ip != Ip::of(server) {
            Err(self.ip.fault("the external server's address is of the other family", "remove `link.ip`"))
        } else if link.count > 1 {
            let fix = "use `mount.count` for more connections";
            Err(self.count.fault("there is one link to an external server", fix))
        } else if link.rate.is_some() || link.loss.0 > 0.0 {
            let what = "what an external server sends cannot be shaped from the client";
            Err(self.rate.fault(what, "remove `rate` and `loss`"))
        } else {
            Ok(())
        }
    }
}
