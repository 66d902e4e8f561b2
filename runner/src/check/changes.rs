//! The functions that differ between the two kernels of a check.

use crate::provision::Provisioner;
use crate::provision::kernel::{self, Git};
use kmatrix_core::error::Result;
use kmatrix_core::explore::changed_functions;
use kmatrix_core::matrix::Location;
use kmatrix_core::record::bisection::{Between, Commits};
use std::collections::BTreeSet;

/// A range may hold a whole release, so only NFS's own code counts there.
const SOURCES_OF_NFS: [&str; 5] = ["fs/nfs", "fs/nfs_common", "fs/nfsd", "fs/lockd", "net/sunrpc"];

/// There are none between prebuilt kernels.
pub fn between(provisioner: &Provisioner, between: &Between) -> Result<BTreeSet<String>> {
    let diff = match between {
        Between::Series { patches, .. } => {
            kernel::patch_diffs(provisioner, &Location::Path { path: patches.clone(), sha256: None })?
        }
        Between::Commits(Commits { repository, good, bad, .. }) => {
            let command = ["diff-tree", "-r", "--patch", good, bad, "--"].into_iter().chain(SOURCES_OF_NFS);
            Git::theirs(&provisioner.context, repository).bytes(command, b"")?
        }
        Between::Kernels(_) | Between::Configs { .. } => Vec::new(),
    };
    Ok(changed_functions(&String::from_utf8_lossy(&diff)))
}
