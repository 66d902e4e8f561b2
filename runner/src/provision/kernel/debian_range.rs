//! The kernels that Debian has built between two of its own.

use super::debian::{STABLE_SERIES, SUITES_OF_OTHER_SERIES, pinned_packages, release_in, series, suites_of};
use crate::provision::Provisioner;
use crate::provision::debian::{Archive, SnapshotArchive};
use deb_version::compare_versions;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{DebianKernel, KernelSource, KernelSpec};

/// The `ends`, and in their order what lies between them. Those have the flavour of the first.
pub fn debians_between(provisioner: &Provisioner, ends: [KernelSpec; 2]) -> Result<Vec<KernelSpec>> {
    let [KernelSource::Debian(old), KernelSource::Debian(new)] = [&ends[0].source, &ends[1].source] else {
        return Err(Error::Input(
            "--kernels: `..` stands only between two of Debian's kernels; list any others with commas".into(),
        ));
    };
    let version_of = |end: &DebianKernel| {
        Ok::<_, Error>(String::from_iter(
            pinned_packages(provisioner, end, false)?.pop().map(|it| it.version),
        ))
    };
    let (from, to) = (version_of(old)?, version_of(new)?);
    let suites = if series(&from) == series(&to) { suites_of(&from) } else { SUITES_OF_OTHER_SERIES };
    let kernel = |version: String| KernelSpec {
        name: format!("debian-{version}"),
        source: KernelSource::Debian(DebianKernel { version, suite: None, flavour: old.flavour.clone() }),
    };
    let between = steps(&from, &to, &built_versions(provisioner, suites, &old.flavour)?);
    Ok([vec![ends[0].clone()], between.into_iter().map(kernel).collect(), vec![ends[1].clone()]].concat())
}

/// The versions in these suites of the mirror and in the snapshot archive, and the series of the stable releases.
fn built_versions(provisioner: &Provisioner, suites: &[&str], flavour: &str) -> Result<Vec<String>> {
    let (archive, mut versions) =
        (Archive::new(provisioner), Vec::from(STABLE_SERIES.map(|it| it.0.to_owned())));
    for suite in suites {
        match archive.packages(suite, "main", &|name| release_in(name, flavour).is_some()) {
            Err(Error::NotFound(_)) => {}
            packages => versions.extend(packages?.into_iter().map(|package| package.version)),
        }
    }
    match SnapshotArchive(provisioner).kernel_versions() {
        Ok(older) => versions.extend(older),
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(why) => provisioner.context.warn(format!("only the mirror's kernels are searched: {why}")),
    }
    Ok(versions)
}

/// Within a series, a step is a release of Linux. A stable release has fixes from much later series, so between two
/// series a step is a series.
fn steps(from: &str, to: &str, built: &[String]) -> Vec<String> {
    let is_one_series = series(from) == series(to);
    let step_of = |version: &str| match is_one_series {
        true => version.split('-').next().unwrap_or_default().to_owned(),
        false => series(version),
    };
    let (from, to) = (step_of(from), step_of(to));
    let order = compare_versions(&from, &to);
    let mut steps = Vec::from_iter(built.iter().map(|version| step_of(version)));
    // The name of a bare series would stand for its newest build.
    steps.retain(|step| !is_one_series || *step != series(step));
    steps.retain(|step| {
        order.is_ne() && compare_versions(&from, step) == order && compare_versions(step, &to) == order
    });
    steps.sort_by(|a, b| if order.is_lt() { compare_versions(a, b) } else { compare_versions(b, a) });
    steps.dedup();
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_series_or_else_releases_in_the_order_of_the_ends() {
        let built = "6.1.176-1 6.9.12-1 6.10.3-1 6.10.11-1~bpo12+1 6.12~rc6-1~exp1 6.12-1~exp1 6.12.9-1 6.12.43-1 \
                     6.12.43-1~bpo12+1 6.12.48-1 6.12.57-1 6.12.100-1 7.2.1-1";
        let built = Vec::from_iter(built.split_whitespace().map(str::to_owned));
        for (from, to, between) in [
            ("6.1.27-1", "7.2.6-1", "6.9 6.10 6.12"),
            ("6.12.57-1", "6.1.27-1", "6.10 6.9"),
            ("6.12.9-2", "6.12.100-1", "6.12.43 6.12.48 6.12.57"),
            ("6.12.57-1", "6.12.43-1", "6.12.48"),
            ("6.12~rc6-1~exp1", "6.12.43-1", "6.12.9"),
            ("6.12.43-1~bpo12+1", "6.12.43-1", ""),
        ] {
            assert_eq!(steps(from, to, &built).join(" "), between, "{from} to {to}");
        }
    }
}
