//! Makes a guest a server: the export's file system, and the kernel's nfsd unless a daemon serves it.

mod export;
mod nfsd;
mod tracking;

use anyhow::{Context, Result};
use kmatrix_protocol::{Comeback, ServerSetup};

pub use nfsd::{renew_threads, restart};
pub use tracking::known_clients;

/// Of the user's `writes`, it does those that nfsd takes only before it runs.
pub fn start(setup: &ServerSetup, writes: &[(String, String)], comeback: Option<&Comeback>) -> Result<()> {
    export::make(setup, comeback.is_none())?;
    crate::workload::tcp::start_peer()?;
    setup.nfsd.as_ref().map_or(Ok(()), |nfsd| nfsd::start(nfsd, writes, comeback))
}

pub fn serve_spare(setup: &ServerSetup, is_spare: bool) -> Result<()> {
    let nfsd =
        setup.nfsd.as_ref().context("only nfsd can change its export; set `server.export: xfs` instead")?;
    export::cover(setup, is_spare).and_then(|()| nfsd::fill_export_caches(nfsd))
}

/// Leaves the next sample to read from the disk.
pub fn drop_caches() -> Result<()> {
    nix::unistd::sync();
    crate::init::set("/proc/sys/vm/drop_caches", "3")
}
