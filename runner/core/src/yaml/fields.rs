//! Gives types to the raw tree's values, last of all, so that every complaint has a place.

use super::tree::{Entry, Fault, Node, Result, Value};
use crate::text::suggestion;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

impl Node {
    pub fn text(&self) -> Result<&str> {
        let text = self.as_scalar().ok_or_else(|| {
            self.fault(
                format!("`{self}` is not a single value"),
                "give one; to try several, make it an axis under `matrix`",
            )
        })?;
        if text.contains('\0') {
            return Err(self.fault("this has a NUL character", "remove it"));
        }
        Ok(text)
    }

    pub fn unusable(&self, fix: impl Into<String>) -> Fault {
        self.fault(format!("`{self}` cannot be used here"), fix)
    }

    pub fn parse<T: FromStr<Err = String>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|fix| self.unusable(fix))
    }

    pub fn parse_within<T: FromStr<Err = String> + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let fix = format!("give a value from {} to {}", range.start(), range.end());
        Some(self.parse()?).filter(|value| range.contains(value)).ok_or_else(|| self.unusable(fix))
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> Result<u32> {
        let number = self.text()?.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.unusable(format!("give a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn flag(&self) -> Result<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.unusable("write true or false")),
        }
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?.trim();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| self.unusable(suggestion(text, choices.iter().map(|(name, _)| *name))))
    }

    /// Absolute: from the home folder after `~`, else from the file that names it.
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

    pub fn entries(&self, what: &str) -> Result<&[Entry]> {
        match &*self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.fault(
                format!("{what} takes keys with values"),
                "write `key: value`, with a space after the colon",
            )),
        }
    }

    /// The scalars of a map, with the keys of nested maps joined by dots. A later value replaces an earlier.
    pub fn flattened(&self, what: &str) -> Result<Vec<Entry>> {
        let mut all: Vec<Entry> = Vec::new();
        for entry in self.entries(what)? {
            let found = match entry.value.as_map() {
                None => vec![entry.clone()],
                Some(_) => {
                    let inner = entry.value.flattened(what)?.into_iter();
                    inner
                        .map(|inner| Entry { key: format!("{}.{}", entry.key, inner.key), ..inner })
                        .collect()
                }
            };
            all.retain(|earlier| found.iter().all(|later| later.key != earlier.key));
            all.extend(found.into_iter().filter(|entry| !entry.value.is_null()));
        }
        Ok(all)
    }
}

/// A map whose keys have been checked against those it may have.
pub struct Fields {
    pub node: Node,
}

impl Fields {
    pub fn of(node: &Node, what: &str, known: &[&str]) -> Result<Self> {
        match node.entries(what)?.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            Some(Entry { key, place, .. }) if key.contains(':') => {
                Err(place.fault(format!("{what} has no key `{key}`"), "put a space after the colon"))
            }
            Some(Entry { key, place, .. }) => {
                Err(place.fault(format!("{what} has no key `{key}`"), suggestion(key, known.iter().copied())))
            }
            None => Ok(Self { node: node.clone() }),
        }
    }

    /// The map under a key, which may be absent.
    pub fn section(&self, key: &str, known: &[&str]) -> Result<Self> {
        let absent = Node::new(Value::Null, &self.node.place);
        Self::of(self.get(key).unwrap_or(&absent), &format!("`{key}`"), known)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.node.get(key)
    }

    /// The value to point at for a complaint about a key: itself, or the map that leaves it to its default.
    pub fn at(&self, key: &str) -> &Node {
        self.get(key).unwrap_or(&self.node)
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Node) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn parse<T: FromStr<Err = String>>(&self, key: &str) -> Result<Option<T>> {
        self.read(key, Node::parse)
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.read(key, |node| node.text().map(str::to_owned))
    }

    pub fn number(&self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>> {
        self.read(key, |node| node.number(range))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, Node::flag)
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.read(key, |node| node.choice(choices))
    }

    /// Each item of the list under a key; a single value counts as a list of one.
    pub fn list<T>(&self, key: &str, read: impl FnMut(&Node) -> Result<T>) -> Result<Vec<T>> {
        self.get(key).map_or(&[][..], Node::items).iter().map(read).collect()
    }
}
