//! The report as one HTML file, with no script and nothing to fetch.

use super::figures::{self, TestAcrossCells};
use super::intervals::IntervalPlot;
use super::row::RowReport;
use super::troubles::Trouble;
use super::{Report, counts, details, names, repeat_command, scale, setup, terminal, troubles, why};
use crate::store::Run;
use kmatrix_core::analysis::cases::CaseVerdict;
use kmatrix_core::analysis::{self, Summary};
use kmatrix_core::error::{Blame, Result};
use serde_json::{Value, json};

/// The JSON and JUnit have them all.
const MOST_CASES: usize = 2000;
/// `kmatrix why --cell` has the others.
const MOST_TIMES: usize = 40;

pub fn render(report: &Report) -> Result<String> {
    let (run, summary, plan) = (report.runs.cell, report.summary, report.plan());
    let trouble =
        |it: &Trouble| json!({ "text": it.line_by_name(), "console": it.console, "is_fault": it.is_fault });
    let tests = figures::tests(plan, summary);
    let (judged, swept): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.is_judged);
    let curves = |tests: &[&TestAcrossCells]| {
        Vec::from_iter(tests.iter().map(|test| test.by_size()).filter(|it| !it.plots.is_empty()))
    };
    let model = json!({
        "title": format!("{}: {}", plan.name, report.tally),
        "name": plan.name,
        "tally": report.tally,
        "rounds": summary.rounds(),
        "provenance": report.provenance(),
        "setup": setup::with_drivers(run, summary),
        "answers": Vec::from_iter(report.statements()),
        "intervals": IntervalPlot::of(report),
        "why": why::ChartSection::all_of(report),
        "counts": counts::sentences(report, false),
        "all_counts": counts::sentences(report, true),
        "rows": report.shown_pairs().map(|row| verdict(report, row)).collect::<Value>(),
        "notes": report.notes,
        "upgrade": report.upgrade_list(),
        "ranking": report.ranking.as_ref().map(|it| {
            json!({ "sentence": it.sentence, "table": it.table, "settings": it.settings_as_text(), "risks": it.settings.risks })
        }),
        "is_compared": !report.outcome.pairs.is_empty() || report.ranking.is_some(),
        "times": report.times(0..plan.cells.len().min(MOST_TIMES)).iter().take(MOST_TIMES).map(|it| it.chart()).collect::<Value>(),
        "exploring": report.exploring_lists(),
        "suites": Vec::from_iter(report.suites.iter().map(|counts| &counts.sentence)),
        "cases": Vec::from_iter(report.cases.iter().take_while(|it| it.verdict != CaseVerdict::Same).take(MOST_CASES)),
        "differences": report.distinct_kernel_differences(),
        "troubles": troubles::of(report).iter().map(trouble).collect::<Value>(),
        "maps": judged.iter().flat_map(|test| test.kernel_tables()).collect::<Vec<_>>(),
        "judged": curves(&judged),
        "swept": curves(&swept),
        "series": tests.iter().flat_map(TestAcrossCells::by_second).collect::<Vec<_>>(),
        "rpc": rpc_tables(run, summary),
        "tables": median_tables(run, summary),
        "command": repeat_command(run)?,
        "matrix": run.matrix(),
    });
    page(include_str!("report.html"), model)
}

/// `body` is a template. The model has a `title`.
pub(super) fn page(body: &str, model: Value) -> Result<String> {
    let template = [include_str!("head.html"), body].concat();
    // The name's ending turns escaping on, for the SVG in it too.
    let page = minijinja::Environment::new().render_named_str(
        "report.html",
        &template,
        minijinja::value::Serde(model),
    );
    page.or_host("cannot make the report")
}

fn verdict<'a>(report: &Report<'a>, line: &RowReport<'a>) -> Value {
    let names = &report.names_of(line.ids()).whole;
    json!({
        "cell": names.cell,
        "baseline": names.baseline,
        "verdict": line.effect.verdict,
        "remark": line.remark,
        "rounds": line.rounds,
        "subject": line.subject(),
        "amount": line.amount(),
        "reasons": line.reasons(),
        "why": line.why,
    })
}

fn rpc_tables(run: &Run, summary: &Summary) -> Vec<Value> {
    let mut tables = Vec::new();
    for pair in analysis::pairs_within(&run.header.plan, summary) {
        let cells = names::against(&pair.indexes.map(|cell| names::of_cell(&run.header.plan, cell)));
        tables.extend(pair.cell.workloads.iter().filter_map(|ours| {
            let grid = details::rpc_ratios(ours, pair.baseline.workload(&ours.name)?, |_| true)?;
            Some(json!({ "title": format!("{cells}: {}", ours.name), "rows": grid.rows }))
        }));
    }
    tables
}

fn median_tables(run: &Run, summary: &Summary) -> Vec<Value> {
    let mut tables = Vec::new();
    for (index, results) in summary.cells.iter().enumerate() {
        let cell = names::of_cell(&run.header.plan, index);
        for workload in &results.workloads {
            let title =
                format!("{cell}: {}, median {}", workload.name, scale::label(&workload.headline.unit));
            tables.push(json!({ "title": title, "rows": terminal::medians(workload).rows }));
        }
    }
    tables
}
