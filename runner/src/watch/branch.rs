//! A branch of the user's repository, which may be rebased between any two nights.

use super::source::RevisionSource;
use crate::bisect::commits;
use crate::check::CheckedMatrix;
use crate::context::Context;
use crate::provision::kernel::Git;
use crate::store::history::History;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Code, KernelSource, KernelSpec};
use kmatrix_core::record::bisection::{Between, Commits};
use kmatrix_core::record::watch::Revision;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// How far behind a tip that does not build the commits lie that are tried in its place.
const STEPS_BACK: [usize; 4] = [1, 2, 4, 8];

pub struct Branch {
    context: Context,
    /// As the user named it, since `HEAD` is a worktree's own.
    folder: PathBuf,
    repository: PathBuf,
    git: Git,
    name: String,
}

impl Branch {
    pub fn open(context: &Context, folder: &Path, name: &str) -> Result<Self> {
        Ok(Self {
            repository: commits::repository(context, folder)?,
            git: Git::theirs(context, folder),
            context: context.clone(),
            folder: folder.to_owned(),
            name: name.to_owned(),
        })
    }

    fn succeeds(&self, arguments: &[&str]) -> Result<bool> {
        Ok(self.git.attempt(arguments, b"")?.status.success())
    }

    /// From the remote whose name the branch's starts with, or from the one that the repository is a mirror of.
    fn fetch(&self) -> Result<()> {
        let name = self.name.trim_start_matches("refs/").trim_start_matches("remotes/");
        for remote in self.git.run(["remote"])?.lines() {
            let is_named =
                name.strip_prefix(remote).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            if is_named || self.succeeds(&["config", "--get", &format!("remote.{remote}.mirror"), "true"])? {
                self.context.note(format!("fetching {remote}"));
                let doing = format!("cannot fetch {remote} in {}", self.folder.display());
                return self
                    .git
                    .fetch(&["--", remote], b"")
                    .map_err(|error| error.during(&doing))?
                    .or_host(&doing);
            }
        }
        let upstream = self.git.attempt(
            ["rev-parse", "--abbrev-ref", "--end-of-options", &format!("{name}@{{upstream}}")],
            b"",
        )?;
        if let Some(upstream) =
            String::from_utf8_lossy(&upstream.stdout).lines().last().filter(|_| upstream.status.success())
        {
            self.context.warn(format!(
                "{name} is a local branch, which nothing fetches; to follow its remote, give --ref {upstream}"
            ));
        }
        Ok(())
    }

    fn describe(&self, hashes: &[String]) -> Result<Vec<Revision>> {
        if hashes.is_empty() {
            return Ok(Vec::new());
        }
        let described = commits::describe(&self.git, &Vec::from_iter(hashes))?.into_iter();
        Ok(Vec::from_iter(described.map(|it| Revision {
            name: format!("{:.12}", it.id),
            commit: it.id,
            subject: it.subject,
            author: it.author,
        })))
    }

    /// Whether the lines that a commit wrote are still there in `tip`.
    fn has_lines_of(&self, commit: &str, tip: &str) -> Result<bool> {
        let scratch = tempfile::tempdir().or_host("cannot make a temporary folder")?;
        let git = self.git.with_index(&scratch.path().join("index").to_string_lossy());
        let patch = git.bytes(["diff-tree", "--patch", "--binary", &format!("{commit}^"), commit], b"")?;
        git.run(["read-tree", tip])?;
        Ok(git.attempt(["apply", "--cached", "--check", "--reverse", "-C1"], &patch)?.status.success())
    }
}

impl RevisionSource for Branch {
    fn tip(&self, _: &History) -> Result<Revision> {
        self.fetch()?;
        Ok(self.describe(&[commits::hash_of(&self.context, &self.folder, &self.name)?])?.remove(0))
    }

    fn kernel(&self, suite: &CheckedMatrix, revision: &Revision) -> Result<KernelSource> {
        suite.built(&Code::Git { repository: self.repository.clone(), rev: revision.commit.clone() })
    }

