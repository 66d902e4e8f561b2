//! The entries under `workloads`: the keys that all kinds share, and how an entry finds its kind.

use super::{AnyWorkload, READERS};
use crate::role::Role;
use crate::text::{one_line, suggestion};
use crate::units::Span;
use crate::yaml::{
    self, Fault, MapEntry, Number, Parsed, Reading, Result, Scalar, Value, YamlNode, names_of,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct SharedKeys {
    /// A unique name, without a dot. By default that of the kind.
    name: Option<Parsed<Name>>,
    /// Whether each sample gets a fresh mount, and so a cold client.
    remount: bool,
    /// A wait before each sample, such as 2s.
    pause: Parsed<Span>,
    /// Other files that each client holds open during a sample.
    held_open: Number<0, 1_000_000>,
    /// Leaves the workload out.
    skip: bool,
}

impl Default for SharedKeys {
    fn default() -> Self {
        Self { name: None, remount: true, pause: Parsed::default(), held_open: Number(0), skip: false }
    }
}

struct Name(String);

impl FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        if name.is_empty() || name.contains('.') {
            return Err("give a name without a dot: it is part of paths like workloads.NAME.record".into());
        }
        Ok(Self(one_line(name)))
    }
}

impl Scalar for Name {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkloadEntry {
    pub name: String,
    /// Whether each sample gets a mount of its own, and so a cold client.
    pub remount: bool,
    pub pause: Span,
    /// Other files that each client keeps open during a sample.
    pub held_open: u32,
    pub kind: AnyWorkload,
}

impl WorkloadEntry {
    pub fn tests(&self) -> Vec<&'static str> {
        self.kind.tests()
    }

    pub fn files(&self) -> &[PathBuf] {
        self.kind.files()
    }

    pub fn packages(&self, role: Role) -> Vec<String> {
        self.kind.packages(role)
    }
}

/// The keys of one kind of workload. The struct's doc comment describes the kind in the schema.
pub trait WorkloadKeys: DeserializeOwned + JsonSchema {
    /// What the user writes to choose this kind.
    const KIND: &str;

    fn resolve(&self, reading: &mut Reading) -> Result<AnyWorkload>;

    /// The tests that its key `tests` chooses from, if it has that key.
    fn known_tests() -> Vec<&'static str> {
        Vec::new()
    }
}

/// A [`WorkloadKeys`] type as a value, so that they can be listed. Each workload's file has its `READERS`.
pub(super) struct Reader {
    kind: &'static str,
    read: fn(&YamlNode, &mut Reading) -> Result<AnyWorkload>,
    known_tests: fn() -> Vec<&'static str>,
    schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Reader {
    pub const fn of<K: WorkloadKeys>() -> Self {
        Self {
            kind: K::KIND,
            read: |keys, reading| {
                yaml::read_beside::<K>(keys, &format!("`{}`", K::KIND), &names_of::<SharedKeys>())?
                    .resolve(reading)
            },
            known_tests: K::known_tests,
            schema: K::json_schema,
        }
    }

    fn schema_with_shared_keys(&self, generator: &mut SchemaGenerator) -> serde_json::Value {
        let mut schema = (self.schema)(generator).to_value();
        let shared = SharedKeys::json_schema(generator).to_value();
        for (key, property) in shared["properties"].as_object().into_iter().flatten() {
            schema["properties"][key] = property.clone();
        }
        schema
    }
}

fn readers() -> impl Iterator<Item = &'static Reader> {
    READERS.iter().copied().flatten()
}

/// Whether any kind of workload offers a test of this name.
pub fn is_known_test(name: &str) -> bool {
    readers().any(|reader| (reader.known_tests)().contains(&name))
}

