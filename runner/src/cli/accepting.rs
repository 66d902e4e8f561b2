//! `--accept`, which every command that gives a run's outcome takes.

use crate::store::findings;
use kmatrix_core::error::Result;
use std::collections::BTreeSet;

#[derive(Clone, Default, clap::Args)]
pub struct AcceptFlags {
    /// Take these findings as intended, so that they are shown and do not fail: ids with commas between, or a file of them
    #[arg(long, value_name = "ID,…|FILE")]
    accept: Vec<String>,
}

impl AcceptFlags {
    pub const NONE: Self = Self { accept: Vec::new() };

    pub fn ids(&self) -> Result<BTreeSet<String>> {
        findings::ids_given(&self.accept)
    }
}
