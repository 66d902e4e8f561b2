//! `kmatrix init`

use super::{Exit, output};
use kmatrix_core::error::{Error, Result};
use crate::provision::stock;
use kmatrix_core::text::quoted;
use std::path::PathBuf;

const SCHEMA_FILE: &str = "matrix.schema.json";

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. Its schema goes beside it
    #[arg(default_value = "matrix.yaml")]
    file: PathBuf,
    /// Write the stock matrices into matrices/ instead, to read or to change
    #[arg(long, conflicts_with = "file")]
    stock: bool,
}

/// Of any release.
fn is_our_schema(bytes: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(bytes)
        .is_ok_and(|schema| schema["title"] == "kmatrix matrix file")
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let starter = stock::STARTER.replacen("schema/matrix.schema.json", SCHEMA_FILE, 1);
    let (files, first) = match arguments.stock {
        true => (stock::files(), "matrices/ipv6.yaml".into()),
        false if arguments.file.ends_with(SCHEMA_FILE) => {
            return Err(Error::Input(format!("{SCHEMA_FILE} is the schema's name; give the matrix another")));
        }
        false => {
            let schema = (arguments.file.with_file_name(SCHEMA_FILE), stock::SCHEMA.as_bytes());
            (vec![(arguments.file.clone(), starter.as_bytes()), schema], arguments.file.to_string_lossy())
        }
    };
    let would_be_lost = |(path, bytes): &&(PathBuf, &[u8])| {
        let is_ours =
            |found: Vec<u8>| found == *bytes || path.ends_with(SCHEMA_FILE) && is_our_schema(&found);
        path.symlink_metadata().is_ok() && !std::fs::read(path).is_ok_and(is_ours)
    };
    if let Some((path, _)) = files.iter().find(would_be_lost) {
        return Err(Error::Input(format!(
            "{} is there already; move it away, or use another place",
            path.display()
        )));
    }
    for (path, bytes) in &files {
        stock::write(path, bytes)?;
        output::print(&format!("{}\n", path.display()))?;
    }
    output::tell(&format!("Next: kmatrix run {}", quoted(&first)));
    Ok(Exit::Success)
}
