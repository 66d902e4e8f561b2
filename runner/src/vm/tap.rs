//! Tap links. Between two guests, the taps and their bridge live in a network namespace of their
//! own, which needs no root, touches none of the host's networking, and goes when QEMU does.

use crate::context::Context;
use crate::process::{self, Child};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::HostPort;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recv, recvmsg, send, sendmsg};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Command;
use std::time::Duration;

/// The hidden subcommand that runs [`helper`].
pub const HELPER: &str = "make-taps";
/// On by default from Ubuntu 24.04.
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// The byte that the helper sends in place of the taps when the kernel refuses it a permission.
const DENIED: u8 = b'!';
const SIOCBRADDBR: libc::c_ulong = 0x89a0;
const SIOCBRADDIF: libc::c_ulong = 0x89a2;

/// One descriptor for each of a tap's queues.
pub type Queues = Vec<OwnedFd>;

/// Makes a request about the device `name`, and returns the kernel's answer.
fn control(
    on: &impl AsFd,
    request: libc::c_ulong,
    name: &str,
    fill: impl FnOnce(&mut libc::__c_anonymous_ifr_ifru),
) -> io::Result<String> {
    // SAFETY: all zeros is a valid ifreq.
    let mut device: libc::ifreq = unsafe { std::mem::zeroed() };
    device
        .ifr_name
        .iter_mut()
        .zip(name.bytes().take(libc::IFNAMSIZ - 1))
        .for_each(|(slot, byte)| *slot = byte as libc::c_char);
    fill(&mut device.ifr_ifru);
    // SAFETY: every request made here takes an ifreq, or just the name that starts one.
    nix::errno::Errno::result(unsafe { libc::ioctl(on.as_fd().as_raw_fd(), request, &raw mut device) })?;
    Ok(device
        .ifr_name
        .iter()
        .take_while(|byte| **byte != 0)
        .map(|byte| char::from(byte.to_ne_bytes()[0]))
        .collect())
}

fn flags(bits: libc::c_int) -> impl FnOnce(&mut libc::__c_anonymous_ifr_ifru) {
    move |field| field.ifru_flags = bits.try_into().unwrap_or_default()
}

/// Opens a tap, making it if `name` is new. A `%d` in the name is for the kernel to fill in.
fn open(name: &str, queues: u32) -> io::Result<(String, Queues)> {
    let mode = libc::IFF_TAP
        | libc::IFF_NO_PI
        | libc::IFF_VNET_HDR
        | if queues > 1 { libc::IFF_MULTI_QUEUE } else { 0 };
    let (mut name, mut descriptors) = (name.to_owned(), Vec::new());
    for _ in 0..queues {
        let tun = File::options().read(true).write(true).open("/dev/net/tun")?;
        name = control(&tun, libc::TUNSETIFF, &name, flags(mode))?;
        descriptors.push(tun.into());
    }
    Ok((name, descriptors))
}

fn new_port(bridge: &str, queues: u32, mtu: u32) -> io::Result<Queues> {
    let (socket, (name, descriptors)) = (UnixDatagram::unbound()?, open("kmatrix%d", queues)?);
    let index = nix::net::if_::if_nametoindex(name.as_str())?;
    control(&socket, libc::SIOCSIFMTU, &name, |field| field.ifru_mtu = mtu.cast_signed())?;
    control(&socket, SIOCBRADDIF, bridge, |field| field.ifru_ifindex = index.cast_signed())?;
    control(&socket, libc::SIOCSIFFLAGS, &name, flags(libc::IFF_UP))?;
    Ok(descriptors)
}

/// A tap that leads out of the host.
pub fn uplink(port: &HostPort, queues: u32, mtu: u32) -> Result<Queues> {
    let (HostPort::Bridge(name) | HostPort::Tap(name)) = port;
    nix::net::if_::if_nametoindex(name.as_str())
        .or_host(format_args!("this host has no network device {name}"))?;
    match port {
        HostPort::Tap(_) => open(name, queues).map(|(_, descriptors)| descriptors).or_host(format_args!(
            "cannot open the tap {name}, which must be this user's and have `multi_queue` if and only if `link.queues` is over 1"
        )),
        HostPort::Bridge(_) => {
            // A bridge takes the smallest MTU of its ports, and the host's is not ours to lower.
            let bridge_mtu = std::fs::read_to_string(format!("/sys/class/net/{name}/mtu")).ok().and_then(|mtu| mtu.trim().parse().ok());
            new_port(name, queues, mtu.max(bridge_mtu.unwrap_or(0)))
                .or_host(format_args!("cannot add a tap to the bridge {name}; that needs CAP_NET_ADMIN, which `link.tap` does not"))
        }
    }
}

