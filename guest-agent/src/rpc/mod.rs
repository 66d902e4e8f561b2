//! The side services of NFSv2 and v3, as small as they can be: rpcbind, statd and MOUNT.

pub mod statd;

use crate::init;
use crate::network::{self, Network};
use anyhow::{Context, Result};
use kmatrix_protocol::{LOCKD_PORT, MOUNT_PORT};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, UdpSocket};
use std::sync::Arc;

const RPCBIND_PORT: u16 = 111;
const LOCKD: u32 = 100_021;
const STATD: u32 = 100_024;
const LONGEST_CALL: u32 = 4096;

struct Call<'a> {
    program: u32,
    version: u32,
    procedure: u32,
    /// Those that have not been taken yet.
    arguments: &'a [u8],
    /// Known for a datagram.
    caller: Option<IpAddr>,
}

impl<'a> Call<'a> {
    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.arguments.split_off(..4)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.word()? as usize;
        str::from_utf8(&self.arguments.split_off(..length.next_multiple_of(4))?[..length]).ok()
    }
}

/// From a call to the encoded result, or `None` if there is no such procedure.
type Service = Arc<dyn Fn(Call) -> Option<Vec<u8>> + Send + Sync>;

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = [&words(&[bytes.len().try_into().unwrap_or(0)]), bytes].concat();
    encoded.resize(encoded.len().next_multiple_of(4), 0);
    encoded
}

/// Agrees to every registration, and knows the ports of lockd and statd. Clients are told all others. statd shares
/// the port.
fn rpcbind_and_statd(mut call: Call) -> Option<Vec<u8>> {
    if call.program == STATD && call.procedure != 0 {
        return statd::answer(call);
    }
    let port = match call.word() {
        // lockd listens for a moment before its grace period begins, and would grant any lock to a client that knew its port.
        Some(LOCKD) if !statd::is_coming_back() => LOCKD_PORT,
        Some(STATD) => RPCBIND_PORT,
        _ => 0,
    };
    match call.procedure {
        0 => Some(Vec::new()),
        1 | 2 => Some(words(&[1])),
        3 if call.version == 2 => Some(words(&[port.into()])),
        3 if port == 0 => Some(with_length(b"")),
        3 => {
            let (_version, transport) = (call.word()?, call.text()?);
            // The caller takes only the port, but libtirpc wants an address of the family that it asked for.
            let anywhere = if transport.ends_with('6') { "::" } else { "0.0.0.0" };
            Some(with_length(format!("{anywhere}.{}.{}", port >> 8, port & 0xff).as_bytes()))
        }
        _ => None,
    }
}

/// For a server that takes no locks, and is asked only by itself.
pub fn start_rpcbind() -> Result<()> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, RPCBIND_PORT)).context("cannot listen as rpcbind")?;
    listen(move || Ok(listener.accept()?.0), Arc::new(rpcbind_and_statd));
    listen_for_programs()
}

/// Programs built on libtirpc register here.
fn listen_for_programs() -> Result<()> {
    std::fs::create_dir_all("/run")?;
    let local = std::os::unix::net::UnixListener::bind("/run/rpcbind.sock")?;
    listen(move || Ok(local.accept()?.0), Arc::new(rpcbind_and_statd));
    Ok(())
}

/// Each side looks up the other's lockd: the client to ask for a lock, and the server to grant one that had to wait.
pub fn start_for_locks(network: &Network) -> Result<()> {
    // A server that runs nfs-ganesha may have no lockd in its kernel.
    for path in ["/proc/sys/fs/nfs/nlm_tcpport", "/proc/sys/fs/nfs/nlm_udpport"] {
        if std::fs::exists(path)? {
            init::set(path, &LOCKD_PORT.to_string())?;
        }
    }
    let start = || {
        let listener = network::listen(RPCBIND_PORT)?;
        let socket = UdpSocket::bind(listener.local_addr()?)?;
        listen(move || Ok(listener.accept()?.0), Arc::new(rpcbind_and_statd));
        std::thread::spawn(move || answer_datagrams(&socket, &(Arc::new(rpcbind_and_statd) as Service)));
        Ok(())
    };
    start()?;
    network.in_each_namespace(start)?;
    listen_for_programs()
}

