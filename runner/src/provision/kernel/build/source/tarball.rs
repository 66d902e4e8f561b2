//! Source tarballs, Debian's among them, streamed into a git repository.

use super::SourceTree;
use crate::provision::kernel::build::git::Git;
use crate::provision::archive::{self, Body, MAX_UNPACKED};
use crate::provision::Provisioner;
use crate::provision::cache::{self, EntryKind};
use crate::provision::debian::{Archive, Package};
use kmatrix_core::error::{Blame, Error, Result, blame_file};
use crate::context::{Context, Extent};
use crate::provision::kernel::{debian, hash_of, obtain};
use kmatrix_core::matrix::Location;
use crate::process::{self, Child};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

/// Holds the hash of the source's top folder, and is written last.
const TREE: &str = "tree";

pub struct Tarball {
    pub sha256: String,
    pub origin: String,
    location: Location,
    /// Whether `location` is a Debian package that holds the tarball.
    inside_package: bool,
}

impl Tarball {
    pub fn at(provisioner: &Provisioner, location: &Location) -> Result<Self> {
        let sha256 = hash_of(provisioner, location)?;
        Ok(Self { sha256, origin: location.to_string(), location: location.clone(), inside_package: false })
    }

    pub fn of_debian(provisioner: &Provisioner, version: &str, suite: Option<&str>, refresh: bool) -> Result<Self> {
        let name = format!("linux-source-{}", debian::series(version));
        let look_up = || {
            let suites = suite.map_or_else(|| debian::suites_of(version).to_vec(), |suite| vec![suite]);
            for suite in &suites {
                let builds =
                    Archive::new(provisioner).packages(suite, "main", &|package| package == name)?.into_iter();
                let matching =
                    builds.filter(|package| debian::starts_with_version(&package.version, version));
                if let Some(newest) =
                    matching.max_by(|a, b| deb_version::compare_versions(&a.version, &b.version))
                {
                    return Ok(newest);
                }
            }
            Err(Error::Input(format!("Debian has no source of {version} in {}", suites.join(", "))))
        };
        let Package { version, url, sha256, .. } =
            provisioner.pinned(&(&name, version, suite), refresh, look_up)?;
        let location = Location::Url { url, sha256: sha256.clone() };
        Ok(Self { sha256, origin: format!("Debian's {name} {version}"), location, inside_package: true })
    }

    pub fn import(&self, provisioner: &Provisioner) -> Result<SourceTree> {
        let entry = provisioner.entry(
            EntryKind::Sources,
            &self.sha256,
            |folder| folder.join(TREE).is_file(),
            |folder| {
                let file = obtain(provisioner, &self.location)?;
                let _task = provisioner.context.begin(format!("unpacking {}", self.origin), Extent::Unknown);
                let git = Git::create(&provisioner.context, &folder.join("git"), &[])?;
                self.feed(&provisioner.context, &git, &file.path)?;
                cache::label(folder, &self.origin)?;
                std::fs::write(folder.join(TREE), top_folder(&git, &self.origin)?)
                    .or_host("cannot write to the cache")
            },
        )?;
        let tree = std::fs::read_to_string(entry.path.join(TREE)).or_host("cannot read the cache")?;
        Ok(SourceTree { objects: vec![entry.path.join("git/objects")], tree, _entry: Some(entry) })
    }

