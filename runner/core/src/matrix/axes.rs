//! Axes, exclusions and comparisons: which cells there are, and which is whose baseline.

use super::questions::Against;
use super::{Comparison, cell, path};
use crate::text::{one_line, suggestion};
use crate::yaml::{Fault, MapEntry, Placed, Result, YamlNode};
use schemars::{Schema, SchemaGenerator, json_schema};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub const MAX_CELLS: usize = 100_000;
const MAX_AXES: usize = 100;

pub struct Axis {
    pub entry: MapEntry,
    /// Each value as it is shown: on one line, with no credentials, and unlike the others.
    pub labels: Vec<String>,
}

/// For each axis, which of its values.
pub type Choice = Vec<usize>;

impl Axis {
    pub fn path(&self) -> &str {
        &self.entry.key
    }

    pub fn value(&self, index: usize) -> &YamlNode {
        &self.entry.value.items()[index]
    }
}

/// The schema of the key `matrix`.
pub fn schema(_: &mut SchemaGenerator) -> Schema {
    let path = format!(r"^({})(\.|$)", cell::sections().join("|"));
    json_schema!({
        "type": "object",
        "additionalProperties": { "type": "null" },
        "patternProperties": { path: { "description": "The values of this axis. The first is the baseline." } },
    })
}

/// Reads the key `matrix`.
pub fn axes(matrix: Option<&YamlNode>) -> Result<Vec<Axis>> {
    let Some(matrix) = matrix else { return Ok(Vec::new()) };
    let sections = cell::sections();
    let mut axes = Vec::new();
    let mut cells: usize = 1;
    for (entry, shown) in matrix.flattened("`matrix`")?.into_iter().zip(matrix.hidden_axes().flattened("")?) {
        let path = &entry.key;
        let section = path.split('.').next().unwrap_or_default();
        if !sections.contains(&section) {
            let fix = format!(
                "an axis is a path like mount.vers; for its first part, {}",
                suggestion(section, sections)
            );
            return Err(entry.place.fault(format!("`{path}` cannot be an axis"), fix));
        }
        let labels = labels_of(shown.value.items());
        let mut seen = HashSet::new();
        if let Some(index) = entry.value.items().iter().position(|value| !seen.insert(value.to_string())) {
            return Err(entry.value.items()[index]
                .fault(format!("`{path}` has `{}` twice", shown.value.items()[index]), "remove one"));
        }
        cells = cells.saturating_mul(labels.len());
        if cells == 0 {
            return Err(entry
                .place
                .fault(format!("the axis `{path}` has no values"), "give it some, or remove it"));
        }
        if cells > MAX_CELLS {
            return Err(entry
                .place
                .fault(format!("this axis takes the matrix past {MAX_CELLS} cells"), "split the matrix"));
        }
        if axes.len() == MAX_AXES {
            let fix = "give a setting that has one value in its own section";
            return Err(entry.place.fault(format!("the matrix has more than {MAX_AXES} axes"), fix));
        }
        axes.push(Axis { entry, labels });
    }
    Ok(axes)
}

/// Values that differ only in their credentials are told apart by a number.
fn labels_of(shown: &[YamlNode]) -> Vec<String> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let label = |value: &YamlNode| {
        let label = one_line(&value.to_string());
        match *counts.entry(label.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => label,
            count => format!("{label} ({count})"),
        }
    };
    shown.iter().map(label).collect()
}

fn find(axes: &[Axis], path: &str) -> std::result::Result<usize, String> {
    axes.iter()
        .position(|axis| axis.path() == path)
        .ok_or_else(|| suggestion(path, axes.iter().map(Axis::path)))
}

/// Every combination that no `exclude` entry matches, the first axis changing slowest.
pub fn choices(axes: &[Axis], exclude: &[YamlNode]) -> Result<Vec<Choice>> {
    let rules = exclude.iter().map(|rule| exclusion(rule, axes)).collect::<Result<Vec<_>>>()?;
    let mut choices: Vec<Choice> = vec![Vec::new()];
    for axis in axes {
        let extend = |choice: &Choice| {
            (0..axis.labels.len()).map(|index| [choice, &[index][..]].concat()).collect::<Vec<_>>()
        };
        choices = choices.iter().flat_map(extend).collect();
    }
    choices.retain(|choice| {
        !rules.iter().any(|rule| rule.iter().all(|(axis, values)| values.contains(&choice[*axis])))
    });
    if choices.is_empty() {
        return Err(Fault::new("every cell is excluded", "exclude less"));
    }
    Ok(choices)
}

/// Axes, each with the values that the rule matches.
fn exclusion(rule: &YamlNode, axes: &[Axis]) -> Result<Vec<(usize, Vec<usize>)>> {
    let entries = rule.flattened("an `exclude` entry")?;
    if entries.is_empty() {
        return Err(rule.fault("this entry would exclude every cell", "name an axis and a value in it"));
    }
    let condition = |MapEntry { key, place, value }: &MapEntry| {
        let index = find(axes, key).map_err(|fix| place.fault(format!("`{key}` is not an axis"), fix))?;
        let axis = &axes[index];
        let typed = Vec::from_iter(axis.entry.value.items().iter().map(YamlNode::to_string));
        let position = |value: &YamlNode| typed.iter().position(|own| *own == value.to_string());
        let values = if position(value).is_some() { std::slice::from_ref(value) } else { value.items() };
        // An overlay or `--set` may have taken the value away; within one file, it is a slip.
        let same_file = Arc::ptr_eq(&place.source, &axis.entry.value.place.source);
        if let Some(stray) = values.iter().find(|value| same_file && position(value).is_none()) {
            let fix = format!("its values are: {}", axis.labels.join(", "));
            return Err(stray.fault(format!("the axis `{key}` has no value `{stray}`"), fix));
        }
        Ok((index, values.iter().filter_map(position).collect()))
    };
    entries.iter().map(condition).collect()
}

/// The axes along which cells are compared.
pub fn compared(axes: &[Axis], compare: Option<&[Placed<String>]>) -> Result<Vec<usize>> {
    let Some(paths) = compare else {
        let of_kernels = |axis: &Axis| path::is_kernel(axis.path()) || axis.path() == "client.kernels";
        return Ok((0..axes.len()).filter(|index| of_kernels(&axes[*index])).collect());
    };
    let index_of = |path: &Placed<String>| {
        find(axes, path).map_err(|fix| path.fault(format!("`{}` is not an axis", path.value), fix))
    };
    let mut compared = paths.iter().map(index_of).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    compared.retain(|axis| seen.insert(*axis));
    Ok(compared)
}

pub fn comparisons(
    axes: &[Axis],
    compared: &[usize],
    choices: &[Choice],
    against: Against,
) -> Vec<Comparison> {
    let index_of: HashMap<&Choice, usize> = choices.iter().zip(0..).collect();
    let mut comparisons = Vec::new();
    for &axis in compared {
        for (cell, choice) in choices.iter().enumerate().filter(|(_, choice)| choice[axis] != 0) {
            let mut baseline = choice.clone();
            baseline[axis] = if against == Against::Previous { choice[axis] - 1 } else { 0 };
            comparisons.push(Comparison {
                axis: axes[axis].path().to_owned(),
                cell,
                baseline: index_of.get(&baseline).copied(),
                obstacle: None,
            });
        }
    }
    comparisons
}
