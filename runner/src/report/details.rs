//! The further tables that a matrix asks for with `show`.

use super::grid::Grid;
use super::scale::{self, readable};
use kmatrix_core::analysis::{Point, Series, WorkloadSummary};
use kmatrix_core::metric::collector::kernel_work;
use kmatrix_core::metric::collector::rpc::CALLS;
use kmatrix_core::metric::{Metric, Unit, work};
use std::collections::BTreeSet;

/// The entry of `show` that asks for the values of each second.
const SERIES: &str = "series";

/// Whether an entry of `show` names this metric, or a group that it is in.
pub fn is_shown(show: &[String], metric: &Metric) -> bool {
    show.iter().any(|entry| metric.is_selected_by(entry))
}

fn unit_in(series: &Series, metric: &Metric) -> Unit {
    if kernel_work::has(metric) { series.divisor.unit_of(metric) } else { metric.unit().clone() }
}

fn mean(series: &Series, metric: &Metric) -> String {
    series.mean_of(metric).map_or("-".into(), |value| readable(value, &unit_in(series, metric)))
}

fn labelled(series: &Series, metric: &Metric) -> String {
    format!("{metric} {}", scale::label(&unit_in(series, metric))).trim_end().to_owned()
}

fn place(test: &str, (size, record): Point) -> [String; 2] {
    [test.to_owned(), [size, record].iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join("/")]
}

/// Metrics down, and each test at each size across.
pub fn of_cell(workload: &WorkloadSummary, show: &[String]) -> Option<Grid> {
    let columns: Vec<(&str, Point, &Series)> = workload.series().collect();
    let mut metrics: BTreeSet<&Metric> = columns.iter().flat_map(|(.., series)| series.metrics()).collect();
    // That nothing was sent again is worth a row. Any other metric that is zero throughout is not.
    let is_news = |metric: &Metric| {
        metric.detail() == "retrans" || columns.iter().any(|(.., series)| series.mean_of(metric) > Some(0.0))
    };
    metrics.retain(|metric| is_shown(show, metric) && is_news(metric));
    let row = |first: String, of: &dyn Fn(&(&str, Point, &Series)) -> String| {
        std::iter::once(first).chain(columns.iter().map(of)).collect::<Vec<_>>()
    };
    let mut rows: Vec<Vec<String>> = (0..2)
        .map(|line| row(String::new(), &|(test, point, _)| place(test, *point)[line].clone()))
        .collect();
    rows.extend(
        metrics
            .iter()
            .map(|metric| row(labelled(columns[0].2, metric), &|(.., series)| mean(series, metric))),
    );
    (!metrics.is_empty()).then_some(Grid { rows, keys: 1, numeric: true })
}

/// Calls on the client and on the server, in both cells, with their ratio.
pub fn rpc_ratios(
    ours: &WorkloadSummary,
    baseline: &WorkloadSummary,
    is_wanted: impl Fn(&Metric) -> bool,
) -> Option<Grid> {
    let mut rows = vec![["test", "size", "calls", "baseline", "cell", "ratio"].map(str::to_owned).to_vec()];
    for (test, point, series) in ours.series() {
        let Some(base) = baseline.get(test, baseline.counterpart(ours, point)) else { continue };
        let metrics: BTreeSet<&Metric> = series.metrics().chain(base.metrics()).collect();
        for metric in metrics.into_iter().filter(|metric| metric.is(&CALLS) && is_wanted(metric)) {
            let (Some(role), Some(means)) = (metric.role(), series.means_from(base, metric)) else {
                continue;
            };
            let ([before, after], unit) = (means.readable(), metric.unit());
            if before > 0.0 || after > 0.0 {
                let ratio = match before > 0.0 {
                    true if means.is_alike() => "1.00".into(),
                    true => format!("{:.2}", after / before),
                    false => "new".to_owned(),
                };
                let per = means.per().map(|per| format!(" per {per}")).unwrap_or_default();
                let name = format!("{role}.{}{per}", metric.detail());
                let counts = [name, readable(before, unit), readable(after, unit), ratio];
                rows.push(place(test, point).into_iter().chain(counts).collect());
            }
        }
    }
    (rows.len() > 1).then_some(Grid { rows, keys: 3, numeric: true })
}

/// The first sample of each timed test, second by second.
pub fn seconds(workload: &WorkloadSummary, show: &[String]) -> Vec<String> {
    let throughput = work::THROUGHPUT.metric();
    let unit = throughput.unit();
    let line = |(test, point, series): (&str, Point, &Series)| {
        let values: Vec<String> =
            series.seconds.get(&throughput)?.iter().map(|value| readable(*value, unit)).collect();
        let place = place(test, point).join(" ");
        Some(format!("{}, {} in each second: {}", place.trim_end(), scale::label(unit), values.join(" ")))
    };
    let is_wanted = show.iter().any(|entry| entry == SERIES);
    workload.series().filter(|_| is_wanted).filter_map(line).collect()
}
