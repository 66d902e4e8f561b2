//! A name for a new run folder, and how far the run in a folder has come.

use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use kmatrix_core::record::Limits;
use kmatrix_core::rounds::{Next, PastRounds};
use kmatrix_core::text::slug;
use std::path::PathBuf;

/// Claims the name by making the folder, since two runs may begin within a second.
pub fn new_folder(name: &str) -> PathBuf {
    let stem =
        format!("kmatrix-runs/{}-{}", slug(name), jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let _ = std::fs::create_dir_all("kmatrix-runs");
    let taken = |folder: &String| {
        std::fs::create_dir(folder).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
    };
    let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|folder| !taken(folder)).unwrap_or_default().into()
}

pub fn history(run: &Run) -> Result<PastRounds> {
    let mut history = PastRounds::with(Summary::for_run(&run.header, &run.header.plan.metrics));
    run.header
        .exploring
        .iter()
        .flat_map(|it| &it.result)
        .for_each(|explored| history.charge(explored.seconds));
    for trial in run.trials()? {
        history.add(&run.header.plan, trial?);
    }
    Ok(history)
}

/// The limits that a run was last given.
pub fn last_limits(run: &Run) -> Result<Limits> {
    let planned = Limits::firm(run.header.plan.rounds, Some(run.header.plan.budget));
    Ok(run.invocations()?.last().map_or(planned, |last| last.limits))
}

/// Whether resuming it would do nothing.
pub fn is_finished(run: &Run) -> Result<bool> {
    let Some(plan) = run.header.plan.convert(Clone::clone) else { return Ok(true) };
    Ok(!matches!(history(run)?.next(&plan, last_limits(run)?), Next::Round(..)))
}

/// Whether it would do nothing even with a new budget, and with another try for cells that the host cut short.
pub fn has_nothing_to_add(run: &Run) -> Result<bool> {
    let Some(plan) = run.header.plan.convert(Clone::clone) else { return Ok(true) };
    let mut history = history(run)?;
    history.revive();
    Ok(history.next(&plan, Limits { budget: None, ..last_limits(run)? }) == Next::Complete)
}
