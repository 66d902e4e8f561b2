//! Where a client finds the export.

use kmatrix_protocol::MountSetup;
use std::net::IpAddr;

#[derive(Debug, Clone)]
pub struct ClientMount {
    pub setup: MountSetup,
    pub server: IpAddr,
    /// Where the work is done. On an external server it is a folder of our own below the mount point.
    pub folder: String,
}

impl ClientMount {
    pub fn is_read_only(&self) -> bool {
        is_read_only(self.setup.options.split(','))
    }
}

/// Of a mount with these options.
pub fn is_read_only<'a>(mut options: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    options.rfind(|option| ["ro", "rw"].contains(option)) == Some("ro")
}

/// One client's view of the export, or the server's view of that client's files.
#[derive(Debug, Clone, Copy)]
pub struct ClientView<'a> {
    pub mounts: &'a [ClientMount],
    /// Which client this is, from 0.
    pub client: u32,
    pub clients: u32,
    /// The server's own path to the files, where it is the server that looks.
    pub local: Option<&'a str>,
}

impl<'a> ClientView<'a> {
    pub(super) fn mount_count(self) -> u32 {
        self.mounts.len().try_into().unwrap_or(u32::MAX)
    }

    /// Threads take the mounts in turn.
    pub(super) fn folder(self, thread: u32) -> &'a str {
        self.local.unwrap_or(&self.mounts[thread as usize % self.mounts.len()].folder)
    }

    /// Each mount's folder, and its number among the mounts of all clients.
    pub(super) fn numbered_folders(self) -> impl Iterator<Item = (&'a str, u32)> {
        let first = self.client * self.mount_count();
        (0..self.mount_count()).map(move |mount| (self.folder(mount), first + mount))
    }
}

/// How one sample's mounts differ from the cell's own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MountVariant {
    pub options: Vec<String>,
    pub has_second_client: bool,
    pub is_on_xfs: bool,
}

impl MountVariant {
    /// A path on the first mount, with this before it, is the same path as the second client sees it.
    pub const SECOND_CLIENT: &str = "/second";

    /// A second client shares no cache with the first. On NFSv4 it has another minor version, and so its own lease and
    /// delegations, as another machine would.
    pub fn of(&self, mounts: &[ClientMount]) -> Vec<MountSetup> {
        let varied = |mount: &ClientMount| {
            let options = [std::slice::from_ref(&mount.setup.options), &self.options].concat().join(",");
            MountSetup { options, ..mount.setup.clone() }
        };
        let second = mounts.first().filter(|_| self.has_second_client).map(varied).map(|first| {
            let version = |option| match option {
                "vers=4.0" | "vers=4.2" => "vers=4.1",
                "vers=4.1" => "vers=4.2",
                other => other,
            };
            let options =
                Vec::from_iter(first.options.split(',').map(version).chain(["nosharecache"])).join(",");
            MountSetup { target: format!("{}{}", Self::SECOND_CLIENT, first.target), options, ..first }
        });
        mounts.iter().map(varied).chain(second).collect()
    }
}
