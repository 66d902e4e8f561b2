//! The `applications` workload: real programs from the tools image, each of which has its result checked.

use super::choice::{TestChoice, chosen};
use super::export::FileSet;
use super::metadata::those_checked;
use super::tree::ROOM_FOR_A_FILE;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys, inputs,
};
use crate::metric::{Headline, Metrics, work};
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::units::{Bytes, KIB};
use crate::yaml::{Number, Reading, Result};
use Application::*;
use kmatrix_protocol::{
    Content, DataFile, Job, JobReport, MetadataJob, Operation, SmallFiles, SourceTree, TreeJob, TreePass,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const READERS: &[Reader] = &[Reader::of::<ApplicationKeys>()];

/// The functions that the scripts below call.
const LIBRARY: &str = include_str!("../../../../images/applications.sh");
/// The tree, its copies, and git's objects.
const TREES_AT_MOST: u64 = 10;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Application {
    LsL,
    Find,
    Du,
    TarC,
    TarX,
    Rsync,
    CpR,
    RmR,
    GitClone,
    GitStatus,
    GitCheckout,
    Make,
    PythonImport,
    Sqlite,
}

const ALL: &[Application] = <Application as strum::VariantArray>::VARIANTS;

/// Lines for the shell, in the order in which they run. Only `run` is timed.
struct Scripts {
    /// Makes what the program needs, unless that is there.
    setup: &'static str,
    /// Brings the program into memory without touching the mount, so that its own start is not measured.
    load: &'static str,
    /// Undoes an earlier run.
    reset: &'static str,
    run: &'static str,
}

/// The files that the agent makes for a program.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    Folder,
    Tree,
    /// A tree of its own, made anew each time.
    Doomed,
    Nothing,
}

