//! A guest's initramfs: the agent, and just the modules that its part needs.

use crate::provision::Provisioner;
use crate::provision::archive;
use crate::provision::cache::{self, Entry, EntryKind};
use crate::provision::kernel::Kernel;
use crate::provision::kernel::modules::ModuleOrder;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::recipe::{self, Need};
use kmatrix_core::units::MIB;
use kmatrix_protocol::{BUSYBOX, EARLY_MODULES, FIRMWARE, MODULES};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));
const ARCHIVE: &str = "initramfs.cpio";
const MANIFEST: &str = "manifest.json";

/// What goes in beside the agent.
pub struct Contents<'a> {
    pub needs: &'a [Need],
    /// Modules that are given parameters, or asked for by name.
    pub tuned: Vec<&'a str>,
    /// Modules for real network cards. They are loaded first, with what firmware the host has for them.
    pub drivers: Vec<String>,
    pub busybox: bool,
    /// Whether ftrace must be able to trace the modules.
    pub is_traced: bool,
    /// Paths in the guest, and what is there.
    pub files: Vec<(String, &'a [u8])>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    modules: Vec<String>,
    sha256: String,
}

impl Manifest {
    fn in_folder(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)?)
    }
}

pub struct Initramfs {
    /// What the agent is to load once it is told its part, in order.
    pub modules: Vec<String>,
    pub sha256: String,
    entry: Entry,
}

impl Initramfs {
    pub fn new(provisioner: &Provisioner, kernel: &Kernel, contents: &Contents) -> Result<Self> {
        static AGENT_HASH: LazyLock<String> = LazyLock::new(|| cache::sha256(AGENT));
        let wanted = contents.needs.iter().flat_map(|need| need.modules()).map(String::as_str);
        let wanted: Vec<&str> = wanted.chain(contents.tuned.iter().copied()).collect();
        let busybox = contents.busybox.then(|| super::packaged::busybox(provisioner)).transpose()?;
        let mut files = contents.files.clone();
        files.extend(busybox.map(|program| (BUSYBOX.to_owned(), program)));
        let hashes: Vec<(&String, String)> =
            files.iter().map(|(path, bytes)| (path, cache::sha256(bytes))).collect();
        let key = cache::key_of(&(
            &*AGENT_HASH,
            &kernel.identity.key,
            recipe::INITRAMFS,
            &wanted,
            &contents.drivers,
            contents.is_traced,
            hashes,
            firmware_age(contents),
        ));
        let is_valid = |folder: &Path| Manifest::in_folder(folder).is_ok() && cache::is_intact(folder);
        let entry = provisioner.entry(EntryKind::Images, &key, is_valid, |folder| {
            write(folder, kernel, contents, &wanted, &files)?;
            // The first look notes what is there.
            cache::is_intact(folder);
            Ok(())
        })?;
        let Manifest { modules, sha256 } =
            Manifest::in_folder(&entry.path).or_host("cannot read the cache")?;
        Ok(Self { modules, sha256, entry })
    }

    pub fn path(&self) -> PathBuf {
        self.entry.path.join(ARCHIVE)
    }
}

/// Where the host keeps firmware, in the order in which its own kernel looks.
const HOST_FIRMWARE: [&str; 2] = ["/lib/firmware/updates", "/lib/firmware"];

/// Installing firmware changes its folders, and so makes the image anew.
fn firmware_age(contents: &Contents) -> Option<std::time::SystemTime> {
    let folders = HOST_FIRMWARE
        .iter()
        .filter(|_| !contents.drivers.is_empty())
        .flat_map(walkdir::WalkDir::new)
        .flatten();
    folders
        .filter(|entry| entry.file_type().is_dir())
        .filter_map(|entry| entry.metadata().ok()?.modified().ok())
        .max()
}

fn host_firmware(name: &str) -> Option<Vec<u8>> {
    let places = HOST_FIRMWARE
        .iter()
        .flat_map(|folder| ["", ".xz", ".zst"].map(|ending| (format!("{folder}/{name}{ending}"), ending)));
    places.into_iter().find_map(|(path, ending)| match ending {
        "" => fs::read(path).ok(),
        _ => archive::decompressed(File::open(path).ok()?, 256 * MIB).ok(),
    })
}

fn write(
    folder: &Path,
    kernel: &Kernel,
    Contents { drivers, is_traced, .. }: &Contents,
    wanted: &[&str],
    files: &[(String, &[u8])],
) -> Result<()> {
    const FOLDER: u32 = 0o040_755;
    const PROGRAM: u32 = 0o100_755;
    let doing = "cannot write the initramfs";
    cache::label(folder, &format!("an initramfs for {}", kernel.identity.release))?;
    let mut out = BufWriter::new(File::create(folder.join(ARCHIVE)).or_host(doing)?);
    let mut add = |path: &str, mode: u32, bytes: &[u8]| {
        let header = cpio::NewcBuilder::new(path.trim_start_matches('/')).mode(mode);
        let mut member = header.write(&mut out, bytes.len().try_into().or_host(doing)?);
        member.write_all(bytes).and_then(|()| member.finish().map(drop)).or_host(doing)
    };
    add("init", PROGRAM, AGENT)?;
    add(MODULES, FOLDER, b"")?;
    add(EARLY_MODULES, FOLDER, b"")?;

    let mut loader = ModuleOrder::new(kernel, *is_traced)?;
    // The agent loads early modules in the order of their names, so every number has three digits.
    let mut position = 100;
    let mut firmware = Vec::new();
    // The module that matches a ConnectX-3 makes no interface, and nothing says which one does.
    let companion = drivers.iter().any(|name| name == "mlx4_core").then(|| "mlx4_en".to_owned());
    for name in Need::Control.modules().iter().chain(drivers).chain(&companion) {
        loader.take(name, &mut |module| {
            position += 1;
            firmware.extend(
                module
                    .firmware()
                    .filter_map(|name| Some((format!("{FIRMWARE}/{name}"), host_firmware(name)?))),
            );
            add(&format!("{EARLY_MODULES}/{position}-{}", module.name), PROGRAM, &module.bytes)
        })?;
    }
    let mut modules = Vec::new();
    for name in wanted {
        loader.take(name, &mut |module| {
            add(&format!("{MODULES}/{}", module.name), PROGRAM, &module.bytes)
                .map(|()| modules.push(module.name))
        })?;
    }
    let mut folders = std::collections::HashSet::new();
    for (path, bytes) in files
        .iter()
        .map(|(path, bytes)| (path, *bytes))
        .chain(firmware.iter().map(|(path, bytes)| (path, &bytes[..])))
    {
        let parents = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
        parents.filter(|parent| folders.insert(*parent)).try_for_each(|parent| add(parent, FOLDER, b""))?;
        add(path, PROGRAM, bytes)?;
    }
    cpio::newc::trailer(out).and_then(|mut out| out.flush()).or_host(doing)?;
    let manifest = Manifest { modules, sha256: cache::sha256_of_file(&folder.join(ARCHIVE)).or_host(doing)? };
    fs::write(folder.join(MANIFEST), serde_json::to_vec(&manifest).or_host(doing)?).or_host(doing)
}
