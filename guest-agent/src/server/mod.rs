//! Makes a guest a server: the export's file system, and the kernel's nfsd or nfs-ganesha over it.

mod cld;
mod export;
mod ganesha;
mod nfsd;
mod rpc;

use anyhow::Result;
use kmatrix_protocol::ServerSetup;

pub fn start(setup: &ServerSetup) -> Result<()> {
    export::make(setup)?;
    crate::workload::tcp::start_peer()?;
    // Both servers register with rpcbind as soon as they have a port, and give up if nobody answers.
    rpc::start_rpcbind()?;
    if setup.ganesha { ganesha::start(setup) } else { nfsd::start(setup) }
}

/// Leaves the next sample to read from the disk.
pub fn drop_caches() -> Result<()> {
    nix::unistd::sync();
    crate::init::set("/proc/sys/vm/drop_caches", "3")
}
