//! fio's JSON report, read as the fio workload reads it.

use super::{Table, sample};
use kmatrix_core::metric::work;
use kmatrix_core::workload::{fio, fio_report};
use kmatrix_protocol::Outcome;

pub fn is_report(lines: &[String]) -> bool {
    lines.iter().any(|line| line.contains("\"fio version\""))
}

pub fn table(lines: &[String]) -> Result<Table, String> {
    // The report is found by a brace that starts a line, and mail may have indented it.
    let output = lines.iter().map(|line| line.trim_start()).collect::<Vec<_>>().join("\n");
    let mut outcome = Outcome { output, ..Outcome::default() };
    let mut metrics = fio_report::interpret(&mut outcome)?;
    let seconds = outcome.end_ns as f64 / 1e9;
    metrics.insert(work::THROUGHPUT.metric(), outcome.bytes as f64 / seconds);
    metrics.insert(work::RATE.metric(), outcome.operations as f64 / seconds);
    Ok(Table { title: None, samples: vec![sample("fio", fio::TEST, None, None, metrics)] })
}
