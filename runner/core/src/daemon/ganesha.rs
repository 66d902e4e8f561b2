//! nfs-ganesha, in place of the kernel's server.

use super::{Daemon, running};
use crate::matrix::{Ip, OwnServer, Proto, Settings, Version};
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::units::Bytes;
use kmatrix_protocol::{DaemonSetup, EXPORT, FileSystem, LOCKD_PORT, MOUNT_PORT, NFS_PORT};

const CONFIG: &str = "/tmp/ganesha.conf";

pub fn daemon(role: Role, _: &str, settings: &Settings) -> Option<Daemon> {
    let server = settings.server.own().filter(|server| role == Role::Server && server.ganesha)?;
    let Settings { mount, .. } = settings;
    let setup = DaemonSetup {
        name: "nfs-ganesha".into(),
        folders: vec!["/run/ganesha".into()],
        files: vec![(CONFIG.into(), config(server, mount.lock))],
        ready_line: Some("NFS SERVER INITIALIZED".into()),
        ..running(&format!("/usr/bin/ganesha.nfsd -F -f {CONFIG} -L /dev/stderr -p /run/ganesha/pid"))
    };
    let obstacles = [
        (
            mount.vers == Version::V2 || mount.proto != Proto::Tcp,
            "kmatrix runs nfs-ganesha with v3 and v4 over TCP only",
        ),
        (mount.has_crypto() || server.pnfs, "kmatrix runs nfs-ganesha without Kerberos, TLS or pNFS"),
        (
            mount.lock
                && settings.link.ip == Ip::V6
                && settings.mounts() > 1
                && settings.workloads.iter().any(|workload| workload.kind.takes_locks()),
            "over IPv6, nfs-ganesha cannot tell a v3 client that the lock which it waits for is free",
        ),
    ];
    Some(Daemon {
        // It reads each file's ACL, and fails the call where the file system has none.
        kernel_options: vec![match server.export {
            FileSystem::Xfs => "XFS_POSIX_ACL",
            FileSystem::Btrfs => "BTRFS_FS_POSIX_ACL",
            FileSystem::Ext4 | FileSystem::Tmpfs => "EXT4_FS_POSIX_ACL",
        }],
        obstacle: obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle)),
        ..Daemon::new(ToolSet::Ganesha, setup)
    })
}

fn config(server: &OwnServer, has_locks: bool) -> String {
    let block_size = server.max_block_size.map(|Bytes(size)| {
        format!("MaxRead = {size}; MaxWrite = {size}; PrefRead = {size}; PrefWrite = {size};")
    });
    let lease =
        server.lease.map(|lease| format!("Lease_Lifetime = {};", lease.0.as_secs())).unwrap_or_default();
    format!(
        "NFS_CORE_PARAM {{ NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT}; Protocols = 3, 4; Enable_UDP = false;
            Enable_NLM = {has_locks}; NLM_Port = {LOCKD_PORT}; Enable_RQUOTA = false;
            RPC_Ioq_ThrdMin = 2; RPC_Ioq_ThrdMax = {}; }}
        NFSv4 {{ Graceless = true; {lease} Only_Numeric_Owners = true; RecoveryRoot = \"/tmp\"; }}
        NFS_KRB5 {{ Active_krb5 = false; }}
        EXPORT {{ Export_Id = 1; Path = {EXPORT}; Pseudo = /; Access_Type = RW; Squash = None; SecType = sys;
            Protocols = 3, 4; Transports = TCP; {} FSAL {{ Name = VFS; }} }}\n",
        // It keeps two threads for its own event loops.
        server.threads + 2,
        block_size.unwrap_or_default(),
    )
}
