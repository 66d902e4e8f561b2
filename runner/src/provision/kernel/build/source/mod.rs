//! Finds a kernel's source and names its content, as cheaply as it can: a cached kernel needs no more.

mod fast_import;
mod partial_clone;
mod remote;
mod tarball;
mod work_tree;

use super::git::{Git, complaint};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::cache::Entry;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Build, Code, PatchSource};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tarball::Tarball;

pub struct BuildSource {
    /// Changes when, and only when, the content may have.
    pub id: String,
    pub origin: String,
    /// Sources that are versions of one another share this, and with it a build folder.
    pub lineage: String,
    /// The `.config` of a developer's build folder.
    pub own_config: Option<PathBuf>,
    kind: Kind,
}

enum Kind {
    /// `id` is a tree among `objects`.
    Git {
        objects: Vec<PathBuf>,
        history: Option<CommitSource>,
        /// Keeps `objects` in the cache.
        _entry: Option<Entry>,
    },
    Tarball(Tarball),
}

/// Where commits to cherry-pick or revert come from.
struct CommitSource {
    git: Git,
    /// By the name that the matrix gives them.
    commits: HashMap<String, String>,
}

/// A source, ready to be checked out.
pub struct FetchedTree {
    pub objects: Vec<PathBuf>,
    pub tree: String,
    /// Keeps `objects` in the cache.
    _entry: Option<Entry>,
}

impl BuildSource {
    pub fn find(provisioner: &Provisioner, build: &Build, refresh: bool) -> Result<Self> {
        // The commits that patches are taken from must be fetched too.
        let picks = build.patches.iter().chain(&build.fixups).filter_map(|patch| match patch {
            PatchSource::CherryPick(rev) | PatchSource::Revert(rev) => Some(rev.as_str()),
            PatchSource::File(_) | PatchSource::First(..) => None,
        });
        let picks: Vec<&str> = picks.collect();
        match &build.code {
            Code::Git { repository, rev } => local(&provisioner.context, repository, rev, &picks),
            Code::RemoteGit { url, rev } => remote::fetch(provisioner, url, rev, &picks, refresh),
            Code::Tree(folder) => work_tree::snapshot(provisioner, folder, &picks),
            Code::Tarball(location) => Tarball::at(provisioner, location).map(Self::of_tarball),
            Code::DebianSource { version, suite } => {
                Tarball::of_debian(provisioner, version, suite.as_deref(), refresh).map(Self::of_tarball)
            }
        }
    }

    fn of_tarball(tarball: Tarball) -> Self {
        let (id, origin) = (tarball.sha256.clone(), tarball.origin.clone());
        Self { lineage: id.clone(), id, origin, own_config: None, kind: Kind::Tarball(tarball) }
    }

    fn of_commit(history: CommitSource, rev: &str, place: &str, entry: Option<Entry>) -> Result<Self> {
        let commit = &history.commits[rev];
        let origin = if commit.starts_with(rev) {
            format!("{place} at {commit:.12}")
        } else {
            format!("{place} at {rev} ({commit:.12})")
        };
        let id = history.git.run(["rev-parse", &format!("{commit}^{{tree}}")])?;
        let kind =
            Kind::Git { objects: vec![objects_of(&history.git)?], history: Some(history), _entry: entry };
        Ok(Self { id, origin, lineage: place.to_owned(), own_config: None, kind })
    }

    pub fn open(&self, provisioner: &Provisioner) -> Result<FetchedTree> {
        match &self.kind {
            Kind::Git { objects, history, .. } => {
                // A work tree has its files, and its `id` is no object of the user's repository.
                if let (Some(history), [_]) = (history, &objects[..]) {
                    partial_clone::fetch_files(&provisioner.context, &history.git, &self.id)?;
                }
                Ok(FetchedTree { objects: objects.clone(), tree: self.id.clone(), _entry: None })
            }
            Kind::Tarball(tarball) => tarball.import(provisioner),
        }
    }

    /// A commit's subject, and the diff that applies or reverts it. A merge is taken against its first parent.
    pub fn commit_diff(&self, rev: &str, revert: bool) -> Result<(String, Vec<u8>)> {
        let Kind::Git { history: Some(CommitSource { git, commits }), .. } = &self.kind else {
            return Err(Error::Input(format!(
                "{} is not a git repository, so it has no commit {rev}",
                self.origin
            )));
        };
        let commit = &commits[rev];
        // From the commit's own text, since a later shallow fetch may have cut the history above it.
        let text = git.run(["cat-file", "commit", commit])?;
        let parent = text
            .lines()
            .take_while(|line| !line.is_empty())
            .find_map(|line| line.strip_prefix("parent "))
            .map(str::to_owned);
        let parent = parent.ok_or_else(|| Error::Input(format!("the commit {rev} has no parent")))?;
        if git.resolve(&format!("{parent}^{{commit}}"))?.is_none() {
            let fix = git.unshallowing().unwrap_or_else(|| "fetch it".into());
            return Err(Error::Input(format!("the parent of the commit {rev} is missing; {fix}")));
        }
        let [from, to] = if revert { [commit, &parent] } else { [&parent, commit] };
        let subject =
            git.run(["log", "-1", "--no-show-signature", "--format=%h (\"%s\")", "--abbrev=12", commit])?;
        Ok((subject, git.bytes(["diff-tree", "--patch", "--binary", "--full-index", from, to], b"")?))
    }
}

fn objects_of(git: &Git) -> Result<PathBuf> {
    Ok(git.folder().join(git.run(["rev-parse", "--git-path", "objects"])?))
}

/// The user's repository, with `revs` looked up in it.
fn history_in(context: &Context, folder: &Path, revs: &[&str]) -> Result<CommitSource> {
    let git = Git::theirs(context, folder);
    let probe = git.attempt(["rev-parse", "--git-dir"], b"")?;
    if !probe.status.success() {
        return Err(Error::Input(format!(
            "{} is not a git repository that can be read: {}",
            folder.display(),
            complaint(&probe)
        )));
    }
    let commit = |rev: &&str| Ok(((*rev).to_owned(), git.commit(rev)?));
    Ok(CommitSource { commits: revs.iter().map(commit).collect::<Result<_>>()?, git })
}

fn local(context: &Context, repository: &Path, rev: &str, picks: &[&str]) -> Result<BuildSource> {
    BuildSource::of_commit(
        history_in(context, repository, &[&[rev], picks].concat())?,
        rev,
        &repository.to_string_lossy(),
        None,
    )
}
