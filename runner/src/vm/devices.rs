//! What is plugged into a guest: network cards with their cables, and disks.

use super::tap;
use crate::context::Context;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Link, LinkKind, Model, Offloads};
use kmatrix_core::record::Accel;
use kmatrix_core::units::Bytes;
use kmatrix_protocol::Mac;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// A network card, and the end of a cable that is plugged into it.
pub struct Port {
    pub mac: Mac,
    pub model: Model,
    pub offloads: Offloads,
    pub plug: Plug,
}

pub enum Plug {
    Socket(OwnedFd),
    Tap { queues: tap::Queues, vhost: bool },
}

impl Plug {
    pub(super) fn tap_queues(&self) -> Option<usize> {
        match self {
            Self::Socket(_) => None,
            Self::Tap { queues, .. } => Some(queues.len()),
        }
    }
}

pub fn open_vhost() -> std::io::Result<File> {
    File::options().read(true).write(true).open("/dev/vhost-net")
}

/// Whether a link is served by vhost-net, which `auto` takes only under KVM, where it helps.
pub fn uses_vhost(link: &Link, accel: Accel) -> Result<bool> {
    match link.vhost {
        Some(true) => {
            open_vhost().map(|_| true).or_host("`link.vhost` is on, and /dev/vhost-net does not open")
        }
        Some(false) => Ok(false),
        None => Ok((link.kind, link.model, accel) == (LinkKind::Tap, Model::Virtio, Accel::Kvm)
            && open_vhost().is_ok()),
    }
}

/// The ends of a virtual link: both, or the one that leads out of the host.
pub fn cable(context: &Context, link: &Link, accel: Accel) -> Result<Vec<Plug>> {
    let vhost = uses_vhost(link, accel)?;
    let tap = |queues: tap::Queues| Plug::Tap { queues, vhost };
    match (link.kind, link.way_out()) {
        (LinkKind::Vfio | LinkKind::Cable, _) => Ok(Vec::new()),
        (_, Some(port)) => Ok(vec![tap(tap::uplink(port, link.queues, link.mtu)?)]),
        (LinkKind::Tap, None) => Ok(tap::cable(context, link.queues, link.mtu)?.map(tap).into()),
        (LinkKind::Socket, None) => {
            use nix::sys::socket::{setsockopt, sockopt::SndBuf};
            let ends: [UnixStream; 2] = UnixStream::pair().or_host("cannot make a link")?.into();
            ends.iter()
                .try_for_each(|end| setsockopt(end, SndBuf, &(1 << 20)))
                .or_host("cannot make a link")?;
            Ok(ends.map(|end| Plug::Socket(end.into())).into())
        }
    }
}

pub struct Drive {
    pub serial: &'static str,
    pub file: File,
    pub read_only: bool,
    pub iops: Option<u32>,
    pub bandwidth: Option<Bytes>,
}

/// A sparse file with no name, which goes when QEMU does. `needed` is how much of it will be written.
pub fn blank_disk(folder: &Path, size: Bytes, needed: Bytes) -> Result<File> {
    let doing = format!("cannot make the export's disk in {} (KMATRIX_SCRATCH moves it)", folder.display());
    let room = crate::provision::cache::free_space(folder).or_host(&doing)?;
    if room < needed {
        return Err(Error::Host(format!(
            "{doing}: it needs {}, and {} is free",
            needed.roughly(),
            room.roughly()
        )));
    }
    tempfile::tempfile_in(folder).and_then(|file| file.set_len(size.0).map(|()| file)).or_host(&doing)
}
