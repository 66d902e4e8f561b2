//! Lays files and `--set` arguments over one another.

use super::path;
use crate::role::Role;
use crate::yaml::{self, Loader, MapEntry, Place, Result, SourceText, Value, YamlNode};
use std::path::PathBuf;
use std::sync::Arc;

const MAX_EXTENDS: usize = 16;

/// The files and the `--set` arguments of a matrix, each over those before it.
#[derive(Default)]
pub struct Layers(Vec<Arc<SourceText>>);

impl Layers {
    /// What is built in lies beneath them all.
    pub fn is_beneath(&self, one: &Place, other: &Place) -> bool {
        let height = |place: &Place| self.0.iter().position(|source| Arc::ptr_eq(source, &place.source));
        height(one) < height(other)
    }
}

/// A file's tree, laid over those that it extends.
pub fn flatten(source: SourceText, load: Loader, layers: &mut Layers) -> Result<YamlNode> {
    let file = yaml::parse(source)?;
    let depth = layers.0.len();
    layers.0.insert(0, file.place.source.clone());
    let Some(entries) = file.as_map() else {
        return Err(
            file.fault("this is not a matrix", "it needs the keys `client`, `server` and `workloads`")
        );
    };
    // Keys that start with `.` or `x-` only hold anchors.
    let kept = entries.iter().filter(|entry| !entry.key.starts_with('.') && !entry.key.starts_with("x-"));
    let (dotted, plain): (Vec<MapEntry>, Vec<MapEntry>) =
        kept.cloned().partition(|entry| entry.key.contains('.'));
    let own = YamlNode::new(Value::Map(plain), &file.place);
    let mut tree = match own.get("extends") {
        None => own.clone(),
        Some(extends) if depth == MAX_EXTENDS => {
            let what = format!("`extends` goes through more than {MAX_EXTENDS} files");
            return Err(extends.fault(what, "a file cannot extend itself, directly or not"));
        }
        Some(extends) => {
            let parent = load(&extends.path()?).map_err(|why| {
                extends.fault(format!("cannot read {extends}: {why}"), "give a path relative to this file")
            })?;
            lay_over(&flatten(parent, load, layers)?, &own)?
        }
    };
    for MapEntry { key, place, value } in &dotted {
        if let Some(other) = path::lookup(&own, key) {
            let fix = format!("keep this one or that on line {}", other.place.line);
            return Err(place.fault(format!("`{key}` is given twice"), fix));
        }
        if axes(&own).iter().all(|axis| axis.key != *key) {
            tree = assign(&tree, key, place, value)?;
        }
    }
    Ok(tree)
}

fn lay_over(parent: &YamlNode, child: &YamlNode) -> Result<YamlNode> {
    let mut tree = merge(parent, child);
    // Without this, a child's `mount: { vers: 3 }` would silently lose to its parent's axis.
    let own_axes = axes(child);
    for axis in axes(parent) {
        let is_removed = child
            .get("matrix")
            .and_then(YamlNode::as_map)
            .unwrap_or_default()
            .iter()
            .any(|own| own.key == axis.key);
        let redefined = is_removed || own_axes.iter().any(|own| own.key == axis.key);
        // A child's list of workloads replaces the parent's; the values in it are not meant as pins.
        if let Some(value) =
            path::lookup(child, &axis.key).filter(|_| !redefined && !axis.key.starts_with("workloads."))
        {
            tree = set_axis(&tree, &axis.key, &value.place, vec![value.clone()])?;
        }
    }
    Ok(tree)
}

/// Maps merge; anything else replaces.
fn merge(under: &YamlNode, over: &YamlNode) -> YamlNode {
    let (Some(lower), Some(upper)) = (under.as_map(), over.as_map()) else { return over.clone() };
    let mut entries = lower.to_vec();
    for entry in upper {
        match entries.iter_mut().find(|lower| lower.key == entry.key) {
            Some(lower) => *lower = MapEntry { value: merge(&lower.value, &entry.value), ..entry.clone() },
            None => entries.push(entry.clone()),
        }
    }
    YamlNode::new(Value::Map(entries), &over.place)
}

/// What is wrong with them is told later, when they are read in earnest.
pub(super) fn axes(tree: &YamlNode) -> Vec<MapEntry> {
    tree.get("matrix").and_then(|axes| axes.flattened("`matrix`").ok()).unwrap_or_default()
}

fn set_axis(tree: &YamlNode, axis: &str, place: &Place, values: Vec<YamlNode>) -> Result<YamlNode> {
    path::with(tree, &format!("matrix.{axis}"), place, &YamlNode::new(Value::List(values), place))
}

