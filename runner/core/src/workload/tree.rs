//! The `tree` workload: unpack, walk, read and remove a tree like a program's source.

use super::choice::{TestChoice, chosen};
use super::export::FileSet;
use super::metadata::those_checked;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys,
};
use crate::metric::{Headline, work};
use crate::units::{Bytes, KIB};
use crate::yaml::{Number, Reading, Result};
use kmatrix_protocol::TreePass::{self, *};
use kmatrix_protocol::{Content, DataFile, Job, JobReport, SourceTree, TreeJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const READERS: &[Reader] = &[Reader::of::<TreeKeys>()];

const TESTS: [TreePass; 4] = [Unpack, Walk, Read, Remove];
const WARM_UP_FILES: u32 = 20;
const MOST_FILES_IN_A_SHORT_SAMPLE: u32 = 50;
/// What a file takes of the export, on average and with room to spare.
pub(super) const ROOM_FOR_A_FILE: u64 = 20 * KIB;

fn test_name(pass: TreePass) -> &'static str {
    match pass {
        Unpack => "unpack",
        Walk => "walk",
        Read => "read",
        Remove => "remove",
    }
}

/// Unpacks, walks, reads and removes a tree like a program's source.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct TreeKeys {
    /// Files in the tree, for each mount.
    files: Number<1, 1_000_000>,
    /// The tests to run. By default all.
    tests: TestChoice<TreeKeys>,
}

impl Default for TreeKeys {
    fn default() -> Self {
        Self { files: Number(300), tests: TestChoice::default() }
    }
}

impl WorkloadKeys for TreeKeys {
    const KIND: &str = "tree";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        Ok(AnyWorkload::Tree(Tree { files: self.files.0, tests: chosen(&self.tests, &TESTS, test_name)? }))
    }

    fn known_tests() -> Vec<&'static str> {
        TESTS.map(test_name).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// For each mount.
    files: u32,
    tests: Vec<TreePass>,
}

impl Workload for Tree {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests.iter().copied().find(|test| matches!(test, Unpack | Remove)).map(test_name)
    }

    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().copied().map(test_name).collect()
    }

    fn is_short(&self, _: Case, _: Bytes) -> bool {
        self.files <= MOST_FILES_IN_A_SHORT_SAMPLE
    }

    fn footprint(&self, cell: CellShape) -> Bytes {
        Bytes(ROOM_FOR_A_FILE * u64::from(self.files) * u64::from(cell.mounts()))
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let pass = step.case.test_among(&self.tests, test_name);
        let files = if step.is_warm_up() { self.files.min(WARM_UP_FILES) } else { self.files };
        let found = export.take(files.into()).filter(|_| pass != Unpack);
        let must_make_tree = found.is_none() && pass != Unpack;
        let content = found.map_or_else(|| export.new_content(), |found| found.content);
        if pass != Remove {
            export.leave(FileSet { extent: files.into(), content: content.clone(), generation: 0 });
        }
        Box::new(TreeWork { pass, files, content, must_make_tree })
    }
}

struct TreeWork {
    pass: TreePass,
    files: u32,
    content: Content,
    must_make_tree: bool,
}

impl TreeWork {
    /// One for each mount.
    fn trees(&self, view: ClientView) -> Vec<SourceTree> {
        let tree = |(parent, number): (&str, u32)| SourceTree {
            root: format!("{parent}/tree.{number}"),
            files: self.files,
            content: Content::whole(self.content.seed.wrapping_add(number.into()), self.content.pass),
        };
        view.numbered_folders().map(tree).collect()
    }

    fn jobs_for(&self, view: ClientView, pass: TreePass) -> Vec<Job> {
        self.trees(view).into_iter().map(|tree| Job::Tree(TreeJob { pass, tree })).collect()
    }

    fn checked_after(&self, pass: TreePass, view: ClientView) -> Vec<DataFile> {
        let trees = if self.pass == pass { self.trees(view) } else { Vec::new() };
        trees.iter().flat_map(|tree| those_checked(self.files).map(|number| tree.file(number))).collect()
    }
}

impl Work for TreeWork {
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        if self.must_make_tree { self.jobs_for(view, Unpack) } else { Vec::new() }
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        self.jobs_for(view, self.pass)
    }

    fn files_read(&self, view: ClientView) -> Vec<DataFile> {
        self.checked_after(Read, view)
    }

    fn files_written(&self, view: ClientView, _: &[&[JobReport]]) -> Vec<DataFile> {
        self.checked_after(Unpack, view)
    }

    fn can_be_cached(&self) -> bool {
        matches!(self.pass, Walk | Read)
    }

    fn headline(&self) -> Option<Headline> {
        Some(Headline::of(work::RATE.metric()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{mounts, trial, view};

    #[test]
    fn later_tests_use_the_unpacked_tree_and_one_alone_has_it_made() {
        let (all, alone, mounts) = (trial("tree").samples, trial("tree: {tests: read}").samples, mounts(1));
        assert!(all.iter().all(|sample| sample.setup_jobs(view(&mounts)).is_empty()));
        assert_eq!(all[2].files_read(view(&mounts)), all[0].files_written(view(&mounts), &[]));
        assert_eq!(alone[0].setup_jobs(view(&mounts)).len(), 1);
    }

    #[test]
    fn half_of_the_files_are_under_6k_and_all_fit_their_room() {
        let mut sizes = Vec::from_iter((0..3000).map(SourceTree::size_of));
        sizes.sort_unstable();
        assert!((5 * KIB..7 * KIB).contains(&sizes[1500]) && sizes[0] >= 256 && sizes[2999] < 128 * KIB);
        assert!(
            sizes.iter().map(|size| size.next_multiple_of(4 * KIB)).sum::<u64>() < 3000 * ROOM_FOR_A_FILE
        );
    }
}
