//! The `link` section: the network between client and server.

mod cards;
mod offloads;
mod uplink;

pub use offloads::Offloads;
pub use uplink::{HostPort, Uplink, address_and_prefix};

use super::{Client, Guest, Plan, Server};
use crate::role::Role;
use crate::units::{Percent, Rate, Span};
use crate::yaml::{Deferred, Number, OneOf, Parsed, Placed, Result, Time};
use kmatrix_protocol::Card;
use offloads::{OffloadsKey, Vhost};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uplink::DeviceName;

const MAX_LINKS: u32 = 8;
const LEAST_MTU: u32 = 576;
const LARGEST_MTU: u32 = 65520;
const LEAST_IPV6_MTU: u32 = 1280;
const LARGEST_INTEL_MTU: u32 = 9000;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct LinkKeys {
    /// A socket pair, bridged taps, the host's own ports, or a cable. The default is tap under KVM, socket under
    /// emulation, and cable between appliances.
    kind: Placed<OneOf<LinkKind>>,
    /// The IP version. With an external server the default is that of its address.
    ip: Placed<OneOf<IpVersion>>,
    /// Links from each client. By default one for each port named, or else 1.
    count: Placed<Number<1, MAX_LINKS>>,
    /// The largest packet. IPv6 needs 1280, and an e1000 or e1000e takes at most 9000.
    mtu: Placed<Number<LEAST_MTU, LARGEST_MTU>>,
    /// A limit each way, such as 100Mbit or 2.5Gbit. By default none.
    rate: Placed<Option<Parsed<Rate>>>,
    /// Time added to the round trip, such as 20ms.
    delay: Time<0, 2000>,
    /// The share of packets dropped each way, such as 0.5%.
    loss: Parsed<Percent>,
    /// The guests' network card.
    model: Placed<OneOf<Model>>,
    /// The card's queues. For virtio on a tap.
    queues: Placed<Number<1, 16>>,
    /// All offloads on or off, or a map of them. For virtio on a tap, where they are on by default.
    offloads: Placed<Option<OffloadsKey>>,
    /// Whether to use vhost-net, for virtio on a tap. auto takes it under KVM where the host has it.
    #[schemars(schema_with = "Vhost::schema")]
    vhost: Placed<Parsed<Vhost>>,
    /// A bridge of the host's that leads to an external server or an appliance.
    bridge: Option<Deferred<Parsed<DeviceName>>>,
    /// An existing tap, in place of bridge. It serves one client.
    tap: Option<Deferred<Parsed<DeviceName>>>,
    /// The client's address towards an external server, such as 192.0.2.50/24.
    address: Placed<Option<Deferred<String>>>,
    /// The router on the way to an external server.
    gateway: Option<Deferred<String>>,
    /// The client's real ports, by PCI address. An appliance's may be MAC addresses.
    client: Placed<Vec<Placed<String>>>,
    /// The server's real ports, by PCI address. An appliance's may be MAC addresses.
    server: Placed<Vec<Placed<String>>>,
    /// Whether ports may be taken from the host's drivers. It needs root.
    bind: bool,
}

impl Default for LinkKeys {
    fn default() -> Self {
        Self {
            kind: OneOf(LinkKind::Socket).into(),
            ip: OneOf(IpVersion::Four).into(),
            count: Number(1).into(),
            mtu: Number(1500).into(),
            rate: None.into(),
            delay: Time(Span::default()),
            loss: Parsed::default(),
            model: OneOf(Model::Virtio).into(),
            queues: Number(1).into(),
            offloads: None.into(),
            vhost: Placed::default(),
            bridge: None,
            tap: None,
            address: None.into(),
            gateway: None,
            client: Placed::default(),
            server: Placed::default(),
            bind: false,
        }
    }
}

/// [`Ip`] as it is typed.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum IpVersion {
    #[serde(rename = "4", alias = "ipv4")]
    Four,
    #[serde(rename = "6", alias = "ipv6")]
    Six,
}

/// What stands at one end of the link.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Guest,
    Appliance,
    External,
}

impl End {
    fn of(guest: &Guest) -> Self {
        if guest.appliance.is_some() { Self::Appliance } else { Self::Guest }
    }
}

#[derive(Clone, Copy)]
struct Ends {
    client: End,
    server: End,
}

impl Ends {
    fn has(self, end: End) -> bool {
        self.client == end || self.server == end
    }
}

