//! The long-form CSV export: one row a value.

use kmatrix_core::error::{Blame, Result};
use crate::store::{Run, Sample, Trial, unit_of};
use kmatrix_core::units::Bytes;
use std::io::Write;

const COLUMNS: [&str; 14] = [
    "round", "workload", "test", "size", "record", "node", "time", "metric", "value", "unit", "valid",
    "note", "turn", "accel",
];

/// A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text.
fn text(field: &str) -> String {
    let field = kmatrix_core::text::printable(field);
    let is_formula = field.starts_with(['=', '+', '-', '@', '\t']) && field.parse::<f64>().is_err();
    if is_formula { format!("'{field}") } else { field }
}

struct Value<'a> {
    node: &'a str,
    time: Option<u32>,
    metric: &'a str,
    value: f64,
}

pub fn write(run: &Run, out: impl Write) -> Result<()> {
    const DOING: &str = "cannot write the export";
    let plan = &run.header.plan;
    let mut csv = csv::Writer::from_writer(out);
    let header = std::iter::once("cell").chain(plan.axes.iter().map(String::as_str)).chain(COLUMNS);
    csv.write_record(header.map(text)).or_host(DOING)?;
    let mut row = |trial: &Trial, sample: &Sample, Value { node, time, metric, value }: Value| {
        let cell = &plan.cells[trial.cell];
        let bytes = |size: Option<Bytes>| size.map(|size| size.0.to_string()).unwrap_or_default();
        let fields: [String; COLUMNS.len()] = [
            trial.round.to_string(),
            text(&sample.workload),
            text(&sample.test),
            bytes(sample.size),
            bytes(sample.record),
            text(node),
            time.map(|second| second.to_string()).unwrap_or_default(),
            text(metric),
            value.to_string(),
            sample
                .headline
                .as_ref()
                .filter(|headline| headline.judged().any(|judged| judged == metric))
                .map_or(unit_of(metric).to_owned(), |headline| text(&headline.unit)),
            sample.status.counts().to_string(),
            text(&sample.note),
            sample.turn.to_string(),
            run.header.host.as_ref().map_or("", |host| host.accel.name()).to_owned(),
        ];
        csv.write_record(std::iter::once(&cell.id).chain(&cell.values).map(|field| text(field)).chain(fields))
            .or_host(DOING)
    };
    for trial in run.trials()? {
        let trial = trial?;
        for sample in &trial.samples {
            for (metric, values) in &sample.seconds {
                values.iter().zip(1..).try_for_each(|(value, second)| {
                    row(&trial, sample, Value { node: "", time: Some(second), metric, value: *value })
                })?;
            }
            let per_node = sample.nodes.iter().map(|(node, metrics)| (node.as_str(), metrics));
            for (node, metrics) in std::iter::once(("", &sample.metrics)).chain(per_node) {
                metrics.iter().try_for_each(|(metric, value)| {
                    row(&trial, sample, Value { node, time: None, metric, value: *value })
                })?;
            }
        }
        let Some(failure) = &trial.failure else { continue };
        let note = failure.describe(&run.folder.join(&trial.logs));
        let sample = Sample { status: crate::store::Status::Invalid, note, ..Sample::default() };
        row(
            &trial,
            &sample,
            Value {
                node: &failure.node,
                time: None,
                metric: if failure.is_fault() { "failure" } else { "unsupported" },
                value: 1.0,
            },
        )?;
    }
    csv.flush().or_host(DOING)
}