/// What shows that a program has done its work.
enum Proof {
    /// It prints a line for each of the folder's files, and so many more.
    ListsFolder(u32),
    /// It prints a line for each file and each folder of the tree.
    ListsTree,
    /// The server has the tree's bytes under this name.
    Copies(&'static str),
    Prints(&'static str),
}

impl Application {
    fn name(self) -> &'static str {
        self.into()
    }

    fn scripts(self) -> Scripts {
        let of = |setup, load, reset, run| Scripts { setup, load, reset, run };
        match self {
            LsL => of("", "ls -l /usr", "", "ls -l folder"),
            Find => of("", "find /etc -type f", "", "find folder -type f"),
            Du => of("", "du -a /etc", "", "du -a tree"),
            TarC => of("", "tar -cvf /tmp/etc.tar /etc", "", "tar -cvf \"$LOCAL/packed.tar\" tree"),
            TarX => of(
                "pack_tree",
                "",
                "rm -rf unpacked; mkdir unpacked",
                "tar -C unpacked --no-same-owner -xf \"$LOCAL/tree.tar\"",
            ),
            Rsync => {
                of("", "rsync -rlpt /etc/passwd \"$LOCAL\"", "rm -rf synced", "rsync -rlpt tree/ synced")
            }
            CpR => of("", "cp -r /etc/passwd \"$LOCAL\"", "rm -rf copy", "cp -r tree copy"),
            // A pattern that matches nothing is printed as it is.
            RmR => {
                of("", "rm -f /tmp/none", "[ -d doomed ] || cp -r tree doomed", "rm -r doomed; echo doome[d]")
            }
            GitClone => {
                of("make_origin", "", "rm -rf clone", "git clone -q --template= \"$LOCAL/origin\" clone")
            }
            GitStatus => of("make_clone", "", "", "git -C work status --porcelain"),
            GitCheckout => of(
                "make_clone",
                "",
                "git -C work checkout -q fewer; settle_index",
                "git -C work checkout -q main",
            ),
            Make => of(
                "write_sources source",
                "write_sources \"$LOCAL/source\"; make -C \"$LOCAL/source\"",
                "rm -f source/main source/*.o",
                "make -s -C source; source/main",
            ),
            PythonImport => of("write_package", "", "", "python3 -c 'import package'"),
            Sqlite => of(
                "write_statements",
                "sqlite3 :memory: <\"$LOCAL/statements\"",
                "rm -f database",
                "sqlite3 database <\"$LOCAL/statements\"",
            ),
        }
    }

    fn input(self) -> Input {
        match self {
            LsL | Find => Input::Folder,
            RmR => Input::Doomed,
            Make | PythonImport | Sqlite => Input::Nothing,
            _ => Input::Tree,
        }
    }

    fn proof(self) -> Proof {
        match self {
            LsL => Proof::ListsFolder(1),
            Find => Proof::ListsFolder(0),
            Du | TarC => Proof::ListsTree,
            TarX => Proof::Copies("unpacked/tree"),
            Rsync => Proof::Copies("synced"),
            CpR => Proof::Copies("copy"),
            GitClone => Proof::Copies("clone"),
            GitCheckout => Proof::Copies("work"),
            RmR => Proof::Prints("doome[d]"),
            GitStatus => Proof::Prints("?? untracked"),
            Make => Proof::Prints("55"),
            PythonImport => Proof::Prints("210"),
            Sqlite => Proof::Prints("15\nok"),
        }
    }

    /// Besides that of the shell.
    fn tools(self) -> Option<ToolSet> {
        match self {
            Rsync => Some(ToolSet::Rsync),
            GitClone | GitStatus | GitCheckout => Some(ToolSet::Git),
            Make => Some(ToolSet::Compiler),
            PythonImport => Some(ToolSet::Python),
            Sqlite => Some(ToolSet::Sqlite),
            _ => None,
        }
    }

    fn only_reads(self) -> bool {
        matches!(self, LsL | Find | Du | TarC | GitStatus | PythonImport)
    }
}

/// Whether a test has the name of one of the programs.
pub fn has_test(test: &str) -> bool {
    ALL.iter().any(|it| it.name() == test)
}

/// Real programs, such as ls -l, find, tar, git and make.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct ApplicationKeys {
    /// The programs to run. By default all.
    tests: TestChoice<ApplicationKeys>,
    /// Files in the folder that ls -l and find list.
    folder: Number<1, 20_000>,
    /// Files in the tree that du, tar, rsync, cp, rm and git work on.
    tree: Number<1, 10_000>,
}

impl Default for ApplicationKeys {
    fn default() -> Self {
        Self { tests: TestChoice::default(), folder: Number(1000), tree: Number(30) }
    }
}

impl WorkloadKeys for ApplicationKeys {
    const KIND: &str = "applications";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let tests = chosen(&self.tests, ALL, Application::name)?;
        Ok(AnyWorkload::Applications(Applications { tests, folder: self.folder.0, tree: self.tree.0 }))
    }

    fn known_tests() -> Vec<&'static str> {
        ALL.iter().copied().map(Application::name).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applications {
    tests: Vec<Application>,
    /// How many files each has, for each client.
    folder: u32,
    tree: u32,
}

impl Applications {
    fn uses(&self, inputs: &[Input]) -> bool {
        self.tests.iter().any(|test| inputs.contains(&test.input()))
    }
}