fn remedy(was_denied: bool) -> &'static str {
    if was_denied && std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1") {
        "AppArmor takes the capabilities from a new user namespace; give kmatrix a profile with `userns`, run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or set `link.kind: socket`"
    } else {
        "it needs /dev/net/tun, and either user namespaces or root; `link.kind: socket` needs neither"
    }
}

/// Whether this host can make a tap link.
pub fn probe(context: &Context) -> Result<()> {
    cable(context, 1, 1500).map(drop)
}

/// Two bridged taps. Only a process with one thread can make a user namespace, so a child does it.
pub fn cable(context: &Context, queues: u32, mtu: u32) -> Result<[Queues; 2]> {
    const DOING: &str = "cannot make a tap link";
    let (ours, theirs) = UnixStream::pair().or_host(DOING)?;
    let complaints = process::memory_file(b"").or_host(DOING)?;
    let mut helper = Command::new("/proc/self/exe");
    helper.args([HELPER, &queues.to_string(), &mtu.to_string()]).stdin(OwnedFd::from(theirs));
    helper.stderr(complaints.try_clone().or_host(DOING)?);
    if !Child::spawn(helper)
        .or_host(DOING)?
        .wait_blocking(context, Duration::from_secs(30))?
        .is_some_and(|status| status.success())
    {
        let why = String::from_utf8_lossy(&process::contents(&complaints).unwrap_or_default())
            .replace("error: ", "");
        let mut byte = [0];
        let was_denied =
            recv(ours.as_raw_fd(), &mut byte, MsgFlags::MSG_DONTWAIT).is_ok() && byte == [DENIED];
        return Err(Error::Host(format!("{DOING} ({}): {}", why.trim(), remedy(was_denied))));
    }
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; 32]));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(
        ours.as_raw_fd(),
        &mut data,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC | MsgFlags::MSG_DONTWAIT,
    )
    .or_host(DOING)?;
    let mut first = Vec::new();
    for part in message.cmsgs().or_host(DOING)? {
        if let ControlMessageOwned::ScmRights(descriptors) = part {
            // SAFETY: the kernel has just made these descriptors, and nothing else has them.
            first.extend(
                descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }),
            );
        }
    }
    let second = first.split_off(first.len() / 2);
    Ok([first, second])
}

/// Makes the namespace and what is in it, and sends the taps over its standard input. They keep it alive.
pub fn helper(queues: u32, mtu: u32) -> Result<()> {
    const BRIDGE: &str = "link";
    let failed = |what: &'static str| {
        move |error: io::Error| {
            if error.kind() == io::ErrorKind::PermissionDenied {
                let _ = send(0, &[DENIED], MsgFlags::empty());
            }
            Error::Host(format!("{what}: {error}"))
        }
    };
    let isolated = unshare(CloneFlags::CLONE_NEWNET)
        .or_else(|_| unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET));
    isolated.map_err(io::Error::from).map_err(failed("no network namespace"))?;
    // The bridge is to say nothing of its own on the measured link.
    let _ = std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    let socket = UnixDatagram::unbound().map_err(failed("no socket"))?;
    control(&socket, SIOCBRADDBR, BRIDGE, |_| {}).map_err(failed("no bridge"))?;
    let port = || new_port(BRIDGE, queues, mtu).map_err(failed("no tap"));
    let taps = [port()?, port()?];
    control(&socket, libc::SIOCSIFFLAGS, BRIDGE, flags(libc::IFF_UP)).map_err(failed("no bridge"))?;
    let descriptors: Vec<RawFd> = taps.iter().flatten().map(AsRawFd::as_raw_fd).collect();
    sendmsg::<()>(
        0,
        &[IoSlice::new(b".")],
        &[ControlMessage::ScmRights(&descriptors)],
        MsgFlags::empty(),
        None,
    )
    .map(drop)
    .or_host("no runner")
}
