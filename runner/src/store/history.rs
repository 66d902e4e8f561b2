//! A history's folder: a header written once, a journal that only grows, and the runs, bisections and mails of its nights.

use super::{is_left_from_a_start, lines, read_header, write_header};
use crate::atomic;
use crate::provision::cache;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::record::FORMAT;
use kmatrix_core::record::watch::{Follows, HistoryEntry, HistoryHeader};
use kmatrix_core::text::printable;
use kmatrix_core::watch::Past;
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

const HEADER: &str = "history.json";
const JOURNAL: &str = "journal.jsonl";
pub const RUNS: &str = "runs";
pub const BISECTIONS: &str = "bisections";
pub const KERNELS: &str = "kernels";
const MAIL: &str = "mail";
/// Where a folder is taken apart, so that a kill never leaves half of it under its own name.
const SCRATCH: &str = ".scratch";

/// The names that `watch` gives to its runs and bisections, and to its copies of kernels.
const OWN_FOLDER: &str = r"^([0-9a-f]{12}-[0-9a-f]{12}-[0-9a-f]{6}(\.\d+)?|[0-9a-f]{24})$";

pub fn is_history(folder: &Path) -> bool {
    folder.join(HEADER).exists()
}

/// What the journal says so far. A `watch` may be adding to it.
pub fn read(folder: &Path) -> Result<Past> {
    read_header::<HistoryHeader>(folder, HEADER, "a history")?;
    let (journal, mut past) = (folder.join(JOURNAL), Past::default());
    lines::check_kept(&journal)?;
    for entry in lines::read(journal.clone())? {
        past.add(entry?);
    }
    // Nothing is compared or mailed before there is a pin.
    if past.state.is_none() && [RUNS, BISECTIONS, MAIL].iter().any(|kind| folder.join(kind).exists()) {
        return Err(lines::lost(&journal, "has lost the nights that the history has results of"));
    }
    Ok(past)
}

/// The right to add to a history. One runner has it at a time.
pub struct History {
    pub folder: PathBuf,
    pub header: HistoryHeader,
    journal: File,
}

impl History {
    /// Makes it if the folder is new or empty.
    pub fn open_or_create(folder: &Path, follows: Follows, tag: String) -> Result<Self> {
        let (name, doing) = (folder.display(), format!("cannot write to {}", folder.display()));
        if !is_history(folder) {
            let is_ours = |entry: fs::DirEntry| is_left_from_a_start(&entry, JOURNAL);
            if !fs::read_dir(folder).into_iter().flatten().flatten().all(is_ours) {
                return Err(Error::Input(format!(
                    "{name} is not empty, and is no history; give --history a new folder"
                )));
            }
            fs::create_dir_all(folder).or_host(&doing)?;
            let _claim = lines::claim(&folder.join(JOURNAL))?;
            if !is_history(folder) {
                write_header(folder, HEADER, &HistoryHeader { format: FORMAT, follows, tag })?;
            }
        }
        let history = Self::open(folder)?;
        let flags = match history.header.follows {
            own if own == follows => return Ok(history),
            Follows::Commits => "--repo and --ref",
            Follows::Builds => "--kernel",
        };
        Err(Error::Input(format!("{name} was begun with {flags}; use that, or give --history a new folder")))
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let header = read_header(folder, HEADER, "a history")?;
        lines::check_kept(&folder.join(JOURNAL))?;
        let journal = lines::claim(&folder.join(JOURNAL))?;
        let history = Self { folder: folder.to_owned(), header, journal };
        cache::remove(&folder.join(SCRATCH)).or_host(history.cannot_write())?;
        Ok(history)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.folder.display())
    }

    pub fn add(&mut self, entry: HistoryEntry) -> Result<()> {
        lines::append(&mut self.journal, &[entry]).or_host(self.cannot_write())
    }

    /// Gives the history the folder `name`, all at once, with what `fill` puts in another.
    pub fn install(&self, name: &str, fill: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
        atomic::make_folder(&self.folder.join(name), "", |staged| fill(staged).or_host("cannot copy into it"))
    }

    pub fn add_mail(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(format!("{MAIL}/{name}.txt"));
        atomic::write_with_folder(&path, printable(text)).map(|()| path)
    }

    /// Removes the runs, bisections and kernels that have been idle for so long, but for those that are `needed`. The
    /// journal and the mails stay, as does whatever `watch` did not make. It gives how many went.
    pub fn prune(&self, older_than: Duration, needed: &BTreeSet<String>) -> Result<usize> {
        let (own_name, mut removed) = (Regex::new(OWN_FOLDER).expect("the pattern is valid"), 0);
        let is_own = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && (own_name.is_match(&name.to_string_lossy()) || atomic::is_leftover(&name))
        };
        for kind in [RUNS, BISECTIONS, KERNELS] {
            for entry in fs::read_dir(self.folder.join(kind)).into_iter().flatten().flatten().filter(is_own) {
                let files = fs::read_dir(entry.path()).into_iter().flatten().flatten();
                let last_change = files.filter_map(|file| file.metadata().ok()?.modified().ok()).max();
                let is_idle = last_change.is_none_or(|time| time.elapsed().unwrap_or_default() >= older_than);
                if is_idle && !needed.contains(&format!("{kind}/{}", entry.file_name().display())) {
                    let scratch = self.folder.join(SCRATCH);
                    fs::rename(entry.path(), &scratch)
                        .and_then(|()| cache::remove(&scratch))
                        .or_host(self.cannot_write())?;
                    removed += 1;
                }
            }
        }
        Ok(removed)
    }
}
