//! The raw tree of a matrix: scalars as typed, each with the place where it was typed.

use super::{Fault, Place, Result};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Cheap to clone: aliases and cells share what they do not change.
#[derive(Debug, Clone)]
pub struct YamlNode {
    pub value: Arc<Value>,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum Value {
    /// An empty value, `~` or `null`: the setting is not given.
    Null,
    Scalar(String),
    List(Vec<YamlNode>),
    Map(Vec<MapEntry>),
}

#[derive(Debug, Clone)]
pub struct MapEntry {
    pub key: String,
    pub place: Place,
    pub value: YamlNode,
}

impl YamlNode {
    pub fn new(value: Value, place: &Place) -> Self {
        Self { value: Arc::new(value), place: place.clone() }
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.value, Value::List(_))
    }

    pub fn as_map(&self) -> Option<&[MapEntry]> {
        match &*self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn as_scalar(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items; anything else is a list of one.
    pub fn items(&self) -> &[YamlNode] {
        match &*self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The value under a key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        let entry = self.as_map()?.iter().find(|entry| entry.key == key)?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    pub fn fault(&self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        self.place.fault(what, fix)
    }

    pub fn unusable(&self, fix: impl Into<String>) -> Fault {
        self.fault(format!("`{}` cannot be used here", self.hidden()), fix)
    }

    /// The text of a scalar. Anything else is refused.
    pub fn text(&self) -> Result<&str> {
        let text = self.as_scalar().ok_or_else(|| {
            self.fault(
                format!("`{}` is not a single value", self.hidden()),
                "give one; to try several, make it an axis under `matrix`",
            )
        })?;
        if text.contains('\0') {
            return Err(self.fault("this has a NUL character", "remove it"));
        }
        Ok(text)
    }

    pub fn as_flag(&self) -> Option<bool> {
        parse_flag(self.as_scalar()?)
    }

    /// A scalar as an absolute path: from the home folder after `~`, or else from the file that names it.
    pub fn path(&self) -> Result<PathBuf> {
        let text = self.text()?;
        let path = match text.strip_prefix("~/").or((text == "~").then_some("")) {
            Some(rest) => std::env::home_dir()
                .ok_or_else(|| self.unusable("set HOME, or write the path out"))?
                .join(rest),
            None => self.place.source.folder.join(text),
        };
        std::path::absolute(path).map_err(|error| self.unusable(error.to_string()))
    }

    /// The entries of a map, or none for null. Anything else is refused, under the name `subject`.
    pub fn entries(&self, subject: impl fmt::Display) -> Result<&[MapEntry]> {
        match &*self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.fault(
                format!("{subject} takes keys with values"),
                "write `key: value`, with a space after the colon",
            )),
        }
    }

    /// The entries of a map, with the keys of nested maps joined by dots. A later value replaces an earlier.
    pub fn flattened(&self, subject: &str) -> Result<Vec<MapEntry>> {
        let mut all: Vec<MapEntry> = Vec::new();
        for entry in self.entries(subject)? {
            let with_prefix =
                |inner: MapEntry| MapEntry { key: format!("{}.{}", entry.key, inner.key), ..inner };
            let found = match entry.value.as_map() {
                None => vec![entry.clone()],
                Some(_) => entry.value.flattened(subject)?.into_iter().map(with_prefix).collect(),
            };
            all.retain(|earlier| found.iter().all(|later| later.key != earlier.key));
            all.extend(found.into_iter().filter(|entry| !entry.value.is_null()));
        }
        Ok(all)
    }

    /// A copy of a map with only the chosen keys.
    pub fn with_only(&self, keys: &[&str]) -> Self {
        let Some(entries) = self.as_map() else { return self.clone() };
        let chosen = entries.iter().filter(|entry| keys.contains(&&*entry.key));
        Self::new(Value::Map(chosen.cloned().collect()), &self.place)
    }

    /// A copy of a map in which every value is null. Reading it checks only the spelling of the keys.
    pub fn without_values(&self) -> Self {
        let Some(entries) = self.as_map() else { return self.clone() };
        let emptied =
            |entry: &MapEntry| MapEntry { value: Self::new(Value::Null, &entry.place), ..entry.clone() };
        Self::new(Value::Map(entries.iter().map(emptied).collect()), &self.place)
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// On one line, in YAML's flow style. A scalar is exactly what was typed.
impl fmt::Display for YamlNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.value {
            Value::Null => f.write_str("null"),
            Value::Scalar(text) => f.write_str(text),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(YamlNode::to_string).collect::<Vec<_>>().join(", "))
            }
            Value::Map(entries) => {
                let pairs: Vec<String> =
                    entries.iter().map(|entry| format!("{}: {}", entry.key, entry.value)).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}
