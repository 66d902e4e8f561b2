//! What the deserializer takes, and how it says what it does not.

use super::*;
use crate::units::{Bytes, KIB, MIB};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Outer {
    #[serde(rename = "..")]
    #[schemars(flatten)]
    inner: Inner,
    version: Option<String>,
    words: Vec<String>,
    enabled: bool,
    /// How many.
    count: Placed<Option<Number<1, 8>>>,
    block: Option<Size<KIB, MIB, KIB>>,
    section: Inner,
    short_or_long: Option<ValueOrMap<bool, Inner>>,
    later: Option<Deferred<Number<1, 8>>>,
    file: Option<FilePath>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Inner {
    colour: Option<OneOf<Colour>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Colour {
    Green,
    DarkBlue,
}

fn typed(text: &str) -> Result<Outer> {
    read(&parse(SourceText { name: "f.yaml".into(), folder: "/home".into(), text: text.into() })?, "a file")
}

fn refusal(text: &str) -> String {
    typed(text).unwrap_err().to_string()
}

#[test]
fn scalar_that_looks_like_a_number_stays_as_typed() {
    assert_eq!(typed("version: 6.10").unwrap().version.unwrap(), "6.10");
    assert_eq!(typed("words: [010, 1e3, no]").unwrap().words, ["010", "1e3", "no"]);
}

#[test]
fn single_value_is_a_list_of_one() {
    assert_eq!(typed("words: a").unwrap().words, ["a"]);
}

#[test]
fn null_leaves_a_key_at_its_default() {
    let keys = typed("version: ~\nwords:\nenabled: null\ncount:\nsection:").unwrap();
    assert!(keys.version.is_none() && keys.words.is_empty() && !keys.enabled && !keys.count.is_given());
}

#[test]
fn flags_and_words_may_have_any_case() {
    let keys = typed("enabled: Yes\ncolour: ' DARK-blue'").unwrap();
    assert_eq!((keys.enabled, keys.inner.colour.unwrap().0), (true, Colour::DarkBlue));
}

#[test]
fn fault_shows_its_file_line_column_and_fix() {
    let expected = "f.yaml:2:12: `grene` cannot be used here\n    2 |   colour:  grene\n      |            ^\n  \
                    fix: did you mean `green`?";
    assert_eq!(refusal("section:\n  colour:  grene"), expected);
}

#[test]
fn each_kind_of_mistake_points_at_what_was_typed() {
    for (text, start, fix) in [
        ("versoin: 1", "f.yaml:1:1: a file has no key `versoin`", "did you mean `version`?"),
        ("color: green", "f.yaml:1:1: a file has no key `color`", "did you mean `colour`?"),
        ("'..': 1", "f.yaml:1:1: a file has no key `..`", "the choices are: colour, version"),
        ("section: {count: 1}", "f.yaml:1:11: `section` has no key `count`", "colour"),
        ("section: {unknown: ~}", "f.yaml:1:11: `section` has no key `unknown`", "colour"),
        ("section: {colour:green}", "f.yaml:1:11:", "put a space after the colon"),
        ("section: green", "f.yaml:1:10: `section` takes keys with values", "key: value"),
        ("count: 9", "f.yaml:1:8: `9` cannot be used here", "from 1 to 8"),
        ("block: 2M", "f.yaml:1:8:", "from 1K to 1M"),
        ("block: 1025", "f.yaml:1:8:", "a whole number of K"),
        ("enabled: 1", "f.yaml:1:10:", "write true or false"),
        ("version: [1, 2]", "f.yaml:1:10: `[1, 2]` is not a single value", "make it an axis"),
        ("words: [a, {b: c}]", "f.yaml:1:12:", "give one"),
        ("short_or_long: {colour: red}", "f.yaml:1:25:", "green, dark-blue"),
    ] {
        let message = refusal(text);
        let (_, found_fix) = message.split_once("fix: ").unwrap();
        assert!(message.starts_with(start) && found_fix.contains(fix), "{text}\n{message}");
    }
}

#[test]
fn shape_chooses_between_the_short_form_and_the_long() {
    assert!(matches!(typed("short_or_long: on").unwrap().short_or_long, Some(ValueOrMap::Value(true))));
    assert!(matches!(typed("short_or_long: {}").unwrap().short_or_long, Some(ValueOrMap::Map(_))));
}

#[test]
fn placed_value_can_be_refused_after_it_has_been_read() {
    let keys = typed("block: 4K\ncount: 3").unwrap();
    assert_eq!(keys.block.unwrap().0, Bytes(4096));
    assert!(keys.count.fault("too many", "lower it").to_string().starts_with("f.yaml:2:8: too many"));
}

#[test]
fn deferred_value_is_refused_only_when_it_is_needed() {
    let later = typed("later: 9").unwrap().later.unwrap();
    assert!(later.read().unwrap_err().to_string().starts_with("f.yaml:1:8:"));
}

#[test]
fn relative_path_starts_from_the_folder_of_its_file() {
    assert_eq!(typed("file: a/b").unwrap().file.unwrap().absolute().unwrap().to_str(), Some("/home/a/b"));
}

#[test]
fn names_come_from_the_derived_types() {
    assert_eq!(names_of::<Colour>(), ["green", "dark-blue"]);
    assert_eq!(names_of::<Outer>()[..2], ["version", "words"]);
}

#[test]
fn schema_is_as_lenient_as_the_deserializer_and_no_more() {
    let schema = schema::generate::<Outer>().to_value();
    let keys = &schema["properties"];
    assert_eq!(schema["additionalProperties"], false);
    assert!(keys.get("colour").is_some() && keys.get("..").is_none());
    assert_eq!(keys["version"]["type"], json!(["string", "number", "boolean", "null"]));
    assert_eq!(keys["words"]["anyOf"][0], keys["words"]["anyOf"][1]["items"]);
    assert_eq!(keys["count"]["description"], "How many. From 1 to 8.");
}
