//! Chooses the packages of the tools image from Debian's index.

use crate::provision::Provisioner;
use crate::provision::debian::{Archive, Package};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::recipe::TOOLS_RECIPE;
use std::collections::{BTreeMap, BTreeSet};

type Index = BTreeMap<String, Package>;

/// The `wanted` packages, and all that they depend on. One outside main is written `COMPONENT/NAME`.
pub fn with_dependencies(provisioner: &Provisioner, wanted: &BTreeSet<String>) -> Result<Vec<Package>> {
    let components = wanted.iter().filter_map(|name| Some(name.split_once('/')?.0)).chain(["main"]).collect();
    let index = newest_packages(provisioner, components)?;
    let mut queue: Vec<&str> = wanted.iter().filter_map(|name| name.rsplit('/').next()).collect();
    let mut chosen = BTreeMap::new();
    while let Some(name) = queue.pop() {
        let package = index.get(name).ok_or_else(|| {
            Error::Input(format!(
                "Debian {} has no package `{name}`; one outside main is written non-free/NAME",
                TOOLS_RECIPE.suite
            ))
        })?;
        if chosen.insert(name, package.clone()).is_none() {
            let needed = package.depends.split(',').filter_map(|choices| first_real(&index, choices));
            queue.extend(needed.filter(|name| !TOOLS_RECIPE.skip.contains(name)).map(String::as_str));
        }
    }
    Ok(chosen.into_values().collect())
}

fn newest_packages(provisioner: &Provisioner, components: BTreeSet<&str>) -> Result<Index> {
    let mut index = Index::new();
    for component in components {
        for package in Archive::new(provisioner).packages(&TOOLS_RECIPE.suite, component, &|_| true)? {
            let is_older =
                |known: &Package| deb_version::compare_versions(&known.version, &package.version).is_lt();
            if index.get(&package.name).is_none_or(is_older) {
                index.insert(package.name.clone(), package);
            }
        }
    }
    Ok(index)
}

/// Of `choices` such as `awk | mawk:any (>= 1)`, the first that is not a virtual package.
fn first_real<'a>(index: &'a Index, choices: &str) -> Option<&'a String> {
    let mut names = choices.split('|').filter_map(|choice| choice.trim().split([' ', ':']).next());
    names.find_map(|name| index.get_key_value(name)).map(|(name, _)| name)
}
