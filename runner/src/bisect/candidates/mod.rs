//! Lists the revisions that a bisection searches.

pub mod commits;
pub mod options;

use crate::provision::{Provisioner, kernel};
use kmatrix_core::bisect::{Candidate, Candidates, RevisionKind};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{KernelSpec, Location};
use kmatrix_core::record::bisection::Between;
use std::path::Path;

pub fn list(provisioner: &Provisioner, between: &Between) -> Result<Candidates> {
    Ok(match between {
        Between::Commits(commits) => commits::history(&provisioner.context, commits)?,
        Between::Series { patches, .. } => {
            Candidates::line(RevisionKind::Patch, series(provisioner, patches)?)
        }
        Between::Configs { good, bad, .. } => {
            Candidates::line(RevisionKind::ConfigOption, options::steps(good, bad)?)
        }
        Between::Kernels(kernels) => {
            let revision = |spec: &KernelSpec| Candidate::new(spec.name.clone(), spec.source.to_string());
            Candidates::line(RevisionKind::Kernel, kernels.iter().map(revision).collect())
        }
    })
}

/// Each is named by how many of the patches it has.
fn series(provisioner: &Provisioner, patches: &Path) -> Result<Vec<Candidate>> {
    let names = kernel::patch_names(provisioner, &Location::Path { path: patches.to_owned(), sha256: None })?;
    let subjects = std::iter::once("the source without the series".to_owned()).chain(names);
    Ok(subjects.enumerate().map(|(count, subject)| Candidate::new(count.to_string(), subject)).collect())
}
