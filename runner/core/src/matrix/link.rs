//! The `link` section.

use super::fields::Fields;
use super::tree::{Node, Result};
use super::{Client, Server, cards};
use crate::units::{Percent, Rate, Span};
use kmatrix_protocol::Card;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    Virtio,
    E1000,
    E1000e,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offloads {
    pub checksum: bool,
    /// Sending TCP segments larger than the MTU.
    pub tso: bool,
    /// Receiving them.
    pub lro: bool,
}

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

impl Link {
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

pub fn link(root: &Fields, client: &Client, server: &Server) -> Result<Link> {
    let keys = [
        "kind", "ip", "count", "mtu", "rate", "delay", "loss", "model", "queues", "offloads", "vhost",
        "bridge", "tap", "address", "gateway", "client", "server", "bind",
    ];
    let fields = root.section("link", &keys)?;
    let outside = if let Server::External { address, .. } = server { Some(*address) } else { None };
    let family = if outside.is_some_and(|address| address.is_ipv6()) { Ip::V6 } else { Ip::V4 };
    let ip = fields
        .choice("ip", &[("4", Ip::V4), ("6", Ip::V6), ("ipv4", Ip::V4), ("ipv6", Ip::V6)])?
        .unwrap_or(family);
    let appliances = [Some(&client.guest), server.own().map(|own| &own.guest)]
        .map(|guest| guest.is_some_and(|guest| guest.appliance.is_some()));
    let guests = [!appliances[0], !appliances[1] && outside.is_none()];
    let kinds = [
        ("socket", LinkKind::Socket),
        ("tap", LinkKind::Tap),
        ("vfio", LinkKind::Vfio),
        ("cable", LinkKind::Cable),
    ];
    let kind = fields.choice("kind", &kinds)?.unwrap_or(if guests.contains(&true) {
        LinkKind::Socket
    } else {
        LinkKind::Cable
    });
    let cards = cards::cards(&fields, appliances)?;
    let named = cards.iter().map(Vec::len).max().and_then(|most| u32::try_from(most).ok()).unwrap_or(0);
    let model = fields
        .choice("model", &[("virtio", Model::Virtio), ("e1000", Model::E1000), ("e1000e", Model::E1000e)])?
        .unwrap_or(Model::Virtio);
    let mtus = if ip == Ip::V6 { 1280 } else { 576 }..=if model == Model::Virtio { 65520 } else { 9000 };
    let link = Link {
        kind,
        ip,
        count: fields.number("count", 1..=8)?.unwrap_or(named.clamp(1, 8)),
        mtu: fields.number("mtu", mtus)?.unwrap_or(1500),
        rate: fields.parse("rate")?,
        delay: fields
            .read("delay", |node| node.parse_within(Span::seconds(0)..=Span::seconds(2)))?
            .unwrap_or_default(),
        loss: fields.parse("loss")?.unwrap_or_default(),
        model,
        queues: fields.number("queues", 1..=16)?.unwrap_or(1),
        offloads: offloads(&fields, kind == LinkKind::Tap && model == Model::Virtio)?,
        vhost: fields
            .get("vhost")
            .filter(|node| node.as_scalar() != Some("auto"))
            .map(Node::flag)
            .transpose()?,
        uplink: outside.map(|address| uplink(&fields, address, kind)).transpose()?,
        outlet: (kind == LinkKind::Tap && appliances.contains(&true) && guests.contains(&true))
            .then(|| host_port(&fields))
            .transpose()?,
        cards,
        bind: fields.flag("bind")?.unwrap_or(false),
    };
    cards::check(&fields, &link, appliances, guests)?;
    let refuse = |key: &str, what: &str, fix: &str| Err(fields.at(key).fault(what, fix));
    let virtio_tap = [
        ("queues", link.queues > 1),
        ("offloads", link.offloads.checksum),
        ("vhost", link.vhost == Some(true)),
    ];
    if let Some((key, _)) =
        virtio_tap.iter().find(|(_, asked)| *asked && (kind, model) != (LinkKind::Tap, Model::Virtio))
    {
        return refuse(
            key,
            &format!("only a virtio card on a tap link has `{key}`"),
            "set `link.kind: tap`, and leave `link.model` out",
        );
    }
    if model != Model::Virtio && fields.get("offloads").is_some() {
        return refuse("offloads", "an emulated Intel card's offloads cannot be switched", "remove this");
    }
    match outside {
        Some(_) if kind == LinkKind::Socket => {
            refuse("kind", "an external server is reached over a tap link", "set `link.kind: tap`")
        }
        Some(_) if ip != family => {
            refuse("ip", "the external server's address is of the other family", "remove `link.ip`")
        }
        Some(_) if link.count > 1 => refuse(
            "count",
            "there is one link to an external server",
            "use `mount.count` for more connections",
        ),
        Some(_) if link.rate.is_some() || link.loss.0 > 0.0 => refuse(
            "rate",
            "what an external server sends cannot be shaped from the client",
            "remove `rate` and `loss`",
        ),
        _ => Ok(link),
    }
}

fn offloads(fields: &Fields, default: bool) -> Result<Offloads> {
    if fields.at("offloads").as_map().is_none() || fields.get("offloads").is_none() {
        let all = fields.flag("offloads")?.unwrap_or(default);
        return Ok(Offloads { checksum: all, tso: all, lro: all });
    }
    let each = fields.section("offloads", &["checksum", "tso", "lro"])?;
    let checksum = each.flag("checksum")?.unwrap_or(true);
    let offloads = Offloads {
        checksum,
        tso: each.flag("tso")?.unwrap_or(checksum),
        lro: each.flag("lro")?.unwrap_or(checksum),
    };
    if !checksum && (offloads.tso || offloads.lro) {
        return Err(each.node.fault("`tso` and `lro` need `checksum`", "turn them off too"));
    }
    Ok(offloads)
}

fn host_port(fields: &Fields) -> Result<HostPort> {
    let device = |node: &Node| {
        let name = node.text()?;
        let sound = (1..16).contains(&name.len()) && !name.contains(['/', ' ', '%']);
        sound.then(|| name.to_owned()).ok_or_else(|| node.unusable("name a network device"))
    };
    match (fields.read("bridge", device)?, fields.read("tap", device)?) {
        (Some(bridge), None) => Ok(HostPort::Bridge(bridge)),
        (None, Some(tap)) => Ok(HostPort::Tap(tap)),
        _ => Err(fields
            .node
            .fault("this link needs one way out of the host", "give `link.bridge` or `link.tap`")),
    }
}

/// Such as `192.0.2.50/24`.
pub fn address_and_prefix(text: &str) -> Option<(IpAddr, u8)> {
    let (address, prefix) = text.split_once('/')?;
    let (address, prefix): (IpAddr, u8) = (address.parse().ok()?, prefix.parse().ok()?);
    (1..=if address.is_ipv4() { 32 } else { 128 }).contains(&prefix).then_some((address, prefix))
}

fn uplink(fields: &Fields, server: IpAddr, kind: LinkKind) -> Result<Uplink> {
    let port = matches!(kind, LinkKind::Socket | LinkKind::Tap).then(|| host_port(fields)).transpose()?;
    let same_family =
        |text: &str| text.parse::<IpAddr>().ok().filter(|address| address.is_ipv4() == server.is_ipv4());
    let own = fields
        .text("address")?
        .and_then(|text| address_and_prefix(&text))
        .filter(|(own, _)| own.is_ipv4() == server.is_ipv4());
    let (address, prefix) = own.ok_or_else(|| {
        fields.at("address").fault(
            "the client needs an address of the server's family",
            "give `link.address` a free one, such as 192.0.2.50/24",
        )
    })?;
    let gateway = fields.read("gateway", |node| {
        same_family(node.text()?).ok_or_else(|| node.unusable("give an address of the server's family"))
    })?;
    Ok(Uplink { port, address, prefix, gateway })
}