    /// Streams the tarball through git fast-import.
    fn feed(&self, context: &Context, git: &Git, file: &Path) -> Result<()> {
        let doing = "cannot run git fast-import";
        let ((reader, writer), complaints) =
            (io::pipe().or_host(doing)?, process::memory_file(b"").or_host(doing)?);
        let mut command =
            git.command(["-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0"]);
        command.stdin(reader).stderr(complaints.try_clone().or_host(doing)?);
        let mut importer = Child::spawn(command).or_host(doing)?;

        let mut out = BufWriter::with_capacity(1 << 20, writer);
        let fed = if self.inside_package {
            archive::walk_package(context, file, |member| match member.body {
                Body::File(body)
                    if member.path.starts_with("usr/src/linux-source-") && member.path.contains(".tar") =>
                {
                    as_commit(context, body, &mut out)
                }
                _ => Ok(()),
            })
        } else {
            let fed = std::fs::File::open(file).and_then(|file| as_commit(context, file, &mut out));
            fed.map_err(|error| {
                blame_file(format_args!("cannot unpack {} as a tarball", self.origin), &error)
            })
        };
        drop(out);
        let succeeded = importer.wait_blocking(context, Duration::from_secs(600))?.is_some_and(|status| status.success());
        let said = String::from_utf8_lossy(&process::contents(&complaints).unwrap_or_default()).into_owned();
        // If git only missed the end of its input, the reason is in `fed`.
        match said
            .lines()
            .next()
            .filter(|line| !succeeded && !line.contains("stream ends early") && !line.contains("EOF in data"))
        {
            Some(line) if line.contains("invalid path") => {
                Err(Error::Input(format!("{} is unsafe to unpack: {line}", self.origin)))
            }
            Some(line) => Err(Error::Host(format!("git cannot store {}: {line}", self.origin))),
            None => fed,
        }
    }
}

/// Writes a tar stream as git fast-import's commands for one commit.
fn as_commit(context: &Context, tarball: impl Read, out: &mut impl Write) -> io::Result<()> {
    let quoted = |path: &[u8]| -> io::Result<String> {
        let parts: Vec<&[u8]> =
            path.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
        if parts.contains(&&b".."[..]) {
            return Err(io::Error::other(format!(
                "the path {} leads out of it",
                String::from_utf8_lossy(path)
            )));
        }
        let escape = |byte: &u8| {
            if byte.is_ascii_alphanumeric() { char::from(*byte).to_string() } else { format!("\\{byte:03o}") }
        };
        Ok(format!("\"{}\"", parts.join(&b'/').iter().map(escape).collect::<String>()))
    };
    out.write_all(b"commit refs/heads/source\ncommitter kmatrix <> 0 +0000\ndata 0\n")?;
    for entry in tar::Archive::new(archive::decompress(tarball, MAX_UNPACKED)?).entries()? {
        context.check().map_err(io::Error::other)?;
        let mut entry = entry?;
        if entry.path_bytes().split(|byte| *byte == b'/').any(|part| part.eq_ignore_ascii_case(b".git")) {
            continue;
        }
        let (path, target) =
            (quoted(&entry.path_bytes())?, entry.link_name_bytes().unwrap_or_default().into_owned());
        match entry.header().entry_type() {
            tar::EntryType::Regular => {
                let mode = if entry.header().mode()? & 0o100 == 0 { "100644" } else { "100755" };
                writeln!(out, "M {mode} inline {path}\ndata {}", entry.size())?;
                if io::copy(&mut entry, out)? != entry.size() {
                    return Err(io::Error::other("it is cut short"));
                }
            }
            tar::EntryType::Symlink => writeln!(out, "M 120000 inline {path}\ndata {}", target.len())
                .and_then(|()| out.write_all(&target))?,
            tar::EntryType::Link => writeln!(out, "C {} {path}", quoted(&target)?)?,
            _ => {}
        }
    }
    out.write_all(b"\ndone\n").and_then(|()| out.flush())
}

/// The tree that has the kernel's Makefile: the tarball's own top, or a folder just below it.
fn top_folder(git: &Git, origin: &str) -> Result<String> {
    let below = git.run(["ls-tree", "-d", "source"])?;
    let below = below.lines().filter_map(|line| line.split_whitespace().nth(2)).map(str::to_owned);
    for tree in git.resolve("source^{tree}")?.into_iter().chain(below) {
        if git.resolve(&format!("{tree}:Kconfig"))?.is_some() {
            return Ok(tree);
        }
    }
    Err(Error::Input(format!("{origin} holds no kernel source: there is no Kconfig at its top")))
}
