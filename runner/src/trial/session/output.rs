//! Keeps what the user's programs printed, and takes their figures from it.

use crate::trial::cluster::{Cluster, Stop};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::metric::evidence::Evidence;
use kmatrix_core::record::FailureKind;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::text::{printable, slug};
use kmatrix_core::workload::Work;
use std::io::Write;
use std::path::Path;

pub fn keep_and_interpret(
    cluster: &Cluster,
    logs: &Path,
    step: &Step,
    work: &dyn Work,
    evidence: &mut Evidence,
) -> Result<(), Stop> {
    for (node, seen) in evidence.nodes.iter_mut().enumerate() {
        let path = logs.join(format!("{}.{}.out", seen.name, slug(&step.workload.name)));
        for outcome in &mut seen.outcomes {
            if !step.is_warm_up() && step.purpose != Purpose::Profile {
                append(&path, &cluster.mask.apply(&outcome.output))?;
            }
            seen.reported = work.interpret(outcome).map_err(|why| {
                let last_line = outcome.output.lines().last().unwrap_or_default();
                cluster.failure(node, FailureKind::Error, format!("{why}; it ended: {last_line:.200}"))
            })?;
        }
    }
    Ok(())
}

fn append(path: &Path, output: &str) -> Result<()> {
    let log = std::fs::File::options().create(true).append(true).open(path);
    log.and_then(|mut log| log.write_all(printable(output).as_bytes())).or_host(path.display())
}
