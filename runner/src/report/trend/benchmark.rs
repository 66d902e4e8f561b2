//! The latest figures as github-action-benchmark reads them. A file of its has one direction, so all are made costs.

use super::{Series, Trend};
use crate::report::scale;
use kmatrix_core::metric::{Better, Unit};
use kmatrix_core::units::MIB;
use serde::Serialize;

#[derive(Serialize)]
pub struct BenchmarkFigure {
    name: String,
    unit: String,
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<String>,
    extra: String,
}

/// Of the last entry that measured anything. A first night measures nothing and the action refuses an empty list, so a
/// history always gives the number of its open regressions too.
pub fn figures(trend: &Trend) -> Vec<BenchmarkFigure> {
    let last = trend.series.iter().filter_map(|series| Some(series.points.last()?.entry)).max();
    let figure = |series: &Series| {
        let point = series.points.last().filter(|point| Some(point.entry) == last)?;
        let entry = &trend.entries[point.entry];
        let (unit, factor) = unit_of_cost(series);
        let cost = |value: f64| {
            let value = if series.unit.is_none() { 1.0 + value } else { value };
            Some(if series.better == Better::Lower { factor * value } else { factor / value })
                .filter(|it| it.is_finite())
        };
        let half_width = point.interval.and_then(|[low, high]| Some((cost(high)? - cost(low)?).abs() / 2.0));
        Some(BenchmarkFigure {
            name: series.title.clone(),
            unit,
            value: cost(point.value)?,
            range: half_width.map(|half| format!("± {half:.3}")),
            extra: format!("{}: {}\n{}", entry.name, entry.kernels, series.describe(point)),
        })
    };
    let open = trend.regressions.iter().filter(|it| it.fixed.is_none() && !it.accepted).count();
    let count = trend.entries.last().filter(|_| trend.has_history).map(|entry| BenchmarkFigure {
        name: "open regressions".into(),
        unit: "regressions".into(),
        value: open as f64,
        range: None,
        extra: format!("{}: {}", entry.name, entry.kernels),
    });
    trend.series.iter().filter_map(figure).chain(count).collect()
}

/// With the factor on a value, or on its inverse where more is better.
fn unit_of_cost(series: &Series) -> (String, f64) {
    match (&series.unit, series.better) {
        (None, _) => ("times the baseline's cost".into(), 1.0),
        (Some(unit), Better::Lower) => (scale::label(unit), scale::factor(unit)),
        (Some(Unit::BytesPerSecond), _) => ("ms/MiB".into(), 1e3 * MIB as f64),
        (Some(Unit::OperationsPerSecond), _) => ("ms/op".into(), 1e3),
        (Some(unit), _) => (format!("1/({unit})"), 1.0),
    }
}
