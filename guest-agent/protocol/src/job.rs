//! The work that an agent times, and what comes of it.

use crate::ProgramJob;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

/// The one list of workloads, which it hands to the macro `$declare`.
///
/// The line `tcp: Tcp(TcpJob)` says that the runner's `workload/tcp.rs` has the settings `Tcp`, that it sends
/// `Job::Tcp` with a `TcpJob` from this file, and that the agent's `workload/tcp.rs` runs that. A workload that
/// sends only the jobs of others names none, and has no file in the agent.
///
/// Run folders store the middle name, so it must never change.
#[macro_export]
macro_rules! for_workloads {
    ($declare:ident) => {
        $declare! {
            files: Files(FileJob),
            stream: Stream(StreamJob),
            metadata: Metadata(MetadataJob),
            tree: Tree(TreeJob),
            locks: Locks(LocksJob),
            tcp: Tcp(TcpJob),
            fio: Fio,
            command: Command(CommandJob),
            suite: Suite,
            recovery: Recovery,
            program: Program(ProgramJob),
            applications: Applications,
        }
    };
}

macro_rules! declare_job {
    ($($module:ident: $kind:ident $(($job:ident))?,)*) => {
        /// One thread's work in a sample.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub enum Job {
            $($($kind($job),)?)*
        }
    };
}

for_workloads!(declare_job);

/// A file, and all that determines its bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub path: String,
    pub size: u64,
    pub content: Content,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub seed: u64,
    /// Which writing of the file this is. No two passes have a page in common.
    pub pass: u64,
    /// These ranges, in rising order, come from `newer_pass` instead.
    pub newer: Vec<Range<u64>>,
    pub newer_pass: u64,
    /// If set, the file is records of this length, each between two four-byte copies of the length.
    pub framed: Option<u32>,
}

impl Content {
    pub fn whole(seed: u64, pass: u64) -> Self {
        Self { seed, pass, ..Self::default() }
    }

    /// For one of many files, no two of which are alike.
    fn of_file(&self, number: u32) -> Self {
        Self::whole(self.seed ^ u64::from(number) << 32, self.pass)
    }
}

/// One pass over a file, a record at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileJob {
    pub access: Access,
    /// The file as it is once the job has run.
    pub file: DataFile,
    /// What [`Action::Modify`] should find there first.
    pub before: Content,
    pub record: u64,
    pub direct: bool,
    /// Whether reads are also checked inside the timing, a word a page.
    pub checks_as_it_goes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub action: Action,
    pub order: Order,
    pub calls: Calls,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Makes the file anew.
    Create,
    Overwrite,
    Read,
    /// Reads each record, and writes it back changed.
    Modify,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Forward,
    Backward,
    Shuffled,
    /// Every 17th record, wrapping to the next start.
    Stride,
    /// The first record, over and over.
    First,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Calls {
    System,
    /// `fread` and `fwrite`, with a one-record buffer.
    Stdio,
    /// `getc` and `putc`.
    Characters,
    /// Fortran's unformatted sequential records: a length, the data, the length again.
    Framed,
}

/// Pass after pass over part of a file, for a set time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StreamJob {
    /// The file as it is beforehand. Writes put its `newer_pass` there.
    pub file: DataFile,
    pub region: Range<u64>,
    pub record: u64,
    pub random: bool,
    /// The share of calls that read, from 0 to 1.
    pub reads: f64,
    pub io: Io,
    pub duration: Duration,
    /// Gives each thread an order of its own.
    pub thread: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Io {
    Buffered,
    Direct,
    Mmap,
    /// Buffered, through io_uring, with one request at a time.
    Uring,
}

/// One operation on each of many small files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MetadataJob {
    pub operation: Operation,
    /// The files as they are once the job has run; a rename starts from the generation before.
    pub files: SmallFiles,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SmallFiles {
    pub folder: String,
    pub count: u32,
    pub size: u64,
    pub content: Content,
    /// Part of every name, and raised by each rename.
    pub generation: u32,
}

