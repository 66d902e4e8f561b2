//! What the nodes of a cell are told, for matrices as users write them.

use super::*;

fn with<T>(matrix: &str, look: impl FnOnce(&Topology) -> T) -> T {
    look(&Topology::of(&crate::matrix::tests::plan(matrix).cells[0].settings, "TAG"))
}

fn addresses(node: &Node) -> Vec<String> {
    node.links.iter().flat_map(|link| &link.endpoints).map(|endpoint| endpoint.address.to_string()).collect()
}

#[test]
fn plain_cell_is_a_client_and_a_server_on_one_cable_with_no_tools() {
    with("", |topology| {
        let [client, server] = &topology.nodes[..] else { panic!() };
        assert_eq!((client.role, server.role, topology.server()), (Role::Client, Role::Server, Some(1)));
        assert_eq!(
            [&client.needs[..], &server.needs],
            [[Need::VirtioNet, Need::ClientV4], [Need::VirtioNet, Need::Server]]
        );
        let mount = &client.mounts[0].setup;
        assert_eq!(mount.source, "198.18.0.1:/");
        assert_eq!(
            mount.options,
            "vers=4.2,proto=tcp,addr=198.18.0.1,clientaddr=198.18.0.2,port=2049,noresvport"
        );
        assert_eq!(topology.cables, [[(0, [0x52, 0x54, 0, 0, 0, 0]), (1, [0x52, 0x54, 0, 1, 0, 0])]]);
    });
}

#[test]
fn v3_over_ipv6_mounts_the_export_by_its_path() {
    let mount = with("link: {ip: 6}\nmount: {vers: 3, options: hard}", |topology| {
        topology.nodes[0].mounts[0].setup.clone()
    });
    assert_eq!(mount.source, "[fd6b:6d78::1]:/export");
    assert_eq!(
        mount.options,
        "vers=3,proto=tcp6,addr=fd6b:6d78::1,mountproto=tcp6,port=2049,noresvport,mountport=20048,hard"
    );
}

#[test]
fn every_mount_has_its_own_address_and_identity_and_the_server_knows_them_all() {
    with("client: {count: 2}\nlink: {count: 2}\nmount: {count: 2}", |topology| {
        let [first, second, server] = &topology.nodes[..] else { panic!() };
        assert_eq!(
            [addresses(first), addresses(second)],
            [["198.18.0.2", "198.18.1.3"], ["198.18.0.4", "198.18.1.5"]]
        );
        let mount = &second.mounts[1].setup;
        assert_eq!((mount.identity.as_str(), mount.namespace), ("client-2-mount-1", Some(1)));
        assert_eq!(server.export.as_ref().unwrap().nfsd.as_ref().unwrap().clients.len(), 4);
        assert!(server.needs.contains(&Need::Bridge) && first.needs.contains(&Need::Macvlan));
        let macs: BTreeSet<Mac> = topology.cables.iter().flatten().map(|(_, mac)| *mac).collect();
        assert_eq!((topology.cables.len(), macs.len()), (4, 8));
    });
}

#[test]
fn each_side_adds_half_of_the_delay_and_has_room_for_what_is_in_flight() {
    with("link: {rate: 120Mbit, delay: 20ms}", |topology| {
        for node in &topology.nodes {
            let shaping = node.links[0].shaping.unwrap();
            assert_eq!((shaping.delay_ns, shaping.queue_packets), (10_000_000, 20_100));
        }
    });
}

#[test]
fn external_server_is_no_node_and_gets_a_folder_of_the_runs_own() {
    let matrix = "server: {external: '192.0.2.1:/vol'}\nlink: {kind: tap, bridge: br0, address: 192.0.2.50/24, delay: 20ms}";
    with(matrix, |topology| {
        let [client] = &topology.nodes[..] else { panic!() };
        assert_eq!(
            (client.mounts[0].folder.as_str(), client.mounts[0].setup.identity.as_str()),
            ("/mnt/0/TAG", "client.TAG")
        );
        assert_eq!(client.links[0].shaping.unwrap().delay_ns, 20_000_000);
        assert_eq!(topology.cables, [[(0, [0x52, 0x54, 192, 0, 2, 50])]]);
        assert_eq!(client.setup(Vec::new(), |_| String::new()).sysctls[0].0, "net.ipv4.tcp_max_tw_buckets");
    });
}

