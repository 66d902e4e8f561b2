//! A matrix that shows one finding and little else.

use super::Finding;
use crate::matrix::{self, Plan, Until};
use crate::record::check::Topic;
use crate::workload::{entry_name, entry_parts};
use crate::yaml::{self, SourceText, YamlNode};
use serde_json::json;
use std::path::{Path, PathBuf};

impl Finding<'_> {
    /// The run's matrix, which is in `file`, cut down to the pair of cells and the test of the first symptom. `None`
    /// for a finding between two runs, and where a file that the matrix names has gone. `files` are those of the workloads.
    pub fn reproducer<S>(&self, plan: &Plan<S>, file: &Path, files: &[&PathBuf]) -> Option<String> {
        let symptom = &self.symptoms[0];
        let (step, cell) = (symptom.step()?, &plan.cells[symptom.pairs[0].indexes.cell]);
        let others = plan.axes.iter().zip(&cell.values).filter(|(axis, _)| *axis != step.axis);
        // A loss of the whole upgrade has one axis in place of each side's.
        let is_replaced =
            |axis: &str| !plan.axes.iter().any(|it| it == step.axis) && axis.ends_with(".kernel");
        let mut sets = Vec::from_iter(others.map(|(axis, value)| match is_replaced(axis) {
            true => format!("matrix.{axis}=null"),
            false => format!("{axis}={value}"),
        }));
        sets.extend(with_whole_paths(&matrix::whole_text(file, &[]).ok()?, files)?);
        let values = [step.baseline, step.value]
            .map(|it| if it.starts_with(['{', '[']) { it.to_owned() } else { json!(it).to_string() });
        sets.extend(["exclude=[]".into(), format!("compare={}", json!([step.axis]))]);
        sets.push(format!("matrix.{}=[{}]", step.axis, values.join(", ")));
        sets.extend((plan.until == Until::Leads).then(|| "until=answers".into()));
        if let Topic::Metric { metric, .. } = &symptom.evidence.topic {
            sets.extend((!plan.metrics.is_empty()).then(|| format!("metrics={}", json!([metric]))));
        }
        if let Topic::Case { workload, case } = &symptom.evidence.topic
            && case != crate::record::WHOLE_SUITE
            && !symptom.evidence.place.pins.contains(&super::cases::among_the_others(workload))
        {
            sets.retain(|set| !set.starts_with(&format!("workloads.{workload}.part=")));
            sets.extend([
                format!("workloads.{workload}.parts=1"),
                format!("workloads.{workload}.cases={}", json!([case])),
            ]);
        }
        let pins = symptom.evidence.place.pins.iter();
        sets.extend(pins.filter(|pin| pin.starts_with("workloads=")).cloned());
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

fn workloads_in(matrix: &str) -> Option<Vec<YamlNode>> {
    let tree =
        yaml::parse(SourceText { name: String::new(), folder: Default::default(), text: matrix.into() })
            .ok()?;
    Some(tree.get("workloads").map_or_else(Vec::new, |all| all.items().to_vec()))
}

/// The `--set` that leaves a matrix with one of its workloads.
fn only_workload(matrix: &str, name: &str) -> Option<String> {
    let is_own = |item: &YamlNode| entry_parts(item).is_ok_and(|parts| entry_name(&parts) == name);
    Some(format!("workloads=[{}]", yaml::on_one_line(&workloads_in(matrix)?.into_iter().find(is_own)?)))
}

/// A `--set` for each key that names some of these files. A relative path would lead nowhere from the run's folder.
fn with_whole_paths(matrix: &str, files: &[&PathBuf]) -> Option<Vec<String>> {
    let whole = |typed: &YamlNode| {
        let typed: PathBuf = Path::new(typed.as_scalar()?)
            .iter()
            .filter(|part| !["~", ".", ".."].contains(&&*part.to_string_lossy()))
            .collect();
        files.iter().find(|file| file.ends_with(&typed))?.to_str()
    };
    let mut sets = Vec::new();
    for entry in workloads_in(matrix)?.iter().filter_map(|item| entry_parts(item).ok()) {
        for key in ["files", "job", "pynfs", "fstests", "pjdfstest", "fsx"] {
            let paths = entry
                .value
                .get(key)
                .and_then(|typed| typed.items().iter().map(whole).collect::<Option<Vec<_>>>());
            let value = paths.map(|paths| if key == "files" { json!(paths) } else { json!(paths.first()) });
            sets.extend(value.map(|value| format!("workloads.{}.{key}={value}", entry_name(&entry))));
        }
    }
    Some(sets)
}
