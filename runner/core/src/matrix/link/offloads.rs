//! The keys of `link` that say how much of a virtio card's work is left to the host.

use crate::yaml::{Fault, Result, Scalar, ValueOrMap, parse_flag};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

pub(super) type OffloadsKey = ValueOrMap<bool, OffloadKeys>;

#[derive(Deserialize, JsonSchema)]
pub(super) struct OffloadKeys {
    /// Checksum offload, which tso and lro need. It is on by default.
    checksum: Option<bool>,
    /// Sends TCP segments larger than the MTU. By default the same as checksum.
    tso: Option<bool>,
    /// Receives TCP segments larger than the MTU. By default the same as checksum.
    lro: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offloads {
    pub checksum: bool,
    /// Sending TCP segments larger than the MTU.
    pub tso: bool,
    /// Receiving them.
    pub lro: bool,
}

pub(super) fn resolve(typed: Option<&OffloadsKey>, default: bool) -> Result<Offloads> {
    let all = |is_on: bool| Ok(Offloads { checksum: is_on, tso: is_on, lro: is_on });
    let each = match typed {
        None => return all(default),
        Some(ValueOrMap::Value(is_on)) => return all(*is_on),
        Some(ValueOrMap::Map(each)) => each,
    };
    let checksum = each.checksum.unwrap_or(true);
    let (tso, lro) = (each.tso.unwrap_or(checksum), each.lro.unwrap_or(checksum));
    if !checksum && (tso || lro) {
        return Err(Fault::new("`tso` and `lro` need `checksum`", "turn them off too"));
    }
    Ok(Offloads { checksum, tso, lro })
}

#[derive(Clone, Copy, Default)]
pub(super) enum Vhost {
    #[default]
    Auto,
    Chosen(bool),
}

impl Vhost {
    pub fn choice(self) -> Option<bool> {
        match self {
            Self::Auto => None,
            Self::Chosen(is_on) => Some(is_on),
        }
    }

    pub fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "const": "auto" }, generator.subschema_for::<bool>()], "default": "auto" })
    }
}

impl FromStr for Vhost {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => parse_flag(text).map(Self::Chosen).ok_or_else(|| "write true, false or auto".into()),
        }
    }
}

impl Scalar for Vhost {}