/// Applies one `--set PATH=VALUE`.
pub fn set(tree: &YamlNode, argument: &str, layers: &mut Layers) -> Result<YamlNode> {
    let source = |text: String| SourceText { name: "--set".into(), folder: PathBuf::new(), text };
    let place = Place { source: Arc::new(source(argument.into())), line: 1, column: 1 };
    let Some((path, value)) = argument.split_once('=') else {
        return Err(place.fault("there is no `=`", "write --set PATH=VALUE, such as --set mount.vers=3"));
    };
    if path.trim() == "extends" {
        return Err(place.fault("`extends` cannot be set here", "write it in a file"));
    }
    // An axis's values are shown without their quotes and their credentials, and can be given back as they are shown.
    let all = super::axes::axes(tree.get("matrix")).unwrap_or_default();
    let own = all.iter().filter(|axis| axis.path() == path.trim());
    let mut values = own.flat_map(|axis| axis.entry.value.items().iter().zip(&axis.labels));
    if let Some((known, _)) = values.find(|(known, label)| *label == value || known.to_string() == value)
        && !yaml::parse(source(value.into()))
            .is_ok_and(|read| yaml::on_one_line(&read) == yaml::on_one_line(known))
    {
        layers.0.push(place.source.clone());
        return assign(tree, path.trim(), &place, known);
    }
    let value = yaml::parse(SourceText { name: format!("--set {path}"), ..source(value.into()) })?;
    layers.0.extend([place.source.clone(), value.place.source.clone()]);
    assign(tree, path.trim(), &place, &value)
}

/// The kernels that a command brings to a matrix, and the roles in which it compares them. With both roles the new
/// kernel meets the old one from either side, and itself, so a fault shows whether it lies between versions or takes both.
pub struct ComparedKernels<'a> {
    /// The baseline first. Each has its name, and its definition unless the matrix knows that name.
    pub kernels: Vec<(&'a str, Option<&'a str>)>,
    pub roles: &'a [Role],
}

/// Defines the kernels, and makes them the values of a compared axis for each role.
pub fn compare(tree: &YamlNode, compared: &ComparedKernels, layers: &mut Layers) -> Result<YamlNode> {
    let source = |text: &str| SourceText {
        name: "the kernels to compare".into(),
        folder: PathBuf::new(),
        text: text.into(),
    };
    let place = Place { source: Arc::new(source("")), line: 1, column: 1 };
    layers.0.push(place.source.clone());
    let mut tree = tree.clone();
    for (name, definition) in
        compared.kernels.iter().filter_map(|(name, definition)| Some((name, (*definition)?)))
    {
        let definition = yaml::parse(source(definition))?;
        layers.0.push(definition.place.source.clone());
        tree = path::with_kernel(&tree, name, &place, &definition)?;
    }
    if compared.roles.len() == Role::ALL.len() {
        let nothing = YamlNode::new(Value::Null, &place);
        for key in ["kernel", "matrix.kernel"] {
            if path::lookup(&tree, key).is_some() {
                tree = path::with(&tree, key, &place, &nothing)?;
            }
        }
    }
    let scalar = |text: &str| YamlNode::new(Value::Scalar(text.into()), &place);
    let axes = Vec::from_iter(compared.roles.iter().map(|role| format!("{role}.kernel")));
    for axis in &axes {
        let cleared = assign(&tree, axis, &place, &YamlNode::new(Value::Null, &place))?;
        tree = set_axis(
            &cleared,
            axis,
            &place,
            compared.kernels.iter().map(|(name, _)| scalar(name)).collect(),
        )?;
    }
    path::with(
        &tree,
        "compare",
        &place,
        &YamlNode::new(Value::List(axes.iter().map(|axis| scalar(axis)).collect()), &place),
    )
}

/// Whether a list is one value of the setting at this path.
fn takes_list(path: &str) -> bool {
    let key = path.rsplit('.').next().unwrap_or(path);
    ["sizes", "tests", "patches", "config", "workloads", "kernels", "modules"].contains(&key)
}

fn is_inside(path: &str, section: &str) -> bool {
    path.strip_prefix(section).is_some_and(|rest| rest.starts_with('.'))
}

fn assign(tree: &YamlNode, path: &str, place: &Place, value: &YamlNode) -> Result<YamlNode> {
    let axes = axes(tree);
    if let Some(MapEntry { value: axis, .. }) = axes.iter().find(|axis| axis.key == path) {
        // A list gives an axis new values, unless its values are lists themselves.
        let takes_lists = axis.items().iter().any(YamlNode::is_list) || takes_list(path);
        let values =
            if value.is_list() && !takes_lists { value.items().to_vec() } else { vec![value.clone()] };
        // An axis inside this one is applied after it, and would win over what is given here.
        let inner = axes.iter().filter_map(|axis| {
            let given = path::with(&YamlNode::new(Value::Null, place), path, place, value).ok()?;
            Some((&axis.key, path::lookup(&given, &axis.key).filter(|_| is_inside(&axis.key, path))?))
        });
        let mut pinned = set_axis(tree, path, place, values)?;
        for (axis, value) in inner {
            pinned = set_axis(&pinned, axis, place, vec![value])?;
        }
        return Ok(pinned);
    }
    match value.as_map() {
        Some(entries) if !entries.is_empty() && !path::is_kernel(path) => {
            let each = |tree: YamlNode, entry: &MapEntry| {
                let inner = format!("{path}.{}", entry.key);
                // A kernel's name may end like one of its keys, as `linux.config` does.
                if path == "kernels"
                    && entry.value.as_map().is_some()
                    && path::kernel_name(&inner) != Some(&entry.key)
                {
                    return path::with_kernel(&tree, &entry.key, &entry.place, &entry.value);
                }
                assign(&tree, &inner, &entry.place, &entry.value)
            };
            entries.iter().try_fold(tree.clone(), each)
        }
        // Each value of that axis replaces the whole section. Only another axis is applied after it.
        _ if axes.iter().any(|axis| is_inside(path, &axis.key)) => {
            set_axis(tree, path, place, vec![value.clone()])
        }
        _ => path::with(tree, path, place, value),
    }
}
