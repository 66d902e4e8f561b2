//! Follows what the export holds through a trial, so that a step can use the files that the last one left.

use super::{Step, Work};
use kmatrix_protocol::Content;
use std::collections::BTreeSet;

#[derive(Debug)]
pub struct ExportState {
    seed: u64,
    passes: u64,
    files: Option<FileSet>,
    /// How many phases of a fio job have left their files.
    pub(super) phases_done: usize,
    /// What has been made that no step takes away.
    lasting: BTreeSet<&'static str>,
}

/// The files of one workload.
#[derive(Debug, Clone)]
pub(super) struct FileSet {
    /// Their size or their number, whichever changes between steps.
    pub extent: u64,
    pub content: Content,
    /// How often they have been renamed.
    pub generation: u32,
}

impl ExportState {
    pub fn new(seed: u64) -> Self {
        Self { seed, passes: 0, files: None, phases_done: 0, lasting: BTreeSet::new() }
    }

    /// The export has been emptied, as it must be between workloads.
    pub fn forget(&mut self) {
        (self.files, self.phases_done, self.lasting) = Default::default();
    }

    /// Call it once for each step, in the order in which they run.
    pub fn work(&mut self, step: &Step) -> Box<dyn Work> {
        step.workload.kind.work(step, self)
    }

    /// Content that has no page in common with any before it, so that a lost write shows.
    pub(super) fn new_content(&mut self) -> Content {
        self.passes += 1;
        Content::whole(self.seed, self.passes)
    }

    /// The files that are there, if they have this extent. Unless they are left again, they count as gone.
    pub(super) fn take(&mut self, extent: u64) -> Option<FileSet> {
        self.files.take().filter(|files| files.extent == extent)
    }

    /// Whether something of this name has yet to be made. From now on it counts as made.
    pub(super) fn must_make(&mut self, name: &'static str) -> bool {
        self.lasting.insert(name)
    }

    pub(super) fn leave(&mut self, files: FileSet) {
        self.files = Some(files);
    }
}
