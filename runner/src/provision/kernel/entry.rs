//! A kernel's folder in the cache: the same layout whatever its source.

use super::{modules, vmlinux};
use crate::provision::Provisioner;
use crate::provision::cache::{self, Entry, EntryKind};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{KernelSource, Location};
use kmatrix_core::record::KernelIdentity;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const IDENTITY: &str = "kernel.json";
const VMLINUX: &str = "vmlinux";
const BZIMAGE: &str = "bzImage";
/// An image of this name has its config found beside it.
const COPIED_IMAGE: &str = "vmlinuz";
const CONFIG: &str = "config";
/// Also its name in packages.
pub const BUILTIN: &str = "modules.builtin";
const NOTE: &str = "note";
/// An empty file, in the folder of a kernel that was built with the user's fixups.
const HAS_FIXUPS: &str = "has-fixups";
const MODULES: &str = "modules";
/// Part of every key, and raised when the layout changes.
const LAYOUT: u32 = 1;

/// A bootable kernel, which stays in the cache while this is held.
#[derive(Debug)]
pub struct Kernel {
    pub identity: KernelIdentity,
    /// As `compiler` would name it, for a kernel that was resolved from its source.
    pub compiler: Option<String>,
    entry: Entry,
}

/// What a source knows of a kernel before it is made. Only the inputs' hashes go into the key.
pub struct Provenance {
    pub origin: String,
    pub inputs: BTreeMap<String, String>,
}

impl Provenance {
    pub(super) fn key(&self, provisioner: &Provisioner) -> String {
        let mut hashes: Vec<&String> = self.inputs.values().collect();
        hashes.sort();
        let all_modules = provisioner.keeps_all_modules.then(|| "all modules".to_owned());
        hashes.extend(&all_modules);
        cache::key_of(&(LAYOUT, hashes))
    }

    /// Its files are not hashed here, since [`Kernel::make`] does that before any use.
    pub(super) fn is_cached(&self, provisioner: &Provisioner) -> Result<bool> {
        Ok(provisioner.find_entry(EntryKind::Kernels, &self.key(provisioner), |_| true)?.is_some())
    }
}

/// The folder being filled by a source, and whether it takes every module.
pub struct Staging<'a>(&'a Path, bool);

impl Staging<'_> {
    /// Where the source puts a bzImage or a vmlinux.
    pub fn image(&self) -> PathBuf {
        self.0.join(BZIMAGE)
    }

    pub fn config(&self) -> PathBuf {
        self.0.join(CONFIG)
    }

    pub fn builtin(&self) -> PathBuf {
        self.0.join(BUILTIN)
    }

    pub fn note(&self, note: &str) -> Result<()> {
        fs::write(self.0.join(NOTE), note).or_host("cannot write to the cache")
    }

    pub fn mark_fixups(&self) -> Result<()> {
        fs::write(self.0.join(HAS_FIXUPS), "").or_host("cannot write to the cache")
    }

    /// Where the source puts a module found at `path`, if it is one that a guest may need.
    pub fn module(&self, path: &str) -> Option<PathBuf> {
        modules::kept_name(path, self.1).map(|name| self.0.join(MODULES).join(name))
    }
}

impl Kernel {
    /// The kernel with these inputs. If the cache lacks it, `fill` supplies its files.
    pub(super) fn make(
        provisioner: &Provisioner,
        provenance: &Provenance,
        mut fill: impl FnMut(&Staging) -> Result<()>,
    ) -> Result<Self> {
        let key = provenance.key(provisioner);
        let entry = provisioner.entry(EntryKind::Kernels, &key, is_valid, |folder| {
            fs::create_dir(folder.join(MODULES)).or_host("cannot write to the cache")?;
            fill(&Staging(folder, provisioner.keeps_all_modules))?;
            finish(folder, &key, provenance)
        })?;
        let mut kernel = Self::of(entry)?;
        // The same bytes may have been cached under another name.
        kernel.identity.origin.clone_from(&provenance.origin);
        kernel.identity.inputs.clone_from(&provenance.inputs);
        Ok(kernel)
    }

    /// The very kernel that an earlier run used, if the cache still has it.
    pub fn find(provisioner: &Provisioner, key: &str) -> Result<Option<Self>> {
        if !key.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        provisioner.find_entry(EntryKind::Kernels, key, is_valid)?.map(Self::of).transpose()
    }

    fn of(entry: Entry) -> Result<Self> {
        let identity = identity_in(&entry.path).ok_or_else(|| Error::Host("cannot read the cache".into()))?;
        Ok(Self { identity, compiler: None, entry })
    }

    pub fn image(&self) -> PathBuf {
        self.entry.path.join(&self.identity.boots_from)
    }

