//! The revisions that are searched, and what people call them.

use super::graph::Graph;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RevisionKind {
    Commit,
    Patch,
    #[serde(rename = "option")]
    #[strum(serialize = "option")]
    ConfigOption,
    Kernel,
}

#[derive(Debug, Clone)]
pub struct Candidate {
    /// A commit's hash, a patch's number, an option with its value, or a kernel's name.
    pub id: String,
    pub subject: String,
    /// Only a commit has one.
    pub author: Option<String>,
}

impl Candidate {
    pub fn new(id: String, subject: String) -> Self {
        Self { id, subject, author: None }
    }
}

pub struct Candidates {
    pub kind: RevisionKind,
    pub graph: Graph,
    /// By their numbers in the graph.
    pub revisions: Vec<Candidate>,
}

impl Candidates {
    /// The good end comes first, and the bad end last.
    pub fn line(kind: RevisionKind, revisions: Vec<Candidate>) -> Self {
        Self { kind, graph: Graph::line(revisions.len()), revisions }
    }

    /// As a person would name it.
    pub fn name(&self, revision: usize) -> String {
        let id = &self.revisions[revision].id;
        match self.kind {
            RevisionKind::Commit => format!("{id:.12}"),
            RevisionKind::Patch => format!("patch {id}"),
            RevisionKind::ConfigOption | RevisionKind::Kernel => id.clone(),
        }
    }
}