impl SmallFiles {
    pub fn file(&self, number: u32) -> DataFile {
        DataFile {
            path: format!("{}/file-{}-{number:06}", self.folder, self.generation),
            size: self.size,
            content: self.content.of_file(number),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Create,
    Fsync,
    Stat,
    Readdir,
    ReaddirStat,
    Rename,
    Unlink,
    StatBtime,
}

/// One pass over a tree of files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeJob {
    pub pass: TreePass,
    pub tree: SourceTree,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TreePass {
    Unpack,
    Walk,
    Read,
    Remove,
}

/// Folders and files in the shape of a program's source. The shape follows from the number of files alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceTree {
    pub root: String,
    pub files: u32,
    pub content: Content,
}

impl SourceTree {
    pub const FILES_IN_A_FOLDER: u32 = 14;
    const FOLDERS_IN_A_FOLDER: u32 = 4;

    /// With the root.
    pub fn folders(&self) -> u32 {
        self.files.div_ceil(Self::FILES_IN_A_FOLDER)
    }

    /// Each comes after its parent, and 0 is the root.
    pub fn folder(&self, number: u32) -> String {
        match number.checked_sub(1) {
            None => self.root.clone(),
            Some(below) => format!("{}/folder-{number}", self.folder(below / Self::FOLDERS_IN_A_FOLDER)),
        }
    }

    /// From 256 bytes to 128K. Half are under 6K.
    pub fn size_of(number: u32) -> u64 {
        let scattered = u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
        let least = 256 << (scattered % 5 + scattered / 5 % 5);
        least + (scattered >> 8) % least
    }

    pub fn file(&self, number: u32) -> DataFile {
        DataFile {
            path: format!("{}/file-{number}", self.folder(number / Self::FILES_IN_A_FOLDER)),
            size: Self::size_of(number),
            content: self.content.of_file(number),
        }
    }
}

/// Work on files that other clients use too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum LocksJob {
    /// Locks the file, counts one up and unlocks it, so many `times`. The count is the file's length.
    Count { counter: DataFile, times: u32 },
    /// Writes its `own` files, untimed. Then it reads each of `theirs`, and adds a byte to it.
    HandOver { own: SmallFiles, theirs: SmallFiles },
}

/// Raw TCP to or from the server's agent, for a set time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TcpJob {
    pub server: IpAddr,
    pub namespace: Option<u32>,
    pub sends: bool,
    pub duration: Duration,
}

/// A line for the shell. It fails the request unless it exits with 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandJob {
    /// The path of the shell.
    pub shell: String,
    pub script: String,
    /// The number of the user and of the group that it runs as, where that is not root.
    pub user: Option<u32>,
    /// It runs in the first of these two, and both are made for it.
    pub folder: String,
    pub shared_folder: String,
    pub environment: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SuiteJob {
    pub command: CommandJob,
    /// For how long the suite may print nothing, make no NFS call and do no work.
    pub patience: Duration,
}

/// What one job did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobReport {
    /// On the guest's monotonic clock.
    pub start_ns: u64,
    pub end_ns: u64,
    /// The CPU time of the job's own thread.
    pub cpu_ns: u64,
    /// Bytes that the application read and wrote.
    pub bytes: u64,
    pub operations: u64,
    /// Those bytes that no cache could rightly have served or held back: the least that must cross the link, each way.
    pub distinct_read: u64,
    pub distinct_written: u64,
    /// The fewest RPCs in which this can be done.
    pub least_calls: u64,
    /// How often it locked a file.
    pub locks: u64,
    /// What the checks inside the timing found wrong with the data.
    pub wrong_data: Option<String>,
    /// How long operations took: nanoseconds, and how many took about that long.
    pub latencies: Vec<(u64, u64)>,
    /// Bytes in each second.
    pub series: Vec<u64>,
    /// The parts of its file that a stream wrote.
    pub written: Vec<Range<u64>>,
    /// The end of what a program printed.
    pub output: String,
}

/// What a guest's jobs did, and the bytes that its ports received and sent in each whole second of timed work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub outcomes: Vec<JobReport>,
    pub wire_series: Vec<[u64; 2]>,
}
