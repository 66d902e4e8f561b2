//! The `link` section: the network between client and server.

mod cards;
mod offloads;
mod uplink;

pub use offloads::Offloads;
pub use uplink::{HostPort, Uplink, address_and_prefix};

use super::{Client, Guest, Server};
use crate::role::Role;
use crate::units::{Percent, Rate, Span};
use crate::yaml::{Number, OneOf, Parsed, Placed, Result, Time};
use cards::CardKeys;
use kmatrix_protocol::Card;
use offloads::{OffloadsKey, VhostKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

const MAX_LINKS: u32 = 8;
const LEAST_IPV6_MTU: u32 = 1280;
const LARGEST_INTEL_MTU: u32 = 9000;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct LinkKeys {
    /// A socket pair, bridged taps, the host's own ports, or a cable. Between appliances the default is cable.
    kind: Placed<OneOf<LinkKind>>,
    /// The IP version. With an external server the default is that of its address.
    ip: Placed<OneOf<IpVersion>>,
    /// Links from each client. By default one for each port named, or else 1.
    count: Placed<Number<1, MAX_LINKS>>,
    /// The largest packet. IPv6 needs 1280, and an e1000 or e1000e takes at most 9000.
    mtu: Placed<Number<576, 65520>>,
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
    vhost: Placed<VhostKey>,
    #[serde(rename = "..")]
    #[schemars(flatten)]
    cards: CardKeys,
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
            cards: CardKeys::default(),
        }
    }
}
