//! RDMA on a link: the card's own, or else soft-RoCE.

use super::netlink::attribute;
use crate::failure;
use anyhow::{Context, Result};
use kmatrix_protocol::Feature;
use netlink_packet_core::{NLM_F_ACK, NLM_F_REQUEST};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_RDMA};
use std::fs;
use std::path::{Path, PathBuf};

/// A card's own device is found under the card.
const SOFT_DEVICES: &str = "/sys/class/infiniband";

/// The folder in sysfs of the RDMA device that serves a network device.
pub fn device_on(device: &str) -> Result<PathBuf> {
    let of_card = fs::read_dir(format!("/sys/class/net/{device}/device/infiniband"));
    if let Some(own) = of_card.into_iter().flatten().flatten().next() {
        return Ok(own.path());
    }
    let name = format!("rxe_{device}");
    add_soft_roce(&name, device).map_err(|error| {
        failure::unsupported(Feature::SoftRoce, format!("cannot put soft-RoCE on {device}: {error}"))
    })?;
    Ok(Path::new(SOFT_DEVICES).join(name))
}

/// As `rdma link add` does, with the numbers of `rdma/rdma_netlink.h`.
fn add_soft_roce(name: &str, device: &str) -> Result<()> {
    const NEW_LINK: u16 = 0x1403;
    const HEADER: usize = 16;
    let [own_name, link_type, parent] = [2, 65, 51];
    let text = |(kind, text): (u16, &str)| attribute(kind, format!("{text}\0").as_bytes());
    let attributes = [(own_name, name), (link_type, "rxe"), (parent, device)].map(text).concat();
    let length = u32::try_from(HEADER + attributes.len())?.to_ne_bytes();
    let kind_and_flags = [NEW_LINK, NLM_F_REQUEST | NLM_F_ACK].map(u16::to_ne_bytes).concat();
    let mut socket = Socket::new(NETLINK_RDMA)?;
    socket.bind_auto()?;
    socket.send_to(
        &[&length[..], &kind_and_flags, &[0; 8], &attributes].concat(),
        &SocketAddr::new(0, 0),
        0,
    )?;
    let (answer, _) = socket.recv_from_full()?;
    match i32::from_ne_bytes(*answer.get(HEADER..).and_then(<[u8]>::first_chunk).context("no answer")?) {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(-error).into()),
    }
}

pub fn drivers(devices: &[PathBuf]) -> String {
    let of_card = |device: &PathBuf| {
        let driver =
            fs::read_link(device.join("device/driver")).ok().filter(|_| !device.starts_with(SOFT_DEVICES))?;
        Some(driver.file_name()?.display().to_string())
    };
    devices.iter().map(|device| of_card(device).unwrap_or("rdma_rxe".into()) + "\n").collect()
}

/// A card keeps its RDMA traffic out of the network device's counters.
pub fn counters(devices: &[PathBuf]) -> String {
    let ports = devices.iter().flat_map(|device| fs::read_dir(device.join("ports"))).flatten().flatten();
    let line = |port: &Path, name: &str| {
        Some(format!("{name} {}", fs::read_to_string(port.join("counters").join(name)).ok()?))
    };
    ports
        .flat_map(|port| ["port_rcv_data", "port_xmit_data"].map(|name| line(&port.path(), name)))
        .flatten()
        .collect()
}
