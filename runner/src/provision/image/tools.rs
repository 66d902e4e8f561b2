//! The tools image: Debian's packages on a squashfs, made without root and without running any of them.

use crate::provision::archive::{self, Body};
use crate::provision::cache::{self, Cache, Entry, Shelf};
use crate::provision::debian::{Archive, Package};
use kmatrix_core::error::{Blame, Error, Result};
use crate::event::{Event, Extent, Task};
use backhand::compression::{CompressionOptions, Compressor, Gzip};
use backhand::{FilesystemCompressor, FilesystemWriter, NodeHeader};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

const RECIPE: &str = include_str!("../../../../images/tools.yaml");
const IMAGE: &str = "tools.squashfs";

/// The `sets` of `images/tools.yaml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolSet {
    Shell,
    Fio,
    Ganesha,
    Ext4,
    Xfs,
}

#[derive(Deserialize)]
struct Recipe {
    suite: String,
    sets: BTreeMap<ToolSet, Vec<String>>,
    skip: Vec<String>,
    omit: Vec<String>,
}

static PARSED: LazyLock<Recipe> =
    LazyLock::new(|| serde_yaml::from_str(RECIPE).expect("the recipe is part of the program"));

impl ToolSet {
    pub fn packages(self) -> impl Iterator<Item = String> {
        PARSED.sets[&self].iter().cloned()
    }
}

pub struct Tools {
    /// The version of each package in it.
    pub versions: BTreeMap<String, String>,
    entry: Entry,
}

impl Tools {
    pub fn new(cache: &Cache, wanted: &BTreeSet<String>, refresh: bool) -> Result<Self> {
        let make = |refresh: bool| {
            let packages: Vec<Package> =
                cache.pinned(&(RECIPE, wanted), refresh, || resolve(cache, wanted))?;
            let key = cache::key_of(&(
                &PARSED.omit,
                packages.iter().map(|package| &package.sha256).collect::<Vec<_>>(),
            ));
            let entry = cache.entry(
                Shelf::Images,
                &key,
                |folder| folder.join(IMAGE).is_file(),
                |folder| {
                    cache::label(
                        folder,
                        &format!("tools: {}", wanted.iter().cloned().collect::<Vec<_>>().join(", ")),
                    )?;
                    write(cache, &packages, folder)
                },
            )?;
            Ok(Self {
                versions: packages.into_iter().map(|package| (package.name, package.version)).collect(),
                entry,
            })
        };
        // The versions that were pinned may have left the mirror since.
        let made = make(refresh)
            .or_else(|error: Error| if error.to_string().contains("404") { make(true) } else { Err(error) });
        made.map_err(|error| error.during("the tools image"))
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.entry.path.join(IMAGE)).or_host("cannot open the tools image")
    }
}

/// The wanted packages, and all that they depend on.
fn resolve(cache: &Cache, wanted: &BTreeSet<String>) -> Result<Vec<Package>> {
    let components: BTreeSet<&str> =
        wanted.iter().filter_map(|name| Some(name.split_once('/')?.0)).chain(["main"]).collect();
    let mut index: BTreeMap<String, Package> = BTreeMap::new();
    for component in components {
        for package in Archive::new(cache).packages(&PARSED.suite, component, &|_| true)? {
            if index
                .get(&package.name)
                .is_none_or(|known| deb_version::compare_versions(&known.version, &package.version).is_lt())
            {
                index.insert(package.name.clone(), package);
            }
        }
    }
    let mut queue: Vec<&str> = wanted.iter().filter_map(|name| name.rsplit('/').next()).collect();
    let mut chosen = BTreeMap::new();
    while let Some(name) = queue.pop() {
        let package = index.get(name).ok_or_else(|| {
            Error::Input(format!(
                "Debian {} has no package `{name}`; one outside main is written non-free/NAME",
                PARSED.suite
            ))
        })?;
        if chosen.insert(name, package.clone()).is_none() {
            // Of alternatives, the first that is a real package.
            let names = |choice: &'_ str| {
                choice
                    .split('|')
                    .filter_map(|one| one.trim().split([' ', ':']).next())
                    .find_map(|one| index.get_key_value(one))
            };
            let needed = package.depends.split(',').filter_map(names).map(|(name, _)| name);
            queue.extend(needed.filter(|name| !PARSED.skip.contains(name)).map(String::as_str));
        }
    }
    Ok(chosen.into_values().collect())
}

