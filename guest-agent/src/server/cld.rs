//! Stands in for nfsdcld. Told that no client has state to reclaim, nfsd skips its grace period.

use crate::init;
use anyhow::Result;
use std::fs::File;
use std::io::{Read, Write};

const PIPEFS: &str = "/run/rpc_pipefs";

pub fn start() -> Result<()> {
    init::mount_new("rpc_pipefs", PIPEFS, "")?;
    // The pipe appears while nfsd's threads are being started, and must be open within a second.
    std::thread::spawn(|| {
        let open = || File::options().read(true).write(true).open(format!("{PIPEFS}/nfsd/cld")).ok();
        if std::fs::exists("/proc/fs/nfsd/nfsv4leasetime").unwrap_or(false)
            && let Ok(pipe) = init::wait_for("nfsd's client tracking pipe", open)
        {
            let _ = answer(pipe);
        }
    });
    Ok(())
}

/// An upcall arrives with a status of zero, so sending it back says "done" (`linux/nfsd/cld.h`).
fn answer(mut pipe: File) -> std::io::Result<()> {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use std::os::fd::AsFd;
    let mut message = [0; 2048];
    loop {
        // A read from an empty rpc_pipefs pipe returns nothing at once.
        poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        let length = pipe.read(&mut message)?;
        if length > 0 {
            pipe.write_all(&message[..length])?;
        }
    }
}
