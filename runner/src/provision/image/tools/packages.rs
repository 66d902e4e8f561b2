//! Chooses the packages of the tools image from Debian's index.

use crate::provision::Provisioner;
use crate::provision::debian::{Archive, Package};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::recipe::{Release, TOOLS_RECIPE};
use std::collections::{BTreeMap, BTreeSet};

type Index = BTreeMap<String, Package>;

/// The `wanted` packages, and all that they depend on. One outside main is written `COMPONENT/NAME`.
pub fn with_dependencies(
    provisioner: &Provisioner,
    release: &Release,
    wanted: &BTreeSet<String>,
) -> Result<Vec<Package>> {
    let components = wanted.iter().filter_map(|name| Some(name.split_once('/')?.0)).chain(["main"]).collect();
    choose(&newest_packages(provisioner, release, components)?, release, wanted)
}

fn choose(index: &Index, Release(release): &Release, wanted: &BTreeSet<String>) -> Result<Vec<Package>> {
    let names = wanted.iter().filter_map(|name| name.rsplit('/').next());
    // Each comes with whether only a set of our own needs it.
    let mut queue = Vec::from_iter(names.map(|name| (name, TOOLS_RECIPE.has_in_a_set(name))));
    let (mut chosen, mut seen) = (BTreeMap::new(), BTreeSet::new());
    while let Some((name, is_ours)) = queue.pop() {
        // Libraries got this ending in trixie.
        let package = index.get(name).or_else(|| index.get(name.strip_suffix("t64")?)).ok_or_else(|| {
            let fix = if is_ours {
                "set `tools` to another release"
            } else {
                "one outside main is written non-free/NAME"
            };
            Error::Input(format!("Debian {release} has no package `{name}`; {fix}"))
        })?;
        chosen.insert(&package.name, package.clone());
        if seen.insert((name, is_ours)) {
            let is_skipped = |name: &String| {
                TOOLS_RECIPE.skip.contains(name) || (is_ours && TOOLS_RECIPE.skip_in_sets.contains(name))
            };
            let needed = package.depends.split(',').filter_map(|choices| first_real(index, choices));
            queue.extend(needed.filter(|name| !is_skipped(name)).map(|name| (name.as_str(), is_ours)));
        }
    }
    Ok(chosen.into_values().collect())
}

fn newest_packages(
    provisioner: &Provisioner,
    release: &Release,
    components: BTreeSet<&str>,
) -> Result<Index> {
    let mut index = Index::new();
    for component in components {
        for package in Archive::new(provisioner).packages(&release.0, component, &|_| true)? {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_package_gets_the_interpreter_that_one_of_ours_does_without() {
        let package = |(name, depends): (&str, &str)| {
            (name.to_owned(), Package { name: name.into(), depends: depends.into(), ..Package::default() })
        };
        let index =
            [("git", "perl, dpkg"), ("own", "git, dpkg"), ("perl", ""), ("dpkg", "")].map(package).into();
        let chosen = |name: &str| {
            let packages = choose(&index, &Release::default(), &[name.to_owned()].into()).unwrap();
            Vec::from_iter(packages.into_iter().map(|it| it.name)).join(" ")
        };
        assert_eq!([chosen("git"), chosen("own")], ["git", "git own perl"]);
    }
}
