//! The settings and axes that a workload brings with it, where the matrix does not give them.

use super::overlay::axes;
use super::path;
use crate::workload::suite::MOST_PARTS;
use crate::workload::{entry_name, entry_parts};
use crate::yaml::{MapEntry, Result, Value, YamlNode};

/// A group of fstests takes hours.
const PARTS_OF_FSTESTS: u32 = 16;
/// nfsd takes 1,024 clients for each whole gigabyte that Linux has left. One case of pynfs makes that many, and the cases after it need more.
const SERVER_MEMORY_FOR_PYNFS: &str = "3G";

pub fn add(tree: &YamlNode) -> Result<YamlNode> {
    let entries = tree.get("workloads").map_or(&[][..], YamlNode::items);
    let mut whole = tree.clone();
    for entry in entries.iter().filter_map(|item| entry_parts(item).ok()) {
        for (setting, value) in implied_by(tree, &entry) {
            if !is_given(&whole, setting.trim_start_matches("matrix.")) {
                whole = path::with(&whole, &setting, &entry.place, &YamlNode::new(value, &entry.place))?;
            }
        }
    }
    Ok(whole)
}

/// Those of its axis, or else its own, if it has one.
fn values_of(tree: &YamlNode, setting: &str) -> Vec<YamlNode> {
    let axis = axes(tree).into_iter().find(|axis| axis.key == setting);
    axis.map_or_else(|| Vec::from_iter(path::lookup(tree, setting)), |axis| axis.value.items().to_vec())
}

/// By itself, by a key that stands in for it, or inside the values of an axis.
fn is_given(tree: &YamlNode, setting: &str) -> bool {
    let is_inside =
        |axis: &MapEntry| setting.strip_prefix(&axis.key).is_some_and(|rest| rest.starts_with('.'));
    let stand_in = match setting {
        "client.count" => "client.kernels",
        "server.export" => "server.external",
        _ => setting,
    };
    [setting, stand_in].iter().any(|it| !values_of(tree, it).is_empty()) || axes(tree).iter().any(is_inside)
}

fn implied_by(tree: &YamlNode, entry: &MapEntry) -> Vec<(String, Value)> {
    let (own, text) =
        (format!("workloads.{}", entry_name(entry)), |text: &str| Value::Scalar(text.to_owned()));
    let holds_by_default_or_for_any = |key: &str, holds: &dyn Fn(&YamlNode) -> bool| {
        let values = values_of(tree, &format!("{own}.{key}"));
        values.is_empty() || values.iter().any(holds)
    };
    let lists = |key: &str, is_meant: fn(&str) -> bool| {
        holds_by_default_or_for_any(key, &|list| {
            list.items().iter().filter_map(YamlNode::as_scalar).any(is_meant)
        })
    };
    let mut implied = Vec::new();
    if entry.key == "recovery" {
        let has_rival =
            holds_by_default_or_for_any("rival", &|it| crate::yaml::read(it, "`rival`").unwrap_or(true));
        implied.extend(has_rival.then(|| ("client.count".to_owned(), text("2"))));
        implied.extend(
            lists("tests", |it| it == "server-reset").then(|| ("server.export".to_owned(), text("ext4"))),
        );
    }
    if entry.value.get("pynfs").is_some() && values_of(tree, "server.external").is_empty() {
        implied.push(("server.memory".to_owned(), text(SERVER_MEMORY_FOR_PYNFS)));
    }
    let has_group = entry.value.get("fstests").is_some() && lists("cases", |name| !name.contains('/'));
    let parts = match &values_of(tree, &format!("{own}.parts"))[..] {
        [] => has_group.then_some(PARTS_OF_FSTESTS),
        [parts] => parts.as_scalar().and_then(|text| text.parse().ok()),
        _ => None,
    };
    if let Some(parts @ 2..=MOST_PARTS) = parts.filter(|_| entry.key == "suite") {
        let each = (1..=parts).map(|part| YamlNode::new(text(&part.to_string()), &entry.place));
        implied.push((format!("{own}.parts"), text(&parts.to_string())));
        implied.push((format!("matrix.{own}.part"), Value::List(each.collect())));
    }
    implied
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::plan;
    use kmatrix_protocol::FileSystem;

    #[test]
    fn recovery_brings_a_rival_and_a_disk_and_parts_bring_an_axis() {
        let cell = |entry: &str| {
            let settings = plan(&format!("workloads: [{entry}]")).cells.remove(0).settings;
            (settings.client.count, settings.server.own().unwrap().export)
        };
        assert_eq!(cell("recovery"), (2, FileSystem::Ext4));
        assert_eq!(cell("recovery: {tests: nfsd-restart, rival: no}"), (1, FileSystem::Tmpfs));
        let ids = |keys: &str| {
            Vec::from_iter(
                plan(&format!("workloads: [suite: {{run: x, {keys}}}]")).cells.into_iter().map(|it| it.id),
            )
        };
        assert_eq!(
            (ids("parts: 3"), ids("parts: 3, part: 2").len()),
            (["1", "2", "3"].map(String::from).into(), 1)
        );
    }

    #[test]
    fn pynfs_brings_a_server_that_takes_all_its_clients_unless_the_matrix_gives_the_memory() {
        let memory = |settings: &str| {
            let text = format!("workloads: [suite: {{pynfs: p}}]\n{settings}");
            let source = crate::yaml::SourceText { name: "m.yaml".into(), folder: "/".into(), text };
            let whole = super::add(&crate::yaml::parse(source).unwrap()).unwrap();
            super::path::lookup(&whole, "server.memory").map(|it| it.as_scalar().unwrap().to_owned())
        };
        let found = ["", "server: {memory: 512M}", "server: {external: 192.0.2.1}"].map(memory);
        assert_eq!(found, [Some("3G".into()), Some("512M".into()), None]);
    }

    #[test]
    fn optional_recovery_is_left_out_of_a_cell_that_cannot_run_it() {
        let plan = plan("workloads: [tree, recovery: {optional: true}]\nmatrix: {mount.sec: [sys, krb5]}");
        assert_eq!(Vec::from_iter(plan.cells.iter().map(|cell| cell.settings.workloads.len())), [2, 1]);
    }
}
