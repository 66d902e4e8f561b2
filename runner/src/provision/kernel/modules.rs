//! A kernel's modules: which to keep, and in what order to load them. Packages carry no
//! `modules.dep`, so dependencies are read from the modules themselves.

use super::strip::Stripping;
use crate::context::Context;
use crate::provision::archive;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::units::GIB;
use object::{Object, ObjectSection};
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Most of a distribution's modules, and none that an NFS machine loads.
const UNNEEDED: [&str; 14] = [
    "/sound/",
    "/gpu/",
    "/media/",
    "/staging/",
    "/wireless/",
    "/iio/",
    "/usb/",
    "/hid/",
    "/input/",
    "/bluetooth/",
    "/comedi/",
    "/netfilter/",
    "/video/",
    "/platform/",
];

/// The file name under which a module is kept: `kernel/fs/nfs_common/nfs-acl.ko.xz` is `nfs_acl`.
pub fn kept_name(path: &str, keeps_all: bool) -> Option<String> {
    let (name, extension) = path.rsplit('/').next()?.rsplit_once(".ko")?;
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let needed =
        (keeps_all || !UNNEEDED.iter().any(|folder| path.contains(folder))) && !path.contains("/debug/");
    (plain && needed && ["", ".xz", ".zst", ".gz"].contains(&extension)).then(|| name.replace('-', "_"))
}

pub struct Module {
    pub name: String,
    pub bytes: Vec<u8>,
    info: Vec<String>,
}

impl Module {
    fn read(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let doing = format!("cannot read the module {name}");
        let bytes = File::open(path).and_then(|file| archive::decompressed(file, GIB)).or_input(&doing)?;
        let elf =
            object::read::elf::ElfFile64::<object::LittleEndian>::parse(bytes.as_slice()).or_input(&doing)?;
        let info =
            elf.section_by_name(".modinfo").and_then(|section| section.data().ok()).unwrap_or_default();
        let info = String::from_utf8_lossy(info).split('\0').map(str::to_owned).collect();
        Ok(Self { name, bytes, info })
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.info.iter().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    /// The files that it may ask for, relative to a firmware folder.
    pub fn firmware(&self) -> impl Iterator<Item = &str> {
        self.values("firmware").filter(|name| !name.starts_with('/') && !name.contains(".."))
    }

    /// Hard dependencies, and the soft ones that modprobe would load first.
    fn needs(&self) -> Vec<String> {
        let hard = self.values("depends").flat_map(|list| list.split(','));
        let soft = self
            .values("softdep")
            .flat_map(|list| list.split_whitespace().take_while(|word| *word != "post:"));
        hard.chain(soft)
            .filter(|name| !["", "pre:"].contains(name))
            .map(|name| name.replace('-', "_"))
            .collect()
    }
}

fn listing(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = fs::read_dir(folder).or_host(format_args!("cannot read {}", folder.display()))?.flatten();
    Ok(entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect())
}

/// The module that drives a device, going by its modalias. `None` if there is none, as when it is built in.
/// Reading all of a distribution's modules takes a while, so the `likely` ones come first.
pub fn driver_for(
    context: &Context,
    kernel: &super::Kernel,
    modalias: &str,
    likely: &[String],
) -> Result<Option<String>> {
    let listing = listing(&kernel.modules())?;
    // One that takes a whole class of devices is no driver for this one.
    let fits = |alias: &str| {
        let pattern = regex_lite::escape(alias).replace(r"\*", ".*");
        alias.starts_with("pci:v0")
            && regex_lite::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(modalias))
    };
    let vendor = modalias.get(.."pci:v00008086".len()).unwrap_or(modalias);
    for path in likely.iter().filter_map(|name| listing.get(name)).chain(listing.values()) {
        context.check()?;
        let module = Module::read(path)?;
        if module.values("alias").any(|alias| alias.starts_with(vendor) && fits(alias)) {
            return Ok(Some(module.name));
        }
    }
    Ok(None)
}

/// Modules of another kernel would be refused in the guest, with no word of why.
pub fn check_release(folder: &Path, release: &str) -> Result<()> {
    let listing = listing(folder)?;
    let Some(path) = listing.get("sunrpc").or(listing.values().next()) else { return Ok(()) };
    match Module::read(path)?.values("vermagic").next().and_then(|magic| magic.split(' ').next()) {
        Some(other) if other != release => {
            Err(Error::Input(format!("the kernel is {release}, but its modules were built for {other}")))
        }
        _ => Ok(()),
    }
}

/// Hands out modules with their dependencies first, and none twice.
pub struct ModuleOrder {
    available: BTreeMap<String, PathBuf>,
    seen: HashSet<String>,
    stripping: Option<Stripping>,
}

impl ModuleOrder {
    pub fn new(kernel: &super::Kernel, are_traced: bool) -> Result<Self> {
        let stripping = kernel.config().and_then(|config| Stripping::for_config(&config, are_traced));
        Ok(Self { available: listing(&kernel.modules())?, seen: HashSet::new(), stripping })
    }

    /// A name with no module is taken to be built in.
    pub fn take(&mut self, name: &str, emit: &mut dyn FnMut(Module) -> Result<()>) -> Result<()> {
        if !self.seen.insert(name.to_owned()) {
            return Ok(());
        }
        // A soft dependency on an algorithm names an alias, which its generic module answers to.
        let generic = format!("{}_generic", name.trim_start_matches("crypto_"));
        let Some(path) = self.available.get(name) else {
            return if self.available.contains_key(&generic) { self.take(&generic, emit) } else { Ok(()) };
        };
        let mut module = Module::read(path)?;
        if let Some(stripping) = self.stripping {
            stripping.apply(&mut module.bytes);
        }
        module.needs().iter().try_for_each(|needed| self.take(needed, emit))?;
        emit(module)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packages_paths_cannot_choose_where_a_module_lands() {
        assert_eq!(
            kept_name("lib/modules/6.1/kernel/fs/nfs_common/nfs-acl.ko.xz", false).unwrap(),
            "nfs_acl"
        );
        assert_eq!(kept_name("../../../etc/evil.ko", false).unwrap(), "evil");
        for path in ["a/...ko", "a/.ko", "a/nfs.ko.cmd", "kernel/sound/core/snd.ko"] {
            assert_eq!(kept_name(path, false), None, "{path}");
        }
    }
}
