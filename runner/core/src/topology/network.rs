//! Addresses, cards and shaping on a cell's links.

use super::Node;
use crate::addresses::plus;
use crate::matrix::{Guest, Ip, Link, LinkKind, Model};
use crate::recipe::Need;
use crate::role::Role;
use kmatrix_protocol::{Card, Endpoint, LinkSetup, Mac, Shaping};
use std::net::IpAddr;

/// In a guest, the PCI slot of the bridge that its `index`th real card is behind. It is well past those that
/// QEMU hands out by itself.
pub fn root_port_slot(index: usize) -> usize {
    0x10 + index
}

pub fn link_setup(link: &Link, ports: Vec<Card>, endpoints: Vec<Endpoint>) -> LinkSetup {
    LinkSetup { ports, mtu: link.mtu, shaping: shaping(link), endpoints }
}

/// Of the port, on a node of this role, at the end of one client's cable on the `index`th link.
pub fn mac(link: &Link, role: Role, index: u32, client: u32) -> Mac {
    // On a real network it must differ from that of another host's guest, as the address does.
    let own = link.uplink.as_ref().map(|uplink| match plus(uplink.address, client) {
        IpAddr::V4(address) => address.octets(),
        IpAddr::V6(address) => address.octets().last_chunk().copied().unwrap_or_default(),
    });
    let [a, b, c, d] = own.unwrap_or([0, role as u8, index.to_le_bytes()[0], client.to_le_bytes()[0]]);
    [0x52, 0x54, a, b, c, d]
}

/// How a node finds its card on the `index`th link.
pub fn card(link: &Link, node: &Node, index: u32, client: u32) -> Card {
    match (&node.guest.appliance, link.kind) {
        (Some(_), _) => link.cards_of(node.role).get(index as usize).cloned().unwrap_or(Card::Spare),
        (None, LinkKind::Vfio) => Card::Pci(format!("0000:00:{:02x}.0", root_port_slot(index as usize))),
        (None, _) => Card::Mac(mac(link, node.role, index, client)),
    }
}

fn shaping(link: &Link) -> Option<Shaping> {
    // Each side delays what it sends. With an external server, the client has to add it all.
    let delay = if link.uplink.is_some() { link.delay.0 } else { link.delay.0 / 2 };
    // netem silently drops what is over its limit, and packets that it is only delaying count.
    let bits_in_flight =
        u128::from(link.rate.map_or(10_000_000_000, |rate| rate.0)) * delay.as_nanos() / 1_000_000_000;
    let packets_in_flight = u32::try_from(bits_in_flight / 8 / u128::from(link.mtu)).unwrap_or(u32::MAX);
    link.is_shaped().then(|| Shaping {
        bits_per_second: link.rate.map(|rate| rate.0),
        delay_ns: delay.as_nanos().try_into().unwrap_or(u64::MAX),
        loss: link.loss.0,
        queue_packets: packets_in_flight.saturating_add(20_000),
    })
}

pub fn has_virtual_cards(link: &Link, guest: &Guest) -> bool {
    guest.appliance.is_none() && link.kind != LinkKind::Vfio
}

pub fn needs(link: &Link, guest: &Guest) -> Vec<Need> {
    let card = match link.model {
        Model::Virtio => Need::VirtioNet,
        Model::E1000 => Need::E1000,
        Model::E1000e => Need::E1000e,
    };
    [
        has_virtual_cards(link, guest).then_some(card),
        (link.ip == Ip::V6).then_some(Need::Ipv6),
        link.is_shaped().then_some(Need::Shaping),
    ]
    .into_iter()
    .flatten()
    .collect()
}
