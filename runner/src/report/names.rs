//! Cells by their settings, as a person would name them: `client 6.12, v3, IPv4`.

use crate::store::Run;
use kmatrix_core::analysis::Pair;
use kmatrix_core::matrix::{Plan, Settings};
use kmatrix_core::record::KernelIdentity;
use kmatrix_core::role::Role;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// A name for a cell of two runs lists so many of the settings that differ.
const MOST_DIFFERENCES: usize = 3;

/// In the order in which they first come.
pub fn each_once<T: Ord + Clone>(names: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// One value of one axis.
pub fn of_value<S>(plan: &Plan<S>, axis: &str, value: &str) -> String {
    let (section, rest) = axis.split_once('.').unwrap_or(("", axis));
    match (section, rest) {
        (_, "table") => value.to_owned(),
        ("client" | "server", "kernel") => {
            let is_taken =
                |short: &&str| plan.cells.iter().any(|cell| cell.values.iter().any(|it| it == short));
            format!("{section} {}", value.strip_prefix("debian-").filter(|it| !is_taken(it)).unwrap_or(value))
        }
        ("client", "kernels") => format!(
            "clients {}",
            value.trim_matches(['[', ']']).replace("debian-", "").replace(", ", " and ")
        ),
        ("mount", "sec") => format!("sec={value}"),
        ("mount", "xprtsec") => match value {
            "tls" => "TLS".into(),
            "mtls" => "mutual TLS".into(),
            _ => "no TLS".into(),
        },
        ("server", "pnfs") => if value == "block" { "pNFS" } else { "no pNFS" }.into(),
        ("mount", "vers") => format!("v{}", value.trim_start_matches('v')),
        ("mount", "proto") => value.to_uppercase(),
        ("link", "ip") => format!("IPv{}", value.trim_start_matches(|c: char| c.is_ascii_alphabetic())),
        ("link", "mtu") => format!("MTU {value}"),
        _ => {
            let is_ambiguous =
                plan.axes.iter().any(|other| other != axis && short_path(other) == short_path(axis));
            let name = if is_ambiguous { axis.to_owned() } else { short_path(axis) };
            if matches!(value, "" | "[]" | "{}" | "null") {
                format!("no {name}")
            } else {
                format!("{name} {value}")
            }
        }
    }
}

/// A path's words, without those that only say where in the file it is.
fn short_path(axis: &str) -> String {
    let words: Vec<&str> = axis.split('.').collect();
    match words[..] {
        ["workloads", _, .., last] => last.to_owned(),
        ["kernels", _, ..] => words[1..].join(" "),
        _ => words.join(" "),
    }
}

/// By its values on all axes but `except`. It is empty where that leaves none.
pub fn of_cell_but<S>(plan: &Plan<S>, cell: usize, except: &str) -> String {
    let values = plan.axes.iter().zip(&plan.cells[cell].values).filter(|(axis, _)| *axis != except);
    Vec::from_iter(values.map(|(axis, value)| of_value(plan, axis, value))).join(", ")
}

pub fn of_cell<S>(plan: &Plan<S>, cell: usize) -> String {
    Some(of_cell_but(plan, cell, ""))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| plan.cells[cell].id.clone())
}

/// The kernel that a cell gives to `role`.
pub fn kernel_of(run: &Run, cell: usize, role: Role) -> Option<(&str, &KernelIdentity)> {
    let (_, guest) = run.header.plan.cells[cell].settings.as_ref()?.guests().find(|(its, _)| *its == role)?;
    let record = run.header.kernels.iter().find(|record| record.spec == guest.kernel)?;
    Some((&record.spec.name, &record.identity))
}

/// How the two sides of a pair are told apart, and what they have in common.
pub struct PairNames {
    /// The cell's and then the baseline's, by what differs between them.
    pub sides: [String; 2],
    /// The other axes. It may be empty.
    pub setting: String,
    /// Both together.
    pub whole: [String; 2],
}

