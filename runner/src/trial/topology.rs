//! From a cell's settings to its lists of nodes, links and mounts.

use crate::image::Need;
use crate::matrix::{Guest, Ip, Link, Proto, Settings, Version};
use kmatrix_protocol::{
    EXPORT, Endpoint, LinkSetup, MOUNT_PORT, Mac, MountSetup, NFS_PORT, NodeSetup, ServerSetup, Shaping,
};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub struct Topology<'a> {
    /// The clients, and then the server.
    pub nodes: Vec<Node<'a>>,
    pub cables: Vec<Cable>,
}

pub struct Node<'a> {
    pub name: String,
    pub guest: &'a Guest,
    pub needs: Vec<Need>,
    pub links: Vec<LinkSetup>,
    pub mounts: Vec<MountSetup>,
    service: Option<ServerSetup>,
}

/// Its ends: a node, and that node's port.
pub struct Cable(pub [(usize, Mac); 2]);

impl Node<'_> {
    pub fn setup(&self, modules: Vec<String>) -> NodeSetup {
        NodeSetup {
            hostname: self.name.clone(),
            modules,
            module_params: self.guest.module_params.clone(),
            sysctls: self.guest.sysctl.clone(),
            links: self.links.clone(),
            server: self.service.clone(),
        }
    }
}

const SERVER_HOST: u32 = 1;

/// In the range set aside for benchmarks, or a private IPv6 one. The link leads nowhere else.
fn endpoint(ip: Ip, link: u32, host: u32, namespace: Option<u32>) -> Endpoint {
    let (address, prefix) = match ip {
        Ip::V4 => (IpAddr::from(Ipv4Addr::from(0xc612_0000 | link << 8 | host)), 24),
        Ip::V6 => (Ipv6Addr::from(0xfd6b_6d78 << 96 | u128::from(link) << 64 | u128::from(host)).into(), 64),
    };
    Endpoint { address, prefix, namespace }
}

fn mac(on_server: bool, link: u32, client: u32) -> Mac {
    [0x52, 0x54, 0, on_server.into(), link.to_le_bytes()[0], client.to_le_bytes()[0]]
}

fn shaping(link: &Link) -> Option<Shaping> {
    let one_way = link.delay.0 / 2;
    // netem silently drops what is over its limit, and packets that it is only delaying count.
    let bits_in_flight =
        u128::from(link.rate.map_or(10_000_000_000, |rate| rate.0)) * one_way.as_nanos() / 1_000_000_000;
    let packets_in_flight = u32::try_from(bits_in_flight / 8 / u128::from(link.mtu)).unwrap_or(u32::MAX);
    link.is_shaped().then(|| Shaping {
        bits_per_second: link.rate.map(|rate| rate.0),
        delay_ns: one_way.as_nanos().try_into().unwrap_or(u64::MAX),
        loss: link.loss.0,
        queue_packets: packets_in_flight.saturating_add(20_000),
    })
}

fn mount_options(settings: &Settings, server: IpAddr, own: IpAddr) -> String {
    let Settings { mount, link, .. } = settings;
    // A remount for every sample would use up the reserved ports.
    let mut options = vec![format!(
        "vers={},proto={},addr={server},port={NFS_PORT},noresvport",
        mount.vers.name(),
        mount.proto.netid(link.ip)
    )];
    options.push(match mount.vers.is_v4() {
        true => format!("clientaddr={own}"),
        // Locking would need rpc.statd.
        false => format!("mountport={MOUNT_PORT},mountproto={},nolock", Proto::Tcp.netid(link.ip)),
    });
    options.extend(mount.options.iter().cloned());
    options.join(",")
}

fn client(settings: &Settings, number: u32) -> Node<'_> {
    let Settings { client, link, mount, .. } = settings;
    let name = if client.count == 1 { "client".to_owned() } else { format!("client-{}", number + 1) };
    let mut links: Vec<LinkSetup> = (0..link.count)
        .map(|index| LinkSetup {
            ports: vec![mac(false, index, number)],
            mtu: link.mtu,
            shaping: shaping(link),
            endpoints: Vec::new(),
        })
        .collect();
    let mut mounts = Vec::new();
    for index in 0..mount.count {
        // Mounts of one server share a connection and a cache unless each has a network namespace.
        let namespace = (mount.count > 1).then_some(index);
        let on_link = index % link.count;
        let own = endpoint(link.ip, on_link, SERVER_HOST + 1 + number * mount.count + index, namespace);
        let server = endpoint(link.ip, on_link, SERVER_HOST, None).address;
        let host = if server.is_ipv6() { format!("[{server}]") } else { server.to_string() };
        mounts.push(MountSetup {
            source: format!("{host}:{}", if mount.vers.is_v4() { "/" } else { EXPORT }),
            target: format!("/mnt/{index}"),
            options: mount_options(settings, server, own.address),
            readahead_kib: mount.readahead.map(|size| size.0 / 1024),
            namespace,
            identity: if mount.count > 1 { format!("{name}-mount-{index}") } else { name.clone() },
        });
        links[on_link as usize].endpoints.push(own);
    }
    let mut needs = vec![Need::Network];
    needs.push(match mount.vers {
        Version::V2 => Need::ClientV2,
        Version::V3 => Need::ClientV3,
        _ => Need::ClientV4,
    });
    needs.extend(link.is_shaped().then_some(Need::Shaping));
    needs.extend((mount.count > 1).then_some(Need::Macvlan));
    Node { name, guest: &client.guest, needs, links, mounts, service: None }
}

fn server(settings: &Settings, service: ServerSetup) -> Node<'_> {
    let Settings { client, link, server, .. } = settings;
    let link_setup = |index: u32| LinkSetup {
        ports: (0..client.count).map(|number| mac(true, index, number)).collect(),
        mtu: link.mtu,
        shaping: shaping(link),
        endpoints: vec![endpoint(link.ip, index, SERVER_HOST, None)],
    };
    let mut needs = vec![Need::Network, Need::Server];
    needs.extend(link.is_shaped().then_some(Need::Shaping));
    needs.extend((client.count > 1).then_some(Need::Bridge));
    Node {
        name: "server".into(),
        guest: &server.guest,
        needs,
        links: (0..link.count).map(link_setup).collect(),
        mounts: Vec::new(),
        service: Some(service),
    }
}

impl<'a> Topology<'a> {
    pub fn of(settings: &'a Settings) -> Self {
        let clients = settings.client.count;
        let mut nodes: Vec<Node> = (0..clients).map(|number| client(settings, number)).collect();
        let endpoints = nodes.iter().flat_map(|node| &node.links).flat_map(|link| &link.endpoints);
        let service = ServerSetup {
            threads: settings.server.threads,
            clients: endpoints.map(|endpoint| endpoint.address).collect(),
            udp: settings.mount.proto == Proto::Udp,
            version_2: settings.mount.vers == Version::V2,
        };
        nodes.push(server(settings, service));
        let cable = |link: u32, number: u32| {
            Cable([(number as usize, mac(false, link, number)), (clients as usize, mac(true, link, number))])
        };
        let cables = (0..settings.link.count)
            .flat_map(|link| (0..clients).map(move |number| cable(link, number)))
            .collect();
        Self { nodes, cables }
    }

    pub fn clients(&self) -> std::ops::Range<usize> {
        0..self.server()
    }

    pub fn server(&self) -> usize {
        self.nodes.len() - 1
    }
}
