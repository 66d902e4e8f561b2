//! What a run folder keeps of its findings: the ids that the user has accepted, and a matrix for each.

use super::Run;
use crate::atomic;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text;
use kmatrix_core::units::MIB;
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

const ACCEPTED: &str = "accepted.txt";

fn is_id(word: &str) -> bool {
    static ID: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^[a-z0-9-]+-[0-9a-f]{6}$").expect("it is valid"));
    ID.is_match(word)
}

/// One id a line. What follows it on its line is a remark, and so is a line that starts with `#`.
fn ids_in(file: &Path) -> Result<BTreeSet<String>> {
    let name = file.display();
    let text = text::read(file, MIB).map_err(|why| Error::Input(format!("cannot read {name}: {why}")))?;
    let mut ids = BTreeSet::new();
    for (line, number) in text.lines().zip(1..) {
        let id =
            line.trim().split(|c: char| c.is_whitespace() || "#,".contains(c)).next().unwrap_or_default();
        match id.to_lowercase() {
            id if is_id(&id) => _ = ids.insert(id),
            id if id.is_empty() => {}
            _ => {
                return Err(Error::Input(format!(
                    "{name}:{number}: `{id}` is not the id of a finding; {HOW}"
                )));
            }
        }
    }
    Ok(ids)
}

const HOW: &str = "copy the id from the report, such as more-calls-folder-readdir-3fa9c1";

/// Each value of `--accept` is a file of ids, or ids with commas between them.
pub fn ids_given(values: &[String]) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for value in values {
        let listed = Vec::from_iter(value.split(',').map(str::trim).filter(|id| !id.is_empty()));
        match listed.iter().find(|id| !is_id(id)) {
            _ if Path::new(value).exists() => ids.extend(ids_in(Path::new(value))?),
            Some(word) => {
                return Err(Error::Input(format!(
                    "--accept: `{word}` is no file, and not the id of a finding; {HOW}"
                )));
            }
            None => ids.extend(listed.into_iter().map(str::to_owned)),
        }
    }
    Ok(ids)
}

/// Within the run folder.
pub fn reproducer_of(id: &str) -> String {
    format!("findings/{id}/matrix.yaml")
}

impl Run {
    pub fn matrix_file(&self) -> std::path::PathBuf {
        self.folder.join(super::MATRIX)
    }

    pub fn accepted(&self) -> Result<BTreeSet<String>> {
        let file = self.folder.join(ACCEPTED);
        if file.exists() { ids_in(&file) } else { Ok(BTreeSet::new()) }
    }

    /// Every later report of the run takes these as accepted too.
    pub fn accept(&self, ids: &BTreeSet<String>) -> Result<()> {
        let all = &self.accepted()? | ids;
        let text = String::from_iter(all.iter().map(|id| format!("{id}\n")));
        if ids.is_empty() { Ok(()) } else { self.save_derived(ACCEPTED, &text).map(drop) }
    }

    pub fn save_program(&self, id: &str, source: &str) -> Result<()> {
        atomic::write_with_folder(&self.folder.join(reproducer_of(id)).with_file_name("program.c"), source)
    }

    pub fn save_reproducer(&self, id: &str, matrix: &str) -> Result<()> {
        atomic::write_with_folder(&self.folder.join(reproducer_of(id)), matrix)
    }
}
