//! Finds a kernel's source and names its content, as cheaply as it can: a cached kernel needs no more.

use super::git::{Git, complaint};
use super::tarball::Tarball;
use crate::provision::cache::{self, Cache, Entry, Shelf};
use crate::provision::download::public;
use kmatrix_core::error::{Blame, Error, Result};
use crate::event::{Event, Extent, Task};
use kmatrix_core::matrix::{Build, Code, PatchSource};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Source {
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
        history: Option<History>,
        _hold: Option<Entry>,
    },
    Tarball(Tarball),
}

/// Where commits to cherry-pick or revert come from.
struct History {
    git: Git,
    /// By the name that the matrix gives them.
    commits: HashMap<String, String>,
}

/// A source, ready to be checked out.
pub struct Opened {
    pub objects: Vec<PathBuf>,
    pub tree: String,
    pub _hold: Option<Entry>,
}

impl Source {
    pub fn find(cache: &Cache, build: &Build, refresh: bool) -> Result<Self> {
        let picks = build.patches.iter().chain(&build.fixups).filter_map(|patch| match patch {
            PatchSource::CherryPick(rev) | PatchSource::Revert(rev) => Some(rev.as_str()),
            PatchSource::File(_) | PatchSource::First(..) => None,
        });
        let picks: Vec<&str> = picks.collect();
        match &build.code {
            Code::Git { repository, rev } => local(repository, rev, &picks),
            Code::RemoteGit { url, rev } => remote(cache, url, rev, &picks),
            Code::Tree(folder) => snapshot(cache, folder, &picks),
            Code::Tarball(location) => Tarball::at(cache, location).map(Self::of_tarball),
            Code::DebianSource { version, suite } => {
                Tarball::of_debian(cache, version, suite.as_deref(), refresh).map(Self::of_tarball)
            }
        }
    }

    fn of_tarball(tarball: Tarball) -> Self {
        let (id, origin) = (tarball.sha256.clone(), tarball.origin.clone());
        Self { lineage: id.clone(), id, origin, own_config: None, kind: Kind::Tarball(tarball) }
    }

    fn of_commit(history: History, rev: &str, place: &str, hold: Option<Entry>) -> Result<Self> {
        let commit = &history.commits[rev];
        let origin = if commit.starts_with(rev) {
            format!("{place} at {commit:.12}")
        } else {
            format!("{place} at {rev} ({commit:.12})")
        };
        let id = history.git.run(["rev-parse", &format!("{commit}^{{tree}}")])?;
        let kind =
            Kind::Git { objects: vec![objects_of(&history.git)?], history: Some(history), _hold: hold };
        Ok(Self { id, origin, lineage: place.to_owned(), own_config: None, kind })
    }

    pub fn open(&self, cache: &Cache) -> Result<Opened> {
        match &self.kind {
            Kind::Git { objects, .. } => {
                Ok(Opened { objects: objects.clone(), tree: self.id.clone(), _hold: None })
            }
            Kind::Tarball(tarball) => tarball.import(cache),
        }
    }

