//! The suites that make one pass over a file in each test: iozone, bonnie, and Fortran's records.

use super::{Kind, points, sizes, tests};
use crate::matrix::fields::Fields;
use crate::matrix::tree::Result;
use crate::units::{Bytes, GIB, KIB, MIB};
use kmatrix_protocol::{Access, Action, Calls, Order};
use serde::{Deserialize, Serialize};

/// The agent keeps a test's order of records in memory.
const MAX_RECORDS: u64 = 1 << 22;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub sweeps: Vec<Sweep>,
    pub direct: bool,
}

/// All the tests at one point, and then all at the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// File size and record size.
    pub points: Vec<(Bytes, Bytes)>,
    pub tests: Vec<FileTest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileTest {
    Write,
    Rewrite,
    Read,
    Reread,
    RandomRead,
    RandomWrite,
    BackwardRead,
    RecordRewrite,
    StrideRead,
    Fwrite,
    Frewrite,
    Fread,
    Freread,
    ByteWrite,
    Putc,
    Getc,
    BlockWrite,
    BlockRewrite,
    BlockRead,
    FramedWrite,
    FramedRead,
}

use FileTest::*;

pub const IOZONE: [FileTest; 13] = [
    Write,
    Rewrite,
    Read,
    Reread,
    RandomRead,
    RandomWrite,
    BackwardRead,
    RecordRewrite,
    StrideRead,
    Fwrite,
    Frewrite,
    Fread,
    Freread,
];
pub const BONNIE: [FileTest; 6] = [ByteWrite, Putc, Getc, BlockWrite, BlockRewrite, BlockRead];

impl FileTest {
    fn definition(self) -> (&'static str, Action, Order, Calls) {
        match self {
            Write => ("write", Action::Create, Order::Forward, Calls::System),
            Rewrite => ("rewrite", Action::Overwrite, Order::Forward, Calls::System),
            Read => ("read", Action::Read, Order::Forward, Calls::System),
            Reread => ("reread", Action::Read, Order::Forward, Calls::System),
            RandomRead => ("random-read", Action::Read, Order::Shuffled, Calls::System),
            RandomWrite => ("random-write", Action::Overwrite, Order::Shuffled, Calls::System),
            BackwardRead => ("backward-read", Action::Read, Order::Backward, Calls::System),
            RecordRewrite => ("record-rewrite", Action::Overwrite, Order::First, Calls::System),
            StrideRead => ("stride-read", Action::Read, Order::Stride, Calls::System),
            Fwrite => ("fwrite", Action::Overwrite, Order::Forward, Calls::Stdio),
            Frewrite => ("frewrite", Action::Overwrite, Order::Forward, Calls::Stdio),
            Fread => ("fread", Action::Read, Order::Forward, Calls::Stdio),
            Freread => ("freread", Action::Read, Order::Forward, Calls::Stdio),
            ByteWrite => ("byte-write", Action::Create, Order::Forward, Calls::System),
            Putc => ("putc", Action::Create, Order::Forward, Calls::Characters),
            Getc => ("getc", Action::Read, Order::Forward, Calls::Characters),
            BlockWrite => ("block-write", Action::Create, Order::Forward, Calls::System),
            BlockRewrite => ("block-rewrite", Action::Modify, Order::Forward, Calls::System),
            BlockRead => ("block-read", Action::Read, Order::Forward, Calls::System),
            FramedWrite => ("write", Action::Create, Order::Forward, Calls::Framed),
            FramedRead => ("read", Action::Read, Order::Forward, Calls::Framed),
        }
    }

    pub fn name(self) -> &'static str {
        self.definition().0
    }

    pub fn access(self) -> Access {
        let (_, action, order, calls) = self.definition();
        Access { action, order, calls }
    }
}

fn swept(fields: &Fields, default_sizes: &[u64], default_record: u64) -> Result<Vec<(Bytes, Bytes)>> {
    let records = sizes(fields, "record", &[default_record], 64 * MIB)?;
    points(fields, &sizes(fields, "sizes", default_sizes, 1024 * GIB)?, &records, true, MAX_RECORDS)
}

pub fn iozone(fields: &Fields) -> Result<Kind> {
    let default_sizes: Vec<u64> = (0..7).map(|doublings| (64 * KIB) << doublings).collect();
    let sweep = Sweep {
        points: swept(fields, &default_sizes, 32 * KIB)?,
        tests: tests(fields, &IOZONE, FileTest::name)?,
    };
    Ok(Kind::Files(Suite { sweeps: vec![sweep], direct: fields.flag("direct")?.unwrap_or(false) }))
}

pub fn records(fields: &Fields) -> Result<Kind> {
    let sweep = Sweep {
        points: swept(fields, &[10 * MIB], 10 * MIB)?,
        tests: tests(fields, &[FramedWrite, FramedRead], FileTest::name)?,
    };
    Ok(Kind::Files(Suite { sweeps: vec![sweep], direct: false }))
}

/// As in bonnie++, the tests that go a byte at a time have smaller files of their own.
pub fn bonnie(fields: &Fields) -> Result<Kind> {
    const STDIO_BUFFER: Bytes = Bytes(8 * KIB);
    let chosen = tests(fields, &BONNIE, FileTest::name)?;
    let own_points = |key: &str, default: u64, record: Bytes| {
        points(fields, &sizes(fields, key, &[default], 1024 * GIB)?, &[record], true, MAX_RECORDS)
    };
    let groups = [
        (own_points("byte_size", 64 * KIB, Bytes(1))?, &BONNIE[..1]),
        (own_points("char_size", 4 * MIB, STDIO_BUFFER)?, &BONNIE[1..3]),
        (swept(fields, &[64 * MIB], 8 * KIB)?, &BONNIE[3..]),
    ];
    let sweep = |(points, group): (_, &[FileTest])| Sweep {
        points,
        tests: chosen.iter().copied().filter(|test| group.contains(test)).collect(),
    };
    Ok(Kind::Files(Suite {
        sweeps: groups.into_iter().map(sweep).filter(|sweep| !sweep.tests.is_empty()).collect(),
        direct: false,
    }))
}