impl Workload for Applications {
    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().copied().map(Application::name).collect()
    }

    fn keys_in_use(&self) -> Vec<(&'static str, bool)> {
        vec![("folder", self.uses(&[Input::Folder])), ("tree", self.uses(&[Input::Tree, Input::Doomed]))]
    }

    fn rehearses(&self) -> bool {
        true
    }

    fn warm_ups(&self, _: &[Case], _: Bytes) -> Vec<Case> {
        Vec::new()
    }

    fn footprint(&self, cell: CellShape) -> Bytes {
        let each = 4 * KIB * u64::from(self.folder) + TREES_AT_MOST * ROOM_FOR_A_FILE * u64::from(self.tree);
        Bytes(each * u64::from(cell.clients))
    }

    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests.iter().find(|test| !test.only_reads()).map(|test| test.name())
    }

    fn runs_users_code(&self, _: Role) -> bool {
        false
    }

    fn packages(&self, role: Role) -> Vec<String> {
        let sets = self.tests.iter().filter_map(|test| test.tools()).chain([ToolSet::Shell]);
        sets.filter(|_| role == Role::Client).flat_map(ToolSet::packages).collect()
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let program = step.case.test_among(&self.tests, Application::name);
        let content = export.take(0).map_or_else(|| export.new_content(), |found| found.content);
        export.leave(FileSet { extent: 0, content: content.clone(), generation: 0 });
        let is_warm = !step.workload.remount;
        let needs_tree = program.input() == Input::Tree || (program.input() == Input::Doomed && is_warm);
        Box::new(ApplicationWork {
            program,
            sizes: self.clone(),
            content,
            must_make_folder: program.input() == Input::Folder && export.must_make("folder"),
            must_make_tree: needs_tree && export.must_make("tree"),
            is_warm,
            workload_index: step.workload_index,
        })
    }
}

struct ApplicationWork {
    program: Application,
    sizes: Applications,
    content: Content,
    must_make_folder: bool,
    must_make_tree: bool,
    is_warm: bool,
    workload_index: usize,
}

impl ApplicationWork {
    fn tree(&self, view: ClientView, name: &str) -> SourceTree {
        let root = format!("{}/{name}", inputs::own_folder(view));
        SourceTree { root, files: self.sizes.tree, content: self.content.clone() }
    }

    fn files_in(&self, view: ClientView, name: &str) -> Vec<DataFile> {
        let tree = self.tree(view, name);
        those_checked(tree.files).map(|number| tree.file(number)).collect()
    }

    fn script(&self, lines: &[&str], view: ClientView) -> Vec<Job> {
        // The client's memory outlasts the export's files, whose content is new each time.
        let local = format!("/tmp/applications-{}", self.content.pass);
        let variables =
            vec![("GIT_CONFIG_GLOBAL".into(), format!("{local}/gitconfig")), ("LOCAL".into(), local)];
        let script = [&["set -e"], lines].concat().join("\n");
        vec![Job::Command(inputs::job(&script, &variables, self.workload_index, view))]
    }

    /// What is wrong with what the program printed, if anything.
    fn fault_in(&self, output: &str) -> Option<String> {
        let (name, Applications { folder, tree, .. }) = (self.program.name(), &self.sizes);
        let wanted = match self.program.proof() {
            Proof::ListsFolder(more) => folder + more,
            Proof::ListsTree => tree + tree.div_ceil(SourceTree::FILES_IN_A_FOLDER),
            Proof::Copies(_) => return None,
            Proof::Prints(text) => {
                let printed = output.trim_end();
                return (printed != text)
                    .then(|| format!("{name} printed {printed:.100?}, and should print {text:?}"));
            }
        };
        let lines = output.lines().count();
        (lines != wanted as usize).then(|| format!("{name} printed {lines} lines, and should print {wanted}"))
    }
}

