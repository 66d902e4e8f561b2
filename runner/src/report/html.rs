//! The report as one HTML file, with no script and nothing to fetch.

use super::details::{self, readable, scale_of};
use super::plot::{Plot, Values};
use super::verdicts::{Line, Verdicts};
use super::{repeat_command, terminal, troubles};
use kmatrix_core::analysis::{self, Point, Series, Summary, WorkloadSummary};
use kmatrix_core::error::{Blame, Result};
use crate::store::Run;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// More lines than this cannot be told apart, so further cells get further plots.
const LINES_A_PLOT: usize = 8;

/// One test of one workload, in each cell that has it.
type Across<'a> = Vec<(usize, &'a WorkloadSummary, &'a BTreeMap<Point, Series>)>;

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
    let plan = &run.header.plan;
    let mut tests: Vec<((&str, &str), Across)> = Vec::new();
    for (index, cell) in summary.cells.iter().enumerate() {
        for (workload, (test, points)) in
            cell.workloads.iter().flat_map(|workload| workload.tests.iter().map(move |test| (workload, test)))
        {
            let key = (workload.name.as_str(), test.as_str());
            match tests.iter_mut().find(|(known, _)| *known == key) {
                Some((_, cells)) => cells.push((index, workload, points)),
                None => tests.push((key, vec![(index, workload, points)])),
            }
        }
    }
    tests.sort_by_key(|((workload, test), _)| !plan.judges(workload, test));
    let titled = || {
        tests.iter().map(|((workload, test), cells)| {
            (format!("{workload} {test}"), plan.judges(workload, test), cells)
        })
    };
    let line = |line: &Line| {
        let Line { cell, baseline, verdict, remark, rounds, .. } = line;
        json!({ "cell": cell, "baseline": baseline, "verdict": verdict, "remark": remark, "rounds": rounds, "subject": line.subject(), "amount": line.amount(), "reasons": line.reasons() })
    };
    let rpc_tables = analysis::pairs_within(plan, summary).into_iter().flat_map(|pair| {
        pair.cell.workloads.iter().filter_map(move |ours| {
            let grid = details::rpc_ratios(ours, pair.baseline.workload(&ours.name)?, &["rpc".into()])?;
            Some(json!({ "title": format!("{} ÷ {}, {}", pair.ids[0], pair.ids[1], ours.name), "rows": grid.rows }))
        })
    });
    let tables = plan.cells.iter().zip(&summary.cells).flat_map(|(cell, results)| {
        results.workloads.iter().map(move |workload| {
            let title = format!(
                "{}, {}, median {}",
                cell.id,
                workload.name,
                readable(0.0, &workload.headline.unit).1
            );
            json!({ "title": title, "rows": terminal::medians(workload).rows })
        })
    });
    let model = json!({
        "title": format!("{}: {}", plan.name, verdicts.tally()),
        "provenance": run.header.provenance(),
        "verdicts": verdicts.comparisons.iter().map(line).collect::<Value>(),
        "notes": verdicts.notes,
        "differences": verdicts.kernel_differences,
        "troubles": troubles(run, summary),
        "maps": titled().filter(|(_, judged, _)| *judged).flat_map(|(title, _, cells)| heat_maps(run, &title, cells)).collect::<Value>(),
        "plots": titled().flat_map(|(title, _, cells)| by_size(run, &title, cells)).collect::<Vec<_>>(),
        "series": titled().flat_map(|(title, _, cells)| by_second(run, &title, cells)).collect::<Vec<_>>(),
        "rpc": rpc_tables.collect::<Value>(),
        "tables": tables.collect::<Value>(),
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

fn label((size, record): Point, with_record: bool) -> String {
    [size, record.filter(|_| with_record)]
        .iter()
        .flatten()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join("/")
}

fn by_size(run: &Run, title: &str, cells: &Across) -> Vec<Plot> {
    let points: BTreeSet<Point> = cells.iter().flat_map(|(.., points)| points.keys().copied()).collect();
    let several_records = points.iter().map(|point| point.1).collect::<BTreeSet<_>>().len() > 1;
    let labels: Vec<String> = points.iter().map(|point| label(*point, several_records)).collect();
    let (scale, unit) = scale_of(&cells[0].1.headline.unit);
    let line = |(index, _, series): &(usize, &WorkloadSummary, &BTreeMap<Point, Series>)| {
        let values: Values = points
            .iter()
            .map(|point| Some(series.get(point)?.quartiles()?.map(|value| value * scale)))
            .collect();
        (run.header.plan.cells[*index].id.clone(), *index, values)
    };
    cells
        .chunks(LINES_A_PLOT)
        .map(|cells| Plot::new(format!("{title}, {unit}"), &labels, cells.iter().map(line).collect()))
        .collect()
}

fn by_second(run: &Run, title: &str, cells: &Across) -> Vec<Plot> {
    let points: BTreeSet<Point> = cells.iter().flat_map(|(.., points)| points.keys().copied()).collect();
    let (scale, unit) = scale_of("B/s");
    let mut plots = Vec::new();
    for point in points {
        // Buffered writes have no series of their own, so the wire's stands in.
        for (metric, what) in [("throughput", ""), ("wire.client.tx_rate", " sent")] {
            let line = |(index, _, series): &(usize, &WorkloadSummary, &BTreeMap<Point, Series>)| {
                let seconds = &series.get(&point)?.seconds;
                let values =
                    seconds.get(metric).filter(|_| what.is_empty() || !seconds.contains_key("throughput"))?;
                Some((
                    run.header.plan.cells[*index].id.clone(),
                    *index,
                    values.iter().map(|value| Some([value * scale; 3])).collect::<Values>(),
                ))
            };
            let lines: Vec<_> = cells.iter().filter_map(line).collect();
            let labels: Vec<String> = (1..=lines.iter().map(|(.., values)| values.len()).max().unwrap_or(0))
                .map(|second| format!("{second}s"))
                .collect();
            plots.extend(lines.chunks(LINES_A_PLOT).map(|lines| {
                Plot::new(format!("{title} {}, {unit}{what}", label(point, true)), &labels, lines.to_vec())
            }));
        }
    }
    plots
}

/// Client kernels down and server kernels across, at the largest size: one map for each choice of the other axes.
fn heat_maps(run: &Run, title: &str, cells: &Across) -> Vec<Value> {
    let plan = &run.header.plan;
    let mut groups: BTreeMap<String, Vec<([&str; 2], f64)>> = BTreeMap::new();
    let point =
        cells.iter().filter_map(|(.., points)| points.keys().next_back()).max().copied().unwrap_or_default();
    for (index, _, series) in cells {
        let cell = &plan.cells[*index];
        let (Some(settings), Some(value)) = (&cell.settings, series.get(&point).and_then(Series::median))
        else {
            continue;
        };
        let kernels = [
            settings.client.guest.kernel.name.as_str(),
            settings.server.own().map_or("external", |server| &server.guest.kernel.name),
        ];
        let others = plan.axes.iter().zip(&cell.values).filter(|(axis, _)| !axis.ends_with(".kernel"));
        groups
            .entry(others.map(|(axis, value)| format!(", {axis} {value}")).collect())
            .or_default()
            .push((kernels, value));
    }
    let headline = &cells[0].1.headline;
    let map = |(others, found): (String, Vec<([&str; 2], f64)>)| {
        let names = |side: usize| {
            let mut seen = BTreeSet::new();
            found
                .iter()
                .map(|(kernels, _)| kernels[side])
                .filter(|name| seen.insert(*name))
                .collect::<Vec<_>>()
        };
        let square = |client: &str, server: &str| {
            let (_, value) = found.iter().find(|(kernels, _)| *kernels == [client, server])?;
            let ratio = value / found[0].1;
            let better = (ratio > 1.0) != headline.lower_is_better;
            Some(
                json!({ "value": readable(*value, &headline.unit).0, "ratio": format!("{ratio:.2}"), "better": better, "strength": format!("{:.0}", ratio.ln().abs().min(0.6) * 100.0) }),
            )
        };
        let rows = names(0).into_iter().map(|client| json!({ "client": client, "squares": names(1).iter().map(|server| square(client, server)).collect::<Vec<_>>() }));
        json!({ "title": format!("{title} {}{others}, {}", label(point, false), readable(0.0, &headline.unit).1), "servers": names(1), "rows": rows.collect::<Value>() })
    };
    groups.into_iter().filter(|(_, found)| found.len() > 1).map(map).collect()
}
