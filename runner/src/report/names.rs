//! Cells by their settings, as a person would name them: `client 6.12, v3, IPv4`.

use super::Report;
use crate::store::Run;
use kmatrix_core::analysis::{Pair, Point, WorkloadSummary};
use kmatrix_core::matrix::{BOTH_SIDES, Plan, Settings, why_dropped};
use kmatrix_core::record::KernelIdentity;
use kmatrix_core::role::Role;
use kmatrix_core::stats::Paired;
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
        ("client" | "server" | "", "kernel") => {
            let section = if section.is_empty() { rest } else { section };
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
        ("mount", "nconnect" | "readahead") => format!("{rest} {value}"),
        ("mount", "block_size") => format!("{value} blocks"),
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
    let values = values.filter(|(axis, _)| except != BOTH_SIDES || !axis.ends_with(".kernel"));
    Vec::from_iter(values.map(|(axis, value)| of_value(plan, axis, value))).join(", ")
}

pub fn of_cell<S>(plan: &Plan<S>, cell: usize) -> String {
    Some(of_cell_but(plan, cell, ""))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| plan.cells[cell].id.clone())
}

/// Such as `IPv6 against IPv4`.
pub fn against(names: &Paired<impl std::fmt::Display>) -> String {
    format!("{} against {}", names.cell, names.baseline)
}

/// Such as `on v4.2 beside server 6.1`: what sets these pairs apart from the others of their question. There is at
/// least one. It is empty if they are all of them.
pub fn of_some_pairs(report: &Report, pairs: &[&Pair]) -> String {
    let (plan, step) = (report.plan(), pairs[0].step);
    let all = Vec::from_iter(
        report.outcome.pairs.iter().filter(|pair| pair.step == step).map(|it| it.indexes.cell),
    );
    let some = Vec::from_iter(pairs.iter().map(|pair| pair.indexes.cell));
    let is_alike = |cells: &[usize], axis: &str| {
        cells.iter().all(|it| plan.value_of(*it, axis) == plan.value_of(cells[0], axis))
    };
    let named = |cell: usize, axes: &[&String]| {
        let (kernels, others): (Vec<&String>, _) = axes.iter().partition(|axis| axis.ends_with(".kernel"));
        let words = [("on", others), ("beside", kernels)]
            .into_iter()
            .filter(|(_, axes)| !axes.is_empty())
            .map(|(word, axes)| {
                let values = axes.iter().map(|axis| of_value(plan, axis, plan.value_of(cell, axis)));
                format!("{word} {}", Vec::from_iter(values).join(", "))
            });
        Vec::from_iter(words).join(" ")
    };
    let varying = Vec::from_iter(plan.axes.iter().filter(|axis| !is_alike(&all, axis)));
    let common = Vec::from_iter(varying.iter().copied().filter(|axis| is_alike(&some, axis)));
    let is_described = |cell: &&usize| common.iter().all(|axis| is_alike(&[some[0], **cell], axis));
    match some.len() {
        count if all.iter().filter(is_described).count() == count => named(some[0], &common),
        ..=MOST_DIFFERENCES => Vec::from_iter(some.iter().map(|cell| named(*cell, &varying))).join(" and "),
        count => {
            format!("{} in {count} of {} pairs", named(some[0], &common), all.len()).trim_start().to_owned()
        }
    }
}

/// The kernel that a cell gives to `role`.
pub fn kernel_of(run: &Run, cell: usize, role: Role) -> Option<(&str, &KernelIdentity)> {
    let (_, guest) = run.header.plan.cells[cell].settings.as_ref()?.guests().find(|(its, _)| *its == role)?;
    let record = run.header.kernels.iter().find(|record| record.spec == guest.kernel)?;
    Some((&record.spec.name, &record.identity))
}

/// How the two sides of a pair are told apart, and what they have in common.
pub struct PairNames {
    /// By what differs between them.
    pub sides: Paired<String>,
    /// The other axes. It may be empty.
    pub setting: String,
    /// Both together.
    pub whole: Paired<String>,
}

