//! The report as one HTML file, with no script and nothing to fetch.

use super::figures::{self, TestAcrossCells};
use super::verdicts::{Line, Verdicts};
use super::{details, repeat_command, scale, terminal, troubles};
use crate::store::Run;
use kmatrix_core::analysis::{self, Summary};
use kmatrix_core::error::{Blame, Result};
use serde_json::{Value, json};

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
    let plan = &run.header.plan;
    let tests = figures::tests(plan, summary);
    let judged = tests.iter().filter(|test| test.is_judged);
    let model = json!({
        "title": format!("{}: {}", plan.name, verdicts.tally()),
        "provenance": run.header.provenance(),
        "verdicts": verdicts.comparisons.iter().map(verdict).collect::<Value>(),
        "notes": verdicts.notes,
        "differences": verdicts.kernel_differences,
        "troubles": troubles(run, summary),
        "maps": judged.flat_map(|test| test.heat_maps(&plan.axes)).collect::<Vec<_>>(),
        "plots": tests.iter().flat_map(TestAcrossCells::by_size).collect::<Vec<_>>(),
        "series": tests.iter().flat_map(TestAcrossCells::by_second).collect::<Vec<_>>(),
        "rpc": rpc_tables(run, summary),
        "tables": median_tables(run, summary),
        "command": repeat_command(run)?,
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

fn verdict(line: &Line) -> Value {
    json!({
        "cell": line.cell,
        "baseline": line.baseline,
        "verdict": line.verdict,
        "remark": line.remark,
        "rounds": line.rounds,
        "subject": line.subject(),
        "amount": line.amount(),
        "reasons": line.reasons(),
    })
}

fn rpc_tables(run: &Run, summary: &Summary) -> Vec<Value> {
    let mut tables = Vec::new();
    for pair in analysis::pairs_within(&run.header.plan, summary) {
        let [cell, baseline] = pair.ids;
        tables.extend(pair.cell.workloads.iter().filter_map(|ours| {
            let grid = details::rpc_ratios(ours, pair.baseline.workload(&ours.name)?, |_| true)?;
            Some(json!({ "title": format!("{cell} ÷ {baseline}, {}", ours.name), "rows": grid.rows }))
        }));
    }
    tables
}

fn median_tables(run: &Run, summary: &Summary) -> Vec<Value> {
    let mut tables = Vec::new();
    for (cell, results) in run.header.plan.cells.iter().zip(&summary.cells) {
        for workload in &results.workloads {
            let title =
                format!("{}, {}, median {}", cell.id, workload.name, scale::label(&workload.headline.unit));
            tables.push(json!({ "title": title, "rows": terminal::medians(workload).rows }));
        }
    }
    tables
}
