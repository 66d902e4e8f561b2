//! Source from a remote git repository, of which as little is fetched as will do.

use super::{BuildSource, CommitSource};
use crate::context::{Context, Extent};
use crate::provision::Provisioner;
use crate::provision::cache::{self, EntryKind};
use crate::provision::download::check_whole;
use crate::provision::kernel::build::git::{Git, HashFormat};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::secrets::hide;

/// The source at `rev`, with the commits in `picks` at hand. With `refresh`, an earlier fetch will not do.
pub fn fetch(
    provisioner: &Provisioner,
    url: &str,
    rev: &str,
    picks: &[&str],
    refresh: bool,
) -> Result<BuildSource> {
    // A password could be guessed from its hash. Parameters stay, since they may choose the repository.
    let key = if url.contains('?') { url.to_owned() } else { hide(url) };
    let entry = provisioner.claim(EntryKind::Sources, &cache::key_of(&key), &hide(url))?;
    let git = Git::create(&provisioner.context, &entry.path.join("git"), &[], HashFormat::Sha1)?;
    // The folder is claimed, so a lock in it is a dead runner's.
    let _ = std::fs::remove_file(git.folder().join("shallow.lock"));
    let commit =
        |rev: &&str| Ok(((*rev).to_owned(), fetch_commit(&provisioner.context, &git, url, rev, refresh)?));
    let commits = [&[rev], picks].concat().iter().map(commit).collect::<Result<_>>()?;
    BuildSource::of_commit(CommitSource { git, commits }, rev, &hide(url), Some(entry))
}

/// A branch may have moved, so any name but a hash is asked for each time.
fn fetch_commit(context: &Context, git: &Git, url: &str, rev: &str, refresh: bool) -> Result<String> {
    let kept = format!("refs/kmatrix/{}", cache::key_of(&rev));
    let earlier = git.resolve(&format!("{kept}^{{commit}}"))?;
    if let Some(commit) = earlier.as_ref().filter(|commit| rev.len() >= 7 && commit.starts_with(rev)) {
        return Ok(commit.clone());
    }
    check_whole(url).map_err(|error| error.during(format_args!("cannot fetch {}", hide(url))))?;
    let _task = context.begin(format!("fetching {rev} from {}", hide(url)), Extent::Unknown);
    let why = match fetch_into(context, git, url, rev, &kept) {
        Err(Error::Host(why)) => format!("cannot fetch {rev} from {}: {}", hide(url), hide(&why)),
        other => return other,
    };
    let commit = earlier.filter(|_| !refresh).ok_or_else(|| Error::Host(why.clone()))?;
    context.warn(format!("{why}; using {commit:.12}, as fetched before"));
    Ok(commit)
}

/// Asks the remote for `rev`, points the ref `kept` at it, and gives its hash.
fn fetch_into(context: &Context, git: &Git, url: &str, rev: &str, kept: &str) -> Result<String> {
    // With the user's settings, which hold credentials and proxies.
    let online = Git::theirs(context, git.folder());
    let fetch = |flags: &[&str], refspecs: &[&str]| {
        // In that file git leaves out a URL's login, but not its parameters.
        let unrecorded = Vec::from_iter(url.contains('?').then_some("--no-write-fetch-head"));
        online.fetch(&[&["--no-tags"], flags, &unrecorded, &["--", url], refspecs].concat(), b"")
    };
    // The parent comes along, for a commit that is to be cherry-picked. With `--prune`, git would delete the
    // ref that an earlier fetch of the same name left.
    if fetch(&["--depth=2"], &[&format!("+{rev}:{kept}")])?.is_ok() {
        return git.run(["rev-parse", &format!("{kept}^{{commit}}")]);
    }
    // A short hash or `v6.12~3` can be found only in the whole history.
    let from_head =
        rev.strip_prefix("HEAD").or(rev.strip_prefix('@')).filter(|rest| rest.starts_with(['~', '^']));
    let refspecs =
        ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/kmatrix/their-head"];
    fetch(&["--depth=2147483647", "--prune"], &refspecs[..2 + usize::from(from_head.is_some())])?
        .map_err(Error::Host)?;
    let name = from_head.map_or(rev.to_owned(), |rest| format!("refs/kmatrix/their-head{rest}"));
    let commit = git.resolve(&format!("{name}^{{commit}}"))?;
    let commit = commit.ok_or_else(|| Error::Input(format!("{} has no commit `{rev}`", hide(url))))?;
    git.run(["update-ref", kept, &commit]).map(|_| commit)
}
