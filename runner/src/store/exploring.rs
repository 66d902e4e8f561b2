//! What a run folder keeps of its exploring, and what a history keeps of all its nights'.

use super::history::History;
use super::{HEADER, Run, Writer, lines, write_header};
use crate::atomic;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::{Plan, Settings};
use kmatrix_core::record::exploring::{Exploring, ExploringEntry, KeptPrograms};

const ENTRIES: &str = "exploring.jsonl";
const KEPT: &str = "programs.json";

impl Run {
    pub fn exploring_entries(&self) -> Result<Vec<ExploringEntry>> {
        let path = self.folder.join(ENTRIES);
        if path.exists() { lines::read(path)?.collect() } else { Ok(Vec::new()) }
    }
}

impl Writer {
    pub fn add_exploring(&mut self, entry: &ExploringEntry) -> Result<()> {
        let path = self.run.folder.join(ENTRIES);
        lines::append(&mut lines::claim(&path)?, std::slice::from_ref(entry)).or_host(path.display())
    }

    /// The plan has the suspects, and there is no trial yet.
    pub fn end_exploring(&mut self, plan: Plan<Option<Settings>>, exploring: Exploring) -> Result<()> {
        (self.run.header.plan, self.run.header.exploring) = (plan, Some(exploring));
        write_header(&self.run.folder, HEADER, &self.run.header)
    }
}

impl History {
    pub fn kept_programs(&self) -> Result<KeptPrograms> {
        let path = self.folder.join(KEPT);
        if !path.exists() {
            return Ok(KeptPrograms::default());
        }
        serde_json::from_slice(&std::fs::read(&path).or_input(path.display())?)
            .or_input(format_args!("{} is damaged; delete it to do without it", path.display()))
    }

    pub fn keep_programs(&self, kept: &KeptPrograms) -> Result<()> {
        let path = self.folder.join(KEPT);
        atomic::write(&path, serde_json::to_vec_pretty(kept).or_host(path.display())?)
    }
}
