//! The few rtnetlink requests that stand in for `ip` and `tc`.

use anyhow::{Context, Result, bail};
use kmatrix_protocol::{Endpoint, Shaping};
use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::route::{RouteAttribute, RouteHeader, RouteMessage, RouteType};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};
use std::fs::File;
use std::os::fd::AsRawFd;

/// A socket in the network namespace where it was opened.
pub struct Netlink(Socket);

fn index_of(name: &str) -> Result<u32> {
    nix::net::if_::if_nametoindex(name).with_context(|| format!("no network device {name}"))
}

fn link_message(index: u32, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.header.index = index;
    message.attributes = attributes;
    message
}

impl Netlink {
    pub fn open() -> Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind_auto()?;
        socket.connect(&SocketAddr::new(0, 0))?;
        Ok(Self(socket))
    }

    fn request(&self, message: Message) -> Result<()> {
        let mut packet = NetlinkMessage::from(message);
        packet.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
        packet.finalize();
        let mut bytes = vec![0; packet.buffer_len()];
        packet.serialize(&mut bytes);
        self.0.send(&bytes, 0)?;
        match NetlinkMessage::<Message>::deserialize(&self.0.recv_from_full()?.0)?.payload {
            NetlinkPayload::Error(answer) if answer.code.is_none() => Ok(()),
            NetlinkPayload::Error(answer) => Err(answer.to_io().into()),
            other => bail!("unexpected netlink answer {other:?}"),
        }
    }

    pub fn set_up(&self, name: &str) -> Result<()> {
        self.set_state(name, LinkFlags::Up).with_context(|| format!("cannot bring {name} up"))
    }

    pub fn set_down(&self, name: &str) -> Result<()> {
        self.set_state(name, LinkFlags::empty()).with_context(|| format!("cannot take {name} down"))
    }

    fn set_state(&self, name: &str, state: LinkFlags) -> Result<()> {
        let mut message = link_message(index_of(name)?, Vec::new());
        message.header.flags = state;
        message.header.change_mask = LinkFlags::Up;
        self.request(Message::SetLink(message))
    }

    /// Renames a device, sets its MTU and perhaps puts it in a bridge.
    pub fn adopt(&self, device: &str, name: &str, mtu: u32, bridge: Option<&str>) -> Result<()> {
        let mut attributes = vec![LinkAttribute::IfName(name.into()), LinkAttribute::Mtu(mtu)];
        attributes.extend(bridge.map(index_of).transpose()?.map(LinkAttribute::Controller));
        self.request(Message::SetLink(link_message(index_of(device)?, attributes)))
            .with_context(|| format!("cannot give {device} an MTU of {mtu}"))
    }

    fn add_device(&self, name: &str, kind: InfoKind, mut attributes: Vec<LinkAttribute>) -> Result<()> {
        attributes.push(LinkAttribute::IfName(name.into()));
        attributes.push(LinkAttribute::LinkInfo(vec![LinkInfo::Kind(kind)]));
        self.request(Message::NewLink(link_message(0, attributes)))
    }

    pub fn add_bridge(&self, name: &str) -> Result<()> {
        self.add_device(name, InfoKind::Bridge, Vec::new()).context("cannot make a bridge (CONFIG_BRIDGE)")
    }

    pub fn add_macvlan(&self, name: &str, parent: &str, namespace: &File) -> Result<()> {
        let place =
            vec![LinkAttribute::Link(index_of(parent)?), LinkAttribute::NetNsFd(namespace.as_raw_fd())];
        self.add_device(name, InfoKind::MacVlan, place).context("cannot make a macvlan (CONFIG_MACVLAN)")
    }

    pub fn add_address(&self, device: &str, endpoint: &Endpoint) -> Result<()> {
        let address = endpoint.address;
        let mut message = AddressMessage::default();
        message.header.family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        message.header.prefix_len = endpoint.prefix;
        message.header.index = index_of(device)?;
        if address.is_ipv6() {
            message.header.flags = AddressHeaderFlags::Nodad;
        }
        message.attributes = vec![AddressAttribute::Local(address), AddressAttribute::Address(address)];
        let family = message.header.family;
        self.request(Message::NewAddress(message))
            .with_context(|| format!("cannot add address {address}"))?;
        let Some(gateway) = endpoint.gateway else { return Ok(()) };
        let mut route = RouteMessage::default();
        route.header.address_family = family;
        route.header.table = RouteHeader::RT_TABLE_MAIN;
        route.header.kind = RouteType::Unicast;
        route.attributes =
            vec![RouteAttribute::Gateway(gateway.into()), RouteAttribute::Oif(index_of(device)?)];
        self.request(Message::NewRoute(route)).with_context(|| format!("cannot route through {gateway}"))
    }

    pub fn shape(&self, device: &str, shaping: &Shaping) -> Result<()> {
        const TCA_OPTIONS: u16 = 2;
        let mut message = TcMessage::with_index(index_of(device)?.try_into()?);
        message.header.parent = TcHandle::ROOT;
        let options = DefaultNla::new(TCA_OPTIONS, netem_options(shaping));
        message.attributes = vec![TcAttribute::Kind("netem".into()), TcAttribute::Other(options)];
        self.request(Message::NewQueueDiscipline(message))
    }
}

/// A `struct tc_netem_qopt` followed by attributes, as `linux/pkt_sched.h` lays them out.
fn netem_options(shaping: &Shaping) -> Vec<u8> {
    const RATE: u16 = 6;
    const RATE64: u16 = 8;
    const LATENCY64: u16 = 10;
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a share of u32::MAX")]
    let loss = (shaping.loss * f64::from(u32::MAX)) as u32;
    let mut bytes = [0, shaping.queue_packets, loss, 0, 0, 0].map(u32::to_ne_bytes).concat();
    bytes.extend(attribute(LATENCY64, &shaping.delay_ns.to_ne_bytes()));
    if let Some(bits) = shaping.bits_per_second {
        let rate = bits / 8;
        let short_rate = [u32::try_from(rate).unwrap_or(u32::MAX), 0, 0, 0].map(u32::to_ne_bytes).concat();
        bytes.extend([attribute(RATE, &short_rate), attribute(RATE64, &rate.to_ne_bytes())].concat());
    }
    bytes
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let attribute = [DefaultNla::new(kind, value.to_vec())];
    let mut bytes = vec![0; attribute.as_slice().buffer_len()];
    attribute.as_slice().emit(&mut bytes);
    bytes
}
