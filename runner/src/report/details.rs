//! The further tables that a matrix asks for with `show`.

use super::grid::{Grid, figure};
use kmatrix_core::analysis::{Point, Series, WorkloadSummary};
use crate::store::unit_of;
use kmatrix_core::units::MIB;
use std::collections::BTreeSet;

/// Whether an entry of `show` names this metric, or a group that it is in.
fn is_shown(show: &[String], metric: &str) -> bool {
    show.iter().any(|entry| {
        metric.strip_prefix(entry.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

/// The unit that people read a value in, and the factor that takes it there.
pub fn scale_of(unit: &str) -> (f64, &str) {
    match unit {
        "B/s" => (1.0 / MIB as f64, "MiB/s"),
        "B" => (1.0 / 1024.0, "KiB"),
        "s" => (1e3, "ms"),
        "share" => (100.0, "%"),
        "calls" | "count" => (1.0, ""),
        other => (1.0, other),
    }
}

/// A value in that unit, and the unit.
pub fn readable(value: f64, unit: &str) -> (String, &str) {
    let (scale, shown) = scale_of(unit);
    let is_whole = shown == "%" || (shown.is_empty() && value.fract() == 0.0);
    (if is_whole { format!("{:.0}", value * scale) } else { figure(value * scale) }, shown)
}

fn shown(series: &Series, metric: &str) -> String {
    series.mean_of(metric).map_or("-".into(), |value| readable(value, unit_of(metric)).0)
}

fn labelled(metric: &str) -> String {
    format!("{metric} {}", readable(0.0, unit_of(metric)).1).trim_end().to_owned()
}

fn place(test: &str, (size, record): Point) -> [String; 2] {
    [test.to_owned(), [size, record].iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join("/")]
}

/// Metrics down, and each test at each size across. A metric that is zero throughout is left out.
pub fn of_cell(workload: &WorkloadSummary, show: &[String]) -> Option<Grid> {
    let columns: Vec<(&str, Point, &Series)> = workload.series().collect();
    let metrics =
        columns.iter().flat_map(|(.., series)| series.metrics()).filter(|metric| is_shown(show, metric));
    let metrics: BTreeSet<&str> = metrics
        .filter(|metric| {
            metric.ends_with("retrans")
                || columns.iter().any(|(.., series)| series.mean_of(metric) > Some(0.0))
        })
        .collect();
    let row = |first: String, of: &dyn Fn(&(&str, Point, &Series)) -> String| {
        std::iter::once(first).chain(columns.iter().map(of)).collect::<Vec<_>>()
    };
    let mut rows: Vec<Vec<String>> = (0..2)
        .map(|line| row(String::new(), &|(test, point, _)| place(test, *point)[line].clone()))
        .collect();
    rows.extend(metrics.iter().map(|metric| row(labelled(metric), &|(.., series)| shown(series, metric))));
    (!metrics.is_empty()).then_some(Grid { rows, keys: 1, numeric: true })
}

/// Calls on the client and on the server, in both cells, with their ratio.
pub fn rpc_ratios(ours: &WorkloadSummary, baseline: &WorkloadSummary, show: &[String]) -> Option<Grid> {
    let mut rows = vec![["test", "size", "calls", "baseline", "cell", "ratio"].map(str::to_owned).to_vec()];
    for (test, point, series) in ours.series() {
        let Some(base) = baseline.get(test, baseline.counterpart(ours, point)) else { continue };
        let metrics: BTreeSet<&str> = series
            .metrics()
            .chain(base.metrics())
            .filter(|metric| metric.starts_with("rpc.") && is_shown(show, metric))
            .collect();
        for metric in metrics {
            let (Some(before), Some(after)) = (base.mean_of(metric), series.mean_of(metric)) else {
                continue;
            };
            if before > 0.0 || after > 0.0 {
                let ratio = if before > 0.0 { format!("{:.2}", after / before) } else { "new".into() };
                let counts = [
                    metric.trim_start_matches("rpc.").to_owned(),
                    shown(base, metric),
                    shown(series, metric),
                    ratio,
                ];
                rows.push(place(test, point).into_iter().chain(counts).collect());
            }
        }
    }
    (rows.len() > 1).then_some(Grid { rows, keys: 3, numeric: true })
}

/// The first sample of each timed test, second by second.
pub fn seconds(workload: &WorkloadSummary, show: &[String]) -> Vec<String> {
    let line = |(test, point, series): (&str, Point, &Series)| {
        let values: Vec<String> =
            series.seconds.get("throughput")?.iter().map(|value| readable(*value, "B/s").0).collect();
        Some(format!(
            "{}, MiB/s in each second: {}",
            place(test, point).join(" ").trim_end(),
            values.join(" ")
        ))
    };
    workload.series().filter(|_| is_shown(show, "series")).filter_map(line).collect()
}
