//! Applies patches to a tree in an index, with no files involved, and explains one that does not apply.

use super::git::{Git, complaint};
use super::patches::Patch;
use kmatrix_core::error::{Error, Result};
use std::process::Output;

/// The tree with every patch applied.
pub fn series(git: &Git, tree: &str, patches: &[Patch]) -> Result<String> {
    with_index(git, tree, patches, |git| {
        patches.iter().try_for_each(|patch| match apply(git, patch)? {
            None => Ok(()),
            Some(refusal) => {
                let base = patches
                    .iter()
                    .find_map(|it| it.tag.base.as_ref().filter(|_| it.tag.total == patch.tag.total));
                let base = base.map(|base| format!(". Its series says that it applies to {base:.12}"));
                let why = explain(git, patch, &refusal)? + &base.unwrap_or_default();
                Err(Error::Input(format!("{} does not apply: {why}", patch.name)))
            }
        })
    })
}

/// The tree with those of the patches that apply, and their names.
pub fn those_that_fit(git: &Git, tree: &str, patches: &[Patch]) -> Result<(String, Vec<String>)> {
    let mut applied = Vec::new();
    let tree = with_index(git, tree, patches, |git| {
        for patch in patches {
            applied.extend(apply(git, patch)?.is_none().then(|| patch.name.clone()));
        }
        Ok(())
    })?;
    Ok((tree, applied))
}

fn with_index(
    git: &Git,
    tree: &str,
    patches: &[Patch],
    work: impl FnOnce(&Git) -> Result<()>,
) -> Result<String> {
    if patches.is_empty() {
        return Ok(tree.to_owned());
    }
    let git = git.with_index("patching");
    git.run(["read-tree", tree])?;
    work(&git)?;
    git.run(["write-tree"])
}

fn git_apply(git: &Git, patch: &Patch, strip: u32, reverse: bool, options: &[&str]) -> Result<Output> {
    let depth = format!("-p{strip}");
    let arguments = ["apply", "--cached", "--whitespace=nowarn", &depth]
        .into_iter()
        .chain(reverse.then_some("--reverse"));
    git.attempt(arguments.chain(options.iter().copied()), &patch.diff)
}

/// How many folders to take off a patch's paths. `diff -u old.c new.c` and `git diff --no-prefix` have no a/ and b/.
fn depth(git: &Git, patch: &Patch) -> Result<u32> {
    if let Some(depth) = patch.strip {
        return Ok(depth);
    }
    let diff = String::from_utf8_lossy(&patch.diff);
    if let Some(paths) = diff.lines().next().and_then(|line| line.strip_prefix("diff --git ")) {
        match paths.split_once(' ') {
            Some((old, new)) if old == new => return Ok(0),
            Some((old, _)) if old.starts_with("a/") => return Ok(1),
            _ => {}
        }
    }
    let paths = diff.lines().filter_map(|line| {
        line.strip_prefix("--- ").or(line.strip_prefix("+++ "))?.split_whitespace().next()
    });
    let first = paths.take(2).filter(|path| *path != "/dev/null").last().unwrap_or_default();
    let Some((folder, _)) = first.split_once('/') else { return Ok(0) };
    let is_in_tree = !["", ".", ".."].contains(&folder)
        && git.attempt(["ls-files", "--error-unmatch", "--", folder], b"")?.status.success();
    Ok((!is_in_tree).into())
}

/// git's refusal, if there is one; the index is then as it was.
fn apply(git: &Git, patch: &Patch) -> Result<Option<Output>> {
    // A merge puts a commit's change where git's own cherry-pick would. Its context alone may fit elsewhere.
    if patch.from_commit {
        let before = git.run(["write-tree"])?;
        let merge = git_apply(git, patch, 1, false, &["--3way"])?;
        // A merge that changes nothing means that the commit was there already.
        if merge.status.success() && git.run(["write-tree"])? != before {
            return Ok(None);
        }
        git.run(["read-tree", &before])?;
        let plain = git_apply(git, patch, 1, false, &["--check"])?;
        return Ok(Some(if plain.status.success() { merge } else { plain }));
    }
    let depth = depth(git, patch)?;
    match git_apply(git, patch, depth, patch.reverse, &[])? {
        output if output.status.success() => Ok(None),
        // It fits, and git could not write the result.
        output if git_apply(git, patch, depth, patch.reverse, &["--check"])?.status.success() => {
            Err(Error::Host(format!("cannot apply {}: {}", patch.name, complaint(&output))))
        }
        output => Ok(Some(output)),
    }
}

fn explain(git: &Git, patch: &Patch, refusal: &Output) -> Result<String> {
    if git_apply(git, patch, depth(git, patch)?, !patch.reverse, &["--check"])?.status.success() {
        return Ok("the source has this change already; take the patch out".into());
    }
    let said = String::from_utf8_lossy(&refusal.stderr);
    let place = said.lines().find_map(|line| line.strip_prefix("error: patch failed: ")?.rsplit_once(':'));
    let Some((file, line)) = place else {
        return Ok(complaint(refusal).replace("error: ", "").replace(" in index", " in the source"));
    };
    let diff = String::from_utf8_lossy(&patch.diff);
    let names_file = |text: &&str| {
        text.starts_with("+++ ") && text.split_whitespace().nth(1).is_some_and(|path| path.ends_with(file))
    };
    let hunks = diff.lines().skip_while(|text| !names_file(text)).filter(|text| text.starts_with("@@ "));
    let start = |hunk: &str| {
        hunk.split(' ')
            .nth(if patch.reverse { 2 } else { 1 })
            .and_then(|range| range.get(1..)?.split(',').next())
            == Some(line)
    };
    let hunk = hunks.zip(1..).find(|(hunk, _)| start(hunk));
    let hunk = hunk.map_or_else(
        || format!("the hunk at line {line}"),
        |(header, number)| format!("hunk {number} ({header})"),
    );
    Ok(format!(
        "in {file}, {hunk} does not match the source; rebase the patch, or use the version that it was made for"
    ))
}
