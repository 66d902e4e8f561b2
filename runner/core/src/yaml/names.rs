//! Asks a type for the names that serde has derived for it, so that nobody keeps a second list of them.

use super::deserializer::OTHER_KEYS;
use serde::de::{self, DeserializeOwned, Visitor, value::Error};

/// The keys of a struct, or the words of an enum, in the order in which they are declared.
/// The keys of an inner struct that shares the map are not among them.
pub fn names_of<T: DeserializeOwned>() -> Vec<&'static str> {
    let mut names: &[&str] = &[];
    // A type says its names as it starts to be read. The reading itself is meant to fail.
    let _ = T::deserialize(NameRecorder(&mut names));
    names.iter().copied().filter(|name| *name != OTHER_KEYS).collect()
}

struct NameRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for NameRecorder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(de::Error::custom("there is no value to read"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}
