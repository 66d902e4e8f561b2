//! The `stream` workload: threads that read or write for a set time.

use super::choice::{TestChoice, chosen};
use super::export::FileSet;
use super::run_time::{RunTime, RunTimeKey};
use super::sizes::{self, FileSizes, RecordRules, RecordSizes, SizeAndRecord};
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys,
    data_file,
};
use crate::units::{Bytes, MIB, Percent};
use crate::yaml::{Fault, Number, OneOf, Parsed, Reading, Result, Scalar, parse_flag, schema};
use kmatrix_protocol::{Content, DataFile, Io, Job, JobReport, StreamJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

pub(super) const READERS: &[Reader] = &[Reader::of::<StreamKeys>()];

/// What a stream wrote comes back to the runner as a list of ranges.
const RULES: RecordRules = RecordRules { must_be_whole: false, most: 1 << 20 };
const PAGE: u64 = 4096;

/// Reads or writes for a set time, with latency percentiles.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct StreamKeys {
    /// File sizes: one, a list, or a range that doubles.
    sizes: FileSizes,
    /// Record sizes up to 64M: one, a list, or a range that doubles.
    record: RecordSizes,
    /// The tests to run. By default read and write.
    tests: TestChoice<StreamKeys>,
    /// How long a sample runs. By default 5s, or 500ms on the simulated clock.
    duration: RunTimeKey,
    /// In place of `duration` on the simulated clock, where a busy second takes the host five to ten.
    simulated_duration: RunTimeKey,
    /// How the files are read and written.
    io: OneOf<Io>,
    /// Threads on each client. By default one for each mount.
    threads: Option<Number<1, 512>>,
    /// How many files all the threads share. true is one. By default each thread has its own.
    #[schemars(schema_with = "schema::either::<bool, SharedCount>")]
    shared: Parsed<SharedFiles>,
    /// The share of calls that read, in the mixed tests.
    reads: Parsed<Percent>,
}

impl Default for StreamKeys {
    fn default() -> Self {
        Self {
            sizes: sizes::single(32 * MIB),
            record: sizes::single(MIB),
            tests: TestChoice::default(),
            duration: None,
            simulated_duration: None,
            io: OneOf(Io::Buffered),
            threads: None,
            shared: Parsed(SharedFiles(0)),
            reads: Parsed(Percent(0.7)),
        }
    }
}

type SharedCount = Number<0, 1024>;

struct SharedFiles(u32);

impl FromStr for SharedFiles {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match parse_flag(text) {
            Some(is_shared) => Ok(Self(is_shared.into())),
            None => text.parse().map(|count: SharedCount| Self(count.0)),
        }
    }
}

impl Scalar for SharedFiles {}

impl WorkloadKeys for StreamKeys {
    const KIND: &str = "stream";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let Parsed(SharedFiles(shared)) = self.shared;
        let tests = match self.tests.is_given() {
            true => chosen(&self.tests, &StreamTest::ALL, StreamTest::name)?,
            false => vec![StreamTest::Read, StreamTest::Write],
        };
        Ok(AnyWorkload::Stream(Stream {
            points: RULES.points(&self.sizes, &self.record)?,
            tests,
            time: RunTime::new(&self.duration, &self.simulated_duration),
            io: self.io.0,
            threads: self.threads.map(|threads| threads.0),
            shared: (shared > 0).then_some(shared),
            reads: self.reads.0,
        }))
    }

    fn known_tests() -> Vec<&'static str> {
        StreamTest::ALL.map(StreamTest::name).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    points: Vec<SizeAndRecord>,
    tests: Vec<StreamTest>,
    #[serde(flatten)]
    time: RunTime,
    io: Io,
    /// On each client. By default there is one for each mount.
    threads: Option<u32>,
    /// How many files all the threads share. Otherwise each has its own.
    shared: Option<u32>,
    /// The share of reads in the mixed tests.
    reads: Percent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum StreamTest {
    Read,
    Write,
    Mixed,
    RandomRead,
    RandomWrite,
    RandomMixed,
}

impl StreamTest {
    const ALL: [Self; 6] =
        [Self::Read, Self::Write, Self::Mixed, Self::RandomRead, Self::RandomWrite, Self::RandomMixed];

