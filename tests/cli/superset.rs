//! Checks that an output still has all that the release's had. It may have more columns or fields, and its sentences may change.

use crate::sandbox::{Export, Row};
use serde_json::Value;

/// The fields that are for people to read.
const SENTENCES: [&str; 5] = ["sentence", "remarks", "why", "symptom", "notes"];

/// Whether `wanted` is found in `among` in order. If not, this gives the place of the first that is missing.
fn first_missing<T>(wanted: &[T], among: &[T], matches: impl Fn(&T, &T) -> bool) -> Option<usize> {
    let mut rest = among.iter();
    wanted.iter().position(|item| !rest.any(|candidate| matches(item, candidate)))
}

#[track_caller]
pub fn assert_has_rows(today: &str, released: &str) {
    let (Export(today), Export(released)) = (Export::parse(today), Export::parse(released));
    assert!(!released.is_empty());
    let matches = |old: &Row, new: &Row| old.iter().all(|(column, value)| new.get(column) == Some(value));
    if let Some(row) = first_missing(&released, &today, matches) {
        panic!("the released row {:?} is gone, changed or out of order", released[row]);
    }
}

#[track_caller]
pub fn assert_has_fields(today: &Value, released: &Value) {
    if let Some(difference) = first_difference(today, released) {
        panic!("the JSON differs from the release's at {difference}");
    }
}

fn first_difference(today: &Value, released: &Value) -> Option<String> {
    match (today, released) {
        (Value::Object(new), Value::Object(old)) => old.iter().find_map(|(name, old)| match new.get(name) {
            Some(_) if SENTENCES.contains(&name.as_str()) => None,
            Some(new) => Some(format!(".{name}{}", first_difference(new, old)?)),
            None => Some(format!(".{name}, which is gone")),
        }),
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            (0..old.len()).find_map(|at| Some(format!("[{at}]{}", first_difference(&new[at], &old[at])?)))
        }
        _ if today == released || is_same_figure(today, released) => None,
        _ => Some(format!(", which was {released} and is {today}")),
    }
}

/// Ratios pass through logarithms, whose last digits depend on the host's C library.
fn is_same_figure(today: &Value, released: &Value) -> bool {
    let figure = |value: &Value| value.as_f64().filter(|_| value.is_f64());
    figure(today).zip(figure(released)).is_some_and(|(new, old)| (new - old).abs() <= old.abs() * 1e-9)
}

#[test]
fn added_field_passes_and_a_lost_or_changed_one_is_named() {
    use serde_json::json;
    let difference = |today| first_difference(&today, &json!({"cells": [{"change": 0.5, "size": null}]}));
    assert_eq!(difference(json!({"cells": [{"change": 0.5, "size": null, "new": 1}]})), None);
    assert_eq!(difference(json!({"cells": [{"change": 0.5}]})).unwrap(), ".cells[0].size, which is gone");
    assert_eq!(
        difference(json!({"cells": [{"change": 0.6, "size": null}]})).unwrap(),
        ".cells[0].change, which was 0.5 and is 0.6"
    );
    assert!(difference(json!({"cells": []})).is_some());
}
