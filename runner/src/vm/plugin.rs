//! QEMU's plugin: its file, and the socket on which it gives an emulated guest's counts of instructions.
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

/// Has the plugin declare this version of QEMU's interface.
pub(super) fn declare_version(command: &mut Command, version: i32) {
    command.env("KMATRIX_PLUGIN_VERSION", version.to_string());
}

/// The version that the plugin must declare to this QEMU, or else why that does not load it.
pub fn probe(
    context: &Context,
    program: &OsStr,
    release: &[u32],
) -> kmatrix_core::error::Result<Result<i32, String>> {
    use kmatrix_core::error::Blame;
    let doing = "cannot hand QEMU its plugin";
    // Each QEMU takes only a narrow range. The change to 7 came between 11.0 and 11.1.
    let versions: &[i32] = match release {
        [..9, ..] => &[1],
        [9 | 10, ..] => &[2],
        _ => &[7, 2],
    };
    let mut refusal = None;
    for &version in versions {
        let mut command = Command::new(program);
        command.args([
            "-nodefaults",
            "-no-user-config",
            "-machine",
            "none",
            "-display",
            "none",
            "-accel",
            "tcg",
        ]);
        declare_version(command.args(["-plugin", "file=/proc/self/fd/3,probe=on"]), version);
        let plugin = FdMapping { parent_fd: file().or_host(doing)?.into(), child_fd: 3 };
        command.fd_mappings(vec![plugin]).or_host(doing)?;
        let output = process::output(context, command, b"", PATIENCE)?;
        if output.status.code() > Some(PROBED) {
            return Ok(Ok(version));
        }
        refusal = refusal.or(String::from_utf8_lossy(&output.stderr).lines().next().map(str::to_owned));
    }
    Ok(Err(refusal.unwrap_or_default()))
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
