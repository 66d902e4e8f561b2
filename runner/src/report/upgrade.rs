//! The answer for an upgrade as a whole, in figures and in words.

use super::answer::figures;
use super::phrases::{self, test_name};
use super::wording::at_most;
use super::{Report, names};
use kmatrix_core::analysis::{Answer, Basis, Effect, Subject};
use kmatrix_core::matrix::BOTH_SIDES;
use kmatrix_core::metric::{Better, Metric};
use kmatrix_core::outcome::{Halfway, Upgrade};
use kmatrix_core::role::Role;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use serde::Serialize;

const MOST_NAMED: usize = 4;

/// One test, with the new kernel on both sides against the old one on both.
#[derive(Serialize)]
pub struct UpgradeReport<'a> {
    workload: &'a str,
    test: &'a str,
    /// `None` for a test that fails.
    metric: Option<Metric>,
    /// The worst that is known, which may be that of one pair.
    #[serde(flatten)]
    effect: Effect,
    /// The upgraded cells that it is about.
    cells: Vec<&'a str>,
}

impl<'a> UpgradeReport<'a> {
    pub(super) fn all(report: &Report<'a>) -> Vec<Self> {
        let Some(Upgrade { verdicts, breaks, .. }) = &report.outcome.upgrade else { return Vec::new() };
        let mut all = Vec::from_iter(verdicts.answers.iter().map(|answer| {
            let basis = verdicts.basis(answer);
            let Subject { workload, test, figure, .. } = basis.subject();
            let cells = basis.pairs.iter().map(|pair| pair.ids.cell).collect();
            Self { workload, test, metric: Some(figure.metric.clone()), effect: basis.effect(), cells }
        }));
        let symptoms = breaks.iter().flat_map(|finding| &report.outcome.findings[*finding].symptoms);
        let failed = names::each_once(symptoms.filter_map(|symptom| symptom.test()));
        let workloads =
            report.plan().cells.iter().flat_map(|cell| &cell.settings).flat_map(|it| &it.workloads);
        let tests = names::each_once(
            workloads.flat_map(|it| it.tests().into_iter().map(|test| (it.name.as_str(), test))),
        );
        for (workload, test) in tests.into_iter().filter(|test| failed.contains(test)) {
            all.retain(|it| (it.workload, it.test) != (workload, test));
            let effect = Effect {
                verdict: Verdict::Regression,
                change: None,
                interval: None,
                from: None,
                to: None,
                per: None,
            };
            all.insert(0, Self { workload, test, metric: None, effect, cells: Vec::new() });
        }
        all
    }
}

/// Such as `cold find on v3`. It names a place only if that is not all of `among` pairs.
fn subject_of(report: &Report, basis: &Basis, among: usize) -> String {
    let (plan, Subject { workload, test, .. }) = (report.plan(), basis.subject());
    let setting = |cell: usize| names::of_cell_but(plan, cell, BOTH_SIDES);
    let places =
        basis.pairs.iter().map(|pair| setting(pair.indexes.cell)).filter(|_| basis.pairs.len() < among);
    let places = Vec::from_iter(places.filter(|place| !place.is_empty())).join(" and ");
    let size = basis.size.and_then(|(size, _)| size).map(|size| format!(" at {size}")).unwrap_or_default();
    format!("{}{}{places}{size}", test_name(workload, test), if places.is_empty() { "" } else { " on " })
}

fn short(report: &Report, basis: &Basis, among: usize) -> String {
    let size = basis.effect().change.map(|change| phrases::size(&basis.subject().figure.metric, change));
    format!("{} ({})", subject_of(report, basis, among), size.unwrap_or("no figures".into()))
}

/// The largest loss that the rounds leave open in any pair and at any size that stands apart. `None` if they leave any open.
fn loss_left_open(upgrade: &Upgrade, answer: &Answer) -> Option<f64> {
    let rows = upgrade.verdicts.rows_of(answer);
    let bases =
        rows.flat_map(|row| row.judgement.parts.iter().map(Some).chain([None]).map(|part| row.basis(part)));
    let loss = |basis: Basis| {
        let [low, high] = basis.effect().interval?;
        Some(if basis.subject().figure.better == Better::Higher { -low } else { high })
    };
    bases.map(loss).try_fold(0.0, |most: f64, own| Some(most.max(own?)))
}