impl LinkKeys {
    pub fn resolve(&self, client: &Client, server: &Server, usual_ip: Ip) -> Result<Link> {
        let (server_end, external) = match server {
            Server::Own(own) => (End::of(&own.guest), None),
            Server::External { address, .. } => (End::External, Some(*address)),
        };
        let ends = Ends { client: End::of(&client.guest), server: server_end };
        let kind = if self.kind.is_given() || ends.has(End::Guest) { self.kind.0 } else { LinkKind::Cable };
        let ip = match self.ip.given() {
            Some(OneOf(IpVersion::Four)) => Ip::V4,
            Some(OneOf(IpVersion::Six)) => Ip::V6,
            None => external.map_or(usual_ip, Ip::of),
        };
        let cards = self.cards(ends)?;
        let most_cards = cards.iter().map(Vec::len).max().and_then(|most| most.try_into().ok()).unwrap_or(0);
        let is_virtio_tap = kind == LinkKind::Tap && self.model.0 == Model::Virtio;
        let reaches_appliance = kind == LinkKind::Tap && ends.has(End::Appliance) && ends.has(End::Guest);
        let names_its_path = self.kind.is_given() || self.offloads.is_given() || self.vhost.is_given();
        let joins_guests = ends.client == End::Guest && ends.server == End::Guest;
        let is_default = joins_guests && !names_its_path && self.model.0 == Model::Virtio;
        let link = Link {
            kind,
            ip,
            count: if self.count.is_given() { self.count.0 } else { most_cards.clamp(1, MAX_LINKS) },
            mtu: self.checked_mtu(ip)?,
            rate: self.rate.map(|rate| rate.0),
            delay: self.delay.0,
            loss: self.loss.0,
            model: self.model.0,
            queues: self.queues.0,
            offloads: self.offloads.then(|typed| offloads::resolve(typed.as_ref(), is_virtio_tap))?,
            vhost: self.vhost.0.choice(),
            uplink: external.map(|address| self.uplink(address, kind)).transpose()?,
            outlet: reaches_appliance.then(|| self.host_port()).transpose()?,
            cards,
            bind: self.bind,
            is_default: Remark(is_default),
        };
        self.check_kind_joins(&link, ends)?;
        self.check_cards(&link, ends)?;
        if !is_virtio_tap {
            self.check_nothing_needs_virtio_on_a_tap(&link)?;
        }
        if let Some(address) = external {
            self.check_reaches_external(&link, address)?;
        }
        Ok(link)
    }

    fn checked_mtu(&self, ip: Ip) -> Result<u32> {
        let least = if ip == Ip::V6 { LEAST_IPV6_MTU } else { LEAST_MTU };
        let most = if self.model.0 == Model::Virtio { LARGEST_MTU } else { LARGEST_INTEL_MTU };
        if !(least..=most).contains(&self.mtu.0) {
            return Err(self.mtu.unusable(format!("give a whole number from {least} to {most}")));
        }
        Ok(self.mtu.0)
    }

    fn check_kind_joins(&self, link: &Link, ends: Ends) -> Result<()> {
        match link.kind {
            LinkKind::Cable if ends.has(End::Guest) => {
                Err(self.kind.fault("a cable joins appliances", "for a guest, use `vfio` or `tap`"))
            }
            LinkKind::Cable => Ok(()),
            _ if !ends.has(End::Guest) => {
                Err(self.kind.fault("there is no guest on this link", "remove `link.kind`"))
            }
            LinkKind::Socket if ends.has(End::Appliance) => Err(self.kind.fault(
                "a guest reaches an appliance only through the host",
                "set `link.kind: vfio`, or `tap` with `link.bridge`",
            )),
            LinkKind::Tap if ends.has(End::Appliance) && link.count > 1 => {
                Err(self.count.fault("there is one link through the host", "remove this"))
            }
            _ => Ok(()),
        }
    }