/// What a name for some tests stands for among these workloads, as entries of a plan's `judge`.
pub fn entries_for<'a>(name: &str, workloads: impl Iterator<Item = &'a WorkloadEntry>) -> BTreeSet<String> {
    let name = &one_line(name);
    let of_workload = |workload: &WorkloadEntry| {
        let names = |test: &str| names_test(name, &workload.name, test);
        match workload.tests().into_iter().any(names) {
            true => Some(name.to_owned()),
            false => workload.kind.name_for_all_tests().is_some_and(names).then(|| workload.name.clone()),
        }
    };
    workloads.filter_map(of_workload).collect()
}

/// An entry as it is typed. Which keys it may have is known only once its kind is.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct TypedEntry(YamlNode);

impl JsonSchema for TypedEntry {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Workload".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let kinds: Vec<&str> = readers().map(|reader| reader.kind).collect();
        let keys: serde_json::Map<_, _> = readers()
            .map(|reader| (reader.kind.to_owned(), reader.schema_with_shared_keys(generator)))
            .collect();
        json_schema!({
            "type": ["object", "string", "null"],
            "pattern": format!("^({})$", kinds.join("|")),
            "maxProperties": 1,
            "properties": keys,
        })
    }
}

/// An entry's kind and its keys. It is written `- iozone` or `- iozone: {…}`.
pub fn entry_parts(item: &YamlNode) -> Result<MapEntry> {
    match &*item.value {
        Value::Scalar(kind) => Ok(MapEntry {
            key: kind.clone(),
            place: item.place.clone(),
            value: YamlNode::new(Value::Null, &item.place),
        }),
        Value::Map(entries) if entries.len() == 1 => Ok(entries[0].clone()),
        _ => Err(item.fault(
            "a workload is one kind with its settings",
            "write `- iozone: { sizes: 1M }`, or indent the settings further than the kind",
        )),
    }
}

/// The name by which a path finds an entry, before any of it is typed.
pub fn entry_name(parts: &MapEntry) -> &str {
    parts.value.get("name").and_then(YamlNode::as_scalar).unwrap_or(&parts.key)
}

pub fn resolve_entries(typed: &[TypedEntry], reading: &mut Reading) -> Result<Vec<WorkloadEntry>> {
    let mut entries: Vec<WorkloadEntry> = Vec::new();
    for TypedEntry(item) in typed {
        let Some(entry) = resolve_entry(item, reading)? else { continue };
        if entries.iter().any(|earlier| earlier.name == entry.name) {
            return Err(item.fault(format!("two workloads are named `{}`", entry.name), "give each a `name`"));
        }
        entries.push(entry);
    }
    if entries.is_empty() {
        return Err(Fault::new("there is no workload", "add `workloads: [iozone: { sizes: 64K..4M }]`"));
    }
    Ok(entries)
}

/// `None` for one that is skipped.
fn resolve_entry(item: &YamlNode, reading: &mut Reading) -> Result<Option<WorkloadEntry>> {
    let MapEntry { key: kind, place, value: keys } = entry_parts(item)?;
    let Some(reader) = readers().find(|reader| reader.kind == kind) else {
        let fix = suggestion(&kind, readers().map(|reader| reader.kind));
        return Err(place.fault(format!("there is no workload `{kind}`"), fix));
    };
    let known_keys = reading.doubtful_keys.len();
    let workload = (reader.read)(&keys, reading).map_err(|fault| fault.or_at(&keys.place))?;
    let shared: SharedKeys = yaml::read(&keys.with_only(&names_of::<SharedKeys>()), "a workload")?;
    let name = shared.name.map_or(kind, |Parsed(Name(name))| name);
    reading.doubtful_keys[known_keys..]
        .iter_mut()
        .for_each(|(key, _)| *key = format!("workloads.{name}.{key}"));
    Ok((!shared.skip).then_some(WorkloadEntry {
        name,
        remount: shared.remount,
        pause: shared.pause.0,
        held_open: shared.held_open.0,
        kind: workload,
    }))
}

/// Whether an entry of a list such as `judge` names this test, or all of its workload.
pub fn names_test(entry: &str, workload: &str, test: &str) -> bool {
    entry == test || entry == workload || entry.split_once('.') == Some((workload, test))
}
