//! nfs-ganesha, in place of the kernel's server.

use super::Daemon;
use crate::matrix::{OwnServer, Proto, Settings, Version};
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::units::Bytes;
use kmatrix_protocol::{DaemonSetup, EXPORT, FileSystem, MOUNT_PORT, NFS_PORT};

const CONFIG: &str = "/tmp/ganesha.conf";
const LOG: &str = "/tmp/ganesha.log";

pub fn daemon(role: Role, settings: &Settings) -> Option<Daemon> {
    let server = settings.server.own().filter(|server| role == Role::Server && server.ganesha)?;
    let is_served = settings.mount.vers != Version::V2 && settings.mount.proto != Proto::Udp;
    Some(Daemon {
        setup: DaemonSetup {
            name: "nfs-ganesha".into(),
            program: "/usr/bin/ganesha.nfsd".into(),
            arguments: ["-F", "-f", CONFIG, "-L", LOG, "-p", "/run/ganesha/pid"].map(str::to_owned).into(),
            folders: vec!["/run/ganesha".into()],
            files: vec![(CONFIG.into(), config(server))],
            log: LOG.into(),
            ready_line: "NFS SERVER INITIALIZED".into(),
        },
        tools: ToolSet::Ganesha,
        // It reads each file's ACL, and fails the call where the file system has none.
        kernel_options: vec![if server.export == FileSystem::Xfs {
            "XFS_POSIX_ACL"
        } else {
            "EXT4_FS_POSIX_ACL"
        }],
        obstacle: (!is_served).then_some("kmatrix runs nfs-ganesha with v3 and v4 over TCP only"),
    })
}

fn config(server: &OwnServer) -> String {
    let block_size = server.max_block_size.map(|Bytes(size)| {
        format!("MaxRead = {size}; MaxWrite = {size}; PrefRead = {size}; PrefWrite = {size};")
    });
    format!(
        "NFS_CORE_PARAM {{ NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT}; Protocols = 3, 4; Enable_UDP = false;
            Enable_NLM = false; Enable_RQUOTA = false; RPC_Ioq_ThrdMin = 2; RPC_Ioq_ThrdMax = {}; }}
        NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = \"/tmp\"; }}
        NFS_KRB5 {{ Active_krb5 = false; }}
        EXPORT {{ Export_Id = 1; Path = {EXPORT}; Pseudo = /; Access_Type = RW; Squash = None; SecType = sys;
            Protocols = 3, 4; Transports = TCP; {} FSAL {{ Name = VFS; }} }}\n",
        // It keeps two threads for its own event loops.
        server.threads + 2,
        block_size.unwrap_or_default(),
    )
}