    /// A commit's subject, and the diff that applies or reverts it. A merge is taken against its first parent.
    pub fn commit_diff(&self, rev: &str, revert: bool) -> Result<(String, Vec<u8>)> {
        let Kind::Git { history: Some(History { git, commits }), .. } = &self.kind else {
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
        let [from, to] = if revert { [commit, &parent] } else { [&parent, commit] };
        let subject =
            git.run(["log", "-1", "--no-show-signature", "--format=%h (\"%s\")", "--abbrev=12", commit])?;
        Ok((subject, git.bytes(["diff-tree", "--patch", "--binary", "--full-index", from, to], b"")?))
    }
}

fn objects_of(git: &Git) -> Result<PathBuf> {
    Ok(git.folder().join(git.run(["rev-parse", "--git-path", "objects"])?))
}

fn history_in(folder: &Path, revs: &[&str]) -> Result<History> {
    let git = Git::theirs(folder);
    let probe = git.attempt(["rev-parse", "--git-dir"], b"")?;
    if !probe.status.success() {
        return Err(Error::Input(format!(
            "{} is not a git repository that can be read: {}",
            folder.display(),
            complaint(&probe)
        )));
    }
    let commit = |rev: &&str| match git.resolve(&format!("{rev}^{{commit}}"))? {
        Some(commit) => Ok(((*rev).to_owned(), commit)),
        None => Err(Error::Input(format!(
            "{} has no commit `{rev}`; check the name, or fetch it",
            folder.display()
        ))),
    };
    Ok(History { commits: revs.iter().map(commit).collect::<Result<_>>()?, git })
}

fn local(repository: &Path, rev: &str, picks: &[&str]) -> Result<Source> {
    Source::of_commit(
        history_in(repository, &[&[rev], picks].concat())?,
        rev,
        &repository.to_string_lossy(),
        None,
    )
}

fn remote(cache: &Cache, url: &str, rev: &str, picks: &[&str]) -> Result<Source> {
    let hold = cache.claim(Shelf::Sources, &cache::key_of(&url), &public(url))?;
    let git = Git::create(&hold.path.join("git"), &[])?;
    let _ = std::fs::remove_file(git.folder().join("shallow.lock"));
    let commit = |rev: &&str| Ok(((*rev).to_owned(), fetch(cache, &git, url, rev)?));
    let commits = [&[rev], picks].concat().iter().map(commit).collect::<Result<_>>()?;
    Source::of_commit(History { git, commits }, rev, &public(url), Some(hold))
}

/// A branch may have moved, so any name but a hash is asked for each time.
fn fetch(cache: &Cache, git: &Git, url: &str, rev: &str) -> Result<String> {
    let kept = format!("refs/kmatrix/{}", cache::key_of(&rev));
    let earlier = git.resolve(&format!("{kept}^{{commit}}"))?;
    if let Some(commit) = earlier.as_ref().filter(|commit| rev.len() >= 7 && commit.starts_with(rev)) {
        return Ok(commit.clone());
    }
    let _task = Task::begin(cache.events, format!("fetching {rev} from {}", public(url)), Extent::Unknown);
    // With the user's settings, which hold credentials and proxies.
    let online = Git::theirs(git.folder());
    let fetch = |depth: &str, refspecs: &[&str]| {
        let stall_limit = ["--git-dir=.", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300"];
        online.attempt(
            [&stall_limit[..], &["fetch", "--quiet", "--no-tags", "--prune", depth, "--", url], refspecs]
                .concat(),
            b"",
        )
    };
    // The parent comes along, for a commit that is to be cherry-picked.
    let quick = fetch("--depth=2", &[&format!("+{rev}:{kept}")])?;
    if quick.status.success() {
        return git.run(["rev-parse", &format!("{kept}^{{commit}}")]);
    }
    // A short hash or `v6.12~3` can be found only in the whole history.
    let from_head =
        rev.strip_prefix("HEAD").or(rev.strip_prefix('@')).filter(|rest| rest.starts_with(['~', '^']));
    let refspecs =
        ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/kmatrix/their-head"];
    let whole = fetch("--depth=2147483647", &refspecs[..2 + usize::from(from_head.is_some())])?;
    if whole.status.success() {
        let name = from_head.map_or(rev.to_owned(), |rest| format!("refs/kmatrix/their-head{rest}"));
        let commit = git.resolve(&format!("{name}^{{commit}}"))?;
        let commit = commit.ok_or_else(|| Error::Input(format!("{} has no commit `{rev}`", public(url))))?;
        return git.run(["update-ref", &kept, &commit]).map(|_| commit);
    }
    let why = format!("cannot fetch {rev} from {}: {}", public(url), complaint(&whole));
    let commit = earlier.ok_or_else(|| Error::Host(why.clone()))?;
    (cache.events)(Event::Warning(format!("{why}; using {commit:.12}, as fetched before")));
    Ok(commit)
}

/// Records a work tree as it is now, in an index and a repository of our own.
fn snapshot(cache: &Cache, folder: &Path, picks: &[&str]) -> Result<Source> {
    // `make O=` leaves a link to the source in the build folder.
    let source = [folder.join("source"), folder.to_owned()]
        .into_iter()
        .find(|source| source.join("Kconfig").is_file());
    let source = source.ok_or_else(|| {
        Error::Input(format!("{} is neither a kernel's source nor a folder built from one with O=; for a built kernel alone, use `image:`", folder.display()))
    })?;
    let source = source.canonicalize().or_input(format_args!("cannot read {}", source.display()))?;
    let place = source.to_string_lossy().into_owned();
    let history = (source.join(".git").exists() || !picks.is_empty())
        .then(|| history_in(&source, picks))
        .transpose()?;
    let head = history.as_ref().map_or(Ok(None), |history| history.git.resolve("HEAD"))?;
    let mut objects = history.iter().map(|history| objects_of(&history.git)).collect::<Result<Vec<_>>>()?;

    let hold = cache.claim(Shelf::Sources, &cache::key_of(&("tree", &place)), &place)?;
    let repository = Git::create(&hold.path.join("git"), &objects)?;
    let git = repository.with_index("index").with_work_tree(&source);
    if let Some(head) = &head {
        // What is tracked counts even if it is ignored. `--reset` keeps what the index knows of unchanged files.
        git.run(["read-tree", "--reset", head])?;
    }
    git.attempt(["update-index", "-q", "--refresh"], b"")?;
    // Debian's source has a .gitignore that ignores everything at the top.
    let rules =
        ["--exclude-per-directory=.gitignore", "-x!/[a-zA-Z]*/", "-x!/Makefile", "-x!/Kconfig", "-x!/Kbuild"];
    let new = git.bytes([&["ls-files", "-z", "--others"][..], &rules].concat(), b"")?;
    let changed = git.bytes(["ls-files", "-z", "--modified", "--deleted"], b"")?;
    git.bytes(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &[changed, new].concat())?;
    let id = git.run(["write-tree"])?;

    objects.push(repository.folder().join("objects"));
    let origin =
        head.map_or_else(|| format!("the tree {place}"), |head| format!("the tree {place} on {head:.12}"));
    let own_config = Some(folder.join(".config")).filter(|config| config.is_file());
    Ok(Source {
        id,
        origin,
        lineage: place,
        own_config,
        kind: Kind::Git { objects, history, _hold: Some(hold) },
    })
}