impl PairNames {
    /// `runs` has the cell's and then the baseline's.
    pub fn of(runs: [&Run; 2], pair: &Pair) -> Self {
        let plan = &runs[0].header.plan;
        let Some(step) = pair.step else {
            let (sides, setting) = (across_runs(runs, pair.indexes), of_cell_but(plan, pair.indexes[0], ""));
            let whole = sides
                .clone()
                .map(|side| if setting.is_empty() { side } else { format!("{setting}, {side}") });
            return Self { sides, setting, whole };
        };
        Self {
            sides: [step.value, step.baseline].map(|value| of_value(plan, step.axis, value)),
            setting: of_cell_but(plan, pair.indexes[0], step.axis),
            whole: pair.indexes.map(|cell| of_cell(plan, cell)),
        }
    }
}

/// What differs between a cell in one run and its twin in another, or else the runs' folders.
fn across_runs(runs: [&Run; 2], cells: [usize; 2]) -> [String; 2] {
    let mut differences = Vec::from_iter(Role::ALL.into_iter().filter_map(|role| {
        let [one, other] = [0, 1].map(|side| kernel_of(runs[side], cells[side], role));
        let kernels = one.zip(other).map(<[_; 2]>::from).filter(|[one, other]| one.1.key != other.1.key)?;
        let ways = [
            kernels.map(|(_, identity)| identity.release.clone()),
            kernels.map(|(name, _)| name.to_owned()),
            kernels.map(|(name, identity)| format!("{name} (build {:.8})", identity.key)),
        ];
        Some(ways.into_iter().find(|[one, other]| one != other)?.map(|name| format!("{role} {name}")))
    }));
    let settings =
        [0, 1].map(|side| runs[side].header.plan.cells[cells[side]].settings.as_ref().map(by_path));
    if let [Some(ours), Some(theirs)] = &settings {
        let paths = BTreeSet::from_iter(ours.keys().chain(theirs.keys()));
        differences.extend(paths.into_iter().filter(|path| ours.get(*path) != theirs.get(*path)).map(
            |path| {
                [ours, theirs].map(|side| {
                    side.get(path).map_or(format!("no {path}"), |value| format!("{path} {value}"))
                })
            },
        ));
    }
    let more = differences.split_off(differences.len().min(MOST_DIFFERENCES)).len();
    [0, 1].map(|side| match Vec::from_iter(differences.iter().map(|names| names[side].as_str())).join(", ") {
        names if names.is_empty() => format!("the run {}", runs[side].folder.display()),
        names if more > 0 => format!("{names} and {more} more"),
        names => names,
    })
}

/// Every setting but the kernels, by the words of its path.
fn by_path(settings: &Settings) -> BTreeMap<String, String> {
    fn add(path: &str, value: &Value, all: &mut BTreeMap<String, String>) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match value {
            Value::Object(fields) => {
                fields.iter().filter(|(key, _)| *key != "kernel").for_each(|(key, value)| {
                    let is_wrapper = ["guest", "own", "kind"].contains(&key.as_str()) && value.is_object();
                    add(
                        if is_wrapper { path.to_owned() } else { format!("{path} {key}") }.trim_start(),
                        value,
                        all,
                    );
                })
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.iter().zip(1..).for_each(|(item, number)| add(&format!("{path} {number}"), item, all));
            }
            Value::Array(items) if !items.is_empty() => {
                all.insert(path.to_owned(), Vec::from_iter(items.iter().map(text)).join(","));
            }
            Value::Null | Value::Array(_) => {}
            _ => all.extend(Some((path.to_owned(), text(value))).filter(|(_, text)| !text.is_empty())),
        }
    }
    let mut all = BTreeMap::new();
    add("", &serde_json::to_value(settings).unwrap_or_default(), &mut all);
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::plan;

    #[test]
    fn cell_is_named_by_its_settings() {
        for (axes, name) in [
            ("client.kernel: [debian-6.12], mount.vers: [3], link.ip: [4]", "client 6.12, v3, IPv4"),
            ("mount.proto: [tcp], link.mtu: [9000], server.threads: [4]", "TCP, MTU 9000, server threads 4"),
            ("client.cmdline: [''], workloads.iozone.record: [4K]", "no client cmdline, record 4K"),
            ("", "default"),
        ] {
            assert_eq!(of_cell(&plan(&format!("matrix: {{{axes}}}")), 0), name);
        }
    }
}
