//! A new kernel against an old one, with no matrix to write. `docs/checking.md` has the method.

mod changes;
mod kernels;
mod suite;

pub use suite::{CheckedMatrix, CheckedMatrixOptions};

use crate::provision::Provisioner;
use crate::run::{ActiveRun, RunOptions};
use crate::store::Writer;
use kmatrix_core::error::Result;
use std::path::Path;

/// Gets the two kernels, each as the user typed it, and makes the run folder.
pub fn begin(
    provisioner: &Provisioner,
    suite: &CheckedMatrix,
    typed: [&str; 2],
    repository: Option<&Path>,
    options: RunOptions,
) -> Result<ActiveRun> {
    let (kernels, between) = kernels::meant_by(provisioner, suite, typed, repository)?;
    options.out.iter().try_for_each(|folder| Writer::check_free(folder))?;
    suite.begin(provisioner, suite.check(kernels, between), options)
}
