//! Checks what the user asks of a bisection, and spells it out as a [`Question`].

use crate::error::{Error, Result};
use crate::matrix::{self, Cell, Count, Plan, Settings};
use crate::record::bisection::{Between, MetricChoice, Question, Side, Target};
use crate::role::Role;
use crate::text::{quoted, suggestion};
use std::collections::BTreeSet;
use std::path::Path;

/// As the command line has it.
#[derive(Debug, Clone, Default)]
pub struct BisectRequest {
    pub sets: Vec<String>,
    /// `None` to work it out.
    pub side: Option<Side>,
    pub metric: Option<MetricChoice>,
    pub test: Option<String>,
    /// A part of a failure's title.
    pub title: Option<String>,
    pub seeks_gain: bool,
    pub config: Option<String>,
    pub prebuilt: bool,
}

impl Question {
    pub fn new(
        matrix: &Path,
        request: &BisectRequest,
        between: Between,
        warn: impl Fn(String),
    ) -> Result<Self> {
        let metric = request.metric_choice()?;
        let mut sets = request.sets.clone();
        if metric.as_ref().is_some_and(MetricChoice::needs_instructions) {
            sets.push("measure=cost".into());
        }
        let searched = request.side.unwrap_or(Side::Both).roles();
        let mut plan =
            one_cell(matrix::load_lacking_kernels(matrix, &sets, searched)?.telling(warn), searched, matrix)?;
        let side = possible_side(request.side, &plan.cells[0].settings)?;
        if let Some(test) = &request.test {
            judge_only(&mut plan, test)?;
        }
        let (title, seeks_gain) = (request.title.clone(), request.seeks_gain);
        let target = Target { metric, title, seeks_gain, thresholds: plan.thresholds };
        // Repeats are there to average out the host's changing speed, which has no part in a count.
        if plan.repeats == Count::Auto && target.is_count() {
            plan.repeats = Count::Fixed(1);
        }
        Ok(Self { plan, between, side, target, config: request.config.clone(), prebuilt: request.prebuilt })
    }

    /// Of its one cell.
    pub fn settings(&self) -> &Settings {
        &self.plan.cells[0].settings
    }
}

impl BisectRequest {
    fn metric_choice(&self) -> Result<Option<MetricChoice>> {
        match (&self.title, &self.metric) {
            (None, metric) => Ok(metric.clone()),
            (Some(_), None | Some(MetricChoice::Failure)) => Ok(Some(MetricChoice::Failure)),
            (Some(_), Some(_)) => {
                Err(Error::Input("--failure picks among failures; leave --metric out".into()))
            }
        }
    }
}

fn possible_side(wanted: Option<Side>, settings: &Settings) -> Result<Option<Side>> {
    match wanted {
        _ if settings.server.own().is_some() => Ok(wanted),
        None | Some(Side::Client) => Ok(Some(Side::Client)),
        Some(Side::Server | Side::Both) => {
            Err(Error::Input("an external server's kernel cannot be changed; use --side client".into()))
        }
    }
}

fn judge_only(plan: &mut Plan, test: &str) -> Result<()> {
    let workloads = &plan.cells[0].settings.workloads;
    plan.judge = Vec::from_iter(crate::workload::entries_for(test, workloads.iter()));
    if !plan.judge.is_empty() {
        return Ok(());
    }
    let known: BTreeSet<&str> = workloads.iter().flat_map(|workload| workload.tests()).collect();
    Err(Error::Input(format!("--test: the matrix has no test `{test}`; {}", suggestion(test, known))))
}

/// The first cell, if the others differ from it only in the kernels of the `searched` roles.
fn one_cell(mut plan: Plan, searched: &[Role], file: &Path) -> Result<Plan> {
    let first = &plan.cells[0];
    let is_alike = |cell: &Cell| {
        let mut settings = cell.settings.clone();
        for ((role, guest), (_, of_first)) in settings.guests_mut().zip(first.settings.guests()) {
            if searched.contains(&role) {
                guest.kernel = of_first.kernel.clone();
            }
        }
        settings == first.settings
    };
    let others: Vec<&Cell> = plan.cells.iter().filter(|cell| !is_alike(cell)).collect();
    if !others.is_empty() {
        let mut pins = Vec::new();
        for (index, axis) in plan.axes.iter().enumerate() {
            let is_searched = searched.iter().any(|role| *axis == format!("{role}.kernel"));
            if !is_searched && others.iter().any(|cell| cell.values[index] != first.values[index]) {
                pins.push(format!("--set {}", quoted(&format!("{axis}={}", first.values[index]))));
            }
        }
        return Err(Error::Input(format!(
            "{}: a bisection needs one cell; pin the other axes, as with {}",
            file.display(),
            pins.join(" ")
        )));
    }
    plan.cells.truncate(1);
    plan.comparisons.clear();
    Ok(plan)
}
