//! A range of the user's git history, as a graph.

use super::Revision;
use crate::bisect::graph::Graph;
use kmatrix_core::error::{Blame, Error, Result};
use crate::provision::kernel::Git;
use kmatrix_core::matrix::Code;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commits {
    pub repository: PathBuf,
    /// Full hashes.
    pub good: String,
    pub bad: String,
    pub paths: Vec<String>,
    pub first_parent: bool,
}

impl Commits {
    /// `folder` is anywhere in the repository, or in one of its worktrees.
    pub fn new(folder: &Path, good: &str, bad: &str) -> Result<Self> {
        let git = Git::theirs(folder);
        let found = git.attempt(["rev-parse", "--git-common-dir"], b"")?;
        if !found.status.success() {
            return Err(Error::Input(format!(
                "{} is not a git repository that can be read",
                folder.display()
            )));
        }
        // All worktrees come to one path, and so share one build folder.
        let shared = folder.join(String::from_utf8_lossy(&found.stdout).trim_end_matches('\n'));
        let shared = shared.canonicalize().or_input(format_args!("cannot read {}", shared.display()))?;
        let repository = shared.parent().filter(|_| shared.ends_with(".git")).unwrap_or(&shared).to_owned();
        let commit = |rev: &str| {
            let commit = if rev.starts_with('-') { None } else { git.resolve(&format!("{rev}^{{commit}}"))? };
            commit.ok_or_else(|| {
                Error::Input(format!(
                    "{} has no commit `{rev}`; check the name, or fetch it",
                    folder.display()
                ))
            })
        };
        Ok(Self {
            repository,
            good: commit(good)?,
            bad: commit(bad)?,
            paths: Vec::new(),
            first_parent: false,
        })
    }

    pub fn code(&self, commit: &str) -> Code {
        Code::Git { repository: self.repository.clone(), rev: commit.to_owned() }
    }

    /// `format` is git's.
    pub fn show(&self, commit: &str, format: &str) -> Result<String> {
        let text = Git::theirs(&self.repository).run([
            "rev-list",
            "-1",
            &format!("--format={format}"),
            commit,
            "--",
        ])?;
        Ok(text.split_once('\n').map_or("", |(_, shown)| shown).to_owned())
    }

    fn list(&self, options: &[&str], paths: &[String]) -> Result<String> {
        let exclusion = format!("^{}", self.good);
        let range = self.first_parent.then_some("--first-parent").into_iter().chain([
            self.bad.as_str(),
            &exclusion,
            "--",
        ]);
        let arguments =
            ["rev-list"].iter().chain(options).copied().chain(range).chain(paths.iter().map(String::as_str));
        Git::theirs(&self.repository).run(arguments)
    }

    fn merge_bases(&self) -> Result<Vec<String>> {
        let found =
            Git::theirs(&self.repository).attempt(["merge-base", "--all", &self.good, &self.bad], b"")?;
        let bases: Vec<String> = String::from_utf8_lossy(&found.stdout).lines().map(str::to_owned).collect();
        let complaint = match &bases[..] {
            _ if self.good == self.bad => "the good and the bad end are the same commit",
            [] => {
                "the good and the bad end have no history in common; in a shallow clone, run `git fetch --unshallow`"
            }
            [base] if *base == self.bad => {
                "the bad end is an ancestor of the good one. The older end is always --good; to look for what made it better, swap them and add `--find improvement`"
            }
            _ => return Ok(bases.into_iter().filter(|base| *base != self.good).collect()),
        };
        Err(Error::Input(complaint.into()))
    }

    pub(super) fn history(&self) -> Result<(Graph, Vec<Revision>)> {
        let bases = self.merge_bases()?;
        let listing = self.list(&["--topo-order", "--reverse", "--format=%H%x00%P%x00%s"], &[])?;
        let parse = |line| {
            let [id, parents, subject] = str::splitn(line, 3, '\0').collect::<Vec<_>>()[..] else {
                return None;
            };
            let parents = parents.split_whitespace().take(if self.first_parent { 1 } else { usize::MAX });
            Some((id, parents.collect::<Vec<&str>>(), subject))
        };
        let range: Vec<(&str, Vec<&str>, &str)> = listing.split('\n').filter_map(parse).collect();

        let mut seen: HashSet<&str> = range.iter().map(|(id, ..)| *id).collect();
        let parents = range.iter().flat_map(|(_, parents, _)| parents.iter().copied());
        let mut outside: Vec<&str> =
            [&self.good].into_iter().chain(&bases).map(String::as_str).chain(parents).collect();
        outside.retain(|id| seen.insert(id));
        let nodes: HashMap<&str, usize> =
            outside.iter().chain(range.iter().map(|(id, ..)| id)).copied().zip(0..).collect();

        let touching =
            if self.paths.is_empty() { String::new() } else { self.list(&["--full-history"], &self.paths)? };
        let touching: HashSet<&str> = touching.lines().collect();
        if touching.is_empty() && !self.paths.is_empty() {
            let paths = self.paths.join(", ");
            return Err(Error::Input(format!(
                "no commit in the range touches {paths}; give paths from the repository's top"
            )));
        }
        let mut graph = Graph {
            parents: vec![Vec::new(); outside.len()],
            is_candidate: vec![false; outside.len()],
            first_in_range: outside.len(),
            good: 0,
            bad: nodes[self.bad.as_str()],
            merge_bases: bases.iter().map(|base| nodes[base.as_str()]).collect(),
        };
        let listed = ["rev-list", "--no-walk=unsorted", "--format=%H%x00%x00%s", "--stdin"];
        let listed = Git::theirs(&self.repository).bytes(listed, (outside.join("\n") + "\n").as_bytes())?;
        let listed = String::from_utf8_lossy(&listed);
        let subjects: HashMap<&str, &str> =
            listed.split('\n').filter_map(parse).map(|(id, _, subject)| (id, subject)).collect();
        let revision = |id: &str, subject: &str| Revision { id: id.to_owned(), subject: subject.to_owned() };
        let mut revisions: Vec<Revision> =
            outside.iter().map(|id| revision(id, subjects.get(id).unwrap_or(&""))).collect();
        for (id, parents, subject) in &range {
            graph.parents.push(parents.iter().map(|parent| nodes[parent]).collect());
            graph.is_candidate.push(self.paths.is_empty() || touching.contains(id));
            revisions.push(revision(id, subject));
        }
        Ok((graph, revisions))
    }
}
