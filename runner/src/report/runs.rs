//! What a report is made from: one run, or a later run and an earlier one.

use super::grid::paragraph;
use super::{Report, brief, troubles};
use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::Header;
use std::collections::BTreeSet;
use std::path::Path;

pub struct LoadedRuns {
    /// The run that is judged.
    run: Run,
    summary: Summary,
    /// Without one, the run's cells are judged against their own baselines.
    earlier: Option<(Run, Summary)>,
}

impl LoadedRuns {
    /// Two runs must be of the same hosts, unless `any_host` is set.
    pub fn load(first: &Path, second: Option<&Path>, any_host: bool) -> Result<Self> {
        let first = Run::open(first)?;
        let Some(second) = second else {
            return Ok(Self { summary: first.summary()?, run: first, earlier: None });
        };
        let run = Run::open(second)?;
        check_clocks(&first.header, &run.header)?;
        if !any_host {
            check_hosts(&first.header, &run.header)?;
        }
        let earlier = first.summary_for(&run.header.plan.metrics)?;
        Ok(Self { summary: run.summary()?, run, earlier: Some((first, earlier)) })
    }

    pub fn report(&self, accepted: &BTreeSet<String>) -> Result<Report<'_>> {
        Report::of(
            (&self.run, &self.summary),
            self.earlier.as_ref().map(|(run, summary)| (run, summary)),
            accepted,
        )
    }
}

/// The verdict on each pair, and then the answers.
pub fn as_text(report: &Report, width: usize) -> String {
    let headline = (!report.findings.is_empty()).then(|| report.headline() + "\n");
    headline.unwrap_or_default()
        + &paragraph(&report.runs.cell.header.provenance()[0], width)
        + &report.pairs_as_text(width)
        + &troubles::as_text(report)
        + &brief::after_tables(report, width)
}

/// An import gets only ratios, and may stand beside a run on any clock.
fn check_clocks(earlier: &Header, later: &Header) -> Result<()> {
    let [one, other] = [earlier, later].map(|header| header.plan.clock_name());
    let (what, fix) = if earlier.host.is_none() || later.host.is_none() {
        return Ok(());
    } else if one != other {
        (
            format!("one run was on the {one} clock, and the other on the {other} one"),
            "give both the same `clock`",
        )
    } else if earlier.plan.is_simulated() != later.plan.is_simulated() {
        ("an earlier kmatrix counted one run's cost without the simulated wire".into(), "run that one again")
    } else {
        return Ok(());
    };
    Err(Error::Input(format!("{what}, so their figures cannot be compared; {fix}")))
}

fn check_hosts(earlier: &Header, later: &Header) -> Result<()> {
    match (hosts(earlier), hosts(later)) {
        (Some(one), Some(other)) if one != other => Err(Error::Input(format!(
            "one run was on {one}, and the other on {other}: a difference would be the hosts' as much as the \
             kernels'; --across-hosts compares them anyway"
        ))),
        _ => Ok(()),
    }
}

/// All that must be alike in two runs, in words. An import has none of it.
pub fn hosts(header: &Header) -> Option<String> {
    let host = header.host.as_ref()?;
    let mut names: BTreeSet<&str> =
        header.merged.iter().chain([host]).map(|host| host.name.as_str()).collect();
    names.extend(host.appliances.iter().map(String::as_str));
    let names = Vec::from_iter(names).join(", ");
    let clock = match (header.plan.is_simulated(), host.batches_packets) {
        (true, _) => " on the simulated clock",
        (false, true) => " with packets in batches",
        (false, false) => "",
    };
    Some(format!("{names} ({}) under {} {}{clock}", host.cpu, host.accel.name(), host.qemu))
}