#[derive(Clone)]
enum Item {
    /// Its mode, and its place in the scratch file.
    File(u32, u64, u64),
    Symlink(String),
}

/// A stretch of the scratch file.
struct Stretch<'a>(&'a File, u64, u64);

impl Read for Stretch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min((self.2 - self.1).try_into().unwrap_or(usize::MAX));
        let length = self.0.read_at(&mut buffer[..most], self.1)?;
        self.1 += length as u64;
        Ok(length)
    }
}

/// Where a package's path goes: `/bin` and its kin are links into `/usr`.
fn place(path: &str) -> Option<String> {
    let moved = ["bin/", "sbin/", "lib/", "lib64/"].iter().any(|folder| path.starts_with(folder));
    let path = if moved { format!("usr/{path}") } else { path.to_owned() };
    let kept = (path.starts_with("usr/") || path.starts_with("etc/"))
        && !PARSED.omit.iter().any(|folder| path.starts_with(folder));
    (kept && path.split('/').all(|part| !["", ".", ".."].contains(&part))).then_some(path)
}

fn write(cache: &Cache, packages: &[Package], folder: &Path) -> Result<()> {
    const DOING: &str = "cannot write it";
    let task = Task::begin(cache.events, "making the tools image", Extent::Steps(packages.len() as u64));
    // One bar for all the packages.
    let only_notes = |event: Event| {
        if let Event::Note(_) | Event::Warning(_) = event {
            (cache.events)(event)
        }
    };
    let quiet = Cache::at(cache.root(), &only_notes)?;
    let (mut scratch, mut end) = (tempfile::tempfile_in(folder).or_host(DOING)?, 0);
    let mut items: BTreeMap<String, Item> = BTreeMap::new();
    for (package, done) in packages.iter().zip(0..) {
        task.advance(done, &package.name);
        archive::walk_package(&package.download(&quiet)?.path, |member| {
            let Some(path) = place(&member.path) else { return Ok(()) };
            let item = match member.body {
                Body::File(body) => {
                    let start = end;
                    end += io::copy(body, &mut scratch)?;
                    Some(Item::File(member.mode, start, end))
                }
                Body::Symlink(target) => Some(Item::Symlink(target)),
                Body::HardLink(target) => place(&target).and_then(|target| items.get(&target).cloned()),
                Body::Other => None,
            };
            items.extend(item.map(|item| (path, item)));
            Ok(())
        })?;
    }
    let mut image = FilesystemWriter::default();
    // Level 0 leaves blocks as they are, which spares an emulated guest the unpacking.
    let stored = CompressionOptions::Gzip(Gzip { compression_level: 0, window_size: 15, strategies: 0 });
    image.set_compressor(FilesystemCompressor::new(Compressor::Gzip, Some(stored)).or_host(DOING)?);
    image.set_emit_compression_options(false);
    image.set_root_mode(0o755);
    let header = |mode: u32| NodeHeader::new((mode & 0o777).try_into().unwrap_or(0o644), 0, 0, 0);
    for (path, item) in &items {
        let added = image
            .push_dir_all(Path::new(path).parent().unwrap_or(Path::new("")), header(0o755))
            .and_then(|()| match item {
                Item::File(mode, start, end) => {
                    image.push_file(Stretch(&scratch, *start, *end), path, header(*mode))
                }
                Item::Symlink(target) => image.push_symlink(target, path, header(0o777)),
            });
        added.or_host(format_args!("cannot add {path}"))?;
    }
    let mut out = io::BufWriter::new(File::create(folder.join(IMAGE)).or_host(DOING)?);
    image.write(&mut out).or_host(DOING)?;
    io::Write::flush(&mut out).or_host(DOING)
}
