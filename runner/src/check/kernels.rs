//! Which two kernels the words OLD and NEW stand for, and what lies between them.

use super::CheckedMatrix;
use crate::bisect::commits;
use crate::context::Context;
use crate::provision::{Provisioner, kernel};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Code, KernelSource, KernelSpec, Location, PatchSource};
use kmatrix_core::record::bisection::{Between, Commits};
use kmatrix_core::record::check::CheckedKernel;
use kmatrix_core::text::suggestion;
use std::path::{Path, PathBuf};

const FULL_HASH: usize = 40;

enum Meaning {
    Kernel(KernelSpec),
    Patches(PathBuf),
}

pub fn meant_by(
    provisioner: &Provisioner,
    suite: &CheckedMatrix,
    [old, new]: [&str; 2],
    repository: Option<&Path>,
) -> Result<([CheckedKernel; 2], Between)> {
    let context = &provisioner.context;
    let Meaning::Kernel(old) = meaning(context, suite, old, repository)? else {
        return Err(Error::Input(format!(
            "{old} is no .deb or .rpm and no folder of those, and only NEW may be patches; for OLD, give the kernel or commit that they apply to"
        )));
    };
    match meaning(context, suite, new, repository)? {
        Meaning::Kernel(new) => Ok(pair(suite, [old, new])),
        Meaning::Patches(patches) => {
            let file = Location::Path { path: patches.clone(), sha256: None };
            // A series that cannot be read is told before its base is built.
            kernel::patch_names(provisioner, &file)?;
            let old = from_source(context, suite, old)?;
            let mut new = KernelSpec { name: stem(&patches), ..old.clone() };
            if let KernelSource::Build(build) = &mut new.source {
                build.patches.push(PatchSource::File(file));
            }
            Ok((suite.named([old, new]), Between::Series { source: None, patches }))
        }
    }
}

fn stem(path: &Path) -> String {
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    name.map_or("patched".into(), |name| name.to_string_lossy().into_owned())
}

fn is_package(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "deb" || ending == "rpm")
}

/// The file if it is a package, or the packages in the folder.
fn packages_at(path: &Path) -> Vec<PathBuf> {
    let inside = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut packages =
        Vec::from_iter(inside.chain([path.to_owned()]).filter(|it| is_package(it) && it.is_file()));
    packages.sort();
    packages
}

fn packaged(name: String, packages: Vec<PathBuf>) -> Meaning {
    let files = packages.into_iter().map(|path| Location::Path { path, sha256: None });
    Meaning::Kernel(KernelSpec { name, source: KernelSource::Package(files.collect()) })
}

fn meaning(
    context: &Context,
    suite: &CheckedMatrix,
    typed: &str,
    repository: Option<&Path>,
) -> Result<Meaning> {
    if let Some(known) = suite.known.iter().find(|spec| spec.name == typed) {
        return Ok(Meaning::Kernel(KernelSpec {
            source: suite.configured(known.source.clone()),
            ..known.clone()
        }));
    }
    let (path, folder) = (Path::new(typed), repository.unwrap_or(Path::new(".")));
    let found = match commits::find(context, folder, typed, typed) {
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        found => found,
    };
    match (path.exists(), found) {
        (true, Ok(_)) => Err(Error::Input(format!(
            "`{typed}` is both a path and a revision; write ./{typed} for the one, or {typed}~0 for the other"
        ))),
        (true, Err(_)) => {
            let path = path.canonicalize().or_input(format_args!("cannot read {typed}"))?;
            match packages_at(&path) {
                none if none.is_empty() => Ok(Meaning::Patches(path)),
                packages => Ok(packaged(stem(&path), packages)),
            }
        }
        (false, Ok(commits)) => {
            let is_hash = typed.len() >= FULL_HASH && commits.good.starts_with(typed);
            let name = if is_hash { format!("{typed:.12}") } else { typed.to_owned() };
            Ok(Meaning::Kernel(KernelSpec { name, source: suite.built(&commits.code(&commits.good))? }))
        }
        (false, Err(why)) => {
            let listed = Vec::from_iter(typed.split(',').map(Path::new));
            if listed.iter().all(|path| is_package(path)) {
                let found = |path: &&Path| {
                    path.canonicalize().or_input(format_args!("cannot read {}", path.display()))
                };
                return Ok(packaged(stem(listed[0]), listed.iter().map(found).collect::<Result<_>>()?));
            }
            if let Some(implied) = KernelSpec::implied_by(typed) {
                return Ok(Meaning::Kernel(implied));
            }
            let names = suggestion(typed, suite.known.iter().map(|spec| spec.name.as_str()));
            let hint = if repository.is_none() { " (--repo names another)" } else { "" };
            Err(Error::Input(format!(
                "`{typed}` is no file, no revision and no kernel's name\n  as a revision: {why}{hint}\n  as a name: {names}"
            )))
        }
    }
}

/// Both sides of a series must be built alike, so one of Debian's kernels gives way to its source.
fn from_source(context: &Context, suite: &CheckedMatrix, old: KernelSpec) -> Result<KernelSpec> {
    match old.source {
        KernelSource::Build(_) => Ok(old),
        KernelSource::Debian(debian) => {
            context.note(format!("both kernels are built from Debian's source of {}", debian.version));
            let name = format!("source-{}", debian.version);
            let code = Code::DebianSource { version: debian.version, suite: debian.suite };
            Ok(KernelSpec { name, source: suite.built(&code)? })
        }
        _ => Err(Error::Input(format!(
            "{} is prebuilt, and cannot be patched; for OLD, give a commit of --repo or one of Debian's kernels",
            old.name
        ))),
    }
}

fn pair(suite: &CheckedMatrix, specs: [KernelSpec; 2]) -> ([CheckedKernel; 2], Between) {
    let kernels = suite.named(specs.clone());
    if let [KernelSource::Build(old), KernelSource::Build(new)] = [&specs[0].source, &specs[1].source]
        && let Code::Git { repository, rev: good } = &old.code
        && let Code::Git { repository: other, rev: bad } = &new.code
        && (repository, &old.patches, &old.config) == (other, &new.patches, &new.config)
        && [good, bad].iter().all(|rev| rev.len() >= FULL_HASH)
    {
        let (repository, good, bad) = (repository.clone(), good.clone(), bad.clone());
        return (
            kernels,
            Between::Commits(Commits { repository, good, bad, paths: Vec::new(), first_parent: false }),
        );
    }
    let ends = [0, 1].map(|end| KernelSpec { name: kernels[end].name.clone(), ..specs[end].clone() });
    (kernels, Between::Kernels(ends.into()))
}
