//! From a cell's settings to its lists of nodes, links and mounts.

use crate::image::{Need, ToolSet};
use crate::matrix::{Guest, Ip, Kind, Link, LinkKind, Model, OwnServer, Proto, Server, Settings, Version};
use kmatrix_protocol::{
    Card, EXPORT, EXPORT_DISK, Endpoint, FileSystem, LinkSetup, MOUNT_PORT, Mac, MountSetup, NFS_PORT,
    NodeSetup, ServerSetup, Shaping,
};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub struct Topology<'a> {
    /// The clients, and then the server unless it is external.
    pub nodes: Vec<Node<'a>>,
    /// For each cable, its ends that are in guests: a node, and that node's port.
    pub cables: Vec<Vec<(usize, Mac)>>,
    pub clients: std::ops::Range<usize>,
    pub server: Option<usize>,
}

#[derive(Clone)]
pub struct Node<'a> {
    pub name: String,
    pub guest: &'a Guest,
    pub needs: Vec<Need>,
    /// The packages on its tools disk, if it has one.
    pub tools: BTreeSet<String>,
    /// The host's ports that it gets, by PCI address.
    pub passthrough: Vec<String>,
    links: Vec<LinkSetup>,
    pub mounts: Vec<Mount>,
    service: Option<ServerSetup>,
}

#[derive(Clone)]
pub struct Mount {
    pub setup: MountSetup,
    pub server: IpAddr,
    /// Where workloads keep their files.
    pub folder: String,
}

impl Node<'_> {
    pub fn setup(&self, modules: Vec<String>) -> NodeSetup {
        let mut sysctls = Vec::new();
        // An export that wants a reserved port would run out of them, with a remount for every sample.
        let is_reserved = |options: &str| {
            options.split(',').rfind(|option| option.ends_with("resvport")) != Some("noresvport")
        };
        if self.mounts.iter().any(|mount| is_reserved(&mount.setup.options)) {
            sysctls.push(("net.ipv4.tcp_max_tw_buckets".to_owned(), "0".to_owned()));
        }
        sysctls.extend(self.guest.sysctl.iter().cloned());
        NodeSetup {
            hostname: self.name.clone(),
            modules,
            module_params: self.guest.module_params.clone(),
            sysctls,
            links: self.links.clone(),
            has_tools_disk: !self.tools.is_empty(),
            server: self.service.clone(),
        }
    }
}

fn plus(address: IpAddr, count: u32) -> IpAddr {
    match address {
        IpAddr::V4(address) => Ipv4Addr::from(u32::from(address).wrapping_add(count)).into(),
        IpAddr::V6(address) => Ipv6Addr::from(u128::from(address).wrapping_add(count.into())).into(),
    }
}

/// Our own server's address on a link, in the range set aside for benchmarks or a private IPv6 one.
fn server_endpoint(ip: Ip, link: u32) -> Endpoint {
    let (address, prefix) = match ip {
        Ip::V4 => (IpAddr::from(Ipv4Addr::from(0xc612_0001 | link << 8)), 24),
        Ip::V6 => (Ipv6Addr::from(0xfd6b_6d78 << 96 | u128::from(link) << 64 | 1).into(), 64),
    };
    Endpoint { address, prefix, gateway: None, namespace: None }
}

/// The address of the `seat`th mount of all.
fn client_endpoint(link: &Link, on_link: u32, seat: u32, namespace: Option<u32>) -> Endpoint {
    let server = server_endpoint(link.ip, on_link);
    match &link.uplink {
        Some(uplink) => Endpoint {
            address: plus(uplink.address, seat),
            prefix: uplink.prefix,
            gateway: uplink.gateway,
            namespace,
        },
        None => Endpoint { address: plus(server.address, seat + 1), namespace, ..server },
    }
}

fn mac(link: &Link, on_server: bool, index: u32, client: u32) -> Mac {
    // On a real network it must differ from that of another host's guest, as the address does.
    let own = link.uplink.as_ref().map(|uplink| match plus(uplink.address, client) {
        IpAddr::V4(address) => address.octets(),
        IpAddr::V6(address) => address.octets().last_chunk().copied().unwrap_or_default(),
    });
    let [a, b, c, d] = own.unwrap_or([0, on_server.into(), index.to_le_bytes()[0], client.to_le_bytes()[0]]);
    [0x52, 0x54, a, b, c, d]
}

