//! `kmatrix init`

use super::{Exit, output};
use crate::context::Context;
use crate::provision::stock;
use kmatrix_core::error::Result;
use kmatrix_core::text::quoted;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. Its schema goes beside it
    #[arg(default_value = "matrix.yaml")]
    file: PathBuf,
    /// Write the stock matrices into matrices/ instead, to read or to change
    #[arg(long, conflicts_with = "file")]
    stock: bool,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    for path in stock::init(&arguments.file, arguments.stock)? {
        output::print(&format!("{}\n", path.display()))?;
    }
    let first = if arguments.stock { "matrices/ipv6.yaml".into() } else { arguments.file.to_string_lossy() };
    output::tell(&format!("Next: kmatrix run {}", quoted(&first)));
    Ok(Exit::Success)
}
