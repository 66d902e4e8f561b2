//! A range of the user's git history, as a graph.

use crate::context::Context;
use crate::provision::kernel::Git;
use kmatrix_core::bisect::{Candidate, Candidates, Graph, RevisionKind};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::Tag;
use kmatrix_core::record::bisection::Commits;
use kmatrix_core::text::one_line;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The lines that [`Commit::parse`] reads.
const FORMAT: &str = "--format=%H%x00%P%x00%an <%ae>%x00%s";

struct Commit {
    revision: Candidate,
    parents: Vec<String>,
}

impl Commit {
    /// `None` for the heading that git puts before each commit's line.
    fn parse(line: &str) -> Option<Self> {
        let [id, parents, author, subject] = line.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            revision: Candidate { id: id.into(), subject: one_line(subject), author: Some(one_line(author)) },
            parents: parents.split_whitespace().map(str::to_owned).collect(),
        })
    }
}

/// The repository that `folder` is anywhere in. All its worktrees come to one path, and so share one build folder.
pub fn repository(context: &Context, folder: &Path) -> Result<PathBuf> {
    let found = Git::theirs(context, folder).attempt(["rev-parse", "--git-common-dir"], b"")?;
    if !found.status.success() {
        return Err(Error::Input(format!("{} is not a git repository that can be read", folder.display())));
    }
    let shared = folder.join(String::from_utf8_lossy(&found.stdout).trim_end_matches('\n'));
    let shared = shared.canonicalize().or_input(format_args!("cannot read {}", shared.display()))?;
    Ok(shared.parent().filter(|_| shared.ends_with(".git")).unwrap_or(&shared).to_owned())
}

/// The full hash of a commit, by any name that it has in `folder`.
pub fn hash_of(context: &Context, folder: &Path, rev: &str) -> Result<String> {
    Git::theirs(context, folder).commit(rev)
}

/// The whole range between two names of commits.
pub fn find(context: &Context, folder: &Path, good: &str, bad: &str) -> Result<Commits> {
    let repository = repository(context, folder)?;
    let [good, bad] = [hash_of(context, folder, good)?, hash_of(context, folder, bad)?];
    Ok(Commits { repository, good, bad, paths: Vec::new(), first_parent: false })
}

pub fn history(context: &Context, commits: &Commits) -> Result<Candidates> {
    let git = Git::theirs(context, &commits.repository);
    let bases = merge_bases(&git, commits)?;
    let listing = list_range(&git, commits, &["--topo-order", "--reverse", FORMAT], &[])?;
    let mut range: Vec<Commit> = listing.split('\n').filter_map(Commit::parse).collect();
    // Such a commit would pass for the first of its line, and be blamed for all that came before it.
    if let Some(cut) = range.iter().find(|commit| commit.parents.is_empty())
        && let Some(fix) = git.unshallowing()
    {
        return Err(Error::Input(format!(
            "the range lacks the history before {:.12}; {fix}",
            cut.revision.id
        )));
    }
    if commits.first_parent {
        range.iter_mut().for_each(|commit| commit.parents.truncate(1));
    }
    let touching = touching_paths(&git, commits)?;

    // What the range stands on comes before it, and the good end first of all.
    let in_range = || range.iter().map(|commit| &commit.revision.id);
    let mut seen: HashSet<&String> = in_range().collect();
    let parents = range.iter().flat_map(|commit| &commit.parents);
    let outside: Vec<&String> =
        [&commits.good].into_iter().chain(&bases).chain(parents).filter(|id| seen.insert(id)).collect();
    let nodes: HashMap<&String, usize> = outside.iter().copied().chain(in_range()).zip(0..).collect();

    let mut graph = Graph {
        parents: vec![Vec::new(); outside.len()],
        is_candidate: vec![false; outside.len()],
        first_in_range: outside.len(),
        good: 0,
        bad: nodes[&commits.bad],
        merge_bases: bases.iter().map(|base| nodes[base]).collect(),
    };
    let mut revisions = describe(&git, &outside)?;
    for Commit { revision, parents } in &range {
        graph.parents.push(parents.iter().map(|parent| nodes[parent]).collect());
        graph.is_candidate.push(touching.as_ref().is_none_or(|touching| touching.contains(&revision.id)));
        revisions.push(revision.clone());
    }
    Ok(Candidates { kind: RevisionKind::Commit, graph, revisions })
}

