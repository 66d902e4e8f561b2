//! One run of a test suite, which a crash or a hang may cut short.

use super::{CellSession, output};
use crate::trial::cluster::Stop;
use kmatrix_core::record::{Failure, FailureKind, Sample};
use kmatrix_core::schedule::Step;
use kmatrix_core::workload::suite::Suite;
use kmatrix_core::{sample, suite_output};
use kmatrix_protocol::Request;

impl CellSession<'_> {
    /// It comes with whether the guests are lost, and must be booted again.
    pub async fn run_suite(&mut self, step: &Step<'_>, suite: &Suite) -> Result<(Sample, bool), Stop> {
        self.prepare(step).await?;
        let (client, mut jobs) = self.clients.each(|view| vec![suite.job(step, view)]).remove(0);
        let is_the_kernels = |it: &Failure| {
            matches!(it.kind, FailureKind::Crash(_) | FailureKind::Hang | FailureKind::Vanished)
        };
        let failure = match self.cluster.call(vec![(client, Request::Suite(jobs.remove(0)))]).await {
            Ok(_) => None,
            Err(Stop::Cell(failure)) if is_the_kernels(&failure) => Some(*failure),
            Err(other) => return Err(other),
        };
        let (mut printed, is_lost) = (self.cluster.take_printed(failure.is_some()), failure.is_some());
        let cluster = &self.cluster;
        let text = printed.close(|text| cluster.mask.apply(text));
        output::keep(cluster, &self.logs, &cluster.names[client], step, &text)?;
        let error = |title: String| cluster.failure(client, FailureKind::Error, title);
        let run = suite_output::read(suite.format(), &printed, &step.asked, failure.clone(), error).map_err(
            |why| {
                let last_line = text
                    .lines()
                    .rfind(|line| !line.is_empty())
                    .map(|line| format!("; it ended: {line:.200}"));
                // What a program prints may differ from boot to boot.
                let unusable = Failure {
                    signature: error(why.clone()).signature,
                    ..error(why + &last_line.unwrap_or_default())
                };
                failure.map_or(Stop::Test(Box::new(unusable), String::new()), Stop::from)
            },
        )?;
        if !is_lost {
            self.cluster.end_programs(&[client]).await?;
            self.empty_export().await?;
        }
        Ok((sample::of_suite(step, run), is_lost))
    }
}
