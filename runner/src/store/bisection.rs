//! A bisection's folder: the question, written once, a journal of its builds and boots, and the results.

use super::{is_left_from_a_start, lines, read_whole_header, write_header};
use crate::{atomic, logging};
use kmatrix_core::bisect::Ending;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::record::bisection::{SearchEntry, SearchHeader};
use kmatrix_core::text::{printable, slug};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const HEADER: &str = "bisect.json";
const JOURNAL: &str = "journal.jsonl";
const PAGE: &str = "report.html";
const CONFIGS: &str = "kernels";
/// Holds the search among prebuilt releases, as a bisection of its own.
pub const RELEASES: &str = "releases";

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}", folder.display())
}

/// The header of the bisection that the folder holds, if it holds one. Its settings have their secrets.
pub fn header_in(folder: &Path) -> Result<Option<SearchHeader>> {
    if !folder.join(HEADER).exists() {
        return Ok(None);
    }
    let header: SearchHeader = read_whole_header(folder, HEADER, "a bisection")?;
    if header.question.plan.cells.is_empty() {
        return Err(Error::Input(format!("{} is damaged: it has no cell", folder.join(HEADER).display())));
    }
    lines::check_kept(&folder.join(JOURNAL))?;
    Ok(Some(header))
}

/// None where no bisection has begun.
pub fn entries_in(folder: &Path) -> Result<Vec<SearchEntry>> {
    if !folder.join(HEADER).exists() {
        return Ok(Vec::new());
    }
    let mut entries: Vec<SearchEntry> = lines::read(folder.join(JOURNAL))?.collect::<Result<_>>()?;
    entries.iter_mut().for_each(SearchEntry::upgrade);
    Ok(entries)
}

pub fn has_measured(folder: &Path) -> Result<bool> {
    let entries = [entries_in(folder)?, entries_in(&folder.join(RELEASES))?];
    Ok(entries.iter().flatten().any(|entry| matches!(entry, SearchEntry::Round { .. })))
}

fn config_path(folder: &Path, key: &str) -> PathBuf {
    folder.join(CONFIGS).join(format!("{}.config", slug(key)))
}

/// The config of the kernel with this key.
pub fn config_in(folder: &Path, key: &str) -> Option<String> {
    fs::read_to_string(config_path(folder, key)).ok()
}

/// Frees the folder of a bisection that has measured nothing, and says whether it was one.
pub fn abandon(folder: &Path) -> Result<bool> {
    let journal = lines::claim(&folder.join(JOURNAL))?;
    if has_measured(folder)? {
        return Ok(false);
    }
    // Its question would be taken up again.
    if folder.join(RELEASES).join(HEADER).exists() {
        fs::remove_dir_all(folder.join(RELEASES)).or_host(cannot_write(folder))?;
    }
    journal.set_len(0).and_then(|()| fs::remove_file(folder.join(HEADER))).or_host(cannot_write(folder))?;
    Ok(true)
}

/// Fails early if a new bisection could not go in `folder`.
pub fn check_free(folder: &Path) -> Result<()> {
    let is_ours = |entry: fs::DirEntry| {
        is_left_from_a_start(&entry, JOURNAL) || entry.file_name() == logging::FILE_NAME
    };
    match fs::read_dir(folder).into_iter().flatten().flatten().all(is_ours) {
        true => Ok(()),
        false => Err(Error::Input(format!("{} is not empty; give --out a new folder", folder.display()))),
    }
}

/// The right to add to a bisection's journal. One runner has it at a time.
pub struct Journal {
    folder: PathBuf,
    file: File,
}

impl Journal {
    /// `header` is written if the folder has none.
    pub fn open(folder: &Path, header: &SearchHeader) -> Result<Self> {
        fs::create_dir_all(folder).or_host(cannot_write(folder))?;
        let (header_file, journal) = (folder.join(HEADER), folder.join(JOURNAL));
        if header_file.exists() {
            lines::check_kept(&journal)?;
        }
        let file = lines::claim(&journal)?;
        if !header_file.exists() {
            if file.metadata().or_host(cannot_write(folder))?.len() > 0 {
                return Err(lines::lost(&header_file, "is missing"));
            }
            write_header(folder, HEADER, header)?;
        }
        Ok(Self { folder: folder.to_owned(), file })
    }

    pub fn add(&mut self, entry: &SearchEntry) -> Result<()> {
        lines::append(&mut self.file, std::slice::from_ref(entry)).or_host(cannot_write(&self.folder))
    }

    pub fn add_config(&self, key: &str, config: &str) -> Result<()> {
        atomic::write_with_folder(&config_path(&self.folder, key), config)
    }
}

/// A conclusion in each of its forms. They are derived from the journal, so each command writes them anew.
pub struct Results {
    pub text: String,
    pub json: String,
    pub html: String,
}

impl Results {
    /// With how the search ended, and whether it was complete.
    pub fn saved_in(folder: &Path) -> Option<(Self, Ending, bool)> {
        let [text, json, html] =
            ["result.txt", "result.json", PAGE].map(|name| fs::read_to_string(folder.join(name)).ok());
        let result: serde_json::Value = serde_json::from_str(json.as_ref()?).ok()?;
        let ending = serde_json::from_value(result["outcome"].clone()).ok()?;
        let is_complete =
            ending == Ending::NoRegression || (ending == Ending::Found && result["remark"].is_null());
        Some((Self { text: text?, json: json?, html: html? }, ending, is_complete))
    }

    /// Gives the path of the HTML page.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        for (name, content) in [("result.txt", &self.text), ("result.json", &self.json), (PAGE, &self.html)] {
            atomic::write(&folder.join(name), printable(content))?;
        }
        Ok(folder.join(PAGE))
    }
}
