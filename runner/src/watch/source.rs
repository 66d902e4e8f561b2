//! Where the watched kernels come from.

use crate::check::CheckedMatrix;
use crate::store::history::History;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{KernelSource, KernelSpec};
use kmatrix_core::record::bisection::Between;
use kmatrix_core::record::watch::Revision;

/// A branch, or the builds of a named kernel. The methods with a default are about history, which only a branch has.
pub trait RevisionSource {
    /// Looks for the newest.
    fn tip(&self, history: &History) -> Result<Revision>;
    fn kernel(&self, suite: &CheckedMatrix, revision: &Revision) -> Result<KernelSource>;
    /// What a bisection from the first to the second searches. `specs` are their kernels.
    fn between(&self, ends: [&Revision; 2], specs: [KernelSpec; 2]) -> Between;

    /// Fails if one of them is not in the repository.
    fn check_has(&self, _: &[&Revision]) -> Result<()> {
        Ok(())
    }

    /// Keeps these from being lost, and lets go of those that it kept before.
    fn hold(&self, _: &History, _: &[&Revision]) -> Result<()> {
        Ok(())
    }

    fn fallbacks(&self, _tip: &Revision, _judged: &Revision) -> Result<Vec<Revision>> {
        Ok(Vec::new())
    }

    fn find_again(&self, culprit: &Revision, _tip: &Revision) -> Result<Option<Revision>> {
        Ok(Some(culprit.clone()))
    }

    fn is_behind(&self, _tip: &Revision, _pin: &Revision) -> Result<bool> {
        Ok(false)
    }

    fn is_undone(&self, _culprit: &Revision, _tip: &Revision) -> Result<bool> {
        Ok(false)
    }
}
