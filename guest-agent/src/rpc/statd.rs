//! Stands in for statd: it notes the hosts that lockd shares locks with, and carries the news of a reboot either way.

use super::{Call, LOCKD, RPCBIND_PORT, STATD, with_length, words};
use anyhow::{Context, Result};
use kmatrix_protocol::{LOCKD_PORT, Remembered};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MONITOR: u32 = 2;
const UNMONITOR: u32 = 3;
const UNMONITOR_ALL: u32 = 4;
const NOTIFY: u32 = 6;
/// lockd takes the news only from a reserved port.
const OWN_PORT: u16 = 662;
const TRIES: u32 = 20;
const PATIENCE: Duration = Duration::from_millis(500);

/// How lockd wants to be told that a host has rebooted.
#[derive(Clone)]
struct Callback {
    version: u32,
    procedure: u32,
    cookie: Vec<u8>,
}

struct Monitor {
    peers: BTreeMap<IpAddr, Callback>,
    comebacks: u32,
    is_coming_back: bool,
}

fn monitor() -> MutexGuard<'static, Monitor> {
    static MONITOR: Mutex<Monitor> =
        Mutex::new(Monitor { peers: BTreeMap::new(), comebacks: 0, is_coming_back: false });
    MONITOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A host that is up has an odd state, and a new one after each reboot.
fn own_state() -> u32 {
    2 * monitor().comebacks + 1
}

pub(super) fn answer(mut call: Call) -> Option<Vec<u8>> {
    match call.procedure {
        MONITOR => {
            // lockd names a host by its address, unless `nsm_use_hostnames` is set.
            let (peer, _own_name, _program) = (call.text()?.parse(), call.text()?, call.word()?);
            let callback =
                Callback { version: call.word()?, procedure: call.word()?, cookie: call.arguments.to_vec() };
            monitor().peers.extend(peer.ok().zip(Some(callback)));
            Some(words(&[0, own_state()]))
        }
        UNMONITOR => {
            let peer = call.text()?.parse::<IpAddr>();
            monitor().peers.retain(|known, _| peer != Ok(*known));
            Some(words(&[own_state()]))
        }
        UNMONITOR_ALL => Some(words(&[own_state()])),
        NOTIFY => {
            let (peer, _name, state) = (call.caller?, call.text()?, call.word()?);
            let callback = monitor().peers.get(&peer).cloned();
            if let Some(Callback { version, procedure, cookie }) = callback {
                let news = [with_length(peer.to_string().as_bytes()), words(&[state]), cookie].concat();
                let lockd = (Ipv4Addr::LOCALHOST, LOCKD_PORT).into();
                ask(OWN_PORT, lockd, [LOCKD, version, procedure], &news).ok()?;
            }
            Some(Vec::new())
        }
        _ => None,
    }
}

fn ask(
    own_port: u16,
    to: SocketAddr,
    [program, version, procedure]: [u32; 3],
    arguments: &[u8],
) -> Result<()> {
    let anywhere: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((anywhere, own_port))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let call =
        [&words(&[fastrand::u32(..), 0, 2, program, version, procedure, 0, 0, 0, 0]), arguments].concat();
    let is_answered = |_| socket.send_to(&call, to).and_then(|_| socket.recv(&mut [0; 128])).is_ok();
    (0..TRIES).any(is_answered).then_some(()).with_context(|| format!("{to} does not answer"))
}

pub fn add_to(remembered: &mut Remembered) {
    let monitor = monitor();
    (remembered.peers, remembered.comebacks) = (monitor.peers.keys().copied().collect(), monitor.comebacks);
}

/// Call it before lockd can learn the state.
pub fn come_back(remembered: &Remembered) {
    *monitor() =
        Monitor { peers: BTreeMap::new(), comebacks: remembered.comebacks + 1, is_coming_back: true };
}

/// Whether lockd is yet to start again.
pub(super) fn is_coming_back() -> bool {
    monitor().is_coming_back
}

/// Tells the peers of the reboot, as sm-notify does. A server's lockd must be in its grace period by then.
pub fn notify(remembered: &Remembered) -> Result<()> {
    monitor().is_coming_back = false;
    let news = [with_length(nix::unistd::gethostname()?.as_encoded_bytes()), words(&[own_state()])].concat();
    let tell = |peer: &IpAddr| ask(0, (*peer, RPCBIND_PORT).into(), [STATD, 1, NOTIFY], &news);
    remembered.peers.iter().try_for_each(tell).context("cannot tell of the reboot")
}