/// Gives every client any folder of the one export, which admits these security flavours. `handle_of` takes a path,
/// and the most bytes that its handle may have.
pub fn start_mountd(handle_of: fn(&str, usize) -> Result<Vec<u8>>, flavours: &[u32]) -> Result<()> {
    const AUTH_SYS: u32 = 1;
    const NO_SUCH_FILE: u32 = 2;
    let flavours = if flavours.is_empty() { &[AUTH_SYS] } else { flavours };
    let flavours = [words(&[flavours.len().try_into()?]), words(flavours)].concat();
    let mounted = move |path: &str, version: u32| match handle_of(path, if version == 3 { 64 } else { 32 }) {
        Err(_) => words(&[NO_SUCH_FILE]),
        Ok(handle) if version == 3 => [words(&[0]), with_length(&handle), flavours.clone()].concat(),
        Ok(handle) => [&words(&[0]), &handle[..], &[0; 32][handle.len().min(32)..]].concat(),
    };
    let listener = network::listen(MOUNT_PORT)?;
    let service = move |mut call: Call| match call.procedure {
        0 | 3 | 4 => Some(Vec::new()),
        1 => Some(mounted(call.text()?, call.version)),
        _ => None,
    };
    listen(move || Ok(listener.accept()?.0), Arc::new(service));
    Ok(())
}

fn answer_datagrams(socket: &UdpSocket, service: &Service) -> io::Result<()> {
    let mut call = [0; LONGEST_CALL as usize];
    loop {
        let (length, caller) = socket.recv_from(&mut call)?;
        if let Some(reply) = reply_to(&call[..length], Some(caller.ip().to_canonical()), service) {
            socket.send_to(&reply, caller)?;
        }
    }
}

fn listen<S: Read + Write + Send + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    service: Service,
) {
    std::thread::spawn(move || {
        for stream in std::iter::repeat_with(accept).flatten() {
            let service = service.clone();
            std::thread::spawn(move || converse(stream, &service));
        }
    });
}

fn converse(mut stream: impl Read + Write, service: &Service) -> io::Result<()> {
    const LAST_FRAGMENT: u32 = 1 << 31;
    loop {
        let mut mark = [0; 4];
        stream.read_exact(&mut mark)?;
        let length = u32::from_be_bytes(mark) & !LAST_FRAGMENT;
        if length > LONGEST_CALL {
            return Ok(());
        }
        let mut call = vec![0; length as usize];
        stream.read_exact(&mut call)?;
        let Some(reply) = reply_to(&call, None, service) else { return Ok(()) };
        let length = u32::try_from(reply.len()).map_err(io::Error::other)?;
        stream.write_all(&[words(&[LAST_FRAGMENT | length]), reply].concat())?;
    }
}

/// The messages of RFC 5531, as far as they are needed.
fn reply_to(call: &[u8], caller: Option<IpAddr>, service: &Service) -> Option<Vec<u8>> {
    const REPLY: u32 = 1;
    const PROC_UNAVAIL: u32 = 3;
    let word = |index: usize| Some(u32::from_be_bytes(call.get(index * 4..index * 4 + 4)?.try_into().ok()?));
    // The credential and the verifier are each a flavour, a length and so many bytes.
    let after = |start: usize| Some(start + 2 + (word(start + 1)? as usize).div_ceil(4));
    let (xid, arguments) = (word(0)?, after(after(6)?)?);
    let accepted = |status: u32| words(&[xid, REPLY, 0, 0, 0, status]);
    let result = service(Call {
        program: word(3)?,
        version: word(4)?,
        procedure: word(5)?,
        arguments: call.get(arguments * 4..)?,
        caller,
    });
    Some(result.map_or_else(|| accepted(PROC_UNAVAIL), |result| [accepted(0), result].concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn port_of_lockd_is_given_in_the_form_of_each_version_and_not_while_it_starts_again() {
        let result = |version, transport: &str| {
            let mut call = words(&[7, 0, 2, 100_000, version, 3, 1, 5, 0, 0, 0, 0, LOCKD, 4]);
            call.extend(with_length(transport.as_bytes()));
            reply_to(&call, None, &(Arc::new(rpcbind_and_statd) as Service)).unwrap().split_off(24)
        };
        assert_eq!(result(2, ""), words(&[4045]));
        assert_eq!(result(4, "tcp6"), b"\0\0\0\x09::.15.205\0\0\0");
        assert_eq!(result(4, "tcp"), b"\0\0\0\x0e0.0.0.0.15.205\0\0");

        statd::come_back(&Default::default());
        assert_eq!([result(2, ""), result(4, "tcp")], [words(&[0]), words(&[0])]);
        statd::notify(&Default::default()).unwrap();
        assert_eq!(result(2, ""), words(&[4045]));
    }
}