    pub fn bzimage(&self) -> Result<PathBuf> {
        let lack = || {
            Error::Input(format!(
                "{} is a vmlinux, and an appliance boots only a bzImage",
                self.identity.origin
            ))
        };
        Some(self.entry.path.join(BZIMAGE)).filter(|path| path.is_file()).ok_or_else(lack)
    }

    pub fn modules(&self) -> PathBuf {
        self.entry.path.join(MODULES)
    }

    /// Copies it into a new `folder`, as the files that [`Self::source_of_copy`] names.
    pub fn copy_to(&self, folder: &Path) -> std::io::Result<()> {
        let modules = folder.join(MODULES);
        fs::create_dir_all(&modules)?;
        let mut copies = vec![
            (self.bzimage().unwrap_or_else(|_| self.image()), folder.join(COPIED_IMAGE)),
            (self.entry.path.join(CONFIG), folder.join(CONFIG)),
            (self.entry.path.join(BUILTIN), modules.join(BUILTIN)),
        ];
        for module in fs::read_dir(self.modules())? {
            let module = module?;
            copies.push((module.path(), modules.join(module.file_name()).with_extension("ko")));
        }
        let copy =
            |(from, to): &(PathBuf, PathBuf)| fs::copy(from, to).and_then(|_| fs::File::open(to)?.sync_all());
        copies.iter().filter(|(from, _)| from.exists()).try_for_each(copy)
    }

    pub fn source_of_copy(folder: &Path) -> KernelSource {
        let image = Location::Path { path: folder.join(COPIED_IMAGE), sha256: None };
        KernelSource::Image { image, modules: Some(folder.join(MODULES)) }
    }

    pub fn has_fixups(&self) -> bool {
        self.entry.path.join(HAS_FIXUPS).exists()
    }

    pub fn has_module(&self, name: &str) -> bool {
        self.modules().join(name).is_file()
    }

    /// The modules that are built into it, where the source listed them.
    pub fn builtin(&self) -> Option<Vec<String>> {
        let list = fs::read_to_string(self.entry.path.join(BUILTIN)).ok()?;
        Some(list.lines().filter_map(|path| modules::kept_name(path, true)).collect())
    }

    /// The text of its `.config`, where the source had one.
    pub fn config(&self) -> Option<String> {
        fs::read_to_string(self.entry.path.join(CONFIG)).ok()
    }
}

/// Which kernel a folder of the cache holds.
fn identity_in(folder: &Path) -> Option<KernelIdentity> {
    serde_json::from_slice(&fs::read(folder.join(IDENTITY)).ok()?).ok()
}

fn is_valid(folder: &Path) -> bool {
    identity_in(folder).is_some_and(|identity| {
        folder.join(MODULES).is_dir()
            && cache::is_intact(folder)
            && cache::sha256_of_file(&folder.join(identity.boots_from))
                .is_ok_and(|hash| hash == identity.sha256)
    })
}

/// Makes what a source supplied ready to boot, and records what it is.
fn finish(folder: &Path, key: &str, provenance: &Provenance) -> Result<()> {
    let doing = "cannot write to the cache";
    let (bzimage, elf) = (folder.join(BZIMAGE), folder.join(VMLINUX));
    if !bzimage.exists() {
        let fix =
            "name the package with the image too, as in `package: [linux-binary….deb, linux-modules….deb]`";
        return Err(Error::Input(format!("{} has no kernel image; {fix}", provenance.origin)));
    }
    let unpacked = vmlinux::unpack(&bzimage, &elf).map_err(|error| error.during(&provenance.origin))?;
    modules::check_release(&folder.join(MODULES), &unpacked.release)?;
    // Entered by PVH, 6.1 resets at once if it has KASAN.
    let has_kasan =
        fs::read_to_string(folder.join(CONFIG)).is_ok_and(|config| config.contains("CONFIG_KASAN=y"));
    let boots_from =
        if unpacked.boots_directly && !(has_kasan && bzimage.exists()) { VMLINUX } else { BZIMAGE };
    let identity = KernelIdentity {
        key: key.to_owned(),
        release: unpacked.release,
        origin: provenance.origin.clone(),
        inputs: provenance.inputs.clone(),
        boots_from: boots_from.to_owned(),
        sha256: cache::sha256_of_file(&folder.join(boots_from)).or_host(doing)?,
        note: fs::read_to_string(folder.join(NOTE)).ok(),
    };
    cache::label(folder, &identity.to_string())?;
    fs::write(folder.join(IDENTITY), serde_json::to_vec_pretty(&identity).or_host(doing)?).or_host(doing)?;
    cache::is_intact(folder).then_some(()).ok_or_else(|| Error::Host("cannot read the cache".into()))
}
