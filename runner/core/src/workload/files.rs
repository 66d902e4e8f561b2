//! The suites that make one pass over a file in each test: iozone, bonnie, and Fortran's records.

use super::choice::{TestChoice, chosen};
use super::export::FileSet;
use super::sizes::{self, FileSizes, RecordRules, RecordSizes, SizeAndRecord};
use super::step::first_of_each_test;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys,
    data_file,
};
use crate::units::{Bytes, KIB, MIB};
use crate::yaml::{Reading, Result};
use FileTest::*;
use kmatrix_protocol::{Access, Action, Calls, Content, DataFile, FileJob, Job, JobReport, Order};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const READERS: &[Reader] =
    &[Reader::of::<IozoneKeys>(), Reader::of::<BonnieKeys>(), Reader::of::<RecordsKeys>()];

/// The agent keeps a test's order of records in memory.
const RULES: RecordRules = RecordRules { must_be_whole: true, most: 1 << 22 };
const WARM_UP_FILE: u64 = 256 * KIB;
const MOST_WARM_UP_RECORDS: u64 = 1024;

/// iozone's tests, over a sweep of file and record sizes.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct IozoneKeys {
    /// File sizes: one, a list, or a range that doubles.
    sizes: FileSizes,
    /// Record sizes up to 64M: one, a list, or a range that doubles.
    record: RecordSizes,
    /// The tests to run. By default all.
    tests: TestChoice<IozoneKeys>,
    /// Uses O_DIRECT in all but the stdio tests.
    direct: bool,
}

impl Default for IozoneKeys {
    fn default() -> Self {
        Self {
            sizes: sizes::range(64 * KIB, 4 * MIB),
            record: sizes::single(32 * KIB),
            tests: TestChoice::default(),
            direct: false,
        }
    }
}

impl WorkloadKeys for IozoneKeys {
    const KIND: &str = "iozone";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let points = RULES.points(&self.sizes, &self.record)?;
        let tests = chosen(&self.tests, &IOZONE, FileTest::name)?;
        Ok(AnyWorkload::Files(Files { sweeps: vec![Sweep { points, tests }], direct: self.direct }))
    }

    fn known_tests() -> Vec<&'static str> {
        IOZONE.map(FileTest::name).into()
    }
}

/// bonnie's tests, by byte, by character and by block.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct BonnieKeys {
    /// File sizes for the block tests: one, a list, or a range that doubles.
    sizes: FileSizes,
    /// Record sizes up to 64M: one, a list, or a range that doubles.
    record: RecordSizes,
    /// The tests to run. By default all.
    tests: TestChoice<BonnieKeys>,
    /// File sizes for putc and getc.
    char_size: FileSizes,
    /// File sizes for byte-write.
    byte_size: FileSizes,
}

impl Default for BonnieKeys {
    fn default() -> Self {
        Self {
            sizes: sizes::single(64 * MIB),
            record: sizes::single(8 * KIB),
            tests: TestChoice::default(),
            char_size: sizes::single(4 * MIB),
            byte_size: sizes::single(64 * KIB),
        }
    }
}

impl WorkloadKeys for BonnieKeys {
    const KIND: &str = "bonnie";

    /// As in bonnie++, the tests that go a byte at a time have smaller files of their own.
    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        const STDIO_BUFFER: u64 = 8 * KIB;
        let chosen = chosen(&self.tests, &BONNIE, FileTest::name)?;
        let sweep = |sizes: &FileSizes, records: &RecordSizes, group: &[FileTest]| -> Result<Sweep> {
            let tests = group.iter().copied().filter(|test| chosen.contains(test)).collect();
            Ok(Sweep { points: RULES.points(sizes, records)?, tests })
        };
        let mut sweeps = vec![
            sweep(&self.byte_size, &sizes::single(1), &[ByteWrite])?,
            sweep(&self.char_size, &sizes::single(STDIO_BUFFER), &[Putc, Getc])?,
            sweep(&self.sizes, &self.record, &[BlockWrite, BlockRewrite, BlockRead])?,
        ];
        sweeps.retain(|sweep| !sweep.tests.is_empty());
        Ok(AnyWorkload::Files(Files { sweeps, direct: false }))
    }

    fn known_tests() -> Vec<&'static str> {
        BONNIE.map(FileTest::name).into()
    }
}

/// Writes and reads Fortran's unformatted sequential files.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct RecordsKeys {
    /// File sizes: one, a list, or a range that doubles.
    sizes: FileSizes,
    /// Record sizes up to 64M: one, a list, or a range that doubles.
    record: RecordSizes,
    /// The tests to run. By default all.
    tests: TestChoice<RecordsKeys>,
}

impl Default for RecordsKeys {
    fn default() -> Self {
        Self { sizes: sizes::single(10 * MIB), record: sizes::single(10 * MIB), tests: TestChoice::default() }
    }
}

