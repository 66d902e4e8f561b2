//! Keeps what the user's programs printed, and takes their figures from it.

use crate::trial::cluster::{Cluster, Stop};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::metric::evidence::SampleReadings;
use kmatrix_core::record::{Failure, FailureKind};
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
    evidence: &mut SampleReadings,
) -> Result<(), Stop> {
    for (node, seen) in evidence.nodes.iter_mut().enumerate() {
        for outcome in &mut seen.outcomes {
            let reported = work.interpret(outcome).map_err(|why| {
                let last_line = outcome.output.lines().last().unwrap_or_default();
                let title = format!("{why}; it ended: {last_line:.200}");
                // What a program prints may differ from boot to boot.
                let signature = cluster.failure(node, FailureKind::Error, why).signature;
                let failure = Failure { signature, ..cluster.failure(node, FailureKind::Error, title) };
                Stop::Test(Box::new(failure), outcome.output.clone())
            });
            seen.reported = reported?;
            if !step.is_warm_up() && step.purpose != Purpose::Profile {
                keep(cluster, logs, &seen.name, step, &outcome.output)?;
            }
        }
    }
    Ok(())
}

pub fn keep(cluster: &Cluster, logs: &Path, node: &str, step: &Step, output: &str) -> Result<()> {
    let path = logs.join(format!("{node}.{}.out", slug(&step.workload.name)));
    let log = std::fs::File::options().create(true).append(true).open(&path);
    log.and_then(|mut log| log.write_all(printable(&cluster.mask.apply(output)).as_bytes()))
        .or_host(path.display())
}
