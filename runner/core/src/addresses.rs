//! The names and IP addresses of a cell's nodes.

use crate::matrix::{Ip, Link, Settings};
use kmatrix_protocol::Endpoint;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub fn plus(address: IpAddr, count: u32) -> IpAddr {
    match address {
        IpAddr::V4(address) => Ipv4Addr::from(u32::from(address).wrapping_add(count)).into(),
        IpAddr::V6(address) => Ipv6Addr::from(u128::from(address).wrapping_add(count.into())).into(),
    }
}

/// Our own server's address on a link, in the range set aside for benchmarks or a private IPv6 one.
pub fn server_endpoint(ip: Ip, link: u32) -> Endpoint {
    let (address, prefix) = match ip {
        Ip::V4 => (IpAddr::from(Ipv4Addr::from(0xc612_0001 | link << 8)), 24),
        Ip::V6 => (Ipv6Addr::from(0xfd6b_6d78 << 96 | u128::from(link) << 64 | 1).into(), 64),
    };
    Endpoint { address, prefix, gateway: None, namespace: None }
}

/// The address of the `mount`th mount of all.
pub fn client_endpoint(link: &Link, on_link: u32, mount: u32, namespace: Option<u32>) -> Endpoint {
    let server = server_endpoint(link.ip, on_link);
    match &link.uplink {
        Some(uplink) => Endpoint {
            address: plus(uplink.address, mount),
            prefix: uplink.prefix,
            gateway: uplink.gateway,
            namespace,
        },
        None => Endpoint { address: plus(server.address, mount + 1), namespace, ..server },
    }
}

pub fn client_name(settings: &Settings, number: u32) -> String {
    if settings.client.count == 1 { "client".to_owned() } else { format!("client-{}", number + 1) }
}

/// Of a server of our own, on the first link.
pub fn server_address(settings: &Settings) -> IpAddr {
    server_endpoint(settings.link.ip, 0).address
}

/// The name of each client, and the address of its first mount.
pub fn clients(settings: &Settings) -> impl Iterator<Item = (String, IpAddr)> {
    (0..settings.client.count).map(|number| {
        let endpoint = client_endpoint(&settings.link, 0, number * settings.mount.count, None);
        (client_name(settings, number), endpoint.address)
    })
}
