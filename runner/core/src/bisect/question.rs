//! What a bisection is asked, checked and spelled out. Its folder keeps this, and needs nothing else to go on.

use super::lineup::Between;
use super::probe::Side;
use super::signal::{Aim, FAILURE, is_count};
use crate::error::{Error, Result};
use crate::matrix::{self, Count, Measure, Plan, Server, Settings};
use crate::text::suggestion;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

/// As the command line has it.
pub struct Request<'a> {
    pub matrix: &'a Path,
    pub sets: Vec<String>,
    /// `None` to work it out.
    pub side: Option<Side>,
    pub metric: Option<String>,
    pub test: Option<String>,
    pub title: Option<String>,
    pub seeks_gain: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// With one cell, whose kernels on a searched side only lend their config and patches.
    pub plan: Plan,
    pub between: Between,
    pub side: Option<Side>,
    pub aim: Aim,
}

impl Question {
    pub fn new(request: Request, between: Between) -> Result<Self> {
        let Request { matrix, mut sets, side, test, title, seeks_gain, .. } = request;
        let metric = request.metric.or(title.as_ref().map(|_| FAILURE.to_owned()));
        if title.is_some() && metric.as_deref() != Some(FAILURE) {
            return Err(Error::Input("--failure picks among failures; leave --metric out".into()));
        }
        let is_cost = metric.as_deref().is_some_and(|metric| metric.split('.').next() == Some("cost"));
        sets.extend(is_cost.then(|| "measure=cost".to_owned()));
        let searched: &[&str] = match side {
            Some(Side::Client) => &["client"],
            Some(Side::Server) => &["server"],
            _ => &["client", "server"],
        };
        let mut plan = one_cell(matrix::load_lacking_kernels(matrix, &sets, searched)?, searched, matrix)?;
        let side = match (side, &plan.cells[0].settings.server) {
            (None | Some(Side::Client), Server::External { .. }) => Some(Side::Client),
            (_, Server::External { .. }) => {
                return Err(Error::Input(
                    "an external server's kernel cannot be changed; use --side client".into(),
                ));
            }
            (side, _) => side,
        };
        if let Some(test) = test {
            plan.judge = vec![test.clone()];
            let workloads = &plan.cells[0].settings.workloads;
            if !workloads
                .iter()
                .any(|workload| workload.tests().iter().any(|test| plan.judges(&workload.name, test)))
            {
                let tests: BTreeSet<&str> = workloads.iter().flat_map(|workload| workload.tests()).collect();
                return Err(Error::Input(format!(
                    "--test: the matrix has no test `{test}`; {}",
                    suggestion(&test, tests)
                )));
            }
        }
        // Repeats are there to average out the host's moods, which a count does not feel.
        if plan.repeats == Count::Auto
            && (plan.measure == Measure::Cost
                || metric.as_deref().is_some_and(|metric| metric != FAILURE && is_count(metric)))
        {
            plan.repeats = Count::Fixed(if plan.measure == Measure::Cost { 3 } else { 1 });
        }
        let aim = Aim { metric, title, seeks_gain, thresholds: plan.thresholds };
        Ok(Self { plan, between, side, aim })
    }
}

/// The first cell, if the others differ from it only in the kernels of the `searched` sides.
fn one_cell(mut plan: Plan, searched: &[&str], file: &Path) -> Result<Plan> {
    let first = &plan.cells[0];
    let is_alike = |settings: &Settings| {
        let mut settings = settings.clone();
        for ((guest, own), side) in
            settings.guests_mut().zip(first.settings.guests()).zip(["client", "server"])
        {
            if searched.contains(&side) {
                guest.kernel = own.kernel.clone();
            }
        }
        settings == first.settings
    };
    let others: Vec<&Vec<String>> =
        plan.cells.iter().filter(|cell| !is_alike(&cell.settings)).map(|cell| &cell.values).collect();
    let is_searched = |axis: &str| axis.strip_suffix(".kernel").is_some_and(|side| searched.contains(&side));
    let pins: Vec<String> = (plan.axes.iter().enumerate())
        .filter(|(index, axis)| {
            !is_searched(axis) && others.iter().any(|values| values[*index] != first.values[*index])
        })
        .map(|(index, axis)| {
            format!("--set {}", crate::text::quoted(&format!("{axis}={}", first.values[index])))
        })
        .collect();
    if !others.is_empty() {
        let file = file.display();
        return Err(Error::Input(format!(
            "{file}: a bisection needs one cell; pin the other axes, as with {}",
            pins.join(" ")
        )));
    }
    plan.cells.truncate(1);
    plan.comparisons.clear();
    Ok(plan)
}
