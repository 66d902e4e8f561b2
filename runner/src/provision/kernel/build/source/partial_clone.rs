//! A clone made with `--filter` gets its files only when git needs them. A build folder borrows the clone's objects and
//! has no remote to ask, so they must be there beforehand.

use crate::context::{Context, Extent};
use crate::provision::kernel::build::git::Git;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::secrets::hide;
use kmatrix_core::text::shell_word;

/// Fetches into the clone what it lacks of a tree, as its own `git checkout` would.
pub fn fetch_files(context: &Context, git: &Git, tree: &str) -> Result<()> {
    let Some(remote) = promising_remote(git)? else { return Ok(()) };
    // A clone that lacks folders too learns of their files from the first fetch.
    for _ in 0..2 {
        let objects = git.run(["rev-list", "--objects", "--quiet", "--missing=print", tree])?;
        let missing = Vec::from_iter(objects.lines().filter_map(|line| line.strip_prefix('?')));
        if missing.is_empty() {
            break;
        }
        let folder = git.folder().to_string_lossy();
        let _task = context.begin(format!("fetching the files that {folder} lacks"), Extent::Unknown);
        // Otherwise the remote would leave out whatever belongs to the commits that the clone has.
        let asking = git.with_setting("fetch.negotiationAlgorithm", "noop");
        let options = ["--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin", "--", &remote];
        if let Err(why) = asking.fetch(&options, (missing.join("\n") + "\n").as_bytes())? {
            return Err(Error::Host(format!(
                "{folder} is a partial clone, and the files that it lacks cannot be fetched ({}); once the remote can \
                 be reached, try again, or get them all with `git -C {} fetch --refetch --no-filter {}`",
                hide(&why),
                shell_word(&folder),
                shell_word(&hide(&remote))
            )));
        }
    }
    Ok(())
}

fn promising_remote(git: &Git) -> Result<Option<String>> {
    let found = git.attempt(["config", "--get-regexp", r"^remote\..*\.promisor$", "true"], b"")?;
    let settings = String::from_utf8_lossy(&found.stdout);
    Ok(settings
        .lines()
        .find_map(|it| Some(it.strip_prefix("remote.")?.rsplit_once(".promisor")?.0.to_owned())))
}
