//! The types of single values. Each states its limits once, for both the check and the schema.
//!
//! They serialise as a user would type them, which is how the schema gets its defaults.

use super::names_of;
use super::schema::{self, RANGE};
use crate::units::{Bytes, KIB, MIB, Percent, Rate, Span};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

/// A type that parses itself from one value. Its error says what to write instead.
pub trait Scalar: FromStr<Err = String> {
    /// A regular expression that all its spellings match, for the schema. If it is empty, any value will do.
    const PATTERN: &str = "";
    /// Whether the only bare number that it may take is zero, for the schema.
    const NEEDS_UNIT: bool = false;
}

impl Scalar for Bytes {
    const PATTERN: &str = r"^\s*[0-9.]+\s*([KMGTkmgt][Ii]?)?[Bb]?\s*$";
}

impl Scalar for Rate {
    const PATTERN: &str = r"^\s*[0-9.]+\s*[KMGkmg][Bb][Ii][Tt][Ss/]*\s*$";
    const NEEDS_UNIT: bool = true;
}

impl Scalar for Span {
    const PATTERN: &str = "[0-9]";
    const NEEDS_UNIT: bool = true;
}

impl Scalar for Percent {
    const PATTERN: &str = r"(%|^\s*0)\s*$";
    const NEEDS_UNIT: bool = true;
}

/// A name or a version that can stand in a URL as it is, such as a Debian package's.
#[derive(Debug, Clone)]
pub struct Word(pub String);

impl FromStr for Word {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_plain = text.starts_with(char::is_alphanumeric)
            && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~".contains(c));
        if is_plain { Ok(Self(text.to_owned())) } else { Err("use only letters, digits and . + - ~".into()) }
    }
}

impl Scalar for Word {}

/// Any value of a [`Scalar`] type.
#[derive(Debug, Clone, Copy, Default)]
pub struct Parsed<T>(pub T);

impl<'de, T: Scalar> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(Error::custom)
    }
}

impl<T: Display> Serialize for Parsed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<T: Scalar> JsonSchema for Parsed<T> {
    schema::written_in_place!();

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if T::PATTERN.is_empty() {
            return generator.subschema_for::<String>();
        }
        let mut schema = schema::matching(T::PATTERN);
        if T::NEEDS_UNIT {
            schema.insert("maximum".into(), 0.into());
        }
        schema
    }
}

fn parse_within<'de, T, D>(deserializer: D, least: T, most: T) -> Result<T, D::Error>
where
    T: Scalar + PartialOrd + Display,
    D: Deserializer<'de>,
{
    let Parsed(value) = Parsed::<T>::deserialize(deserializer)?;
    if value < least || value > most {
        return Err(Error::custom(format!("give a value from {least} to {most}")));
    }
    Ok(value)
}

/// A whole number from `MIN` to `MAX`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Number<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> FromStr for Number<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|number| (MIN..=MAX).contains(number));
        number.map(Self).ok_or_else(|| format!("give a whole number from {MIN} to {MAX}"))
    }
}

impl<'de, const MIN: u32, const MAX: u32> Deserialize<'de> for Number<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Number<MIN, MAX> {
    schema::written_in_place!();

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["integer", "string", "null"],
            "pattern": r"^\s*\+?[0-9]+\s*$",
            "minimum": MIN,
            "maximum": MAX,
            RANGE: format!("From {MIN} to {MAX}."),
        })
    }
}

/// A size from `MIN` to `MAX` bytes that is a multiple of `STEP`.
#[derive(Debug, Clone, Copy)]
pub struct Size<const MIN: u64, const MAX: u64, const STEP: u64 = 1>(pub Bytes);

impl<'de, const MIN: u64, const MAX: u64, const STEP: u64> Deserialize<'de> for Size<MIN, MAX, STEP> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let size = parse_within(deserializer, Bytes(MIN), Bytes(MAX))?;
        if !size.0.is_multiple_of(STEP) {
            return Err(Error::custom(match STEP {
                KIB => "give a whole number of K".to_owned(),
                MIB => "give a whole number of M".to_owned(),
                _ => format!("give a multiple of {}, with its unit", Bytes(STEP)),
            }));
        }
        Ok(Self(size))
    }
}

impl<const MIN: u64, const MAX: u64, const STEP: u64> Serialize for Size<MIN, MAX, STEP> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<const MIN: u64, const MAX: u64, const STEP: u64> JsonSchema for Size<MIN, MAX, STEP> {
    schema::written_in_place!();

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let steps = if STEP > 1 { format!(", in steps of {}", Bytes(STEP)) } else { String::new() };
        let mut schema = schema::matching(Bytes::PATTERN);
        schema.insert("minimum".into(), MIN.into());
        schema.insert("maximum".into(), MAX.into());
        schema.insert(RANGE.into(), format!("From {} to {}{steps}.", Bytes(MIN), Bytes(MAX)).into());
        schema
    }
}

/// A length of time from `MIN_MS` to `MAX_MS` milliseconds.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Time<const MIN_MS: u64, const MAX_MS: u64>(pub Span);

impl<const MIN_MS: u64, const MAX_MS: u64> Time<MIN_MS, MAX_MS> {
    const LEAST: Span = Span(Duration::from_millis(MIN_MS));
    const MOST: Span = Span(Duration::from_millis(MAX_MS));
}

impl<'de, const MIN_MS: u64, const MAX_MS: u64> Deserialize<'de> for Time<MIN_MS, MAX_MS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_within(deserializer, Self::LEAST, Self::MOST).map(Self)
    }
}

impl<const MIN_MS: u64, const MAX_MS: u64> JsonSchema for Time<MIN_MS, MAX_MS> {
    schema::written_in_place!();

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Parsed::<Span>::json_schema(generator);
        schema.insert(RANGE.into(), format!("From {} to {}.", Self::LEAST, Self::MOST).into());
        schema
    }
}

/// One of the words of the enum `T`, which need derive only serde's traits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OneOf<T>(pub T);

impl<T: DeserializeOwned> JsonSchema for OneOf<T> {
    schema::written_in_place!();

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::one_of(&names_of::<T>())
    }
}

/// A key with a short form and a long one. Which it is follows from its shape, so errors stay exact.
#[derive(Debug, Deserialize)]
pub enum ValueOrMap<V, M> {
    Value(V),
    Map(M),
}

/// The name by which the deserializer knows the enum above.
pub(super) const VALUE_OR_MAP: &str = "ValueOrMap";

impl<V: JsonSchema, M: JsonSchema> JsonSchema for ValueOrMap<V, M> {
    schema::written_in_place!();

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schema::either::<V, M>(generator)
    }
}
