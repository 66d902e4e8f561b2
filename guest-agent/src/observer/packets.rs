//! Records what crosses the link's ports, as a pcap file.

use super::{Running, in_background};
use crate::network::PORT_PREFIX;
use anyhow::{Context, Result};
use kmatrix_protocol::MAX_RECORDING;
use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, ControlMessageOwned, LinkAddr, MsgFlags, SockFlag, SockProtocol, SockType, recvmsg,
    setsockopt, socket, sockopt,
};
use nix::sys::time::TimeVal;
use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::mpsc::{Receiver, TryRecvError};

/// Offloads make packets of 64K, far over the MTU.
const LONGEST_PACKET: u32 = 256 << 10;
const ETHERNET: u32 = 1;

pub fn start() -> Result<Running> {
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::EthAll)
        .context("cannot capture packets (CONFIG_PACKET)")?;
    // The recording and the socket's queue both live in the guest's memory, beside the test's own files.
    let limit = MAX_RECORDING.min(usize::try_from(nix::sys::sysinfo::sysinfo()?.ram_unused() / 8)?);
    setsockopt(&socket, sockopt::RcvBufForce, &limit)?;
    setsockopt(&socket, sockopt::ReceiveTimestamp, &true)?;
    setsockopt(&socket, sockopt::ReceiveTimeout, &TimeVal::new(0, 20_000))?;
    let all = nix::net::if_::if_nameindex()?;
    let ports = all.iter().filter(|port| port.name().to_bytes().starts_with(PORT_PREFIX.as_bytes()));
    let ports = Vec::from_iter(ports.map(|port| port.index() as usize));
    Ok(in_background(move |ended| record(&socket, &ports, limit, &ended)))
}

fn record(
    socket: &OwnedFd,
    ports: &[usize],
    limit: usize,
    ended: &Receiver<()>,
) -> Result<(Vec<u8>, Option<String>)> {
    const MAGIC: u32 = 0xa1b2_c3d4;
    const VERSION: u32 = 4 << 16 | 2;
    let mut file = [MAGIC, VERSION, 0, 0, LONGEST_PACKET, ETHERNET].map(u32::to_le_bytes).concat();
    let (mut packet, mut control) = (vec![0; LONGEST_PACKET as usize], nix::cmsg_space!(TimeVal));
    while file.len() + 2 * packet.len() < limit {
        // What is still queued at the end belongs to the sample.
        let is_over = ended.try_recv() == Err(TryRecvError::Disconnected);
        let flags = MsgFlags::MSG_TRUNC | if is_over { MsgFlags::MSG_DONTWAIT } else { MsgFlags::empty() };
        let mut parts = [IoSliceMut::new(&mut packet)];
        let message = match recvmsg::<LinkAddr>(socket.as_raw_fd(), &mut parts, Some(&mut control), flags) {
            Err(Errno::EAGAIN) if is_over => return Ok((file, dropped(socket))),
            Err(Errno::EAGAIN | Errno::EINTR) => continue,
            message => message?,
        };
        let is_ours = message.address.is_some_and(|address| ports.contains(&address.ifindex()));
        if is_ours && let Some(ControlMessageOwned::ScmTimestamp(time)) = message.cmsgs()?.next() {
            let (whole, kept) = (message.bytes, message.bytes.min(LONGEST_PACKET as usize));
            let header = [time.tv_sec(), time.tv_usec(), kept.try_into()?, whole.try_into()?];
            header.iter().for_each(|field| file.extend_from_slice(&field.to_le_bytes()[..4]));
            file.extend_from_slice(&packet[..kept]);
        }
    }
    Ok((file, Some(format!("the pcap has only the first {}M of the sample", limit >> 20))))
}

fn dropped(socket: &OwnedFd) -> Option<String> {
    let (mut stats, mut length) = (libc::tpacket_stats { tp_packets: 0, tp_drops: 0 }, 8);
    let place = (&raw mut stats).cast();
    // SAFETY: the kernel writes no more than `length` bytes, which is the size of `stats`.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            libc::PACKET_STATISTICS,
            place,
            &raw mut length,
        )
    };
    (stats.tp_drops > 0).then(|| format!("the pcap lacks {} packets that came too fast", stats.tp_drops))
}
