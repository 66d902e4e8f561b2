//! The `locks` workload: clients that count under a lock, and take files over from each other.

use super::choice::{TestChoice, chosen};
use super::{AnyWorkload, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys};
use crate::metric::{Headline, work};
use crate::units::KIB;
use crate::yaml::{Fault, Number, Reading, Result};
use kmatrix_protocol::{Content, DataFile, Job, JobReport, LocksJob, SmallFiles};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const READERS: &[Reader] = &[Reader::of::<LocksKeys>()];

const TESTS: [Test; 3] = [Test::Uncontended, Test::Contended, Test::Handover];
const WARM_UP_LOCKS: u32 = 10;
const WARM_UP_FILES: u32 = 2;
const FILE_SIZE: u64 = 4 * KIB;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Test {
    Uncontended,
    Contended,
    Handover,
}

/// Clients that count under a lock, and take files over from each other.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct LocksKeys {
    /// How often each mount takes the lock.
    count: Number<1, 1_000_000>,
    /// How many files each mount hands over to the next.
    files: Number<1, 1000>,
    /// The tests to run. By default all.
    tests: TestChoice<LocksKeys>,
}

impl Default for LocksKeys {
    fn default() -> Self {
        Self { count: Number(100), files: Number(16), tests: TestChoice::default() }
    }
}

impl WorkloadKeys for LocksKeys {
    const KIND: &str = "locks";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let tests = chosen(&self.tests, &TESTS, Into::into)?;
        Ok(AnyWorkload::Locks(Locks { count: self.count.0, files: self.files.0, tests }))
    }

    fn known_tests() -> Vec<&'static str> {
        TESTS.map(Into::into).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Locks {
    /// Both are for each mount.
    count: u32,
    files: u32,
    tests: Vec<Test>,
}

impl Workload for Locks {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests().first().copied()
    }

    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().copied().map(Into::into).collect()
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        match self.tests.iter().find(|test| cell.mounts() == 1 && **test != Test::Uncontended) {
            Some(test) => Err(Fault::new(
                format!("`{}` takes two clients", <&str>::from(test)),
                "set `client.count` to 2, or write `tests: [uncontended]`",
            )),
            None => Ok(()),
        }
    }

    fn keys_in_use(&self) -> Vec<(&'static str, bool)> {
        vec![("count", self.takes_locks()), ("files", self.tests.contains(&Test::Handover))]
    }

    fn takes_locks(&self) -> bool {
        self.tests.iter().any(|test| *test != Test::Handover)
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let test = step.case.test_among(&self.tests, Into::into);
        let (all, few) =
            if test == Test::Handover { (self.files, WARM_UP_FILES) } else { (self.count, WARM_UP_LOCKS) };
        Box::new(LocksWork {
            test,
            count: if step.is_warm_up() { all.min(few) } else { all },
            content: export.new_content(),
        })
    }
}

struct LocksWork {
    test: Test,
    /// Of locks or of files.
    count: u32,
    /// Its pass is in every name, so that no sample meets another's files.
    content: Content,
}

fn all_mounts(view: ClientView) -> u32 {
    view.clients * view.mount_count()
}

impl LocksWork {
    /// The one that the mount with this number counts in, as it should end.
    fn counter(&self, view: ClientView, (folder, number): (&str, u32)) -> DataFile {
        let (owner, sharers) = if self.test == Test::Contended { (0, all_mounts(view)) } else { (number, 1) };
        DataFile {
            path: format!("{folder}/counter-{}.{owner}", self.content.pass),
            size: u64::from(self.count) * u64::from(sharers),
            content: self.content.clone(),
        }
    }

    fn written_by(&self, (folder, number): (&str, u32), size: u64) -> SmallFiles {
        SmallFiles {
            folder: format!("{folder}/handover.{number}"),
            count: self.count,
            size,
            content: Content::whole(self.content.seed.wrapping_add(number.into()), self.content.pass),
            generation: self.content.pass.try_into().unwrap_or(0),
        }
    }
}

impl Work for LocksWork {
    fn jobs(&self, view: ClientView) -> Vec<Job> {
        let job = |mount @ (folder, number): (&str, u32)| match self.test {
            Test::Handover => LocksJob::HandOver {
                own: self.written_by(mount, FILE_SIZE),
                theirs: self
                    .written_by((folder, number.checked_sub(1).unwrap_or(all_mounts(view) - 1)), FILE_SIZE),
            },
            Test::Uncontended | Test::Contended => {
                LocksJob::Count { counter: self.counter(view, mount), times: self.count }
            }
        };
        view.numbered_folders().map(job).map(Job::Locks).collect()
    }

    fn files_written(&self, view: ClientView, _: &[&[JobReport]]) -> Vec<DataFile> {
        let of_mount = |mount: (&str, u32)| match self.test {
            Test::Handover => {
                let files = self.written_by(mount, FILE_SIZE + 1);
                (0..self.count).map(|number| files.file(number)).collect()
            }
            Test::Uncontended | Test::Contended => vec![self.counter(view, mount)],
        };
        view.numbered_folders().flat_map(of_mount).collect()
    }

    fn headline(&self) -> Option<Headline> {
        Some(Headline::of(work::RATE.metric()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{mounts, view};

    fn of_client<T>(client: u32, test: Test, of: impl Fn(&LocksWork, ClientView) -> T) -> T {
        let (work, mounts) = (LocksWork { test, count: 5, content: Content::whole(1, 9) }, mounts(1));
        of(&work, ClientView { client, clients: 3, ..view(&mounts) })
    }

    #[test]
    fn contended_counter_must_reach_the_sum_of_all_clients() {
        let counter = |test| of_client(2, test, |work, view| work.files_written(view, &[]).remove(0));
        let found = [Test::Uncontended, Test::Contended].map(counter).map(|file| (file.path, file.size));
        assert_eq!(found, [("/mnt/0/counter-9.2".into(), 5), ("/mnt/0/counter-9.0".into(), 15)]);
    }

    #[test]
    fn first_client_takes_over_from_the_last() {
        let [first, last] = [0, 2].map(|client| {
            match of_client(client, Test::Handover, |work, view| work.jobs(view)).remove(0) {
                Job::Locks(LocksJob::HandOver { own, theirs }) => (own, theirs),
                other => panic!("{other:?}"),
            }
        });
        assert_eq!(first.1, last.0);
    }
}
