//! fio's JSON report, read as the fio workload reads it.

use super::{Table, sample};
use kmatrix_core::fio::json;

pub fn is_report(lines: &[String]) -> bool {
    lines.iter().any(|line| line.contains("\"fio version\""))
}

pub fn table(lines: &[String]) -> Result<Table, String> {
    // The report is found by a brace that starts a line, and mail may have indented it.
    let output = lines.iter().map(|line| line.trim_start()).collect::<Vec<_>>().join("\n");
    let report = json::reports(&output).pop().ok_or("fio printed no JSON report")?.report;
    let sample = |it: &kmatrix_core::fio::Group| {
        sample("fio", &it.test, None, None, it.speed().into_iter().chain(it.details()).collect())
    };
    Ok(Table { title: None, samples: report.groups().iter().map(sample).collect() })
}