impl PairNames {
    pub fn of(runs: Paired<&Run>, pair: &Pair) -> Self {
        let plan = &runs.cell.header.plan;
        let Some(step) = pair.step else {
            let (sides, setting) =
                (across_runs(runs, pair.indexes), of_cell_but(plan, pair.indexes.cell, ""));
            let whole = sides
                .clone()
                .map(|side| if setting.is_empty() { side } else { format!("{setting}, {side}") });
            return Self { sides, setting, whole };
        };
        Self {
            sides: Paired { baseline: step.baseline, cell: step.value }
                .map(|value| of_value(plan, step.axis, value)),
            setting: of_cell_but(plan, pair.indexes.cell, step.axis),
            whole: pair.indexes.map(|cell| of_cell(plan, cell)),
        }
    }
}

/// What differs between a cell in one run and its twin in another, or else the runs' folders.
fn across_runs(runs: Paired<&Run>, cells: Paired<usize>) -> Paired<String> {
    let mut differences = Vec::from_iter(Role::ALL.into_iter().filter_map(|role| {
        let kernels = runs.zip(cells).map(|(run, cell)| kernel_of(run, cell, role));
        let kernels = Paired { baseline: kernels.baseline?, cell: kernels.cell? };
        let ways = [
            kernels.map(|(_, identity)| identity.release.clone()),
            kernels.map(|(name, _)| name.to_owned()),
            kernels.map(|(name, identity)| format!("{name} (build {:.8})", identity.key)),
        ];
        let way = ways
            .into_iter()
            .find(|it| it.cell != it.baseline && kernels.cell.1.key != kernels.baseline.1.key)?;
        Some(way.map(|name| format!("{role} {name}")))
    }));
    let settings =
        runs.zip(cells).map(|(run, cell)| run.header.plan.cells[cell].settings.as_ref().map(by_path));
    if let Paired { baseline: Some(baseline), cell: Some(cell) } = &settings {
        let paths = BTreeSet::from_iter(cell.keys().chain(baseline.keys()));
        differences.extend(paths.into_iter().filter(|path| cell.get(*path) != baseline.get(*path)).map(
            |path| {
                Paired { baseline, cell }.map(|side| {
                    side.get(path).map_or(format!("no {path}"), |value| format!("{path} {value}"))
                })
            },
        ));
    }
    let more = differences.split_off(differences.len().min(MOST_DIFFERENCES)).len();
    let (baseline, cell): (Vec<_>, Vec<_>) = differences.into_iter().map(|it| (it.baseline, it.cell)).unzip();
    Paired { baseline, cell }.zip(runs).map(|(names, run)| match names.join(", ") {
        names if names.is_empty() => format!("the run {}", run.folder.display()),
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

/// Of two imported mounts.
pub(super) fn differing_options(pair: &Pair) -> Option<String> {
    let [before, after] = [pair.baseline.mount.as_ref()?, pair.cell.mount.as_ref()?].map(|mount| {
        Vec::from_iter(mount.options.split(',').filter(|word| why_dropped(word, true).is_none()))
    });
    let only_in = |own: &[&str], other: &[&str]| {
        Vec::from_iter(own.iter().copied().filter(|word| !other.contains(word))).join(",")
    };
    let sides = [(pair.ids.baseline, only_in(&before, &after)), (pair.ids.cell, only_in(&after, &before))];
    let sides = Vec::from_iter(
        sides.iter().filter(|it| !it.1.is_empty()).map(|(id, own)| format!("only {id} has {own}")),
    );
    Some(match sides.join(", and ") {
        none if none.is_empty() => {
            format!("{} and {} have the same mount options.", pair.ids.baseline, pair.ids.cell)
        }
        some => format!("The mount options differ: {some}."),
    })
}

/// Why two cells that both have figures are not compared.
pub(super) fn nothing_in_common(pair: &Pair) -> String {
    let sizes = |workload: &WorkloadSummary| {
        let in_words = |(size, record): Point| match (size?, record) {
            (size, None) => Some(size.to_string()),
            (size, Some(record)) => Some(format!("{size} in records of {record}")),
        };
        Some(Vec::from_iter(workload.points().into_iter().filter_map(in_words).take(3)).join(", "))
            .filter(|it| !it.is_empty())
    };
    let other_sizes = pair.cell.workloads.iter().find_map(|ours| {
        let [own, other] = [sizes(ours)?, sizes(pair.baseline.workload(&ours.name)?)?];
        (own != other).then(|| format!("{} has {own} in the one, and {other} in the other", ours.name))
    });
    other_sizes.unwrap_or_else(|| "they have no figures of the same judged test".to_owned())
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
