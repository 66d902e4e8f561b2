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
    // The generator writes each page in place, so they are made elsewhere first.
    let doing = "cannot make the manual pages";
    let made = tempfile::tempdir().or_host(doing)?;
    clap_mangen::generate_to(Cli::command(), &made).or_host(doing)?;
    for page in std::fs::read_dir(&made).or_host(doing)?.flatten() {
        let text = std::fs::read(page.path()).or_host(doing)?;
        crate::atomic::write_with_folder(&folder.join(page.file_name()), text)?;
    }
    Ok(Exit::Success)
}

pub(super) fn schema() -> Result<Exit> {
    output::print(stock::SCHEMA).map(|()| Exit::Success)
}
