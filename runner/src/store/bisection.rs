//! A bisection's folder: the question, written once, and a journal of its builds and boots.

use super::{Host, Invocation, Trial, lines, read_header, write_header};
use crate::bisect::{Question, Scope};
use kmatrix_core::error::{Blame, Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const HEADER: &str = "bisect.json";
const JOURNAL: &str = "journal.jsonl";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub question: Question,
    pub host: Host,
    /// As in a run's header.
    pub inputs: BTreeMap<String, String>,
    pub tag: String,
    pub invocation: Invocation,
}

/// A kernel is named by its side and its revision.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Built {
        kernel: String,
        key: String,
        seconds: f64,
    },
    Unbuildable {
        kernel: String,
        why: String,
        seconds: f64,
    },
    Round {
        cells: Vec<String>,
        scope: Scope,
        trials: Vec<Trial>,
    },
    /// The failed rounds just before this ended the command. The next one takes them again.
    Broke,
    /// `git bisect` had its answer for this commit.
    Answered {
        commit: String,
    },
}

pub struct Journal {
    pub folder: PathBuf,
    file: File,
}

impl Journal {
    /// The header of the bisection that the folder holds, if it holds one.
    pub fn header_in(folder: &Path) -> Result<Option<Header>> {
        folder.join(HEADER).exists().then(|| read_header(folder, HEADER, "a bisection")).transpose()
    }

    /// Frees the folder of a bisection that has measured nothing, and says whether it was one.
    pub fn abandon(folder: &Path) -> Result<bool> {
        let _claim = lines::claim(&folder.join(JOURNAL))?;
        if Self::records_in(folder)?.iter().any(|record| matches!(record, Record::Round { .. })) {
            return Ok(false);
        }
        fs::remove_file(folder.join(HEADER))
            .map(|()| true)
            .or_host(format_args!("cannot write to {}", folder.display()))
    }

    /// Fails early if a new bisection could not go in `folder`.
    pub fn check_free(folder: &Path) -> Result<()> {
        let is_ours = |name: std::ffi::OsString| name == JOURNAL || name == *format!(".{HEADER}");
        match fs::read_dir(folder).into_iter().flatten().flatten().all(|entry| is_ours(entry.file_name())) {
            true => Ok(()),
            false => Err(Error::Input(format!("{} is not empty; give --out a new folder", folder.display()))),
        }
    }

    /// With what it holds so far. `header` is written if the folder has none.
    pub fn open(folder: &Path, header: &Header) -> Result<(Self, Vec<Record>)> {
        let doing = format!("cannot write to {}", folder.display());
        fs::create_dir_all(folder).or_host(&doing)?;
        let file = lines::claim(&folder.join(JOURNAL))?;
        if !folder.join(HEADER).exists() {
            file.set_len(0).and_then(|()| write_header(folder, HEADER, header)).or_host(&doing)?;
        }
        Ok((Self { folder: folder.to_owned(), file }, Self::records_in(folder)?))
    }

    pub fn records_in(folder: &Path) -> Result<Vec<Record>> {
        if folder.join(HEADER).exists() {
            lines::read(folder.join(JOURNAL))?.collect()
        } else {
            Ok(Vec::new())
        }
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        lines::append(&mut self.file, std::slice::from_ref(record))
            .or_host(format_args!("cannot write to {}", self.folder.display()))
    }
}
