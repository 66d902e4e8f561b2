//! The medians as `iozone -a` prints them. A test that was left out, or has no valid sample, is blank.

use crate::store::Run;
use kmatrix_core::analysis::{Summary, WorkloadSummary};
use kmatrix_core::metric::work::THROUGHPUT;
use kmatrix_core::units::KIB;
use kmatrix_core::workload::files::IOZONE;

const UPPER_HEADING: &str = ",,,,,random,random,bkwd,record,stride";
const LOWER_HEADING: &str =
    "reclen,write,rewrite,read,reread,read,write,read,rewrite,read,fwrite,frewrite,fread,freread";

pub fn render(run: &Run, summary: &Summary) -> String {
    let mut text = run.header.provenance().join("\n") + "\n";
    for (cell, results) in run.header.plan.cells.iter().zip(&summary.cells) {
        for workload in results.workloads.iter().filter(|workload| fits(workload)) {
            text += &format!("\n{} ({})\n\tOutput is in kBytes/sec\n", cell.id, workload.name);
            text += &table(workload);
        }
    }
    text
}

fn fits(workload: &WorkloadSummary) -> bool {
    let is_iozones = |test: &str| IOZONE.iter().any(|known| known.name() == test);
    workload.headline.metric.is(&THROUGHPUT) && workload.tests.iter().any(|(test, _)| is_iozones(test))
}

fn table(workload: &WorkloadSummary) -> String {
    let mut text = row("", UPPER_HEADING.split(',')) + &row("kB", LOWER_HEADING.split(','));
    for point in workload.points() {
        let [size, record] =
            [point.0, point.1].map(|bytes| bytes.map_or(0, |bytes| bytes.0 / KIB).to_string());
        let speeds = IOZONE.map(|test| {
            let median = workload.get(test.name(), point).and_then(|series| series.median());
            median.map(|speed| format!("{:.0}", speed / KIB as f64)).unwrap_or_default()
        });
        text += &row(&size, std::iter::once(&record).chain(&speeds).map(String::as_str));
    }
    text
}

fn row<'a>(first: &str, fields: impl Iterator<Item = &'a str>) -> String {
    let fields: String = fields.map(|field| format!("{field:>10}")).collect();
    format!("{first:>16}{fields}").trim_end().to_owned() + "\n"
}
