//! The work that an agent times, and what comes of it.

use serde::{Deserialize, Serialize};

/// One thread's work in a sample.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Iozone(IozoneJob),
}

/// A file, and all that determines its bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub path: String,
    pub size: u64,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub seed: u64,
    /// Which writing of the file this is. No two passes have a page in common.
    pub pass: u64,
    /// The first `head_len` bytes come from `head_pass` instead.
    pub head_len: u64,
    pub head_pass: u64,
}

impl Content {
    pub fn whole(seed: u64, pass: u64) -> Self {
        Self { seed, pass, head_len: 0, head_pass: 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IozoneJob {
    pub test: IozoneTest,
    /// The file as it is once the test has run.
    pub file: DataFile,
    pub record: u64,
    pub direct: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IozoneTest {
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
}

impl IozoneTest {
    /// In iozone's order.
    pub const ALL: [Self; 13] = [
        Self::Write,
        Self::Rewrite,
        Self::Read,
        Self::Reread,
        Self::RandomRead,
        Self::RandomWrite,
        Self::BackwardRead,
        Self::RecordRewrite,
        Self::StrideRead,
        Self::Fwrite,
        Self::Frewrite,
        Self::Fread,
        Self::Freread,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Rewrite => "rewrite",
            Self::Read => "read",
            Self::Reread => "reread",
            Self::RandomRead => "random-read",
            Self::RandomWrite => "random-write",
            Self::BackwardRead => "backward-read",
            Self::RecordRewrite => "record-rewrite",
            Self::StrideRead => "stride-read",
            Self::Fwrite => "fwrite",
            Self::Frewrite => "frewrite",
            Self::Fread => "fread",
            Self::Freread => "freread",
        }
    }

    pub fn writes(self) -> bool {
        use IozoneTest::*;
        matches!(self, Write | Rewrite | RandomWrite | RecordRewrite | Fwrite | Frewrite)
    }

    /// Whether the test goes through the C library's streams, and so never uses O_DIRECT.
    pub fn uses_stdio(self) -> bool {
        matches!(self, Self::Fwrite | Self::Frewrite | Self::Fread | Self::Freread)
    }
}

/// What one job did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// On the guest's monotonic clock.
    pub start_ns: u64,
    pub end_ns: u64,
    /// Bytes that the application read and wrote.
    pub bytes: u64,
    /// The same with each byte counted once: the least that must cross the link, each way.
    pub distinct_read: u64,
    pub distinct_written: u64,
    /// What the checks inside the timing found wrong with the data.
    pub wrong_data: Option<String>,
}
