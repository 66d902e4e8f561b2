//! What goes along with the reading of one matrix: the files that it names, and the warnings so far.

use super::{Fault, SourceText};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Reads a file, or says why not. Passed in, so that the code which uses it does no I/O.
pub type Loader<'a> = &'a dyn Fn(&Path) -> Result<SourceText, String>;

pub struct Reading<'a> {
    load: Loader<'a>,
    /// Every cell would open them again.
    files: HashMap<PathBuf, Result<Arc<SourceText>, String>>,
    told: HashSet<(String, usize, usize)>,
    pub warnings: Vec<String>,
    /// Of the cell that is being read: keys that only a file can show to be of no use, each with why, if it is so.
    pub doubtful_keys: Vec<(String, Option<&'static str>)>,
}

impl<'a> Reading<'a> {
    pub fn new(load: Loader<'a>) -> Self {
        Self {
            load,
            files: HashMap::new(),
            told: HashSet::new(),
            warnings: Vec::new(),
            doubtful_keys: Vec::new(),
        }
    }

    pub fn open(&mut self, path: &Path) -> Result<Arc<SourceText>, String> {
        self.files.entry(path.to_owned()).or_insert_with(|| (self.load)(path).map(Arc::new)).clone()
    }

    /// For what is no mistake, but will not do what it says. Each is told once, however many cells have it.
    pub fn warn(&mut self, fault: Fault) {
        if self.told.insert(fault.identity()) {
            self.warnings.push(fault.to_string());
        }
    }
}