/// A line for each workload that is slower.
fn losses(report: &Report, upgrade: &Upgrade) -> Vec<String> {
    let verdicts = &upgrade.verdicts;
    let slower = verdicts.answers.iter().filter(|answer| answer.judgement.verdict.is_worse());
    let mut slower = Vec::from_iter(slower.map(|answer| (verdicts.basis(answer), answer.rows.len())));
    slower.sort_by(|a, b| b.0.estimate.typical().total_cmp(&a.0.estimate.typical()));
    let of_workload = |workload: &str| {
        let mut own = slower.iter().filter(|(basis, _)| basis.subject().workload == workload);
        let (worst, among) = own.next()?;
        let others = at_most(own.map(|(basis, among)| short(report, basis, *among)), MOST_NAMED);
        let others =
            if others.is_empty() { String::new() } else { format!(" Also slower: {}.", others.join(", ")) };
        Some(format!("{} is slower: {}.{others}", subject_of(report, worst, *among), figures(worst, true)))
    };
    names::each_once(slower.iter().map(|(basis, _)| basis.subject().workload))
        .into_iter()
        .filter_map(of_workload)
        .collect()
}

/// What is known of the tests that are not slower.
fn the_rest(report: &Report, upgrade: &Upgrade) -> Vec<String> {
    let verdicts = &upgrade.verdicts;
    let (mut cleared, mut open) = (Vec::new(), Vec::new());
    for answer in verdicts.answers.iter().filter(|answer| !answer.judgement.verdict.is_worse()) {
        let is_decided = answer.judgement.verdict != Verdict::Undecided;
        let margin = verdicts.subject_of(answer).thresholds.margin;
        match loss_left_open(upgrade, answer).filter(|loss| is_decided || *loss <= margin) {
            Some(loss) => cleared.push((answer.judgement.verdict, loss)),
            None => open.push(short(report, &verdicts.basis(answer), answer.rows.len())),
        }
    }
    let faster = cleared.iter().filter(|(verdict, _)| *verdict == Verdict::Improvement).count();
    let ruled_out = cleared.iter().map(|(_, loss)| *loss).reduce(f64::max).map(|loss| {
        let which = if cleared.len() < verdicts.answers.len() { "other test" } else { "test" };
        let loss = if loss > 0.0 {
            format!("a loss of more than {:.0} %", (loss * 100.0).ceil())
        } else {
            "any loss".into()
        };
        let faster = if faster > 0 {
            format!(" {faster} of them {} faster.", if faster == 1 { "is" } else { "are" })
        } else {
            String::new()
        };
        format!("In {}, {loss} is ruled out.{faster}", counted(cleared.len(), which))
    });
    let open = (!open.is_empty())
        .then(|| format!("A loss is not ruled out yet in {}.", at_most(open, MOST_NAMED).join(", ")));
    ruled_out.into_iter().chain(open).collect()
}

fn order(report: &Report, upgrade: &Upgrade) -> String {
    let named = |row: &usize| short(report, &report.outcome.verdicts.rows[*row].basis(None), usize::MAX);
    let state = |Halfway { role, breaks, worst, undecided }: &Halfway| {
        let harm = match (breaks, worst, undecided.filter(|_| upgrade.is_order_open)) {
            (Some(finding), ..) => format!("NFS fails ({})", report.outcome.findings[*finding].id),
            (None, Some(row), Some(open)) => {
                format!("the worst so far is {}, and {} is undecided", named(row), named(&open))
            }
            (None, None, Some(open)) => format!("{} is undecided", named(&open)),
            (None, Some(row), None) => format!("the worst is {}", named(row)),
            (None, None, None) => "no test was shown to be slower".into(),
        };
        format!("With only the {role}s upgraded, {harm}.")
    };
    let is_harmless = upgrade.halfway.iter().all(|it| it.breaks.is_none() && it.worst.is_none());
    let advice = match upgrade.first {
        None if upgrade.is_order_open => "It is not known yet which side should go first.",
        None if is_harmless => {
            return "Either side can go first: with only one of them upgraded, no test was shown to be slower.".into();
        }
        Some(Role::Client) => "The clients should go first.",
        Some(Role::Server) => "The servers should go first.",
        None => "Neither side is clearly better to go first.",
    };
    format!("{advice} {}", upgrade.halfway.each_ref().map(state).join(" "))
}

impl Report<'_> {
    /// A title and its lines, for a check of both sides.
    pub(super) fn upgrade_list(&self) -> Option<(String, Vec<String>)> {
        let (upgrade, plan) = (self.outcome.upgrade.as_ref()?, self.plan());
        let kernels = plan.upgrade_pairs().first()?.map(|cell| plan.value_of(cell, "client.kernel"));
        let broken = upgrade
            .breaks
            .iter()
            .map(|finding| format!("It breaks NFS. {}", self.findings[*finding].sentence));
        let mut lines =
            [at_most(broken, MOST_NAMED), losses(self, upgrade), the_rest(self, upgrade)].concat();
        let failed = self.outcome.failed_cells.len();
        lines.extend(
            (failed > 0)
                .then(|| format!("This is not the whole answer, since {} failed.", counted(failed, "cell"))),
        );
        lines.extend((!lines.is_empty()).then(|| order(self, upgrade)));
        let title =
            format!("The upgrade, with {} on both sides against {} on both:", kernels.cell, kernels.baseline);
        (!lines.is_empty()).then_some((title, lines))
    }
}
