//! Dotted paths such as `mount.vers` and `workloads.iozone.record`, and how they address the tree.

use crate::text::{one_line, suggestion};
use crate::workload::{entry_name, entry_parts};
use crate::yaml::{MapEntry, Place, Result, Value, YamlNode};

/// Splits at the dots that separate levels. Names of kernels, sysctls, files and axes have dots of their own.
fn segments(path: &str) -> Vec<&str> {
    let parts = |count: usize| path.splitn(count, '.').collect();
    match path.split_once('.') {
        Some(("matrix", _)) => parts(2),
        Some(("client" | "server", rest))
            if ["sysctl.", "module_params.", "write."].iter().any(|key| rest.starts_with(key)) =>
        {
            parts(3)
        }
        Some(("kernels", rest)) => match rest.rsplit_once('.') {
            Some((name, key)) if super::kernels::is_key(key) => vec!["kernels", name, key],
            _ => parts(2),
        },
        _ => parts(usize::MAX),
    }
}

/// The kernel that a path under `kernels` leads into.
pub fn kernel_name(path: &str) -> Option<&str> {
    if let ["kernels", name, ..] = segments(path)[..] { Some(name) } else { None }
}

/// Whether a map at this path defines a kernel. That is replaced whole, since two sources merged would make none.
pub fn is_kernel(path: &str) -> bool {
    path.starts_with("kernels.") || path.rsplit('.').next() == Some("kernel")
}

/// A copy of the tree with the value at `path` replaced. `place` is where the path was typed.
pub fn with(root: &YamlNode, path: &str, place: &Place, value: &YamlNode) -> Result<YamlNode> {
    let segments = segments(path);
    if segments.contains(&"") || segments.len() > 8 {
        return Err(
            place.fault(format!("`{path}` is not the path of a setting"), "write one like mount.vers")
        );
    }
    let ["workloads", name, rest @ ..] = segments.as_slice() else {
        return put(root, &segments, place, value);
    };
    let mut workloads = root.get("workloads").map_or(&[][..], YamlNode::items).to_vec();
    let parts = workloads.iter().map(entry_parts).collect::<Result<Vec<_>>>()?;
    let Some(index) = parts.iter().position(|parts| one_line(entry_name(parts)) == one_line(name)) else {
        return Err(place.fault(
            format!("no workload is named `{name}`"),
            suggestion(name, parts.iter().map(entry_name)),
        ));
    };
    let changed = MapEntry { value: put(&parts[index].value, rest, place, value)?, ..parts[index].clone() };
    workloads[index] = YamlNode::new(Value::Map(vec![changed]), &workloads[index].place);
    put(root, &["workloads"], place, &YamlNode::new(Value::List(workloads), place))
}

/// A copy of the tree in which a kernel of any name has this definition.
pub fn with_kernel(root: &YamlNode, name: &str, place: &Place, definition: &YamlNode) -> Result<YamlNode> {
    put(root, &["kernels", name], place, definition)
}

fn put(node: &YamlNode, segments: &[&str], place: &Place, value: &YamlNode) -> Result<YamlNode> {
    let Some((key, rest)) = segments.split_first() else { return Ok(value.clone()) };
    let mut entries = match &*node.value {
        Value::Map(entries) => entries.clone(),
        Value::Null => Vec::new(),
        _ => {
            let what = format!("`{key}` cannot be set inside what is given on line {}", node.place.line);
            return Err(place.fault(what, "shorten the path"));
        }
    };
    match entries.iter_mut().find(|entry| entry.key == *key) {
        Some(entry) => entry.value = put(&entry.value, rest, place, value)?,
        None => {
            let value = put(&YamlNode::new(Value::Null, place), rest, place, value)?;
            entries.push(MapEntry { key: (*key).to_owned(), place: place.clone(), value });
        }
    }
    Ok(YamlNode::new(Value::Map(entries), &node.place))
}

pub fn lookup(root: &YamlNode, path: &str) -> Option<YamlNode> {
    let descend =
        |from: &YamlNode, keys: &[&str]| keys.iter().try_fold(from, |node, key| node.get(key)).cloned();
    match segments(path).as_slice() {
        ["workloads", name, rest @ ..] => {
            let mut all = root.get("workloads")?.items().iter().filter_map(|item| entry_parts(item).ok());
            descend(&all.find(|parts| one_line(entry_name(parts)) == one_line(name))?.value, rest)
        }
        // The dots of such a name may be written as levels.
        [side @ ("client" | "server"), key @ ("sysctl" | "module_params"), name] => {
            let entries = descend(root, &[side, key])?.flattened(key).ok()?;
            entries.into_iter().find(|entry| entry.key == *name).map(|entry| entry.value)
        }
        keys => descend(root, keys),
    }
}
