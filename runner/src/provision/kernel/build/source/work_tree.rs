//! Source from a developer's own tree, with its uncommitted changes.

use super::{BuildSource, Kind, history_in, objects_of};
use crate::context::Extent;
use crate::provision::Provisioner;
use crate::provision::cache::{self, EntryKind};
use crate::provision::kernel::build::git::{Git, HashFormat};
use kmatrix_core::error::{Blame, Error, Result};
use std::path::Path;

/// Progress is shown after each lot.
const FILES_AT_ONCE: usize = 4000;

/// Records a work tree as it is now, in an index and a repository of our own.
pub fn snapshot(provisioner: &Provisioner, folder: &Path, picks: &[&str]) -> Result<BuildSource> {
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
        .then(|| history_in(&provisioner.context, &source, picks))
        .transpose()?;
    let head = history.as_ref().map_or(Ok(None), |history| history.git.resolve("HEAD"))?;
    let mut objects = history.iter().map(|history| objects_of(&history.git)).collect::<Result<Vec<_>>>()?;

    let entry = provisioner.claim(EntryKind::Sources, &cache::key_of(&("tree", &place)), &place)?;
    let format = head.as_deref().map(HashFormat::of).unwrap_or_default();
    let repository = Git::create(&provisioner.context, &entry.path.join("git"), &objects, format)?;
    let task = provisioner.context.begin(format!("hashing the files of {place}"), Extent::Unknown);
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
    let names = [changed, new].concat();
    let names = Vec::from_iter(names.split_inclusive(|byte| *byte == 0));
    for (done, some) in (0..).step_by(FILES_AT_ONCE).zip(names.chunks(FILES_AT_ONCE)) {
        task.advance(0, format!("{done} of {} that are new or changed", names.len()));
        git.bytes(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &some.concat())?;
    }
    let id = git.run(["write-tree"])?;

    objects.push(repository.folder().join("objects"));
    let origin =
        head.map_or_else(|| format!("the tree {place}"), |head| format!("the tree {place} on {head:.12}"));
    let own_config = Some(folder.join(".config")).filter(|config| config.is_file());
    Ok(BuildSource {
        id,
        origin,
        lineage: place,
        own_config,
        kind: Kind::Git { objects, history, _entry: Some(entry) },
    })
}