/// How a node finds its card on the `index`th link.
fn card(link: &Link, guest: &Guest, on_server: bool, index: u32, client: u32) -> Card {
    match (&guest.appliance, link.kind) {
        (Some(_), _) => {
            link.cards[usize::from(on_server)].get(index as usize).cloned().unwrap_or(Card::Spare)
        }
        (None, LinkKind::Vfio) => Card::Pci(crate::machine::root_port(index as usize)),
        (None, _) => Card::Mac(mac(link, on_server, index, client)),
    }
}

fn passthrough(link: &Link, guest: &Guest, on_server: bool) -> Vec<String> {
    link.cards[usize::from(on_server)]
        .iter()
        .filter(|_| guest.appliance.is_none())
        .map(Card::to_string)
        .collect()
}

fn tools_need(guest: &Guest) -> Need {
    if guest.appliance.is_some() { Need::ToolsImage } else { Need::Tools }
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

fn link_needs(link: &Link, guest: &Guest) -> Vec<Need> {
    let card = match link.model {
        Model::Virtio => Need::VirtioNet,
        Model::E1000 => Need::E1000,
        Model::E1000e => Need::E1000e,
    };
    let is_virtual = guest.appliance.is_none() && link.kind != LinkKind::Vfio;
    [
        is_virtual.then_some(card),
        (link.ip == Ip::V6).then_some(Need::Ipv6),
        link.is_shaped().then_some(Need::Shaping),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn mount_options(settings: &Settings, server: IpAddr, own: IpAddr) -> String {
    let Settings { mount, link, .. } = settings;
    let mut options =
        vec![format!("vers={},proto={},addr={server}", mount.vers.name(), mount.proto.netid(link.ip))];
    options.push(match mount.vers.is_v4() {
        true => format!("clientaddr={own}"),
        // Locking would need rpc.statd.
        false => format!("mountproto={},nolock", Proto::Tcp.netid(link.ip)),
    });
    // An external server's rpcbind is asked for its ports.
    if settings.server.own().is_some() {
        options.push(format!("port={NFS_PORT},noresvport"));
        options.extend((!mount.vers.is_v4()).then(|| format!("mountport={MOUNT_PORT}")));
    }
    options.extend(mount.options.iter().cloned());
    options.join(",")
}

fn packages(kind: &Kind) -> Vec<String> {
    match kind {
        Kind::Fio(_) => ToolSet::Fio.packages().collect(),
        Kind::Command(command) => ToolSet::Shell.packages().chain(command.packages.iter().cloned()).collect(),
        _ => Vec::new(),
    }
}

fn client<'a>(settings: &'a Settings, number: u32, tag: &str) -> Node<'a> {
    let Settings { client, link, mount, server, workloads, .. } = settings;
    let name = if client.count == 1 { "client".to_owned() } else { format!("client-{}", number + 1) };
    let mut links: Vec<LinkSetup> = (0..link.count)
        .map(|index| LinkSetup {
            ports: vec![card(link, &client.guest, false, index, number)],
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
        let own = client_endpoint(link, on_link, number * mount.count + index, namespace);
        let target = format!("/mnt/{index}");
        let identity = if mount.count > 1 { format!("{name}-mount-{index}") } else { name.clone() };
        let (server, export, folder, identity) = match server {
            Server::Own(_) => (
                server_endpoint(link.ip, on_link).address,
                if mount.vers.is_v4() { "/" } else { EXPORT },
                target.clone(),
                identity,
            ),
            Server::External { address, export } => {
                (*address, export.as_str(), format!("{target}/{tag}"), format!("{identity}.{tag}"))
            }
        };
        let setup = MountSetup {
            source: if server.is_ipv6() {
                format!("[{server}]:{export}")
            } else {
                format!("{server}:{export}")
            },
            target,
            options: mount_options(settings, server, own.address),
            readahead_kib: mount.readahead.map(|size| size.0 / 1024),
            namespace,
            identity,
        };
        mounts.push(Mount { setup, server, folder });
        links[on_link as usize].endpoints.push(own);
    }
    let tools: BTreeSet<String> = workloads.iter().flat_map(|workload| packages(&workload.kind)).collect();
    let mut needs = link_needs(link, &client.guest);
    needs.push(match mount.vers {
        Version::V2 => Need::ClientV2,
        Version::V3 => Need::ClientV3,
        _ => Need::ClientV4,
    });
    needs.extend((mount.count > 1).then_some(Need::Macvlan));
    needs.extend((!tools.is_empty()).then(|| tools_need(&client.guest)));
    Node {
        name,
        passthrough: passthrough(link, &client.guest, false),
        guest: &client.guest,
        needs,
        tools,
        links,
        mounts,
        service: None,
    }
}

fn server<'a>(settings: &Settings, server: &'a OwnServer, clients: &[Node]) -> Node<'a> {
    let Settings { client, link, mount, .. } = settings;
    // Each client guest has a cable of its own to the server, unless they meet outside it.
    let cables = if link.is_real() { 1 } else { client.count };
    let link_setup = |index: u32| LinkSetup {
        ports: (0..cables).map(|number| card(link, &server.guest, true, index, number)).collect(),
        mtu: link.mtu,
        shaping: shaping(link),
        endpoints: vec![server_endpoint(link.ip, index)],
    };
    let service = ServerSetup {
        threads: server.threads,
        clients: clients
            .iter()
            .flat_map(|node| &node.links)
            .flat_map(|link| &link.endpoints)
            .map(|endpoint| endpoint.address)
            .collect(),
        udp: mount.proto == Proto::Udp,
        version_2: mount.vers == Version::V2,
        ganesha: server.ganesha,
        file_system: server.export,
        disk: server.disk.erase.clone().unwrap_or(EXPORT_DISK.into()),
        sync: server.sync,
        delegations: server.delegations,
        max_block_size: server.max_block_size.map(|size| size.0),
        readahead_kib: server.readahead.map(|size| size.0 / 1024),
    };
    let on_disk = match server.export {
        FileSystem::Tmpfs => None,
        FileSystem::Ext4 => Some((Need::Ext4, ToolSet::Ext4)),
        FileSystem::Xfs => Some((Need::Xfs, ToolSet::Xfs)),
    };
    let sets = on_disk.map(|(_, set)| set).into_iter().chain(server.ganesha.then_some(ToolSet::Ganesha));
    let mut needs = link_needs(link, &server.guest);
    needs.extend((!server.ganesha).then_some(Need::Server));
    needs.extend((cables > 1).then_some(Need::Bridge));
    needs.extend(server.disk.erase.as_ref().map(|_| Need::OwnDisks));
    let scripted =
        settings.workloads.iter().map(|workload| &workload.kind).filter(|kind| kind.server_setup().is_some());
    let tools: BTreeSet<String> =
        sets.flat_map(ToolSet::packages).chain(scripted.flat_map(packages)).collect();
    needs.extend((!tools.is_empty()).then(|| tools_need(&server.guest)));
    needs.extend(on_disk.map(|(need, _)| need));
    let links = (0..link.count).map(link_setup).collect();
    Node {
        name: "server".into(),
        guest: &server.guest,
        passthrough: passthrough(link, &server.guest, true),
        needs,
        tools,
        links,
        mounts: Vec::new(),
        service: Some(service),
    }
}

impl<'a> Topology<'a> {
    /// `tag` sets this run apart on an external server: it names our folder there, and our clients.
    pub fn of(settings: &'a Settings, tag: &str) -> Self {
        let Settings { link, client: crate::matrix::Client { count, .. }, .. } = settings;
        let mut nodes: Vec<Node> = (0..*count).map(|number| client(settings, number, tag)).collect();
        let clients = 0..nodes.len();
        nodes.extend(settings.server.own().map(|own| server(settings, own, &nodes)));
        let server = (nodes.len() > clients.end).then_some(clients.end);
        let cable = |index: u32, number: u32| {
            let far_end = server.map(|server| (server, mac(link, true, index, number)));
            std::iter::once((number as usize, mac(link, false, index, number)))
                .chain(far_end)
                .filter(|(node, _)| nodes[*node].guest.appliance.is_none())
                .collect()
        };
        let cables =
            (0..link.count).flat_map(|index| (0..*count).map(move |number| cable(index, number))).collect();
        Self { nodes, cables, clients, server }
    }
}
