//! Generates a JSON schema that accepts all that the deserializer does.
//!
//! schemars describes strict JSON. [`generate`] then loosens that by the deserializer's own rules.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// Under this key a type leaves a sentence on its limits, which is then added to the key's description.
pub const RANGE: &str = "x-range";

const FLAG: &str = "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$";

/// The rest of an `impl JsonSchema` whose schema is written out wherever the type is used.
macro_rules! written_in_place {
    () => {
        fn inline_schema() -> bool {
            true
        }

        fn schema_name() -> std::borrow::Cow<'static, str> {
            std::any::type_name::<Self>().into()
        }
    };
}
pub(crate) use written_in_place;

pub fn generate<T: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft07();
    settings.transforms.insert(0, Box::new(loosen));
    settings.into_generator().into_root_schema_for::<T>()
}

/// A single value. If YAML takes it for text, it must match `pattern`.
pub fn matching(pattern: &str) -> Schema {
    json_schema!({ "type": ["string", "number", "null"], "pattern": pattern, "minimum": 0 })
}

/// One of `words`. A word with capitals or spaces around it is let through unchecked.
pub fn one_of(words: &[&str]) -> Schema {
    // To an editor, `4.2` is a number and `true` a boolean, unless they are in quotes.
    let unquoted = words.iter().filter_map(|word| serde_json::from_str::<Value>(word).ok());
    let values: Vec<Value> = words.iter().map(|word| json!(word)).chain(unquoted).collect();
    json_schema!({ "anyOf": [{ "enum": values }, { "type": ["string", "null"], "pattern": r"[A-Z]|^\s|\s$" }] })
}

pub fn either<A: JsonSchema, B: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()] })
}

/// A map of `V` in which `a.b: 1` may also be written `a: { b: 1 }`.
pub fn dotted_map<V: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let value_or_map = json!({ "anyOf": [generator.subschema_for::<V>(), { "type": "object" }] });
    json_schema!({ "type": "object", "additionalProperties": value_or_map })
}

fn loosen(schema: &mut Schema) {
    transform_subschemas(&mut loosen, schema);
    tidy_description(schema);
    tidy_default(schema);
    // An overlay, an axis or `--set` may give the key instead.
    schema.remove("required");
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".into(), false.into());
    }
    if has_type(schema, "array") {
        allow_single_item(schema);
    } else if has_type(schema, "object") && !has_type(schema, "string") {
        schema.insert("type".into(), json!(["object", "null"]));
    } else if has_type(schema, "boolean") {
        schema.insert("type".into(), json!(["boolean", "string", "null"]));
        schema.insert("pattern".into(), FLAG.into());
    } else if has_type(schema, "string") && schema.get("pattern").is_none() {
        schema.insert("type".into(), json!(["string", "number", "boolean", "null"]));
    }
}

fn has_type(schema: &Schema, name: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|listed| listed == name),
        Some(single) => single == name,
        None => false,
    }
}

fn allow_single_item(schema: &mut Schema) {
    let Some(item) = schema.remove("items") else { return };
    schema.remove("type");
    schema.insert("anyOf".into(), json!([item, { "type": "array", "items": item }]));
}

/// Joins the lines of a doc comment, and adds the limits of the key's type.
fn tidy_description(schema: &mut Schema) {
    let range = schema.remove(RANGE);
    let parts = schema.get("description").into_iter().chain(&range).filter_map(Value::as_str);
    let description = parts.collect::<Vec<_>>().join(" ").replace('\n', " ");
    if !description.is_empty() {
        schema.insert("description".into(), description.into());
    }
}

/// Shows a default as it would be typed. An empty one says nothing, and a section's keys show their own.
fn tidy_default(schema: &mut Schema) {
    let default = match schema.get("default") {
        Some(Value::Array(items)) if items.len() <= 1 => items.first().cloned(),
        None | Some(Value::Null | Value::Object(_)) => None,
        Some(other) => Some(other.clone()),
    };
    match default {
        Some(default) => schema.insert("default".into(), default),
        None => schema.remove("default"),
    };
}