    fn name(self) -> &'static str {
        self.into()
    }

    fn is_random(self) -> bool {
        matches!(self, Self::RandomRead | Self::RandomWrite | Self::RandomMixed)
    }

    /// The share of its calls that read.
    fn reads(self, mixed: Percent) -> f64 {
        match self {
            Self::Read | Self::RandomRead => 1.0,
            Self::Write | Self::RandomWrite => 0.0,
            Self::Mixed | Self::RandomMixed => mixed.0,
        }
    }
}

impl Stream {
    fn all_threads(&self, cell: CellShape) -> u32 {
        cell.clients * self.threads.unwrap_or(cell.mounts_each)
    }

    /// Only direct readers can cover the same bytes. Others would share a cache or overwrite each other.
    fn divides_files(&self, test: StreamTest) -> bool {
        self.io != Io::Direct || test.reads(self.reads) < 1.0
    }
}

impl Workload for Stream {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests.iter().find(|test| test.reads(self.reads) < 1.0).map(|test| test.name())
    }

    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().map(|test| test.name()).collect()
    }

    fn keys_in_use(&self) -> Vec<(&'static str, bool)> {
        vec![(
            "reads",
            self.tests.iter().any(|test| matches!(test, StreamTest::Mixed | StreamTest::RandomMixed)),
        )]
    }

    fn cases(&self) -> Vec<Case> {
        let at_point = |point: SizeAndRecord| self.tests.iter().map(move |test| Case::at(test.name(), point));
        self.points.iter().copied().flat_map(at_point).collect()
    }

    fn is_short(&self, _: Case, _: Bytes) -> bool {
        self.time.is_short()
    }

    fn least_time(&self, step: &Step) -> Duration {
        self.time.of(step)
    }

    fn footprint(&self, cell: CellShape) -> Bytes {
        Bytes(sizes::largest_file(&self.points) * u64::from(self.shared.unwrap_or(self.all_threads(cell))))
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        let sharers = self.shared.map_or(1, |files| self.all_threads(cell).div_ceil(files));
        if sharers == 1 || !self.tests.iter().any(|test| self.divides_files(*test)) {
            return Ok(());
        }
        // A page that two threads own would be read from the cache by one of them.
        let is_unfit = |(size, record): &&SizeAndRecord| {
            size.0.div_ceil(record.0) < sharers.into() || !record.0.is_multiple_of(PAGE)
        };
        let Some((size, record)) = self.points.iter().find(is_unfit) else { return Ok(()) };
        Err(Fault::new(
            format!("{size} in records of {record} cannot be divided among {sharers} threads"),
            "use a larger file, or records that are smaller but still a multiple of 4K",
        ))
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let test = step.case.test_among(&self.tests, StreamTest::name);
        let (size, record) = step.case.point();
        let found = export.take(size.0).map(|files| files.content);
        let must_make_files = found.is_none();
        let mut content = found.unwrap_or_else(|| export.new_content());
        content.newer_pass = export.new_content().pass;
        // How far a write gets depends on the clock, so only a read leaves files that the next step knows.
        if test.reads(self.reads) >= 1.0 {
            export.leave(FileSet { extent: size.0, content: content.clone(), generation: 0 });
        }
        let duration = self.time.of(step);
        Box::new(StreamWork { stream: self.clone(), test, size, record, duration, must_make_files, content })
    }
}

struct StreamWork {
    stream: Stream,
    test: StreamTest,
    size: Bytes,
    record: Bytes,
    duration: Duration,
    must_make_files: bool,
    /// What the files hold beforehand. Writes put its `newer_pass` there.
    content: Content,
}

struct Thread {
    /// Its number among its client's threads.
    own: u32,
    /// Its number among those of all clients.
    overall: u32,
    file: u32,
}

impl StreamWork {
    fn threads_each(&self, view: ClientView) -> u32 {
        self.stream.threads.unwrap_or(view.mount_count())
    }

    fn threads(&self, view: ClientView) -> Vec<Thread> {
        let thread = |own: u32| {
            let overall = view.client * self.threads_each(view) + own;
            Thread { own, overall, file: self.stream.shared.map_or(overall, |files| overall % files) }
        };
        (0..self.threads_each(view)).map(thread).collect()
    }

    /// The threads whose files this client makes and checks. A shared file falls to its first thread.
    fn owners(&self, view: ClientView) -> impl Iterator<Item = Thread> {
        self.threads(view).into_iter().filter(|thread| thread.file == thread.overall)
    }

    fn file(&self, view: ClientView, thread: &Thread) -> DataFile {
        data_file::numbered(view.folder(thread.own), thread.file, self.size, &self.content)
    }