#[test]
fn ganesha_is_a_daemon_of_the_server_alone_in_place_of_nfsd() {
    with("server: {software: ganesha, export: xfs, threads: 4}", |topology| {
        let [client, server] = [0, 1].map(|id| topology.nodes[id].setup(Vec::new(), |_| String::new()));
        assert!(client.daemons.is_empty() && !client.has_tools_disk);
        assert!(
            server.server.unwrap().nfsd.is_none() && server.daemons[0].files[0].1.contains("ThrdMax = 6;")
        );
        assert_eq!(topology.nodes[1].needs, [Need::VirtioNet, Need::Tools, Need::Xfs]);
        assert!(["nfs-ganesha", "xfsprogs"].iter().all(|package| topology.nodes[1].tools.contains(*package)));
    });
}

#[test]
fn real_port_goes_to_its_guest_behind_a_root_port() {
    with("link: {kind: vfio, client: '3b:00.0', server: '3b:00.1'}", |topology| {
        let server = &topology.nodes[1];
        assert_eq!(server.passthrough, ["0000:3b:00.1"]);
        assert_eq!(server.links[0].ports, [Card::Pci("0000:00:10.0".into())]);
    });
}

#[test]
fn mount_asks_for_its_security_transport_and_locks() {
    for (matrix, expected) in [
        ("mount: {sec: krb5p, xprtsec: tls}", ",port=2049,noresvport,sec=krb5p,xprtsec=tls"),
        (
            "mount: {proto: rdma}\nlink: {ip: 6}",
            "proto=rdma6,addr=fd6b:6d78::1,clientaddr=fd6b:6d78::2,port=20049,noresvport",
        ),
        ("mount: {vers: 3, lock: false}", ",mountproto=tcp,nolock,port=2049,noresvport,mountport=20048"),
        ("server: {options: 'secure,sec=krb5:sys'}", ",port=2049,sec=sys"),
    ] {
        let options = with(matrix, |topology| topology.nodes[0].mounts[0].setup.options.clone());
        assert!(options.ends_with(expected), "{options}");
    }
}

#[test]
fn each_client_has_its_own_kernel_and_principal() {
    with(
        "client: {kernel: null, kernels: [debian-6.12, debian-7.2]}\nmount: {sec: krb5, slots: 4}",
        |topology| {
            let kernels = Vec::from_iter(topology.nodes.iter().map(|node| node.guest.kernel.name.as_str()));
            assert_eq!(kernels, ["debian-6.12", "debian-7.2", "debian-6.1"]);
            assert_eq!(topology.nodes[1].guest.module_params, topology.nodes[0].guest.module_params);
            assert!(
                topology.nodes[2].daemons[0]
                    .setup
                    .script
                    .as_ref()
                    .unwrap()
                    .contains("-randkey nfs/client-2\n")
            );
        },
    );
}

#[test]
fn v3_locks_go_to_the_server_unless_the_user_turns_them_off() {
    let ganesha = "mount: {vers: 3}\nserver: {software: ganesha, export: ext4}";
    for (matrix, has_locks) in [
        ("mount: {vers: 3}", true),
        ("mount: {vers: 2, proto: udp}\nclient: {count: 2}", true),
        ("mount: {options: 'nas:/db /db nfs vers=3,hard 0 0'}", true),
        (ganesha, true),
        ("mount: {vers: 3, lock: false}", false),
        ("mount: {options: 'vers=3,nolock,local_lock=all'}", false),
    ] {
        with(matrix, |topology| {
            assert_eq!(topology.nodes[0].mounts[0].setup.options.contains("nolock"), !has_locks, "{matrix}");
            assert!(topology.nodes.iter().all(|node| node.has_lockd == has_locks), "{matrix}");
            assert_eq!(crate::support::foreseen(topology, |_| None), None);
        });
    }
}
