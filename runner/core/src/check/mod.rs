//! A new kernel against an old one, on any matrix: the kernels that make that run, and the bisection of
//! what it finds. `docs/checking.md` has the method.

mod search;
#[cfg(test)]
mod tests;

use crate::matrix::ComparedKernels;
use crate::record::check::{Check, CheckedKernel};
use crate::role::Role;
use serde_json::json;

impl CheckedKernel {
    /// The `--set` that gives it to a role.
    pub fn given_to(&self, role: Role) -> String {
        format!("{role}.kernel={}", json!(self.name))
    }
}

impl Check {
    pub fn compared(&self) -> ComparedKernels<'_> {
        let kernels = self.kernels.iter().map(|kernel| (&*kernel.name, kernel.definition.as_deref()));
        ComparedKernels { kernels: kernels.collect(), roles: &self.roles }
    }
}