impl Work for ApplicationWork {
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        let folder = self.must_make_folder.then(|| {
            let (folder, content) = (format!("{}/folder", inputs::own_folder(view)), self.content.clone());
            let files = SmallFiles { folder, count: self.sizes.folder, size: 0, content, generation: 0 };
            Job::Metadata(MetadataJob { operation: Operation::Create, files })
        });
        let trees = [self.must_make_tree.then_some("tree"), (self.program == RmR).then_some("doomed")];
        let unpack = |name| Job::Tree(TreeJob { pass: TreePass::Unpack, tree: self.tree(view, name) });
        folder.into_iter().chain(trees.into_iter().flatten().map(unpack)).collect()
    }

    fn setup_scripts(&self, view: ClientView) -> Vec<Job> {
        let Scripts { setup, load, reset, run } = self.program.scripts();
        let rehearsal = if self.is_warm { [reset, run] } else { [load, ""] };
        let opening = ["exec >/dev/null; mkdir -p \"$LOCAL\"", LIBRARY, setup];
        self.script(&[&opening[..], &rehearsal, &[reset]].concat(), view)
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        self.script(&[self.program.scripts().run], view)
    }

    fn files_read(&self, view: ClientView) -> Vec<DataFile> {
        if self.program == TarC { self.files_in(view, "tree") } else { Vec::new() }
    }

    fn files_written(&self, view: ClientView, _: &[&[JobReport]]) -> Vec<DataFile> {
        if let Proof::Copies(name) = self.program.proof() { self.files_in(view, name) } else { Vec::new() }
    }

    fn runs_program(&self) -> bool {
        true
    }

    fn can_be_cached(&self) -> bool {
        self.program.only_reads()
    }

    fn headline(&self) -> Option<Headline> {
        Some(Headline::of(work::ELAPSED.metric()))
    }

    fn interpret(&self, outcome: &mut JobReport) -> std::result::Result<Metrics, String> {
        let bytes: u64 = (0..self.sizes.tree).map(SourceTree::size_of).sum();
        // On NFSv4.2, cp has the server do the copying.
        outcome.distinct_read = if self.program == TarC { bytes } else { 0 };
        outcome.distinct_written = if matches!(self.program, TarX | Rsync | GitClone) { bytes } else { 0 };
        outcome.operations = match self.program.input() {
            Input::Folder => self.sizes.folder.into(),
            Input::Tree | Input::Doomed => self.sizes.tree.into(),
            Input::Nothing => 1,
        };
        outcome.wrong_data = self.fault_in(&outcome.output);
        if outcome.wrong_data.is_none() {
            outcome.output.clear();
        }
        Ok(Metrics::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{entry, mounts, trial, view};

    #[test]
    fn program_that_prints_too_little_or_something_else_has_wrong_data() {
        let samples = trial("applications: {folder: 3, tree: 15, tests: [ls-l, du, sqlite]}").samples;
        let fault = |sample: usize, output: &str| {
            let mut outcome = JobReport { output: output.into(), ..JobReport::default() };
            samples[sample].interpret(&mut outcome).unwrap();
            outcome.wrong_data
        };
        assert_eq!(
            [fault(0, "total 0\na\nb\nc\n"), fault(1, &"a\n".repeat(17)), fault(2, "15\nok\n")],
            [None, None, None]
        );
        assert_eq!(fault(0, "total 0\na\nb\n").unwrap(), "ls-l printed 3 lines, and should print 4");
        assert_eq!(fault(2, "14\nok\n").unwrap(), r#"sqlite printed "14\nok", and should print "15\nok""#);
    }

    #[test]
    fn files_are_made_once_and_each_copy_is_held_against_them() {
        let (samples, mounts) =
            (trial("applications: {tests: [ls-l, find, du, cp-r, make]}").samples, mounts(1));
        assert_eq!(
            Vec::from_iter(samples.iter().map(|it| it.setup_jobs(view(&mounts)).len())),
            [1, 0, 1, 0, 0]
        );
        let [Job::Tree(made)] = &samples[2].setup_jobs(view(&mounts))[..] else { panic!() };
        let last = samples[3].files_written(view(&mounts), &[]).pop().unwrap();
        assert_eq!(
            last,
            DataFile { path: "/mnt/0/client.0/copy/folder-2/file-29".into(), ..made.tree.file(29) }
        );
    }

    #[test]
    fn image_has_only_the_programs_that_are_run() {
        let has_git = |keys: &str| {
            entry(&format!("applications: {keys}")).packages(Role::Client).contains(&"git".into())
        };
        assert_eq!([has_git("{}"), has_git("{tests: find}")], [true, false]);
    }
}