impl WorkloadKeys for RecordsKeys {
    const KIND: &str = "records";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let points = RULES.points(&self.sizes, &self.record)?;
        let tests = chosen(&self.tests, &FRAMED, FileTest::name)?;
        Ok(AnyWorkload::Files(Files { sweeps: vec![Sweep { points, tests }], direct: false }))
    }

    fn known_tests() -> Vec<&'static str> {
        FRAMED.map(FileTest::name).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Files {
    sweeps: Vec<Sweep>,
    direct: bool,
}

/// All the tests at one point, and then all at the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Sweep {
    points: Vec<SizeAndRecord>,
    tests: Vec<FileTest>,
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
const BONNIE: [FileTest; 6] = [ByteWrite, Putc, Getc, BlockWrite, BlockRewrite, BlockRead];
const FRAMED: [FileTest; 2] = [FramedWrite, FramedRead];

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

    fn access(self) -> Access {
        let (_, action, order, calls) = self.definition();
        Access { action, order, calls }
    }
}

impl Files {
    fn file_tests(&self) -> Vec<FileTest> {
        self.sweeps.iter().flat_map(|sweep| &sweep.tests).copied().collect()
    }
}

impl Workload for Files {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.file_tests().into_iter().find(|test| test.access().action != Action::Read).map(FileTest::name)
    }

    fn tests(&self) -> Vec<&'static str> {
        self.file_tests().into_iter().map(FileTest::name).collect()
    }

    fn keys_in_use(&self) -> Vec<(&'static str, bool)> {
        let tests = self.file_tests();
        let has_blocks = tests.iter().any(|test| ![ByteWrite, Putc, Getc].contains(test));
        vec![
            ("byte_size", tests.contains(&ByteWrite)),
            ("char_size", tests.contains(&Putc) || tests.contains(&Getc)),
            ("sizes", has_blocks),
            ("record", has_blocks),
            ("direct", tests.iter().any(|test| !matches!(test.definition().3, Calls::Stdio))),
        ]
    }

    fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for sweep in &self.sweeps {
            for &point in &sweep.points {
                cases.extend(sweep.tests.iter().map(|test| Case::at(test.name(), point)));
            }
        }
        cases
    }

    /// The first test runs once more ahead of the others, on a larger file, to touch more of the guest's memory.
    fn warm_ups(&self, cases: &[Case], short_file: Bytes) -> Vec<Case> {
        let mut warm_ups: Vec<Case> =
            first_of_each_test(cases).into_iter().map(|case| shrunk(case, WARM_UP_FILE)).collect();
        let Some(&first) = warm_ups.first() else { return warm_ups };
        let largest = cases.iter().rfind(|case| case.test == first.test);
        if let Some(large) =
            largest.map(|case| shrunk(*case, short_file.0 / 2)).filter(|large| *large != first)
        {
            warm_ups.insert(0, large);
        }
        warm_ups
    }

    fn is_short(&self, case: Case, short_file: Bytes) -> bool {
        case.point().0 <= short_file
    }

    fn footprint(&self, cell: CellShape) -> Bytes {
        let largest = self.sweeps.iter().map(|sweep| sizes::largest_file(&sweep.points)).max();
        Bytes(largest.unwrap_or(0) * u64::from(cell.mounts()))
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let access = step.case.test_among(&self.file_tests(), FileTest::name).access();
        let (size, record) = step.case.point();
        let framed = u32::try_from(record.0).ok().filter(|_| access.calls == Calls::Framed);
        // A record must not straddle two passes, so a rewritten first record serves only records of its own size.
        let is_usable = |content: &Content| {
            content.framed == framed && content.newer.iter().all(|range| range.end == record.0)
        };
        let found = export.take(size.0).map(|files| files.content).filter(is_usable);
        let must_make_files = found.is_none() && access.action != Action::Create;
        let before = found.unwrap_or_else(|| Content { framed, ..export.new_content() });
        let fresh = Content { framed, ..export.new_content() };
        let after = match (access.order, access.action) {
            (Order::First, _) => {
                let newer = std::iter::once(0..record.0).collect();
                Content { newer, newer_pass: fresh.pass, ..before.clone() }
            }
            (_, Action::Read) => before.clone(),
            _ => fresh,
        };
        export.leave(FileSet { extent: size.0, content: after.clone(), generation: 0 });
        Box::new(FileWork { access, size, record, direct: self.direct, must_make_files, before, after })
    }
}

/// The same case on a file of whole records that has about `limit` bytes, unless its own is smaller.
fn shrunk(case: Case, limit: u64) -> Case {
    let (size, record) = case.point();
    let records = (limit / record.0).clamp(1, MOST_WARM_UP_RECORDS);
    Case { size: Some(size.min(Bytes(records * record.0))), ..case }
}

