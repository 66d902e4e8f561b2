//! A new kernel against an old one, on any matrix: the settings that make that run, and the bisection of
//! what it finds. `docs/checking.md` has the method.

mod search;
#[cfg(test)]
mod tests;

use crate::record::check::{Check, CheckedKernel};
use crate::role::Role;
use serde_json::json;

fn axis(role: Role) -> String {
    format!("{role}.kernel")
}

impl CheckedKernel {
    /// `name` is made fit to be a key under `kernels` in `--set`, where a dot before a word would end it.
    pub fn defined(name: &str, definition: String) -> Self {
        let after = name.chars().skip(1).chain([' ']);
        let fit = |(own, next): (char, char)| match own {
            '.' if next.is_ascii_digit() => own,
            '.' | '=' | ' ' => '-',
            _ => own,
        };
        Self { name: name.chars().zip(after).map(fit).collect(), definition: Some(definition) }
    }

    fn defining(&self) -> Option<String> {
        Some(format!("kernels.{}={}", self.name, self.definition.as_ref()?))
    }

    /// The `--set` that gives it to a role.
    pub fn given_to(&self, role: Role) -> String {
        format!("{}={}", axis(role), json!(self.name))
    }
}

impl Check {
    /// They give each role both kernels as a compared axis. With both roles the new kernel meets the old one from
    /// either side, and itself, so a fault shows whether it lies between versions or takes both.
    pub fn sets_of_run(&self) -> Vec<String> {
        let mut sets = self.sets.clone();
        sets.extend(self.kernels.iter().filter_map(CheckedKernel::defining));
        let names = json!(self.kernels.each_ref().map(|kernel| &kernel.name));
        let axes = Vec::from_iter(self.roles.iter().copied().map(axis));
        sets.extend(axes.iter().flat_map(|axis| [format!("{axis}=null"), format!("matrix.{axis}={names}")]));
        sets.push(format!("compare={}", json!(axes)));
        sets
    }
}
