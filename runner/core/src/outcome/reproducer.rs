//! A matrix that shows one finding and little else.

use super::Finding;
use crate::matrix::{self, Plan, Until};
use crate::record::check::Topic;
use crate::workload::{entry_name, entry_parts};
use crate::yaml::{self, SourceText};
use serde_json::json;
use std::path::Path;

impl Finding<'_> {
    /// The run's matrix, which is in `file`, cut down to the pair of cells and the test of the first symptom. `None`
    /// for a finding between two runs, and where a file that the matrix names has gone.
    pub fn reproducer<S>(&self, plan: &Plan<S>, file: &Path) -> Option<String> {
        let symptom = &self.symptoms[0];
        let (step, cell) = (symptom.step()?, &plan.cells[symptom.pairs[0].indexes.cell]);
        let others = plan.axes.iter().zip(&cell.values).filter(|(axis, _)| *axis != step.axis);
        let mut sets = Vec::from_iter(others.map(|(axis, value)| format!("{axis}={value}")));
        let values = [step.baseline, step.value]
            .map(|it| if it.starts_with(['{', '[']) { it.to_owned() } else { json!(it).to_string() });
        sets.extend(["exclude=[]".into(), format!("compare={}", json!([step.axis]))]);
        sets.push(format!("matrix.{}=[{}]", step.axis, values.join(", ")));
        sets.extend((plan.until == Until::Leads).then(|| "until=answers".into()));
        if let Topic::Metric { metric, .. } = &symptom.evidence.topic {
            sets.extend((!plan.metrics.is_empty()).then(|| format!("metrics={}", json!([metric]))));
        }
        let text =
            |sets: &[String]| matrix::load(file, sets).and_then(|_| matrix::whole_text(file, sets)).ok();
        let Some((workload, test)) = symptom.test() else { return text(&sets) };
        sets.push(format!("judge={}", json!([format!("{workload}.{test}")])));
        // A program has no `tests`, and an axis may lead into another workload.
        let narrower = [
            only_workload(&text(&sets)?, workload)?,
            format!("workloads.{workload}.tests={}", json!([test])),
        ];
        (0..=narrower.len()).rev().find_map(|count| text(&[&sets, &narrower[..count]].concat()))
    }
}

/// The `--set` that leaves a matrix with one of its workloads.
fn only_workload(matrix: &str, name: &str) -> Option<String> {
    let tree =
        yaml::parse(SourceText { name: String::new(), folder: Default::default(), text: matrix.into() })
            .ok()?;
    let mut all = tree.get("workloads")?.items().iter();
    let own = all.find(|item| entry_parts(item).is_ok_and(|parts| entry_name(&parts) == name))?;
    Some(format!("workloads=[{}]", yaml::on_one_line(own)))
}
