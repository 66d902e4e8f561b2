//! The client's part of DHCP, as RFC 2131 lays it out.

use crate::network::cards;
use anyhow::{Context, Result, bail};
use kmatrix_protocol::Endpoint;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn, sockopt};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// A server may first ping the address that it means to offer.
const PATIENCE: Duration = Duration::from_secs(4);
const HEADER: usize = 240;
const MASK: u8 = 1;
const ROUTER: u8 = 3;
const WANTED_ADDRESS: u8 = 50;
const LEASE_TIME: u8 = 51;
const KIND: u8 = 53;
const SERVER: u8 = 54;
const WANTED_OPTIONS: u8 = 55;
const DISCOVER: u8 = 1;
const OFFER: u8 = 2;
const REQUEST: u8 = 3;
const ACK: u8 = 5;

#[derive(Clone, Copy)]
pub struct Lease {
    pub address: Ipv4Addr,
    pub length: Duration,
    mask: u32,
    router: Option<Ipv4Addr>,
    server: [u8; 4],
}

impl Lease {
    pub fn endpoint(&self) -> Endpoint {
        let prefix = self.mask.leading_ones().try_into().unwrap_or(24);
        Endpoint {
            address: self.address.into(),
            prefix,
            gateway: self.router.map(Into::into),
            namespace: None,
        }
    }
}

fn option(packet: &[u8], wanted: u8) -> Option<&[u8]> {
    let mut rest = packet.get(HEADER..)?;
    loop {
        rest = match rest {
            [0, more @ ..] => more,
            [code, length, more @ ..] if *code == wanted => return more.get(..usize::from(*length)),
            [..=254, length, more @ ..] => more.get(usize::from(*length)..)?,
            _ => return None,
        };
    }
}

fn parse(packet: &[u8], id: [u8; 4], kind: u8) -> Option<Lease> {
    let word = |code: u8| option(packet, code)?.first_chunk::<4>().copied();
    (option(packet, KIND)? == [kind] && packet[0] == 2 && packet[4..8] == id).then_some(())?;
    Some(Lease {
        address: Ipv4Addr::from(*packet[16..].first_chunk::<4>()?),
        length: Duration::from_secs(word(LEASE_TIME).map_or(3600, u32::from_be_bytes).into()),
        mask: word(MASK).map_or(0xffff_ff00, u32::from_be_bytes),
        router: word(ROUTER).map(Ipv4Addr::from),
        server: word(SERVER)?,
    })
}

/// With an address that is `held` already, asks to keep that.
pub fn ask(card: &str, held: Option<Ipv4Addr>) -> Result<Lease> {
    let socket = socket::socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    socket::setsockopt(&socket, sockopt::BindToDevice, &card.into())?;
    socket::bind(socket.as_raw_fd(), &SockaddrIn::new(0, 0, 0, 0, 68))?;
    let socket = UdpSocket::from(socket);
    socket.set_broadcast(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let (mac, id) =
        (cards::mac_of(card).context("the card has no address")?, fastrand::u32(..).to_be_bytes());
    let exchange = |kind: u8, options: &[u8], answer: u8| {
        let mut packet = vec![0; HEADER];
        packet[..3].copy_from_slice(&[1, 1, 6]);
        packet[4..8].copy_from_slice(&id);
        // The answer is to be broadcast: without an address, nothing else would be let in.
        packet[10] = 0x80;
        packet[28..34].copy_from_slice(&mac);
        packet[236..].copy_from_slice(&[99, 130, 83, 99]);
        packet.extend([&[KIND, 1, kind, WANTED_OPTIONS, 2, MASK, ROUTER], options, &[255]].concat());
        packet.resize(packet.len().max(300), 0);
        socket.send_to(&packet, (Ipv4Addr::BROADCAST, 67))?;
        let (start, mut buffer) = (Instant::now(), [0; 1500]);
        while start.elapsed() < PATIENCE {
            let length = socket.recv(&mut buffer)?;
            if let Some(lease) = parse(&buffer[..length], id, answer) {
                return Ok(lease);
            }
        }
        bail!("no answer")
    };
    let asking_for = |address: Ipv4Addr| [&[WANTED_ADDRESS, 4][..], &address.octets()].concat();
    match held {
        Some(address) => exchange(REQUEST, &asking_for(address), ACK),
        None => {
            let offer = exchange(DISCOVER, &[], OFFER)?;
            exchange(REQUEST, &[&asking_for(offer.address)[..], &[SERVER, 4], &offer.server].concat(), ACK)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offer_is_read_past_padding_and_one_that_is_cut_short_is_no_offer() {
        let mut packet = vec![0; HEADER];
        packet[0] = 2;
        packet[16..20].copy_from_slice(&[192, 0, 2, 9]);
        packet.extend([0, KIND, 1, OFFER, MASK, 4, 255, 255, 240, 0, SERVER, 4, 192, 0, 2, 1]);
        let endpoint = parse(&packet, [0; 4], OFFER).unwrap().endpoint();
        assert_eq!((endpoint.address.to_string(), endpoint.prefix), ("192.0.2.9".into(), 20));
        assert!((0..packet.len()).all(|length| parse(&packet[..length], [0; 4], OFFER).is_none()));
        assert!(parse(&packet, [1; 4], OFFER).is_none());
    }
}
