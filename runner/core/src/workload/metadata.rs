//! The `metadata` workload: one operation on each of many small files.

use super::choice::{TestChoice, chosen};
use super::export::FileSet;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys,
};
use crate::metric::{Headline, work};
use crate::units::{Bytes, KIB, MIB};
use crate::yaml::{Number, Reading, Result, Size};
use kmatrix_protocol::Operation::{self, *};
use kmatrix_protocol::{Content, DataFile, Job, JobReport, MetadataJob, SmallFiles};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const READERS: &[Reader] = &[Reader::of::<MetadataKeys>()];

const TESTS: [Operation; 8] = [Create, Fsync, Stat, Readdir, ReaddirStat, StatBtime, Rename, Unlink];
const WARM_UP_FILES: u32 = 20;
const MOST_FILES_IN_A_SHORT_SAMPLE: u32 = 100;
/// For each mount. Of more files than this, every so many is checked.
const MOST_CHECKED: u32 = 1000;
/// Even the smallest file takes this much of the export.
const BLOCK: u64 = 4 * KIB;

/// The numbers of the files that get the full check.
pub(super) fn those_checked(count: u32) -> impl Iterator<Item = u32> + Clone {
    (0..count).step_by(count.div_ceil(MOST_CHECKED) as usize)
}

fn test_name(operation: Operation) -> &'static str {
    match operation {
        Create => "create",
        Fsync => "fsync",
        Stat => "stat",
        Readdir => "readdir",
        ReaddirStat => "readdir-stat",
        StatBtime => "stat-btime",
        Rename => "rename",
        Unlink => "unlink",
    }
}

/// One operation on each of many small files.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct MetadataKeys {
    /// Files in one folder, for each mount.
    files: Number<1, 1_000_000>,
    /// The size of each file.
    size: Size<0, MIB>,
    /// The tests to run. By default all but stat-btime.
    tests: TestChoice<MetadataKeys>,
}

impl Default for MetadataKeys {
    fn default() -> Self {
        Self { files: Number(500), size: Size(Bytes(4 * KIB)), tests: TestChoice::default() }
    }
}

impl WorkloadKeys for MetadataKeys {
    const KIND: &str = "metadata";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let mut tests = chosen(&self.tests, &TESTS, test_name)?;
        tests.retain(|test| self.tests.is_given() || *test != StatBtime);
        Ok(AnyWorkload::Metadata(Metadata { files: self.files.0, size: self.size.0, tests }))
    }

    fn known_tests() -> Vec<&'static str> {
        TESTS.map(test_name).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    /// In one folder, for each mount.
    files: u32,
    size: Bytes,
    tests: Vec<Operation>,
}

impl Workload for Metadata {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests
            .iter()
            .copied()
            .find(|test| matches!(test, Create | Fsync | Rename | Unlink))
            .map(test_name)
    }

    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().copied().map(test_name).collect()
    }

    fn cases(&self) -> Vec<Case> {
        self.tests().into_iter().map(|test| Case { test, size: Some(self.size), record: None }).collect()
    }

    fn is_short(&self, _: Case, _: Bytes) -> bool {
        self.files <= MOST_FILES_IN_A_SHORT_SAMPLE
    }

    fn footprint(&self, cell: CellShape) -> Bytes {
        Bytes(self.size.0.max(1).next_multiple_of(BLOCK) * u64::from(self.files) * u64::from(cell.mounts()))
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let operation = step.case.test_among(&self.tests, test_name);
        let count = if step.is_warm_up() { self.files.min(WARM_UP_FILES) } else { self.files };
        let found = export.take(count.into());
        let must_make_files = found.is_none() && operation != Create;
        let before = found.unwrap_or_else(|| FileSet {
            extent: count.into(),
            content: export.new_content(),
            generation: 0,
        });
        let after = match operation {
            Create | Fsync => FileSet { content: export.new_content(), ..before.clone() },
            Rename => FileSet { generation: before.generation + 1, ..before.clone() },
            Stat | Readdir | ReaddirStat | StatBtime | Unlink => before.clone(),
        };
        if operation != Unlink {
            export.leave(after.clone());
        }
        Box::new(MetadataWork { operation, count, size: self.size, must_make_files, before, after })
    }
}

struct MetadataWork {
    operation: Operation,
    count: u32,
    size: Bytes,
    must_make_files: bool,
    before: FileSet,
    after: FileSet,
}

impl MetadataWork {
    /// One for each mount.
    fn folders(&self, view: ClientView, files: &FileSet) -> Vec<SmallFiles> {
        let folder = |(parent, number): (&str, u32)| SmallFiles {
            folder: format!("{parent}/small.{number}"),
            count: self.count,
            size: self.size.0,
            content: Content::whole(files.content.seed.wrapping_add(number.into()), files.content.pass),
            generation: files.generation,
        };
        view.numbered_folders().map(folder).collect()
    }

    fn jobs_for(&self, view: ClientView, operation: Operation, files: &FileSet) -> Vec<Job> {
        self.folders(view, files)
            .into_iter()
            .map(|files| Job::Metadata(MetadataJob { operation, files }))
            .collect()
    }
}

impl Work for MetadataWork {
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        if self.must_make_files { self.jobs_for(view, Create, &self.before) } else { Vec::new() }
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        self.jobs_for(view, self.operation, &self.after)
    }

    fn files_written(&self, view: ClientView, _: &[&[JobReport]]) -> Vec<DataFile> {
        if !matches!(self.operation, Create | Fsync | Rename) {
            return Vec::new();
        }
        let checked = those_checked(self.count);
        let folders = self.folders(view, &self.after);
        folders.iter().flat_map(|folder| checked.clone().map(|number| folder.file(number))).collect()
    }

    fn can_be_cached(&self) -> bool {
        matches!(self.operation, Stat | Readdir | ReaddirStat | StatBtime)
    }

    fn headline(&self) -> Option<Headline> {
        Some(Headline::of(work::RATE.metric()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{mounts, trial, view};

    fn files_of(jobs: Vec<Job>) -> Option<SmallFiles> {
        jobs.into_iter()
            .map(|job| if let Job::Metadata(job) = job { job.files } else { panic!("{job:?}") })
            .next()
    }

    #[test]
    fn unlink_finds_the_files_under_the_names_that_rename_gave_them() {
        let (samples, mounts) = (trial("metadata: {tests: [create, rename, unlink]}").samples, mounts(1));
        let generation = |at: usize| files_of(samples[at].jobs(view(&mounts))).unwrap().generation;
        assert_eq!([0, 1, 2].map(generation), [0, 1, 1]);
        assert!(samples.iter().all(|sample| sample.setup_jobs(view(&mounts)).is_empty()));
    }

    #[test]
    fn sample_makes_its_own_files_after_a_warm_up_on_fewer() {
        let (trial, mounts) = (trial("metadata: {tests: stat}"), mounts(1));
        assert_eq!(files_of(trial.warm_ups[0].1.jobs(view(&mounts))).unwrap().count, WARM_UP_FILES);
        assert_eq!(files_of(trial.samples[0].setup_jobs(view(&mounts))).unwrap().count, 500);
    }

    #[test]
    fn only_some_of_very_many_files_are_checked() {
        let create = &trial("metadata: {files: 3000, tests: create}").samples[0];
        assert_eq!(create.files_written(view(&mounts(2)), &[]).len(), 2000);
    }
}
