//! A serde `Deserializer` over the tree.
//!
//! A scalar is text until the type that it is read into says otherwise, which is why `6.10` stays `6.10`.
//! Beyond that, it is as lenient as people expect of a file that they write by hand:
//!
//! - A key whose value is null is not given.
//! - A single value is a list of one.
//! - An enum's word may have any case, and a flag may be `yes`, `no`, `on` or `off`.
//!
//! An unknown key is always refused. To let two structs share one map, mark the field that holds the inner
//! one `#[serde(rename = "..")]` and `#[schemars(flatten)]`. Serde's own `flatten` would lose the places.

use super::placed::{WITH_NODE, hand_over};
use super::values::VALUE_OR_MAP;
use super::{Fault, MapEntry, Result, Value, YamlNode};
use crate::text::suggestion;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use std::fmt;

/// The name of the field that takes the keys that its own struct does not have.
pub(super) const OTHER_KEYS: &str = "..";

/// Reads a `T`. Complaints about its keys call it `subject`, such as "a kernel".
pub fn read<T: DeserializeOwned>(node: &YamlNode, subject: &str) -> Result<T> {
    read_beside(node, subject, &[])
}

/// Reads a `T` from a map that may also have the keys `others`, which the caller reads apart.
pub fn read_beside<T: DeserializeOwned>(
    node: &YamlNode,
    subject: &str,
    others: &[&'static str],
) -> Result<T> {
    let deserializer = Deserializer { node, subject: MapName::Phrase(subject), taken: others };
    T::deserialize(deserializer).map_err(|error| error.at(node))
}

/// Serde makes its errors without knowing where it is, so they get their place on the way out.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Fault(Fault),
    /// A type has refused its value. The text says what to write instead.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    fn at(self, node: &YamlNode) -> Fault {
        match self {
            Self::Fault(fault) => fault.or_at(&node.place),
            Self::Unusable(fix) => node.unusable(fix),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(fix: T) -> Self {
        Self::Unusable(fix.to_string())
    }

    fn unknown_variant(word: &str, expected: &'static [&'static str]) -> Self {
        Self::Unusable(suggestion(word, expected.iter().copied()))
    }

    fn missing_field(key: &'static str) -> Self {
        Fault::missing(key, "VALUE").into()
    }
}

/// What a complaint calls the map that is being read.
#[derive(Clone, Copy)]
enum MapName<'a> {
    Phrase(&'a str),
    /// The key that it stands under.
    Key(&'a str),
}

impl fmt::Display for MapName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Phrase(phrase) => f.write_str(phrase),
            Self::Key(key) => write!(f, "`{key}`"),
        }
    }
}

#[derive(Clone, Copy)]
struct Deserializer<'a> {
    node: &'a YamlNode,
    subject: MapName<'a>,
    /// Where structs share this map, the keys that the outer ones have taken.
    taken: &'a [&'static str],
}

type Read<T> = std::result::Result<T, Error>;

impl<'a> Deserializer<'a> {
    fn new(node: &'a YamlNode, subject: MapName<'a>) -> Self {
        Self { node, subject, taken: &[] }
    }

    fn of_entry(entry: &'a MapEntry) -> (&'a str, Self) {
        (&entry.key, Self::new(&entry.value, MapName::Key(&entry.key)))
    }

    /// Reads a key's value or a list's item, and puts any error at its place.
    fn read_part<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        match seed.deserialize(self) {
            Ok(value) => Ok(value),
            Err(error) => Err(error.at(self.node).into()),
        }
    }

    // These four do the work of the generic methods below, which are compiled once for each type of key.

    fn items(self) -> Items<'a> {
        Items { rest: self.node.items().iter(), subject: self.subject }
    }

    fn known_keys(&self, fields: &[&'static str]) -> Vec<&'static str> {
        fields.iter().filter(|field| **field != OTHER_KEYS).chain(self.taken).copied().collect()
    }

    fn struct_entries(self, fields: &[&str], known: &'a [&'static str]) -> Result<Entries<'a>> {
        let entries = self.node.entries(self.subject)?;
        let mut found = Vec::new();
        // Of structs that share a map, only the innermost knows all the keys.
        if fields.contains(&OTHER_KEYS) {
            found.push((OTHER_KEYS, Self { taken: known, ..self }));
        } else {
            self.refuse_unknown_keys(entries, known)?;
        }
        let is_own = |entry: &&MapEntry| entry.key != OTHER_KEYS && fields.contains(&&*entry.key);
        found
            .extend(entries.iter().filter(is_own).filter(|entry| !entry.value.is_null()).map(Self::of_entry));
        Ok(Entries::new(found))
    }

    /// The variant that the value names, in whatever case. Failing that it is the value, for serde to refuse.
    fn word(&self, variants: &[&'static str]) -> Result<&'a str> {
        let typed = self.node.text()?.trim();
        Ok(variants.iter().copied().find(|variant| variant.eq_ignore_ascii_case(typed)).unwrap_or(typed))
    }

    fn refuse_unknown_keys(&self, entries: &[MapEntry], known: &[&str]) -> Result<()> {
        let Some(MapEntry { key, place, .. }) = entries.iter().find(|entry| !known.contains(&&*entry.key))
        else {
            return Ok(());
        };
        let fix = match key.contains(':') {
            true => "put a space after the colon".to_owned(),
            false => suggestion(key, known.iter().copied()),
        };
        Err(place.fault(format!("{} has no key `{key}`", self.subject), fix))
    }
}

impl<'de> de::Deserializer<'de> for Deserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_str(self.node.text()?)
    }

    // A number needs a range, so it is a `Number`. A map whose keys the user chooses is taken as a `Node`.
    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct map identifier
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.node.text()?;
        visitor.visit_bool(self.node.as_flag().ok_or_else(|| self.node.unusable("write true or false"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<V::Value> {
        if name == WITH_NODE {
            hand_over(self.node);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_seq(self.items())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let known = self.known_keys(fields);
        visitor.visit_map(self.struct_entries(fields, &known)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if name == VALUE_OR_MAP {
            let variant = if matches!(*self.node.value, Value::Map(_)) { "Map" } else { "Value" };
            return visitor.visit_enum(MapAccessDeserializer::new(Entries::new(vec![(variant, self)])));
        }
        visitor.visit_enum(StrDeserializer::new(self.word(variants)?))
    }
}

/// Hands a list's items to serde.
struct Items<'a> {
    rest: std::slice::Iter<'a, YamlNode>,
    subject: MapName<'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(item) = self.rest.next() else { return Ok(None) };
        Ok(Some(Deserializer::new(item, self.subject).read_part(seed)?))
    }
}

/// Hands a map's keys and values to serde.
struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, Deserializer<'a>)>,
    /// The value of the key that was handed over last.
    value: Option<Deserializer<'a>>,
}

impl<'a> Entries<'a> {
    fn new(entries: Vec<(&'a str, Deserializer<'a>)>) -> Self {
        Self { rest: entries.into_iter(), value: None }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.value.take().expect("serde asks for a key before its value").read_part(seed)
    }
}
