//! A client, and its mounts.

use super::{Node, network};
use crate::addresses;
use crate::matrix::{Export, Proto, Sec, Server, Settings, Version, Xprtsec};
use crate::recipe::Need;
use crate::role::Role;
use crate::workload::ClientMount;
use kmatrix_protocol::{EXPORT, Endpoint, MOUNT_PORT, MountSetup, NFS_PORT, RDMA_PORT};
use std::net::IpAddr;

pub fn node<'a>(settings: &'a Settings, number: u32, tag: &str) -> Node<'a> {
    let Settings { client, link, mount, .. } = settings;
    let mut node = Node::new(
        settings,
        Role::Client,
        number,
        addresses::client_name(settings, number),
        client.numbered(number),
    );
    for index in 0..link.count {
        node.links.push(network::link_setup(
            link,
            vec![network::card(link, &node, index, number)],
            Vec::new(),
        ));
    }
    for index in 0..mount.count {
        // Mounts of one server share a connection and a cache unless each has a network namespace.
        let namespace = (mount.count > 1).then_some(index);
        let on_link = index % link.count;
        let own = addresses::client_endpoint(link, on_link, number * mount.count + index, namespace);
        node.mounts.push(client_mount(settings, &node.name, index, &own, tag));
        node.links[on_link as usize].endpoints.push(own);
    }
    // An export that wants a reserved port would run out of them, with a remount for every sample.
    if node.mounts.iter().any(|mount| uses_reserved_port(&mount.setup.options)) {
        node.sysctls.push(("net.ipv4.tcp_max_tw_buckets".into(), "0".into()));
    }
    let (need, options): (Need, &[&str]) = match mount.vers {
        Version::V2 => (Need::ClientV2, &[]),
        Version::V3 => (Need::ClientV3, &[]),
        Version::V4_0 => (Need::ClientV4, &["NFS_V4_0"]),
        Version::V4_1 => (Need::ClientV4, &["NFS_V4_1"]),
        Version::V4_2 => (Need::ClientV4, &["NFS_V4_1", "NFS_V4_2"]),
    };
    node.needs.push(need);
    node.needs.extend(settings.has_pnfs().then_some(Need::PnfsClient));
    node.needs.extend((mount.count > 1).then_some(Need::Macvlan));
    node.add_need_for_tools();
    node.not_off.extend(options);
    node.not_on.extend((mount.proto == Proto::Udp).then_some("NFS_DISABLE_UDP_SUPPORT"));
    node
}

fn uses_reserved_port(options: &str) -> bool {
    options.split(',').rfind(|option| option.ends_with("resvport")) != Some("noresvport")
}

fn client_mount(settings: &Settings, client: &str, index: u32, own: &Endpoint, tag: &str) -> ClientMount {
    let Settings { link, mount, .. } = settings;
    let target = format!("/mnt/{index}");
    let identity = if mount.count > 1 { format!("{client}-mount-{index}") } else { client.to_owned() };
    let (server, export, folder, identity) = match &settings.server {
        Server::Own(_) => {
            let server = addresses::server_endpoint(link.ip, index % link.count).address;
            (server, if mount.vers.is_v4() { "/" } else { EXPORT }, target.clone(), identity)
        }
        Server::External { address, export } => {
            (*address, export.as_str(), format!("{target}/{tag}"), format!("{identity}.{tag}"))
        }
    };
    let host = match server {
        // A TLS handshake sends this as the server's name, and GnuTLS refuses an IPv6 address there.
        _ if mount.xprtsec != Xprtsec::None => Role::Server.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
        IpAddr::V4(address) => address.to_string(),
    };
    let setup = MountSetup {
        source: format!("{host}:{export}"),
        target,
        options: mount_options(settings, server, own.address),
        readahead_kib: mount.readahead.map(|size| size.0 / 1024),
        namespace: own.namespace,
        identity,
    };
    ClientMount { setup, server, folder }
}

fn mount_options(settings: &Settings, server: IpAddr, own: IpAddr) -> String {
    let Settings { mount, link, .. } = settings;
    let mut options =
        vec![format!("vers={},proto={},addr={server}", mount.vers.name(), mount.proto.netid(link.ip))];
    options.push(match mount.vers.is_v4() {
        true => format!("clientaddr={own}"),
        false => format!("mountproto={}", Proto::Tcp.netid(link.ip)),
    });
    // The word `lock` is never given: it is the default, and from Linux 6.10 it would undo the user's `local_lock`.
    options.extend((!mount.vers.is_v4() && !mount.lock).then(|| "nolock".into()));
    let export = settings.server.own().map(Export::of);
    // An external server's rpcbind is asked for its ports, but it does not list those of RDMA.
    if mount.proto == Proto::Rdma {
        options.push(format!("port={RDMA_PORT}"));
    }
    if let Some(export) = &export {
        options.extend((mount.proto != Proto::Rdma).then(|| format!("port={NFS_PORT}")));
        options.extend((!export.wants_reserved_port()).then(|| "noresvport".into()));
        options.extend((!mount.vers.is_v4()).then(|| format!("mountport={MOUNT_PORT}")));
    }
    // Left to itself, a client takes the first flavour that the export lists.
    if mount.sec != Sec::Sys || export.is_some_and(|export| !export.sec.is_empty()) {
        options.push(format!("sec={}", mount.sec));
    }
    options.extend((mount.xprtsec != Xprtsec::None).then(|| format!("xprtsec={}", mount.xprtsec)));
    options.extend(mount.options.iter().cloned());
    options.join(",")
}
