//! Settings that no cell gets, because an axis takes their place.

use super::axes::Axis;
use super::overlay::Layers;
use super::path;
use crate::yaml::{MapEntry, Reading, YamlNode};

pub fn warn(tree: &YamlNode, axes: &[Axis], layers: &Layers, reading: &mut Reading) {
    for axis in axes {
        let (name, values) = (axis.path(), axis.entry.value.items());
        let Some(own) = path::lookup(tree, name) else { continue };
        let is_section = own.as_map().is_some() && !path::is_kernel(name);
        // An axis is there to replace a value in the files beneath it.
        if !is_section
            && !layers.is_beneath(&own.place, &axis.entry.value.place)
            && !axis.labels.contains(&own.to_string())
        {
            let what = format!("this has no effect, since `{name}` is an axis");
            reading.warn(own.fault(what, format!("remove it, or pin the axis with --set {name}=VALUE")));
        }
        let keys = own.as_map().filter(|_| is_section).unwrap_or_default();
        for (key, value) in lost(name, keys, &Vec::from_iter(values.iter().map(Some))) {
            if axes.iter().all(|other| other.path() != key) {
                let what =
                    format!("`{key}` is lost, since a value of the axis `{name}` replaces the whole section");
                let fix =
                    format!("put it in each of those values, or write `{key}: …` at the top of the file");
                reading.warn(value.fault(what, fix));
            }
        }
    }
}

/// Those of a section's keys that one of the values which replace it lacks.
fn lost<'a>(
    section: &str,
    keys: &'a [MapEntry],
    values: &[Option<&YamlNode>],
) -> Vec<(String, &'a YamlNode)> {
    let mut lost_keys = Vec::new();
    for MapEntry { key, value, .. } in keys.iter().filter(|entry| !entry.value.is_null()) {
        let path = format!("{section}.{key}");
        let inner = Vec::from_iter(values.iter().map(|replacing| (*replacing)?.get(key)));
        match value.as_map().filter(|_| !path::is_kernel(&path) && key != "kernels") {
            _ if inner.iter().any(Option::is_none) => lost_keys.push((path, value)),
            Some(keys) => lost_keys.extend(lost(&path, keys, &inner)),
            None => {}
        }
    }
    lost_keys
}
