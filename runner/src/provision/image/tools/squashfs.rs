//! Writes the files of Debian packages to a squashfs, without ever putting them in a folder of the host's.

use super::alternatives::{self, Alternative};
use crate::context::Context;
use crate::provision::archive::{self, Body};
use backhand::compression::{CompressionOptions, Compressor, Gzip};
use backhand::{FilesystemCompressor, FilesystemWriter, NodeHeader};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::recipe::TOOLS_RECIPE;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

const DOING: &str = "cannot write it";

#[derive(Clone)]
enum Node {
    /// `content` is its place in the scratch file.
    File {
        mode: u32,
        content: Range<u64>,
    },
    Symlink(String),
}

pub struct Squashfs {
    /// The content of all the files, one after another.
    scratch: File,
    nodes: BTreeMap<String, Node>,
    alternatives: Vec<Alternative>,
}

impl Squashfs {
    /// `folder` is where there is room for the scratch file.
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self {
            scratch: tempfile::tempfile_in(folder).or_host(DOING)?,
            nodes: BTreeMap::new(),
            alternatives: Vec::new(),
        })
    }

    pub fn add_package(&mut self, context: &Context, package: &Path) -> Result<()> {
        let script =
            archive::install_script(package).or_host(format_args!("cannot read {}", package.display()))?;
        self.alternatives.extend(alternatives::named_in(&script));
        archive::walk_package(context, package, |member| {
            let Some(path) = path_in_image(&member.path) else { return Ok(()) };
            let node = match member.body {
                Body::File(body) => {
                    let start = self.scratch.stream_position()?;
                    let length = io::copy(body, &mut self.scratch)?;
                    Some(Node::File { mode: member.mode, content: start..start + length })
                }
                Body::Symlink(target) => Some(Node::Symlink(target)),
                Body::HardLink(target) => {
                    path_in_image(&target).and_then(|target| self.nodes.get(&target).cloned())
                }
                Body::Other => None,
            };
            self.nodes.extend(node.map(|node| (path, node)));
            Ok(())
        })
    }

    fn link_alternatives(&mut self) {
        self.alternatives.sort_by_key(|it| std::cmp::Reverse(it.priority));
        for Alternative { link, target, .. } in self.alternatives.drain(..) {
            let [path, real] = [&link, &target].map(|it| path_in_image(it.trim_start_matches('/')));
            if let Some(path) = path.filter(|_| real.is_some_and(|real| self.nodes.contains_key(&real))) {
                self.nodes.entry(path).or_insert(Node::Symlink(target));
            }
        }
    }

    pub fn write(mut self, out: &Path) -> Result<()> {
        self.link_alternatives();
        let mut image = FilesystemWriter::default();
        // Level 0 leaves blocks as they are, which spares an emulated guest the unpacking.
        let stored = CompressionOptions::Gzip(Gzip { compression_level: 0, window_size: 15, strategies: 0 });
        image.set_compressor(FilesystemCompressor::new(Compressor::Gzip, Some(stored)).or_host(DOING)?);
        image.set_emit_compression_options(false);
        image.set_root_mode(0o755);
        let header = |mode: u32| NodeHeader::new((mode & 0o777).try_into().unwrap_or(0o644), 0, 0, 0);
        for (path, node) in &self.nodes {
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            let added = image.push_dir_all(folder, header(0o755)).and_then(|()| match node {
                Node::File { mode, content } => {
                    let content = FileSlice { file: &self.scratch, unread: content.clone() };
                    image.push_file(content, path, header(*mode))
                }
                Node::Symlink(target) => image.push_symlink(target, path, header(0o777)),
            });
            added.or_host(format_args!("cannot add {path}"))?;
        }
        let mut out = io::BufWriter::new(File::create(out).or_host(DOING)?);
        image.write(&mut out).or_host(DOING)?;
        out.flush().or_host(DOING)
    }
}

/// Where a package's path goes, if it is kept: `/bin` and its kin are links into `/usr`.
fn path_in_image(path: &str) -> Option<String> {
    let moved = ["bin/", "sbin/", "lib/", "lib64/"].iter().any(|folder| path.starts_with(folder));
    let path = if moved { format!("usr/{path}") } else { path.to_owned() };
    let kept = (path.starts_with("usr/") || path.starts_with("etc/"))
        && !TOOLS_RECIPE.omit.iter().any(|folder| path.starts_with(folder));
    (kept && path.split('/').all(|part| !["", ".", ".."].contains(&part))).then_some(path)
}

/// Reads a part of a file, whatever other readers do with its position.
struct FileSlice<'a> {
    file: &'a File,
    unread: Range<u64>,
}

impl Read for FileSlice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = usize::try_from(self.unread.end - self.unread.start).unwrap_or(usize::MAX);
        let most = buffer.len().min(left);
        let length = self.file.read_at(&mut buffer[..most], self.unread.start)?;
        self.unread.start += length as u64;
        Ok(length)
    }
}