    /// The part of its file that a thread goes over.
    fn region(&self, view: ClientView, thread: &Thread) -> Range<u64> {
        let (size, record) = (self.size.0, self.record.0);
        let Some(files) = self.stream.shared.filter(|_| self.stream.divides_files(self.test)) else {
            return 0..size;
        };
        let sharers = (view.clients * self.threads_each(view) - thread.file).div_ceil(files);
        let edge =
            |part: u32| (size.div_ceil(record) * u64::from(part) / u64::from(sharers) * record).min(size);
        let part = thread.overall / files;
        edge(part)..edge(part + 1)
    }
}

/// It has no `files_read`, since a stream drops from the cache what it has read. Its reads are checked as they
/// come, one word a page.
impl Work for StreamWork {
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        let owners = self.owners(view).filter(|_| self.must_make_files);
        owners.map(|thread| data_file::job_to_make(self.file(view, &thread))).collect()
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        let job = |thread: &Thread| {
            Job::Stream(StreamJob {
                file: self.file(view, thread),
                region: self.region(view, thread),
                record: self.record.0,
                random: self.test.is_random(),
                reads: self.test.reads(self.stream.reads),
                io: self.stream.io,
                duration: self.duration,
                thread: thread.overall.into(),
            })
        };
        self.threads(view).iter().map(job).collect()
    }

    fn files_written(&self, view: ClientView, outcomes: &[&[JobReport]]) -> Vec<DataFile> {
        let mut ranges: BTreeMap<u32, Vec<Range<u64>>> = BTreeMap::new();
        for (client, outcomes) in (0..).zip(outcomes) {
            for (thread, outcome) in self.threads(ClientView { client, ..view }).iter().zip(*outcomes) {
                ranges.entry(thread.file).or_default().extend(outcome.written.iter().cloned());
            }
        }
        let with_ranges = |owner: Thread| {
            let mut file = self.file(view, &owner);
            file.content.newer = ranges.remove(&owner.file).filter(|ranges| !ranges.is_empty())?;
            file.content.newer.sort_by_key(|range| range.start);
            Some(file)
        };
        self.owners(view).filter_map(with_ranges).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{mounts, trial, view};

    fn jobs(work: &dyn Work, view: ClientView) -> Vec<StreamJob> {
        let stream_job = |job| if let Job::Stream(job) = job { job } else { panic!("{job:?}") };
        work.jobs(view).into_iter().map(stream_job).collect()
    }

    #[test]
    fn threads_divide_a_shared_file_unless_they_read_it_directly() {
        let regions = |io: &str| -> Vec<(u64, u64)> {
            let trial =
                trial(&format!("stream: {{sizes: 3M, threads: 2, shared: true, tests: read, io: {io}}}"));
            let jobs = jobs(&*trial.samples[0], view(&mounts(1)));
            jobs.iter().map(|job| (job.region.start / MIB, job.region.end / MIB)).collect()
        };
        assert_eq!(regions("buffered"), [(0, 1), (1, 3)]);
        assert_eq!(regions("direct"), [(0, 3), (0, 3)]);
    }

    #[test]
    fn first_client_checks_what_all_clients_wrote_to_a_shared_file() {
        let (write, mounts) = (&trial("stream: {shared: true, tests: write}").samples[0], mounts(1));
        let wrote = |range: Range<u64>| [JobReport { written: vec![range], ..JobReport::default() }];
        let (first, second) = (wrote(8..9), wrote(2..3));
        let written_by = |client| {
            write.files_written(ClientView { client, clients: 2, ..view(&mounts) }, &[&first, &second])
        };
        assert_eq!(written_by(0)[0].content.newer, [2..3, 8..9]);
        assert_eq!(written_by(1), []);
    }

    #[test]
    fn files_are_made_anew_after_a_write_but_not_after_a_read() {
        let samples = trial("stream: {tests: [read, write, random-read]}").samples;
        let setups: Vec<usize> = samples.iter().map(|work| work.setup_jobs(view(&mounts(2))).len()).collect();
        assert_eq!(setups, [0, 0, 2]);
    }

    #[test]
    fn warm_up_stops_early() {
        let (trial, mounts) = (trial("stream: {duration: 9s}"), mounts(1));
        let duration = |work: &dyn Work| jobs(work, view(&mounts))[0].duration;
        assert_eq!(
            [duration(&*trial.warm_ups[0].1), duration(&*trial.samples[0])],
            [500, 9000].map(Duration::from_millis)
        );
    }
}
