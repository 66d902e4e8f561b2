//! Makes a guest a server: the export's file system, and the kernel's nfsd unless a daemon serves it.

mod export;
mod nfsd;
mod tracking;

use anyhow::Result;
use kmatrix_protocol::{Comeback, ServerSetup};

pub use nfsd::{renew_threads, restart};
pub use tracking::known_clients;

/// Of the user's `writes`, it does those that nfsd takes only before it runs.
pub fn start(setup: &ServerSetup, writes: &[(String, String)], comeback: Option<&Comeback>) -> Result<()> {
    export::make(setup, comeback.is_none())?;
    crate::workload::tcp::start_peer()?;
    setup.nfsd.as_ref().map_or(Ok(()), |nfsd| nfsd::start(nfsd, writes, comeback))
}

/// Leaves the next sample to read from the disk.
pub fn drop_caches() -> Result<()> {
    nix::unistd::sync();
    crate::init::set("/proc/sys/vm/drop_caches", "3")
}