    fn between(&self, ends: [&Revision; 2], _: [KernelSpec; 2]) -> Between {
        let [good, bad] = ends.map(|end| end.commit.clone());
        Between::Commits(Commits {
            repository: self.repository.clone(),
            good,
            bad,
            paths: Vec::new(),
            first_parent: false,
        })
    }

    fn check_has(&self, revisions: &[&Revision]) -> Result<()> {
        for revision in revisions {
            if self.git.resolve(&format!("{}^{{commit}}", revision.commit))?.is_none() {
                return Err(Error::Input(format!(
                    "{} does not have {}, which the history needs; use the repository that it was begun with, fetch that \
                     commit, or give --history a new folder",
                    self.folder.display(),
                    revision.cited()
                )));
            }
        }
        Ok(())
    }

    /// Without a ref, git would in time collect the commits that a rebase has left behind, the pin among them.
    fn hold(&self, history: &History, revisions: &[&Revision]) -> Result<()> {
        let prefix = format!("refs/kmatrix/{}/", history.header.tag);
        let listing = self.git.run(["for-each-ref", "--format=%(objectname)", &prefix])?;
        let (held, wanted) = (
            BTreeSet::from_iter(listing.lines()),
            BTreeSet::from_iter(revisions.iter().map(|it| it.commit.as_str())),
        );
        let added = wanted.difference(&held).map(|hash| format!("update {prefix}{hash} {hash}\n"));
        let orders = String::from_iter(
            added.chain(held.difference(&wanted).map(|hash| format!("delete {prefix}{hash}\n"))),
        );
        match self.git.bytes(["update-ref", "--stdin"], orders.as_bytes()) {
            Err(Error::Host(why)) => {
                self.context.warn(format!("a rebase may lose the pin, since no ref keeps it: {why}"))
            }
            other => drop(other?),
        }
        Ok(())
    }

    fn fallbacks(&self, tip: &Revision, judged: &Revision) -> Result<Vec<Revision>> {
        let most = format!("--max-count={}", STEPS_BACK[STEPS_BACK.len() - 1] + 1);
        let range = [tip.commit.clone(), format!("^{}", judged.commit)];
        let listing =
            self.git.run(["rev-list", "--first-parent", "--ignore-missing", &most, &range[0], &range[1]])?;
        self.describe(&Vec::from_iter(
            STEPS_BACK.iter().filter_map(|back| listing.lines().nth(*back)).map(str::to_owned),
        ))
    }

    /// By its patch, or where a rebase has changed that, by its subject and its author.
    fn find_again(&self, culprit: &Revision, tip: &Revision) -> Result<Option<Revision>> {
        if self.succeeds(&["merge-base", "--is-ancestor", &culprit.commit, &tip.commit])? {
            return Ok(Some(culprit.clone()));
        }
        let (both, before) =
            (format!("{}...{}", culprit.commit, tip.commit), format!("^{}^", culprit.commit));
        let listing = self.git.run(["rev-list", "--cherry-mark", "--right-only", &both, &before])?;
        let marked = |mark: char| {
            Vec::from_iter(listing.lines().filter_map(|line| line.strip_prefix(mark)).map(str::to_owned))
        };
        if let Some(same_patch) = self.describe(&marked('='))?.pop() {
            return Ok(Some(same_patch));
        }
        Ok(self
            .describe(&marked('+'))?
            .into_iter()
            .rfind(|it| (&it.subject, &it.author) == (&culprit.subject, &culprit.author)))
    }

    fn is_behind(&self, tip: &Revision, pin: &Revision) -> Result<bool> {
        self.succeeds(&["merge-base", "--is-ancestor", &tip.commit, &pin.commit])
    }

