//! A server of our own, and its export.

use super::{Node, network};
use crate::addresses;
use crate::matrix::{Export, OwnServer, Proto, Settings, Version};
use crate::recipe::{Need, ToolSet};
use crate::role::Role;
use kmatrix_protocol::{EXPORT_DISK, FileSystem, NfsdSetup, ServerSetup};

pub fn node<'a>(settings: &Settings, server: &'a OwnServer, clients: &[Node]) -> Node<'a> {
    let link = &settings.link;
    let mut node = Node::new(settings, Role::Server, 0, "server".into(), &server.guest);
    // Each client guest has a cable of its own to the server, unless they meet outside it.
    let cables = if link.is_real() { 1 } else { settings.client.count };
    for index in 0..link.count {
        let ports = (0..cables).map(|client| network::card(link, &node, index, client)).collect();
        node.links.push(network::link_setup(link, ports, vec![addresses::server_endpoint(link.ip, index)]));
    }
    let nfsd = (!server.ganesha).then(|| nfsd(settings, server, clients));
    if nfsd.is_some() {
        node.needs.push(Need::Server);
        // A delegation is a lease on the file.
        node.sysctls.extend((!server.delegations).then(|| ("fs.leases-enable".into(), "0".into())));
        node.needs.extend(server.pnfs.then_some(Need::PnfsServer));
        node.not_off.push(match settings.mount.vers {
            Version::V2 => "NFSD_V2",
            Version::V3 => "NFSD_V3",
            _ => "NFSD_V4",
        });
    }
    let on_disk = match server.export {
        FileSystem::Tmpfs => None,
        FileSystem::Ext4 => Some((Need::Ext4, ToolSet::Ext4)),
        FileSystem::Xfs => Some((Need::Xfs, ToolSet::Xfs)),
        FileSystem::Btrfs => Some((Need::Btrfs, ToolSet::Btrfs)),
    };
    node.tools.extend(on_disk.into_iter().flat_map(|(_, tools)| tools.packages()));
    node.has_spare_disk =
        server.export != FileSystem::Xfs && settings.workloads.iter().any(|it| it.kind.needs_xfs());
    if node.has_spare_disk {
        node.tools.extend(ToolSet::Xfs.packages());
    }
    node.needs.extend((cables > 1).then_some(Need::Bridge));
    node.needs.extend(server.disk.erase.as_ref().map(|_| Need::OwnDisks));
    node.add_need_for_tools();
    node.needs.extend(on_disk.map(|(need, _)| need));
    node.needs.extend(node.has_spare_disk.then_some(Need::Xfs));
    node.export = Some(ServerSetup {
        file_system: server.export,
        disk: server.disk.erase.clone().unwrap_or(EXPORT_DISK.into()),
        readahead_kib: server.readahead.map(|size| size.0 / 1024),
        nfsd,
    });
    node
}

fn nfsd(settings: &Settings, server: &OwnServer, clients: &[Node]) -> NfsdSetup {
    let endpoints = clients.iter().flat_map(|client| &client.links).flat_map(|link| &link.endpoints);
    NfsdSetup {
        threads: server.threads,
        clients: endpoints.map(|endpoint| endpoint.address).collect(),
        udp: settings.mount.proto == Proto::Udp,
        version_2: settings.mount.vers == Version::V2,
        rdma: settings.mount.proto == Proto::Rdma,
        export: Export::of(server).setup(&settings.mount),
        lease_seconds: server.lease.map(|lease| lease.0.as_secs()),
        wanted_block_size: settings.mount.block_size(),
        max_block_size: server.max_block_size.map(|size| size.0),
    }
}
