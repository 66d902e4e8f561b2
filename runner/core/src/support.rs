//! Cells that a kernel was not built to run. They are told apart from cells that fail.

use super::Lab;
use super::topology::Topology;
use crate::kernel::config_options;
use crate::matrix::{Proto, Settings, Version};
use crate::record::{Failure, FailureKind};

const NO_UDP: &str = "CONFIG_NFS_DISABLE_UDP_SUPPORT=y";

fn unsupported(node: &str, title: String) -> Failure {
    Failure {
        kind: FailureKind::Unsupported,
        node: node.to_owned(),
        during: String::new(),
        title,
        excerpt: Vec::new(),
    }
}

/// What the kernels' configs show, where they are known.
pub fn foreseen(lab: &Lab, settings: &Settings, topology: &Topology) -> Option<Failure> {
    let (vers, ganesha) = (settings.mount.vers, settings.server.own().is_some_and(|server| server.ganesha));
    if ganesha && (vers == Version::V2 || settings.mount.proto == Proto::Udp) {
        return Some(unsupported("server", "kmatrix runs nfs-ganesha with v3 and v4 over TCP only".into()));
    }
    // A version that lacks one of these options has the feature without it.
    let (of_client, of_server): (&[&str], &[&str]) = match vers {
        Version::V2 => (&[], &["NFSD_V2"]),
        Version::V3 => (&[], &["NFSD_V3"]),
        Version::V4_0 => (&["NFS_V4_0"], &["NFSD_V4"]),
        Version::V4_1 => (&["NFS_V4_1"], &["NFSD_V4"]),
        Version::V4_2 => (&["NFS_V4_1", "NFS_V4_2"], &["NFSD_V4"]),
    };
    topology.nodes.iter().enumerate().find_map(|(index, node)| {
        let config = config_options(&lab.kernels[&node.guest.kernel].config()?);
        let value = |option: &str| config.get(option).map(String::as_str);
        let is_client = topology.clients.contains(&index);
        let absent = node
            .needs
            .iter()
            .flat_map(|need| need.options())
            .find(|option| matches!(value(option), None | Some("n")));
        let of_version = if is_client {
            of_client
        } else if ganesha {
            // It reads each file's ACL, and fails the call where the file system has none.
            match settings.server.own().map(|server| server.export) {
                Some(kmatrix_protocol::FileSystem::Xfs) => &["XFS_POSIX_ACL"],
                _ => &["EXT4_FS_POSIX_ACL"],
            }
        } else {
            of_server
        };
        let off = absent
            .map(String::as_str)
            .or_else(|| of_version.iter().copied().find(|option| value(option) == Some("n")));
        let no_udp =
            is_client && settings.mount.proto == Proto::Udp && value("NFS_DISABLE_UDP_SUPPORT") == Some("y");
        let reason = off
            .map(|option| format!("is built without CONFIG_{option}"))
            .or_else(|| no_udp.then(|| format!("has {NO_UDP}")))?;
        Some(unsupported(&node.name, format!("its kernel `{}` {reason}", node.guest.kernel.name)))
    })
}

/// With no config to go by, the kernel's refusal says the same.
pub fn in_hindsight(settings: &Settings, failure: Failure) -> Failure {
    let says =
        |words: &str| failure.kind == FailureKind::Error && failure.title.to_lowercase().contains(words);
    let option = match (settings.mount.proto, settings.mount.vers) {
        (Proto::Udp, _) if says("unsupported transport protocol") => NO_UDP,
        (_, Version::V2) if says("version unavailable") => "no CONFIG_NFS_V2",
        (_, Version::V2) if says("\"+2\"") || says("protocol not supported") => {
            "no CONFIG_NFSD_V2 on the server"
        }
        _ => return failure,
    };
    unsupported(&failure.node, format!("{}, which points to {option}", failure.title))
}
