//! Where a `git bisect` stands, read from git's own files.

use super::candidates::commits;
use crate::context::Context;
use crate::provision::kernel::Git;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::bisection::Commits;
use std::path::PathBuf;
use std::time::SystemTime;

pub struct GitState {
    /// The git folder of this worktree.
    pub folder: PathBuf,
    /// The endpoints that the user gave. Git's own refs move with each answer.
    pub commits: Commits,
    /// The commit that git asks about.
    pub current: String,
    /// Sets this bisection apart from an earlier one between the same commits.
    pub began: Option<SystemTime>,
}

impl GitState {
    pub fn find(context: &Context) -> Result<Self> {
        let start = std::env::var_os("GIT_DIR").map_or_else(|| PathBuf::from("."), PathBuf::from);
        let found = Git::theirs(context, &start).attempt(["rev-parse", "--absolute-git-dir"], b"")?;
        let folder = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim_end_matches('\n'));
        let read = |name: &str| {
            std::fs::read(folder.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (log, terms) = (read("BISECT_LOG").filter(|_| found.status.success()), read("BISECT_TERMS"));
        let Some([good, bad]) = log.and_then(|log| endpoints(&log, terms.as_deref().unwrap_or("bad\ngood")))
        else {
            return Err(Error::Input(
                "no `git bisect` with a good and a bad commit is under way here; run `git bisect start BAD GOOD`, and then `git bisect run kmatrix bisect-step MATRIX`".into(),
            ));
        };
        // With --no-checkout, HEAD stays where it was.
        let git = Git::theirs(context, &folder);
        let current =
            git.resolve("BISECT_HEAD")?.map_or_else(|| git.run(["rev-parse", "--verify", "HEAD"]), Ok)?;
        Ok(Self {
            commits: commits::find(context, &folder, &good, &bad)?,
            current,
            began: folder.join("BISECT_START").metadata().and_then(|file| file.modified()).ok(),
            folder,
        })
    }
}

/// The first commit of each kind. The log has a comment such as `# bad: [HASH] subject` for each.
fn endpoints(log: &str, terms: &str) -> Option<[String; 2]> {
    let first = |term: &str| {
        let start = format!("# {term}: [");
        log.lines().find_map(|line| Some(line.strip_prefix(&start)?.split_once(']')?.0.to_owned()))
    };
    let mut terms = terms.lines();
    let (bad, good) = (terms.next()?, terms.next()?);
    Some([first(good)?, first(bad)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_the_first_that_were_given_under_the_users_own_terms() {
        let log = "git bisect start\n# slow: [b1] x: [y]\n# fast: [a1] z\n# slow: [b2] later\n";
        assert_eq!(endpoints(log, "slow\nfast\n").unwrap(), ["a1", "b1"]);
        assert_eq!(endpoints(log, "bad\ngood\n"), None);
    }
}
