//! A file that a matrix names by its path, or by a URL and a hash.

use crate::text::{one_line, secrets};
use crate::yaml::{FilePath, Result, Scalar};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Location {
    Path { path: PathBuf, sha256: Option<String> },
    Url { url: String, sha256: String },
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path { path, .. } => f.write_str(&one_line(&path.to_string_lossy())),
            Self::Url { url, .. } => f.write_str(&one_line(&secrets::hide(url))),
        }
    }
}

pub struct Sha256(String);

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let digits = text.trim().to_lowercase();
        if digits.len() != 64 || !digits.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err("give the 64 hex digits that sha256sum prints".into());
        }
        Ok(Self(digits))
    }
}

impl Scalar for Sha256 {}

pub fn location(file: &FilePath, hash: Option<Sha256>) -> Result<Location> {
    let sha256 = hash.map(|Sha256(digits)| digits);
    if !file.text.starts_with("http://") && !file.text.starts_with("https://") {
        return Ok(Location::Path { path: file.absolute()?, sha256 });
    }
    let Some(sha256) = sha256 else {
        let fix = "add `sha256:` beside it; for a patch, write { url: …, sha256: … }";
        return Err(file.node.fault("a URL needs a hash", fix));
    };
    Ok(Location::Url { url: file.text.clone(), sha256 })
}
