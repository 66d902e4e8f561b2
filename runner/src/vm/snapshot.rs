//! A booted guest, saved so that copies of it can be started.
//!
//! QEMU's state travels over a socket, which every version takes, and is kept in a file in memory with no name.

use super::machine::{TRANSFER_LIMIT, asynchronous};
use nix::errno::Errno;
use nix::sys::sendfile::sendfile;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use tokio::io::{AsyncWriteExt, BufReader, copy_buf};

const BUFFER: usize = 1 << 20;

pub struct Snapshot {
    pub state: SavedState,
    /// What the guest had printed by then. Each copy's console begins with it.
    pub console: Vec<u8>,
    /// Whether it had loaded its modules by then.
    pub has_modules: bool,
}

/// A guest's memory and devices.
pub struct SavedState(File);

impl SavedState {
    /// Takes all that QEMU sends, until it closes its end.
    pub(super) async fn receive(stream: UnixStream) -> io::Result<Self> {
        let mut file = tokio::fs::File::from(crate::process::memory_file(b"")?);
        copy_buf(&mut BufReader::with_capacity(BUFFER, asynchronous(stream)?), &mut file).await?;
        file.flush().await?;
        Ok(Self(file.into_std().await))
    }

    /// The end from which a new QEMU can read it. A thread sends it there, until QEMU has it all or has gone. QEMU
    /// reports a stream that is cut short.
    pub(super) fn send(&self) -> io::Result<UnixStream> {
        let (file, (ours, theirs)) = (self.0.try_clone()?, UnixStream::pair()?);
        ours.set_write_timeout(Some(TRANSFER_LIMIT))?;
        let mut sent = 0;
        let send = move || {
            while matches!(sendfile(&ours, &file, Some(&mut sent), BUFFER), Ok(1..) | Err(Errno::EINTR)) {}
        };
        std::thread::Builder::new().spawn(send)?;
        Ok(theirs)
    }
}
