//! Streams a tarball into a git repository, so that none of its paths ever reaches the host's disk.

use crate::context::Context;
use crate::process::{self, Child};
use crate::provision::archive::{self, MAX_UNPACKED};
use crate::provision::kernel::build::git::Git;
use kmatrix_core::error::{Blame, Error, Result};
use std::fs::File;
use std::io::{self, BufWriter, PipeWriter, Read, Write};
use std::time::Duration;

/// Where the commit goes.
pub const BRANCH: &str = "source";
/// How long git may take once it has all of its input.
const FINISH_LIMIT: Duration = Duration::from_secs(600);
const DOING: &str = "cannot run git fast-import";

/// A running `git fast-import`.
pub struct FastImport<'a> {
    context: &'a Context,
    /// Ahead of `input`, so that a drop kills git and does not wait for it to read what is buffered.
    git: Child,
    input: BufWriter<PipeWriter>,
    stderr: File,
    has_stopped_reading: bool,
}

impl<'a> FastImport<'a> {
    pub fn start(context: &'a Context, git: &Git) -> Result<Self> {
        let (reader, writer) = io::pipe().or_host(DOING)?;
        let stderr = process::memory_file(b"").or_host(DOING)?;
        let mut command =
            git.command(["-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0"]);
        command.stdin(reader).stderr(stderr.try_clone().or_host(DOING)?);
        let git = Child::spawn(command).or_host(DOING)?;
        Ok(Self {
            context,
            git,
            input: BufWriter::with_capacity(1 << 20, writer),
            stderr,
            has_stopped_reading: false,
        })
    }

    /// Commits the files of `tarball`, which may be compressed.
    pub fn commit(&mut self, tarball: impl Read) -> io::Result<()> {
        let written = write_commit(self.context, tarball, &mut self.input);
        written.inspect_err(|error| self.has_stopped_reading = error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Whether it was git, and not the tarball, that made [`Self::commit`] fail.
    pub fn has_stopped_reading(&self) -> bool {
        self.has_stopped_reading
    }

    /// Waits for git to store it all. `origin` names the tarball in messages.
    pub fn finish(mut self, origin: &str) -> Result<()> {
        drop(self.input);
        let doing = format!("git cannot store {origin}");
        let status = self.git.wait_blocking(self.context, FINISH_LIMIT)?;
        let status = status.ok_or_else(|| Error::Host(format!("{doing} in {} s", FINISH_LIMIT.as_secs())))?;
        if status.success() {
            return Ok(());
        }
        let stderr = process::contents(&self.stderr).or_host(&doing)?;
        Err(match String::from_utf8_lossy(&stderr).lines().next() {
            // git has one exit status for a path that it refuses and for a full disk.
            Some(line) if line.contains("invalid path") => {
                Error::Input(format!("{origin} is unsafe to unpack: {line}"))
            }
            Some(line) => Error::Host(format!("{doing}: {line}")),
            None => Error::Host(format!("{doing}: {status}")),
        })
    }
}

fn write_commit(context: &Context, tarball: impl Read, out: &mut impl Write) -> io::Result<()> {
    write!(out, "commit refs/heads/{BRANCH}\ncommitter kmatrix <> 0 +0000\ndata 0\n")?;
    for entry in tar::Archive::new(archive::decompress(tarball, MAX_UNPACKED)?).entries()? {
        context.check().map_err(io::Error::other)?;
        let mut entry = entry?;
        if entry.path_bytes().split(|byte| *byte == b'/').any(|part| part.eq_ignore_ascii_case(b".git")) {
            continue;
        }
        let path = quoted(&entry.path_bytes())?;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            tar::EntryType::Regular => {
                let mode = if entry.header().mode()? & 0o100 == 0 { "100644" } else { "100755" };
                writeln!(out, "M {mode} inline {path}\ndata {}", entry.size())?;
                if io::copy(&mut entry, out)? != entry.size() {
                    return Err(io::Error::other("it is cut short"));
                }
            }
            tar::EntryType::Symlink => {
                writeln!(out, "M 120000 inline {path}\ndata {}", target.len())?;
                out.write_all(&target)?;
            }
            tar::EntryType::Link => writeln!(out, "C {} {path}", quoted(&target)?)?,
            _ => {}
        }
    }
    out.write_all(b"\ndone\n")?;
    out.flush()
}

/// A path as git's commands take it, with nothing left in it that could start another command.
fn quoted(path: &[u8]) -> io::Result<String> {
    let parts: Vec<&[u8]> =
        path.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
    if parts.contains(&&b".."[..]) {
        return Err(io::Error::other(format!("the path {} leads out of it", String::from_utf8_lossy(path))));
    }
    let escape = |byte: &u8| {
        if byte.is_ascii_alphanumeric() { char::from(*byte).to_string() } else { format!("\\{byte:03o}") }
    };
    Ok(format!("\"{}\"", parts.join(&b'/').iter().map(escape).collect::<String>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_can_neither_start_a_command_nor_lead_out() {
        assert_eq!(quoted(b"./a//b\ndone").unwrap(), r#""a\057b\012done""#);
        assert!(quoted(b"a/../../b").is_err());
    }
}
