//! The `metadata` workload.

use super::{Kind, tests};
use crate::matrix::fields::Fields;
use crate::matrix::tree::Result;
use crate::units::{Bytes, KIB, MIB};
use kmatrix_protocol::Operation::{self, *};
use serde::{Deserialize, Serialize};

pub const ALL: [Operation; 7] = [Create, Fsync, Stat, Readdir, ReaddirStat, Rename, Unlink];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    /// In one folder, for each mount.
    pub files: u32,
    pub size: Bytes,
    pub tests: Vec<Operation>,
}

pub fn operation_name(operation: Operation) -> &'static str {
    ["create", "fsync", "stat", "readdir", "readdir-stat", "rename", "unlink"][operation as usize]
}

pub fn metadata(fields: &Fields) -> Result<Kind> {
    Ok(Kind::Metadata(Metadata {
        files: fields.number("files", 1..=1_000_000)?.unwrap_or(500),
        size: fields.read("size", |node| node.parse_within(Bytes(1)..=Bytes(MIB)))?.unwrap_or(Bytes(4 * KIB)),
        tests: tests(fields, &ALL, operation_name)?,
    }))
}
