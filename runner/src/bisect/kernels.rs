//! The kernel that each revision stands for.

use super::candidates::options;
use crate::provision::kernel;
use kmatrix_core::bisect::{Candidates, Setup};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Build, Code, ConfigItem, KernelSource, KernelSpec, Location, PatchSource};
use kmatrix_core::record::bisection::{Between, Question};
use kmatrix_core::role::Role;
use std::path::Path;

/// The kernel of one role in a setup.
pub struct RoleKernel {
    pub role: Role,
    /// `None` for the matrix's own.
    pub revision: Option<usize>,
    pub name_in_journal: String,
    pub spec: KernelSpec,
}

pub struct Kernels<'a> {
    pub question: &'a Question,
    pub candidates: &'a Candidates,
    /// A config that lies between two is written here.
    pub folder: &'a Path,
}

impl Kernels<'_> {
    /// One for each role that kmatrix boots, in the order of the cell's guests.
    pub fn of(&self, setup: Setup) -> Result<Vec<RoleKernel>> {
        let mut kernels = Vec::new();
        for (role, guest) in self.question.settings().guests() {
            let revision = setup.of(role);
            let (name, spec) = match revision {
                Some(revision) => {
                    let spec = self.spec(revision, &guest.kernel)?;
                    let spec = if guest.appliance.is_some() { spec.for_kexec() } else { spec };
                    (self.candidates.revisions[revision].id.as_str(), spec)
                }
                None => ("of the matrix", guest.kernel.clone()),
            };
            kernels.push(RoleKernel { role, revision, name_in_journal: format!("{role} {name}"), spec });
        }
        Ok(kernels)
    }

    /// As [`Self::of`], with the same revision for every role.
    pub fn all_at(&self, revision: Option<usize>) -> Result<Vec<RoleKernel>> {
        self.of(Setup { client: revision, server: revision })
    }

    /// `own` is the matrix's kernel for that role.
    fn spec(&self, revision: usize, own: &KernelSpec) -> Result<KernelSpec> {
        let build = match &self.question.between {
            Between::Kernels(kernels) => return Ok(kernels[revision].clone()),
            Between::Commits(commits) => {
                build_like(own, Some(&commits.code(&self.candidates.revisions[revision].id)))?
            }
            Between::Series { source, patches } => {
                let series = PatchSource::File(Location::Path { path: patches.clone(), sha256: None });
                let mut build = build_like(own, source.as_ref())?;
                build.patches.retain(|listed| *listed != series);
                build.patches.push(PatchSource::First(revision, Box::new(series)));
                build
            }
            Between::Configs { source, good, bad } => {
                let mut build = build_like(own, source.as_ref())?;
                // The matrix's own options would hide the difference, or clash with a whole config.
                build.config = vec![ConfigItem::File(options::write(good, bad, revision, self.folder)?)];
                build
            }
        };
        Ok(KernelSpec { name: self.candidates.name(revision), source: KernelSource::Build(build) })
    }
}

/// The matrix's kernel lends its config and patches to those that take its place.
fn build_like(own: &KernelSpec, source: Option<&Code>) -> Result<Build> {
    match (&own.source, source.cloned()) {
        (KernelSource::Build(build), None) => Ok(build.clone()),
        (KernelSource::Build(build), Some(code)) => {
            let mut config = build.config.clone();
            if let Code::Tree(folder) = &build.code {
                let its_own = folder.join(".config");
                if its_own.is_file() && !kernel::names_whole_config(&config) {
                    config.insert(0, ConfigItem::File(its_own));
                }
            }
            Ok(Build { code, config, ..build.clone() })
        }
        (_, Some(code)) => Ok(Build::plain(code)),
        (_, None) => Err(Error::Input(format!(
            "the matrix's kernel `{}` is not built from source; give --repo and --good, or name one that is",
            own.name
        ))),
    }
}
