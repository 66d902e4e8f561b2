//! The long-form CSV export: one row a value.

use super::names;
use crate::store::Run;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::metric::{Metric, Unit};
use kmatrix_core::record::{Failure, Sample, Status, Trial};
use kmatrix_core::role::Role;
use kmatrix_core::text::printable;
use kmatrix_core::units::Bytes;
use std::io::Write;

const DOING: &str = "cannot write the export";
const COLUMNS: [&str; 19] = [
    "round",
    "workload",
    "test",
    "size",
    "record",
    "node",
    "time",
    "metric",
    "value",
    "unit",
    "valid",
    "note",
    "turn",
    "accel",
    "run",
    "date",
    "client_version",
    "server_version",
    "clock",
];

/// A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text.
fn text(field: &str) -> String {
    let field = printable(field);
    let is_formula = field.starts_with(['=', '+', '-', '@', '\t']) && field.parse::<f64>().is_err();
    if is_formula { format!("'{field}") } else { field }
}

/// What differs between the rows of one sample.
struct Value<'a> {
    node: &'a str,
    second: Option<u32>,
    name: &'a str,
    value: f64,
    unit: &'a Unit,
}

/// What the rows of one sample have in common, on either side of their [`Value`].
struct SharedFields {
    before: Vec<String>,
    after: [String; 9],
}

struct Export<'a, W: Write> {
    run: &'a Run,
    /// Of the run: its folder's name, and when it began.
    name: String,
    date: String,
    csv: csv::Writer<W>,
}

pub fn write(run: &Run, out: impl Write) -> Result<()> {
    let mut export = Export {
        run,
        name: text(&run.name()),
        date: text(&run.date().unwrap_or_default()),
        csv: csv::Writer::from_writer(out),
    };
    let axes = run.header.plan.axes.iter().map(String::as_str);
    export.csv.write_record(std::iter::once("cell").chain(axes).chain(COLUMNS).map(text)).or_host(DOING)?;
    for trial in run.trials()? {
        let trial = trial?;
        for sample in &trial.samples {
            export.sample(&trial, sample)?;
        }
        if let Some(failure) = &trial.failure {
            export.failure(&trial, failure)?;
        }
    }
    export.csv.flush().or_host(DOING)
}

impl<W: Write> Export<'_, W> {
    fn sample(&mut self, trial: &Trial, sample: &Sample) -> Result<()> {
        let (headline, shared) = (sample.headline(), self.shared_fields(trial, sample));
        let (judged, divisor) = (headline.judged(), sample.divisor());
        let mut row = |node: &str, second: Option<u32>, metric: &Metric, value: f64| {
            let unit = if judged.contains(metric) { &headline.unit } else { &divisor.unit_of(metric) };
            self.row(&shared, Value { node, second, name: metric.name(), value, unit })
        };
        for (metric, values) in &sample.seconds {
            values.iter().zip(1..).try_for_each(|(value, second)| row("", Some(second), metric, *value))?;
        }
        let of_nodes = sample.nodes.iter().map(|(node, metrics)| (node.as_str(), metrics));
        for (node, metrics) in std::iter::once(("", &sample.metrics)).chain(of_nodes) {
            metrics.iter().try_for_each(|(metric, value)| row(node, None, metric, *value))?;
        }
        Ok(())
    }

    fn failure(&mut self, trial: &Trial, failure: &Failure) -> Result<()> {
        let note = failure.describe(&self.run.folder.join(&trial.logs));
        let sample = Sample { status: Status::Invalid, note, ..Sample::default() };
        let name = if failure.is_fault() { "failure" } else { "unsupported" };
        self.row(
            &self.shared_fields(trial, &sample),
            Value { node: &failure.node, second: None, name, value: 1.0, unit: &Unit::Count },
        )
    }

    fn shared_fields(&self, trial: &Trial, sample: &Sample) -> SharedFields {
        let header = &self.run.header;
        let cell = &header.plan.cells[trial.cell];
        let of_cell = std::iter::once(&cell.id).chain(&cell.values).map(|field| text(field));
        let bytes = |size: Option<Bytes>| size.map(|size| size.0.to_string()).unwrap_or_default();
        let version = |role: Role| {
            names::kernel_of(self.run, trial.cell, role)
                .map(|(_, kernel)| text(&kernel.release))
                .unwrap_or_default()
        };
        let of_test = [
            trial.round.to_string(),
            text(&sample.workload),
            text(&sample.test),
            bytes(sample.size),
            bytes(sample.record),
        ];
        SharedFields {
            before: of_cell.chain(of_test).collect(),
            after: [
                sample.status.counts().to_string(),
                text(&sample.note),
                sample.turn.to_string(),
                header.host.as_ref().map_or("", |host| host.accel.name()).to_owned(),
                self.name.clone(),
                self.date.clone(),
                version(Role::Client),
                version(Role::Server),
                header.plan.clock_name().to_owned(),
            ],
        }
    }

    fn row(&mut self, shared: &SharedFields, value: Value) -> Result<()> {
        let own = [
            text(value.node),
            value.second.map(|second| second.to_string()).unwrap_or_default(),
            text(value.name),
            value.value.to_string(),
            text(&value.unit.to_string()),
        ];
        self.csv.write_record(shared.before.iter().chain(&own).chain(&shared.after)).or_host(DOING)
    }
}
