//! The workloads that run for a set time: `stream` and `tcp-stream`.

use super::{Kind, points, sizes, tests};
use crate::matrix::fields::Fields;
use crate::matrix::tree::Result;
use crate::units::{Bytes, GIB, MIB, Percent, Span};
use kmatrix_protocol::Io;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a stream wrote comes back to the runner as a list of ranges.
const MAX_RECORDS: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub points: Vec<(Bytes, Bytes)>,
    pub tests: Vec<StreamTest>,
    pub duration: Span,
    pub io: Io,
    /// On each client; by default one for each mount.
    threads: Option<u32>,
    /// How many files all the threads share. Otherwise each has its own.
    pub shared: Option<u32>,
    /// The share of reads in the mixed tests.
    pub reads: Percent,
}

impl Stream {
    pub fn threads(&self, mounts: u32) -> u32 {
        self.threads.unwrap_or(mounts)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StreamTest {
    Read,
    Write,
    Mixed,
    RandomRead,
    RandomWrite,
    RandomMixed,
}

impl StreamTest {
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Write, Self::Mixed, Self::RandomRead, Self::RandomWrite, Self::RandomMixed];

    pub fn name(self) -> &'static str {
        ["read", "write", "mixed", "random-read", "random-write", "random-mixed"][self as usize]
    }

    pub fn is_random(self) -> bool {
        matches!(self, Self::RandomRead | Self::RandomWrite | Self::RandomMixed)
    }

    /// The share of its calls that read.
    pub fn reads(self, mixed: Percent) -> f64 {
        match self {
            Self::Read | Self::RandomRead => 1.0,
            Self::Write | Self::RandomWrite => 0.0,
            Self::Mixed | Self::RandomMixed => mixed.0,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tcp {
    /// For each test, whether the client sends.
    pub sends: Vec<bool>,
    pub duration: Span,
    /// For each mount.
    pub streams: u32,
}

impl Tcp {
    pub fn test_name(sends: bool) -> &'static str {
        if sends { "send" } else { "receive" }
    }
}

fn duration(fields: &Fields) -> Result<Span> {
    let given = fields.read("duration", |node| {
        node.parse_within(Span(Duration::from_millis(10))..=Span::seconds(86_400))
    })?;
    Ok(given.unwrap_or(Span::seconds(5)))
}

pub fn stream(fields: &Fields) -> Result<Kind> {
    let (sizes, records) =
        (sizes(fields, "sizes", &[32 * MIB], 1024 * GIB)?, sizes(fields, "record", &[MIB], 64 * MIB)?);
    let shared =
        fields.read("shared", |node| node.flag().map(u32::from).or_else(|_| node.number(0..=1024)))?;
    let all = tests(fields, &StreamTest::ALL, StreamTest::name)?;
    Ok(Kind::Stream(Stream {
        points: points(fields, &sizes, &records, false, MAX_RECORDS)?,
        tests: if fields.get("tests").is_some() { all } else { vec![StreamTest::Read, StreamTest::Write] },
        duration: duration(fields)?,
        io: fields
            .choice("io", &[("buffered", Io::Buffered), ("direct", Io::Direct), ("mmap", Io::Mmap)])?
            .unwrap_or(Io::Buffered),
        threads: fields.number("threads", 1..=512)?,
        shared: shared.filter(|files| *files > 0),
        reads: fields.parse("reads")?.unwrap_or(Percent(0.7)),
    }))
}

pub fn tcp(fields: &Fields) -> Result<Kind> {
    let sends = tests(fields, &[true, false], Tcp::test_name)?;
    Ok(Kind::Tcp(Tcp {
        sends,
        duration: duration(fields)?,
        streams: fields.number("streams", 1..=64)?.unwrap_or(1),
    }))
}
