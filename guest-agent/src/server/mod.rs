//! Makes a guest a server: the export's file system, and the kernel's nfsd unless a daemon serves it.

mod cld;
mod export;
mod nfsd;
mod rpc;

use anyhow::Result;
use kmatrix_protocol::ServerSetup;

pub fn start(setup: &ServerSetup) -> Result<()> {
    export::make(setup)?;
    crate::workload::tcp::start_peer()?;
    // Any server registers with rpcbind as soon as it has a port, and gives up if nobody answers.
    rpc::start_rpcbind()?;
    setup.nfsd.as_ref().map_or(Ok(()), nfsd::start)
}

/// Leaves the next sample to read from the disk.
pub fn drop_caches() -> Result<()> {
    nix::unistd::sync();
    crate::init::set("/proc/sys/vm/drop_caches", "3")
}
