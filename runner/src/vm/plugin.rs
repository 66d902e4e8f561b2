//! The plugin that counts an emulated guest's instructions: its file, and the socket to it.
//!
//! `runner/plugin` has the other end, and says what is sent.

use crate::context::Context;
use crate::{process, runtime};
use command_fds::{CommandFdExt, FdMapping};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::process::Command;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin"));
/// The plugin's own limit.
const MOST_BLOCKS: usize = 1 << 18;
const USUAL_BLOCKS: usize = 1 << 14;
const PAIR: usize = 16;
const PROBED: i32 = 100;
const PATIENCE: Duration = Duration::from_secs(30);

pub fn file() -> io::Result<File> {
    process::memory_file(PLUGIN)
}

/// The version of this QEMU's interface for plugins, or else why it does not load ours.
pub fn probe(context: &Context, program: &OsStr) -> kmatrix_core::error::Result<Result<i32, String>> {
    use kmatrix_core::error::Blame;
    let doing = "cannot hand QEMU its plugin";
    let mut command = Command::new(program);
    command.args(["-nodefaults", "-no-user-config", "-machine", "none", "-display", "none", "-accel", "tcg"]);
    command.args(["-plugin", "file=/proc/self/fd/3,probe=on"]);
    command
        .fd_mappings(vec![FdMapping { parent_fd: file().or_host(doing)?.into(), child_fd: 3 }])
        .or_host(doing)?;
    let output = process::output(context, command, b"", PATIENCE)?;
    let version = output.status.code().map(|code| code - PROBED).filter(|version| *version > 0);
    Ok(version
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned()))
}

pub struct Plugin(UnixStream);

impl Plugin {
    pub fn new(socket: UnixStream) -> Self {
        Self(socket)
    }

    /// It starts when one of the guest's CPUs next wakes.
    pub async fn ask_to_start(&mut self) -> io::Result<()> {
        self.ask(b's').await.map(drop)
    }

    /// Each block's address and its instructions since the last call, as pairs of little-endian words.
    pub async fn counts(&mut self) -> io::Result<Vec<u8>> {
        self.ask(b'r').await
    }

    async fn ask(&mut self, request: u8) -> io::Result<Vec<u8>> {
        let exchange = async {
            self.0.write_u8(request).await?;
            let mut pairs = Vec::with_capacity(USUAL_BLOCKS * PAIR);
            while !(pairs.len() % PAIR == 0 && pairs.ends_with(&[0; PAIR])) {
                if pairs.len() > MOST_BLOCKS * PAIR || self.0.read_buf(&mut pairs).await? == 0 {
                    return Err(io::Error::other("the plugin's answer has no end"));
                }
            }
            pairs.truncate(pairs.len() - PAIR);
            Ok(pairs)
        };
        runtime::timeout(PATIENCE, exchange).await?
    }
}
