//! The key `tests`, which chooses among a workload's tests.

use super::WorkloadKeys;
use crate::text::suggestion;
use crate::yaml::{Placed, Result, schema};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use std::marker::PhantomData;

pub type TestChoice<K> = Placed<Vec<TestName<K>>>;

/// One of the tests that the keys `K` offer.
pub struct TestName<K>(&'static str, PhantomData<K>);

impl<'de, K: WorkloadKeys> Deserialize<'de> for TestName<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let name =
            find(String::deserialize(deserializer)?.trim(), K::known_tests()).map_err(Error::custom)?;
        Ok(Self(name, PhantomData))
    }
}

fn find(typed: &str, known: Vec<&'static str>) -> std::result::Result<&'static str, String> {
    let found = known.iter().copied().find(|name| name.eq_ignore_ascii_case(typed));
    found.ok_or_else(|| suggestion(typed, known))
}

impl<K: WorkloadKeys> JsonSchema for TestName<K> {
    schema::written_in_place!();

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::one_of(&K::known_tests())
    }
}

/// The chosen tests in the order of `all`, or all of them if the key is not given.
pub fn chosen<K, T: Copy>(typed: &TestChoice<K>, all: &[T], name: fn(T) -> &'static str) -> Result<Vec<T>> {
    if typed.is_given() && typed.is_empty() {
        return Err(typed.unusable("name a test, or leave `tests` out to run all"));
    }
    let is_chosen = |test: &T| typed.is_empty() || typed.iter().any(|chosen| chosen.0 == name(*test));
    Ok(all.iter().copied().filter(is_chosen).collect())
}