    fn is_undone(&self, culprit: &Revision, tip: &Revision) -> Result<bool> {
        if !self.succeeds(&["merge-base", "--is-ancestor", &culprit.commit, &tip.commit])? {
            return Ok(true);
        }
        let (fixes, since) =
            (format!("--grep=^Fixes: {:.8}", culprit.commit), format!("{}..{}", culprit.commit, tip.commit));
        let has_fix = !self.git.run(["rev-list", "--max-count=1", &fixes, &since])?.is_empty();
        Ok(has_fix || !self.has_lines_of(&culprit.commit, &tip.commit)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `c NAME` commits one more line to NAME.c, and tags it.
    fn branch_after(script: &str) -> (tempfile::TempDir, Branch) {
        let folder = tempfile::tempdir().unwrap();
        let start = "git init -q -b main; git config user.name test; git config user.email test@example.org
                     c() { echo $1 >> $1.c; git add $1.c; git commit -q -m $1; git tag $1; }; c start; c culprit";
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-ec", &format!("{start}\n{script}")])
            .current_dir(&folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        let branch = Branch::open(&Context::silent(), folder.path(), "main").unwrap();
        (folder, branch)
    }

    fn named(branch: &Branch, name: &str) -> Revision {
        branch.describe(&[branch.git.run(["rev-parse", name]).unwrap()]).unwrap().remove(0)
    }

    #[test]
    fn fetch_from_a_server_that_says_nothing_ends_and_leaves_no_helper_connected() {
        for scheme in ["http", "git"] {
            let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("{scheme}://{}/linux", server.local_addr().unwrap());
            let (_folder, branch) =
                branch_after(&format!("git remote add main {url}; git config remote.main.proxy ''"));
            let error = branch.fetch().unwrap_err().to_string();
            assert!(
                error.starts_with("cannot fetch main") && error.ends_with("no progress for 1 s"),
                "{error}"
            );
            server.set_nonblocking(true).unwrap();
            let (connection, _) = server.accept().unwrap();
            connection.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
            assert!(std::io::read_to_string(connection).unwrap().contains("git-upload-pack"));
        }
    }

    const REBASE: &str = "git reset -q --hard start; c base; git cherry-pick culprit";

    #[test]
    fn culprit_is_found_again_after_a_rebase_by_its_patch_or_by_its_subject() {
        for (script, now) in [
            ("c later".to_owned(), Some("culprit")),
            (format!("{REBASE}; git commit -q --amend -m reworded; c later"), Some("later^")),
            (
                format!("{REBASE}; echo more >> culprit.c; git commit -q --amend -a -m culprit; c later"),
                Some("later^"),
            ),
            ("git reset -q --hard start; c later".to_owned(), None),
        ] {
            let (_folder, branch) = branch_after(&script);
            let found = branch.find_again(&named(&branch, "culprit"), &named(&branch, "main")).unwrap();
            assert_eq!(found, now.map(|name| named(&branch, name)), "{script}");
        }
    }

    #[test]
    fn culprit_is_undone_if_it_is_dropped_reverted_rewritten_or_named_by_a_fix() {
        for (script, is_undone) in [
            ("c later", false),
            ("git reset -q --hard start; c later", true),
            ("git revert --no-edit culprit", true),
            ("echo other > culprit.c; git commit -q -a -m mend", true),
            ("git commit -q --allow-empty -m mend -m \"Fixes: $(git rev-parse --short=12 culprit)\"", true),
        ] {
            let (_folder, branch) = branch_after(script);
            let found = branch.is_undone(&named(&branch, "culprit"), &named(&branch, "main")).unwrap();
            assert_eq!(
                (found, branch.git.run(["status", "--porcelain"]).unwrap()),
                (is_undone, String::new()),
                "{script}"
            );
        }
    }

    #[test]
    fn fallbacks_step_further_and_further_back_but_not_into_what_was_judged() {
        let (_folder, branch) = branch_after("for name in a b c d e f; do c $name; done");
        let fallbacks = branch.fallbacks(&named(&branch, "f"), &named(&branch, "culprit")).unwrap();
        assert_eq!(Vec::from_iter(fallbacks.iter().map(|it| it.subject.as_str())), ["e", "d", "b"]);
        assert_eq!(branch.fallbacks(&named(&branch, "f"), &named(&branch, "e")).unwrap(), []);
    }
}
