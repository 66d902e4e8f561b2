//! `kmatrix completions`, `man` and `schema`: the interface, described for shells and editors.

use super::{Cli, Exit, output};
use crate::provision::stock;
use clap::CommandFactory;
use kmatrix_core::error::{Blame, Result};
use std::path::Path;

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    // Into memory first, since the generator panics on a write that fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kmatrix", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
}

pub(super) fn man(folder: &Path) -> Result<Exit> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.or_host(format_args!("cannot write to {}", folder.display())).map(|()| Exit::Success)
}

pub(super) fn schema() -> Result<Exit> {
    output::print(stock::SCHEMA).map(|()| Exit::Success)
}
