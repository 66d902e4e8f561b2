//! The types that keep hold of their place in the tree after they have been read.

use super::{Fault, Result, YamlNode, read};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, DeserializeOwned, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::path::PathBuf;

/// A value with the place where it was typed, for the checks that concern several keys.
///
/// A key that is left to its default has no place. Its faults point at the section around it.
#[derive(Debug, Default)]
pub struct Placed<T> {
    pub value: T,
    node: Option<YamlNode>,
}

impl<T> Placed<T> {
    /// `None` if it was not typed.
    pub fn node(&self) -> Option<&YamlNode> {
        self.node.as_ref()
    }

    pub fn is_given(&self) -> bool {
        self.node.is_some()
    }

    /// The value, unless it is only the default.
    pub fn given(&self) -> Option<&T> {
        self.is_given().then_some(&self.value)
    }

    pub fn fault(&self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        self.locate(Fault::new(what, fix))
    }

    pub fn unusable(&self, fix: impl Into<String>) -> Fault {
        match &self.node {
            Some(node) => node.unusable(fix),
            None => Fault::new("a default cannot be used here", fix),
        }
    }

    /// Works on the value. A fault that has no place of its own gets this one.
    pub fn then<U>(&self, work: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        work(&self.value).map_err(|fault| self.locate(fault))
    }

    fn locate(&self, fault: Fault) -> Fault {
        match &self.node {
            Some(node) => fault.or_at(&node.place),
            None => fault,
        }
    }
}

/// Makes a default.
impl<T> From<T> for Placed<T> {
    fn from(value: T) -> Self {
        Self { value, node: None }
    }
}

impl<T> Deref for Placed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        with_node(deserializer).map(|(value, node)| Self { value, node: Some(node) })
    }
}

/// For the defaults in the schema.
impl<T: Serialize> Serialize for Placed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<T: JsonSchema> JsonSchema for Placed<T> {
    super::schema::written_in_place!();

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A value that is read, and so checked, only if it turns out to be needed.
///
/// One matrix often holds keys that only some of its cells use, and the other cells must not refuse them.
#[derive(Debug)]
pub struct Deferred<T> {
    pub node: YamlNode,
    read_as: PhantomData<T>,
}

impl<T: DeserializeOwned> Deferred<T> {
    pub fn read(&self) -> Result<T> {
        read(&self.node, "this")
    }
}

impl<'de, T> Deserialize<'de> for Deferred<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        YamlNode::deserialize(deserializer).map(|node| Self { node, read_as: PhantomData })
    }
}

impl<T: JsonSchema> JsonSchema for Deferred<T> {
    super::schema::written_in_place!();

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Text that names a file, or that may do so.
#[derive(Debug, JsonSchema)]
#[schemars(with = "String", inline, description = "")]
pub struct FilePath {
    pub text: String,
    pub node: YamlNode,
}

impl FilePath {
    /// A relative path starts from the folder of the file in which it was typed.
    pub fn absolute(&self) -> Result<PathBuf> {
        self.node.path()
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        with_node(deserializer).map(|(text, node)| Self { text, node })
    }
}

/// A key may take its part of the tree as it is, as it must where the user chooses the keys inside.
impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        with_node(deserializer).map(|(IgnoredAny, node)| node)
    }
}

// Serde carries only plain data from a deserializer to a type, and a node is not that. So a type asks for a
// newtype of the name below, and the deserializer leaves the node here for the length of one call.
pub(super) const WITH_NODE: &str = "$kmatrix::WithNode";

thread_local! {
    static HANDED_OVER: Cell<Option<YamlNode>> = const { Cell::new(None) };
}

pub(super) fn hand_over(node: &YamlNode) {
    HANDED_OVER.set(Some(node.clone()));
}

/// Reads a `T`, and the node that it comes from.
fn with_node<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<(T, YamlNode), D::Error> {
    struct WithNode<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for WithNode<T> {
        type Value = (T, YamlNode);

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a value in a matrix")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(
            self,
            inner: D,
        ) -> std::result::Result<(T, YamlNode), D::Error> {
            let node =
                HANDED_OVER.take().ok_or_else(|| de::Error::custom("only `yaml::read` knows places"))?;
            Ok((T::deserialize(inner)?, node))
        }
    }

    deserializer.deserialize_newtype_struct(WITH_NODE, WithNode(PhantomData))
}