/// One pass over one file on each mount.
struct FileWork {
    access: Access,
    size: Bytes,
    record: Bytes,
    direct: bool,
    must_make_files: bool,
    before: Content,
    after: Content,
}

impl FileWork {
    fn files(&self, view: ClientView, content: &Content) -> Vec<DataFile> {
        let file = |(folder, number)| data_file::numbered(folder, number, self.size, content);
        view.numbered_folders().map(file).collect()
    }

    fn only_reads(&self) -> bool {
        self.access.action == Action::Read
    }
}

impl Work for FileWork {
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        let missing = if self.must_make_files { self.files(view, &self.before) } else { Vec::new() };
        missing.into_iter().map(data_file::job_to_make).collect()
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        let job = |(before, after): (DataFile, DataFile)| {
            Job::Files(FileJob {
                access: self.access,
                file: after,
                before: before.content,
                record: self.record.0,
                direct: self.direct,
                checks_as_it_goes: true,
            })
        };
        self.files(view, &self.before).into_iter().zip(self.files(view, &self.after)).map(job).collect()
    }

    fn files_read(&self, view: ClientView) -> Vec<DataFile> {
        if self.only_reads() { self.files(view, &self.after) } else { Vec::new() }
    }

    fn files_written(&self, view: ClientView, _: &[&[JobReport]]) -> Vec<DataFile> {
        if self.only_reads() { Vec::new() } else { self.files(view, &self.after) }
    }

    fn can_be_cached(&self) -> bool {
        !self.direct || self.access.calls != Calls::System
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{entry, mounts, trial, view};

    fn only_job(jobs: Vec<Job>) -> FileJob {
        match &jobs[..] {
            [Job::Files(job)] => job.clone(),
            _ => panic!("{jobs:?}"),
        }
    }

    #[test]
    fn read_expects_what_the_last_write_left_and_each_write_differs() {
        let mounts = mounts(1);
        let samples = trial("iozone: {sizes: 1M, tests: [write, rewrite, read]}").samples;
        let [write, rewrite, read] = [0, 1, 2].map(|at| only_job(samples[at].jobs(view(&mounts))).file);
        assert_ne!(write.content, rewrite.content);
        assert_eq!(read, rewrite);
        assert!(samples.iter().all(|sample| sample.setup_jobs(view(&mounts)).is_empty()));
        assert_eq!(samples[1].files_written(view(&mounts), &[]), samples[2].files_read(view(&mounts)));
    }

    #[test]
    fn read_of_a_new_size_first_makes_its_file() {
        let mounts = mounts(1);
        let read = &trial("iozone: {sizes: [1M, 2M], tests: read}").samples[1];
        let setup = only_job(read.setup_jobs(view(&mounts)));
        assert_eq!(
            (setup.access.action, setup.file),
            (Action::Create, only_job(read.jobs(view(&mounts))).file)
        );
    }

    #[test]
    fn record_rewrite_changes_only_the_first_record() {
        let samples = trial("iozone: {sizes: 1M, tests: record-rewrite}").samples;
        let job = only_job(samples[0].jobs(view(&mounts(1))));
        assert_eq!((job.file.content.pass, job.file.content.newer[0].end), (job.before.pass, 32 * KIB));
    }

    #[test]
    fn framed_file_is_longer_by_two_lengths_for_each_record() {
        let samples = trial("records: {sizes: 4M, record: 1M}").samples;
        assert_eq!(only_job(samples[0].jobs(view(&mounts(1)))).file.size, 4 * MIB + 32);
    }

    #[test]
    fn bonnie_gives_its_slow_tests_smaller_files() {
        let cases = entry("bonnie: {tests: [block-read, byte-write, getc]}").kind.cases();
        let points: Vec<_> =
            cases.iter().map(|case| (case.test, case.point().0.0, case.point().1.0)).collect();
        assert_eq!(
            points,
            [("byte-write", 64 * KIB, 1), ("getc", 4 * MIB, 8192), ("block-read", 64 * MIB, 8192)]
        );
    }

    #[test]
    fn warm_ups_are_small_but_for_the_first() {
        let warm_ups = trial("iozone: {sizes: [1M, 64M], tests: [write, read]}").warm_ups;
        let sizes: Vec<_> = warm_ups.iter().map(|(case, _)| (case.test, case.point().0.0)).collect();
        assert_eq!(sizes, [("write", 8 * MIB), ("write", 256 * KIB), ("read", 256 * KIB)]);
    }

    #[test]
    fn direct_leaves_only_the_stdio_tests_open_to_the_cache() {
        let samples = trial("iozone: {sizes: 1M, direct: true, tests: [read, fread]}").samples;
        assert_eq!([samples[0].can_be_cached(), samples[1].can_be_cached()], [false, true]);
    }
}
