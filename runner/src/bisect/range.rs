//! From the range that the user typed to the one that is stored, with whole paths and full hashes.

use super::candidates::commits;
use crate::context::Context;
use crate::provision::{Provisioner, kernel};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{self, KernelSpec};
use kmatrix_core::record::bisection::{Between, Commits};
use std::path::{Path, PathBuf};

/// As the command line has it: one of `bad`, `series`, `configs` and `kernels` is given.
pub struct TypedRange<'a> {
    pub repository: &'a Path,
    /// With a series or configs, the source to build.
    pub good: Option<&'a str>,
    pub bad: Option<&'a str>,
    pub paths: &'a [String],
    pub first_parent: bool,
    pub series: Option<&'a Path>,
    /// The good one and the bad one.
    pub configs: Option<&'a [PathBuf; 2]>,
    pub kernels: &'a [String],
}

impl TypedRange<'_> {
    /// The `matrix`, as its `sets` change it, gives the kernels their names.
    pub(super) fn resolve(&self, context: &Context, matrix: &Path, sets: &[String]) -> Result<Between> {
        let whole =
            |path: &Path| path.canonicalize().or_input(format_args!("cannot read {}", path.display()));
        let find = |good| commits::find(context, self.repository, good, self.bad.unwrap_or(good));
        let commits = self.good.map(find).transpose()?;
        let source = commits.as_ref().map(|commits| commits.code(&commits.good));
        Ok(if let Some(patches) = self.series {
            Between::Series { source, patches: whole(patches)? }
        } else if let Some([good, bad]) = self.configs {
            Between::Configs { source, good: whole(good)?, bad: whole(bad)? }
        } else if let Some(commits) = commits {
            Between::Commits(Commits {
                paths: self.paths.to_vec(),
                first_parent: self.first_parent,
                ..commits
            })
        } else {
            Between::Kernels(self.named_kernels(context, matrix, sets)?)
        })
    }

    fn named_kernels(&self, context: &Context, matrix: &Path, sets: &[String]) -> Result<Vec<KernelSpec>> {
        let known = matrix::named_kernels(Some(matrix), sets)?;
        let kernels = match matrix::ends_of_range(self.kernels) {
            Some(ends) => {
                let [old, new] = ends.map(|name| matrix::kernel_named(&known, name.trim()));
                kernel::debians_between(&Provisioner::open(context)?, [old?, new?])?
            }
            None => matrix::kernels_named(&known, self.kernels)?,
        };
        if kernels.len() < 2 || (1..kernels.len()).any(|index| kernels[..index].contains(&kernels[index])) {
            return Err(Error::Input("--kernels: name two or more, each once, with commas between".into()));
        }
        Ok(kernels)
    }
}
