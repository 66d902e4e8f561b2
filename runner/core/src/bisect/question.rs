//! Checks what the user asks of a bisection, and spells it out as a [`Question`].

use crate::error::{Error, Result};
use crate::matrix::{self, Cell, Count, Plan, Settings};
use crate::record::WHOLE_SUITE;
use crate::record::bisection::{Between, MetricChoice, Question, Side, Target};
use crate::role::Role;
use crate::text::{quoted, suggestion};
use crate::workload::{Procedure, SuiteRequest, SuiteRequests, WorkloadEntry, suite};
use std::collections::BTreeSet;
use std::path::Path;

/// In each boot. A case that fails only now and then costs fewer boots so.
const RUNS_OF_A_CASE: u32 = 3;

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
    /// The name of a suite's case.
    pub case: Option<String>,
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
        let mut plan = matrix::load_lacking_kernels(matrix, &sets, searched)?.telling(warn);
        if request.case.is_some() {
            keep_the_first_part(&mut plan);
        }
        let mut plan = one_cell(plan, searched, matrix)?;
        let side = possible_side(request.side, &plan.cells[0].settings)?;
        if let Some(test) = &request.test {
            judge_only(&mut plan, test)?;
        }
        let (title, case, seeks_gain) = (request.title.clone(), request.case.clone(), request.seeks_gain);
        let target = Target { metric, title, case, seeks_gain, thresholds: plan.thresholds };
        judge_suites_or_the_rest(&mut plan, &target)?;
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

    /// What each boot runs of the suites, where one case is followed.
    pub fn suite_requests(&self) -> SuiteRequests {
        let request = |workload: &WorkloadEntry| {
            let (Procedure::Suite(suite), name) = (workload.kind.procedure()?, self.target.case.as_ref()?)
            else {
                return None;
            };
            let alone = SuiteRequest { cases: [name.clone()].into(), times: RUNS_OF_A_CASE };
            (suite.alone && name != WHOLE_SUITE).then(|| (workload.name.clone(), vec![alone]))
        };
        self.settings().workloads.iter().filter_map(request).collect()
    }
}

impl BisectRequest {
    fn metric_choice(&self) -> Result<Option<MetricChoice>> {
        match (self.title.as_ref().or(self.case.as_ref()), &self.metric) {
            (None, metric) => Ok(metric.clone()),
            (Some(_), None | Some(MetricChoice::Failure)) => Ok(Some(MetricChoice::Failure)),
            (Some(_), Some(_)) => {
                Err(Error::Input("--failure and --case pick among failures; leave --metric out".into()))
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

/// A case that is asked for by name runs in any part of its suite.
fn keep_the_first_part(plan: &mut Plan) {
    let is_of_parts = |axis: &String| axis.starts_with("workloads.") && axis.ends_with(".part");
    let (first, axes) = (plan.cells[0].values.clone(), &plan.axes);
    plan.cells
        .retain(|cell| (0..axes.len()).all(|at| !is_of_parts(&axes[at]) || cell.values[at] == first[at]));
}

/// A suite has no figure, so it is run only for one of its cases or for a failure.
fn judge_suites_or_the_rest(plan: &mut Plan, target: &Target) -> Result<()> {
    let (suites, rest): (Vec<_>, Vec<_>) =
        plan.judged_tests(0).into_iter().partition(|(_, test)| test == suite::TEST);
    let (wanted, complaint) = match target.case {
        Some(_) => (suites, "--case follows a case of a `suite` workload, and none is judged"),
        None if suites.is_empty() || target.is_failure() => return Ok(()),
        None => (rest, "a suite has no figure to follow; name one of its cases with --case"),
    };
    plan.judge = wanted.iter().map(|(workload, test)| format!("{workload}.{test}")).collect();
    if wanted.is_empty() { Err(Error::Input(complaint.into())) } else { Ok(()) }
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