    fn check_nothing_needs_virtio_on_a_tap(&self, link: &Link) -> Result<()> {
        let needing_it = [
            ("queues", self.queues.node().filter(|_| link.queues > 1)),
            ("offloads", self.offloads.node().filter(|_| link.offloads.checksum)),
            ("vhost", self.vhost.node().filter(|_| link.vhost == Some(true))),
        ];
        for (key, node) in needing_it {
            if let Some(node) = node {
                let what = format!("only a virtio card on a tap link has `{key}`");
                return Err(node.fault(what, "set `link.kind: tap`, and leave `link.model` out"));
            }
        }
        if link.model != Model::Virtio && self.offloads.is_given() {
            let what = "an emulated Intel card's offloads cannot be switched";
            return Err(self.offloads.fault(what, "remove this"));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub kind: LinkKind,
    pub ip: Ip,
    pub count: u32,
    pub mtu: u32,
    pub rate: Option<Rate>,
    /// The round trip.
    pub delay: Span,
    pub loss: Percent,
    pub model: Model,
    pub queues: u32,
    pub offloads: Offloads,
    /// `None` takes vhost-net where the host has it.
    pub vhost: Option<bool>,
    /// The way out to an external server.
    pub uplink: Option<Uplink>,
    /// The way from a guest to an appliance.
    #[serde(default)]
    pub outlet: Option<HostPort>,
    /// The real cards of the client, and of the server: one for each link, or none.
    #[serde(default)]
    pub cards: [Vec<Card>; 2],
    /// Whether ports may be taken from the host's drivers.
    #[serde(default)]
    pub bind: bool,
    /// Whether the matrix leaves it to the host to choose between a socket pair and taps.
    #[serde(skip)]
    is_default: Remark,
}

/// What is known of how a link was written. It is not stored, and makes no two links differ.
#[derive(Debug, Clone, Copy, Default)]
struct Remark(bool);

impl PartialEq for Remark {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Plan {
    /// Whether the host may choose the kind of link.
    pub fn has_default_links(&self) -> bool {
        self.cells.iter().all(|cell| cell.settings.link.is_default.0)
    }

    /// It may not for any cell or shard if one cell names its own, since the others would then differ from that cell
    /// in more than the matrix says.
    pub(super) fn with_links_alike(mut self) -> Self {
        let is_default = Remark(self.has_default_links());
        self.cells.iter_mut().for_each(|cell| cell.settings.link.is_default = is_default);
        self
    }

    /// For a plan that had default links.
    pub fn settle_default_links(&mut self, is_tap: bool) {
        for link in self.cells.iter_mut().map(|cell| &mut cell.settings.link) {
            link.kind = if is_tap { LinkKind::Tap } else { LinkKind::Socket };
            link.offloads = Offloads { checksum: is_tap, tso: is_tap, lro: is_tap };
            link.is_default = Remark(false);
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkKind {
    Socket,
    Tap,
    /// The host's own ports, handed to the guests.
    Vfio,
    /// Between appliances.
    Cable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ip {
    V4,
    V6,
}

impl Ip {
    fn of(address: std::net::IpAddr) -> Self {
        if address.is_ipv6() { Self::V6 } else { Self::V4 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    Virtio,
    E1000,
    E1000e,
}

impl Link {
    /// The real cards of a node of this role: one for each link, or none.
    pub fn cards_of(&self, role: Role) -> &[Card] {
        match role {
            Role::Client => &self.cards[0],
            Role::Server => &self.cards[1],
        }
    }

    pub fn way_out(&self) -> Option<&HostPort> {
        self.uplink.as_ref().map_or(&self.outlet, |uplink| &uplink.port).as_ref()
    }

    /// Whether two cells on it would claim the same ports, machines or addresses.
    pub fn is_real(&self) -> bool {
        self.way_out().is_some() || matches!(self.kind, LinkKind::Vfio | LinkKind::Cable)
    }

    pub fn is_shaped(&self) -> bool {
        self.rate.is_some() || !self.delay.0.is_zero() || self.loss.0 > 0.0
    }
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::plan;

    #[test]
    fn host_chooses_the_link_only_if_no_cell_says_how_packets_travel() {
        assert!(plan("link: {delay: 20ms}\nmatrix: {link.mtu: [1500, 9000]}").has_default_links());
        for more in ["link.kind: socket", "link.offloads: false", "matrix: {link.model: [virtio, e1000]}"] {
            let mut part = plan(more);
            part.cells.truncate(1);
            assert!(!part.has_default_links(), "{more}");
        }
    }

    #[test]
    fn settled_link_is_the_one_that_a_matrix_would_name() {
        let mut settled = plan("");
        for (is_tap, kind) in [(true, "tap"), (false, "socket")] {
            settled.settle_default_links(is_tap);
            assert_eq!(settled, plan(&format!("link.kind: {kind}")));
        }
    }
}