/// The tags of the releases in the range, with that of the good end if it has one. The oldest comes first.
pub fn releases(context: &Context, Commits { repository, good, bad, .. }: &Commits) -> Result<Vec<Tag>> {
    let git = Git::theirs(context, repository);
    let names =
        [git.run(["tag", "--points-at", good])?, git.run(["tag", "--merged", bad, "--no-merged", good])?];
    let release = |name: &str| name.parse::<Tag>().ok().filter(|tag| tag.to_string() == name);
    let tags: BTreeSet<Tag> = names.iter().flat_map(|names| names.lines()).filter_map(release).collect();
    Ok(Vec::from_iter(tags))
}

/// For where git walks the graph: the good end, the bad end, and then the commits that it has `asked` about.
pub fn of_steps(context: &Context, commits: &Commits, asked: &[String]) -> Result<Candidates> {
    let all: Vec<&String> = [&commits.good, &commits.bad].into_iter().chain(asked).collect();
    let revisions = describe(&Git::theirs(context, &commits.repository), &all)?;
    Ok(Candidates { kind: RevisionKind::Commit, graph: Graph::line(2), revisions })
}

/// In the order of the `hashes`, which may repeat.
pub fn describe(git: &Git, hashes: &[&String]) -> Result<Vec<Candidate>> {
    let input: String = hashes.iter().flat_map(|hash| [hash.as_str(), "\n"]).collect();
    let listing = git.bytes(["rev-list", "--no-walk=unsorted", FORMAT, "--stdin"], input.as_bytes())?;
    let known: HashMap<String, Candidate> = String::from_utf8_lossy(&listing)
        .split('\n')
        .filter_map(Commit::parse)
        .map(|commit| (commit.revision.id.clone(), commit.revision))
        .collect();
    let revision = |hash: &String| {
        known.get(hash).cloned().unwrap_or_else(|| Candidate::new(hash.clone(), String::new()))
    };
    Ok(hashes.iter().copied().map(revision).collect())
}

fn list_range(git: &Git, commits: &Commits, options: &[&str], paths: &[String]) -> Result<String> {
    let exclusion = format!("^{}", commits.good);
    let mut arguments = vec!["rev-list"];
    arguments.extend(options);
    arguments.extend(commits.first_parent.then_some("--first-parent"));
    arguments.extend([commits.bad.as_str(), &exclusion, "--"]);
    arguments.extend(paths.iter().map(String::as_str));
    git.run(arguments)
}

/// `None` where there is no path limit.
fn touching_paths(git: &Git, commits: &Commits) -> Result<Option<HashSet<String>>> {
    if commits.paths.is_empty() {
        return Ok(None);
    }
    let listing = list_range(git, commits, &["--full-history"], &commits.paths)?;
    if listing.is_empty() {
        let paths = commits.paths.join(", ");
        return Err(Error::Input(format!(
            "no commit in the range touches {paths}; give paths from the repository's top"
        )));
    }
    Ok(Some(listing.lines().map(str::to_owned).collect()))
}

/// Those other than the good end itself. It fails if the two ends make no range.
fn merge_bases(git: &Git, Commits { good, bad, .. }: &Commits) -> Result<Vec<String>> {
    let found = git.attempt(["merge-base", "--all", good, bad], b"")?;
    let bases: Vec<String> = String::from_utf8_lossy(&found.stdout).lines().map(str::to_owned).collect();
    let complaint = match &bases[..] {
        _ if good == bad => "the good and the bad end are the same commit",
        [] => {
            "the good and the bad end have no history in common; in a shallow clone, run `git fetch --unshallow`"
        }
        [base] if base == bad => {
            "the bad end is an ancestor of the good one. The older end is always --good; to look for what made it better, swap them and add `--find improvement`"
        }
        _ => return Ok(bases.into_iter().filter(|base| base != good).collect()),
    };
    Err(Error::Input(complaint.into()))
}
