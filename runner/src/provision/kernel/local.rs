//! Kernels that are already files: an image with its modules, or the host's own.

use super::entry::{BUILTIN, Kernel, Provenance};
use crate::provision::Provisioner;
use crate::provision::cache;
use crate::provision::download::HashedFile;
use kmatrix_core::error::{Blame, Error, Result, blame_file};
use kmatrix_core::matrix::Location;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub fn image(provisioner: &Provisioner, image: &Location, modules: Option<&Path>) -> Result<Kernel> {
    let config = match image {
        Location::Path { path, .. } => config_beside(path),
        Location::Url { .. } => None,
    };
    from_files(
        provisioner,
        &image.to_string(),
        &super::obtain(provisioner, image)?,
        modules,
        config.as_deref(),
    )
}

pub fn host(provisioner: &Provisioner) -> Result<Kernel> {
    let release = nix::sys::utsname::uname().or_host("uname")?.release().to_string_lossy().into_owned();
    of_system(provisioner, Path::new("/"), &release)
}

fn of_system(provisioner: &Provisioner, root: &Path, release: &str) -> Result<Kernel> {
    let modules = root.join(format!("lib/modules/{release}"));
    let places = [root.join(format!("boot/vmlinuz-{release}")), modules.join("vmlinuz")];
    let Some(image) = places.iter().find(|place| place.exists()) else {
        let [first, second] = places.map(|place| place.display().to_string());
        return Err(Error::Host(format!(
            "the running kernel is at neither {first} nor {second}; name it with `image:`"
        )));
    };
    let file = HashedFile::local(image, None)
        .or_host("make the host's kernel readable, or copy it and use `image:`")?;
    let modules = Some(modules.as_path()).filter(|folder| folder.is_dir());
    from_files(provisioner, &format!("the host's {release}"), &file, modules, config_beside(image).as_deref())
}

/// `/boot/config-VERSION` for `/boot/vmlinuz-VERSION`, and `config` for a plain `vmlinuz`.
fn config_beside(image: &Path) -> Option<PathBuf> {
    let version = image.file_name()?.to_str()?.strip_prefix("vmlinuz")?;
    Some(image.with_file_name(format!("config{version}"))).filter(|config| config.is_file())
}

fn from_files(
    provisioner: &Provisioner,
    origin: &str,
    image: &HashedFile,
    modules: Option<&Path>,
    config: Option<&Path>,
) -> Result<Kernel> {
    let builtin = modules.map(|folder| folder.join(BUILTIN)).filter(|list| list.is_file());
    let modules = modules
        .map(|folder| find_modules(folder, provisioner.keeps_all_modules))
        .transpose()?
        .unwrap_or_default();
    let hash = |path: &Path| HashedFile::local(path, None).map(|file| file.sha256);
    let mut inputs = BTreeMap::from([("image".to_owned(), image.sha256.clone())]);
    if !modules.is_empty() {
        let hashes = modules.iter().map(|(_, path)| hash(path)).collect::<Result<Vec<_>>>()?;
        inputs.insert("modules".into(), cache::sha256(hashes.concat().as_bytes()));
    }
    if let Some(config) = config {
        inputs.insert("config".into(), hash(config)?);
    }
    Kernel::make(provisioner, &Provenance { origin: origin.to_owned(), inputs }, |staging| {
        let mut copies = vec![(image.path.as_path(), staging.image())];
        copies.extend(builtin.as_deref().map(|list| (list, staging.builtin())));
        copies.extend(config.map(|config| (config, staging.config())));
        copies.extend(
            modules.iter().filter_map(|(relative, path)| Some((path.as_path(), staging.module(relative)?))),
        );
        copies.iter().try_for_each(|(from, to)| {
            std::fs::copy(from, to)
                .map(drop)
                .map_err(|error| blame_file(format_args!("cannot copy {}", from.display()), &error))
        })
    })
}

/// Each module's path within the folder, and its whole path. `updates/` sorts last, and so wins as it does for depmod.
fn find_modules(folder: &Path, keeps_all: bool) -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    for entry in walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry.or_input("cannot read the modules")?;
        let relative = format!("/{}", entry.path().strip_prefix(folder).unwrap_or(entry.path()).display());
        if super::modules::kept_name(&relative, keeps_all).is_some() && entry.path().is_file() {
            found.push((relative, entry.into_path()));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_without_its_kernel_file_is_the_hosts_problem() {
        let root = tempfile::tempdir().unwrap();
        let error = of_system(&Provisioner::for_test(root.path()), root.path(), "6.1.0").unwrap_err();
        assert!(matches!(&error, Error::Host(why) if why.contains("boot/vmlinuz-6.1.0")), "{error}");
    }
}
