//! The `suite` workload: a program that gives a result for each of its cases.

use super::command::{Command, PackageName};
use super::inputs;
use super::known_suites::KnownSuite;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Procedure, Reader, Step, Work, Workload,
    WorkloadKeys,
};
use crate::role::Role;
use crate::units::{Bytes, Span};
use crate::yaml::{Fault, FilePath, Number, OneOf, Parsed, Placed, Reading, Result, Time, YamlNode};
use kmatrix_protocol::{FILES, SUITE_RESULTS, SuiteJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) const READERS: &[Reader] = &[Reader::of::<SuiteKeys>()];

/// Its only test.
pub const TEST: &str = "suite";
pub const MOST_PARTS: u32 = 1000;

/// How a suite tells its results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SuiteFormat {
    Tap,
    Junit,
    Pynfs,
    Fstests,
    Pjdfstest,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OpenFormat {
    Tap,
    Junit,
}

/// Runs a test suite, and judges each of its cases.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct SuiteKeys {
    /// A line for bash that runs your own suite, on the first client, in a folder on the mount.
    run: Placed<Option<String>>,
    /// Whether that prints TAP, or writes JUnit to the file $RESULTS.
    format: Placed<OneOf<OpenFormat>>,
    /// In place of run: the folder of a built pynfs.
    pynfs: Option<FilePath>,
    /// In place of run: the folder of a built fstests.
    fstests: Option<FilePath>,
    /// In place of run: the program pjdfstest, from crates.io.
    pjdfstest: Option<FilePath>,
    /// In place of run: the program fsx, from crates.io.
    fsx: Option<FilePath>,
    /// The cases or groups to run.
    cases: Placed<Vec<String>>,
    /// Whether a case that differs is run again alone. With false, the whole suite is.
    alone: bool,
    /// How many cells the suite is spread over. The default is 16 for a group of fstests, and otherwise 1.
    parts: Placed<Number<1, MOST_PARTS>>,
    /// Runs only this one of the parts.
    part: Placed<Number<1, MOST_PARTS>>,
    /// How long a case may print nothing, make no NFS call and do no work before it counts as hung.
    patience: Time<1000, 86_400_000>,
    /// A line for bash, run on each client before the suite.
    setup: Option<String>,
    /// A line for bash, run on the server, in the export, before the suite.
    server_setup: Option<String>,
    /// Files and folders to copy into $FILES, which is first on the PATH.
    files: Placed<Vec<FilePath>>,
    /// Debian packages, as NAME, contrib/NAME or non-free/NAME.
    packages: Vec<Parsed<PackageName>>,
    /// Environment variables for the suite.
    #[schemars(with = "BTreeMap<String, String>")]
    env: Option<YamlNode>,
}

impl Default for SuiteKeys {
    fn default() -> Self {
        let (run, pynfs, fstests, pjdfstest, fsx, cases) = Default::default();
        let (setup, server_setup, files, packages, env) = Default::default();
        Self {
            run,
            format: OneOf(OpenFormat::Tap).into(),
            pynfs,
            fstests,
            pjdfstest,
            fsx,
            cases,
            alone: true,
            parts: Number(1).into(),
            part: Number(1).into(),
            patience: Time(Span::seconds(300)),
            setup,
            server_setup,
            files,
            packages,
            env,
        }
    }
}

impl SuiteKeys {
    fn known_suite(&self) -> Result<Option<(KnownSuite, &FilePath)>> {
        let all = [
            (KnownSuite::Pynfs, &self.pynfs),
            (KnownSuite::Fstests, &self.fstests),
            (KnownSuite::Pjdfstest, &self.pjdfstest),
            (KnownSuite::Fsx, &self.fsx),
        ];
        let mut given = all.into_iter().filter_map(|(suite, path)| Some((suite, path.as_ref()?)));
        match (given.next(), given.next(), &*self.run) {
            (None, _, None) => Err(Fault::new(
                "the suite names no program",
                "give `run`, or one of `pynfs`, `fstests`, `pjdfstest` and `fsx`",
            )),
            (Some((suite, _)), None, None) if self.format.is_given() => {
                Err(self.format.fault(format!("{suite} has a format of its own"), "remove this"))
            }
            (first, None, None) | (first @ None, _, Some(_)) => Ok(first),
            _ => Err(Fault::new(
                "the suite names two programs",
                "give each a `suite` of its own, with a `name`",
            )),
        }
    }
}

impl WorkloadKeys for SuiteKeys {
    const KIND: &str = "suite";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let known = self.known_suite()?;
        let files = inputs::files(known.map(|(_, path)| path), &self.files)?;
        let mut packages = Vec::from_iter(self.packages.iter().map(|Parsed(PackageName(name))| name.clone()));
        if let Some((suite, path)) = known {
            suite.check_built(&files[0]).map_err(|(what, fix)| path.node.fault(what, fix))?;
            packages.extend(suite.tools().into_iter().flat_map(|tools| tools.packages()));
        }
        let is_no_name = |name: &&String| name.contains('\n') || (known.is_some() && name.contains(' '));
        if let Some(name) = self.cases.iter().find(is_no_name) {
            return Err(self
                .cases
                .fault(format!("`{name}` cannot name a case"), "give a list, such as [a, b]"));
        }
        if self.part.0 > self.parts.0 {
            return Err(self.part.fault(format!("there is no part {}", self.part.0), "raise `parts`"));
        }
        if self.pjdfstest.is_some() && self.parts.0 > 1 {
            return Err(self
                .parts
                .fault("pjdfstest cannot list its cases, so it has no parts", "remove this"));
        }
        let (setups, env) =
            ([self.setup.clone(), self.server_setup.clone()], inputs::variables(self.env.as_ref())?);
        Ok(AnyWorkload::Suite(Suite {
            command: Command::without_figure(
                self.run.value.clone().unwrap_or_default(),
                setups,
                files,
                packages,
                env,
            ),
            known: known.map(|(suite, _)| suite),
            format: self.format.0,
            cases: self.cases.to_vec(),
            alone: self.alone,
            part: [self.part.0, self.parts.0],
            patience: self.patience.0,
        }))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    /// A known suite is its first file, and it has no line of the user's.
    command: Command,
    known: Option<KnownSuite>,
    format: OpenFormat,
    cases: Vec<String>,
    pub alone: bool,
    /// Which, of how many.
    part: [u32; 2],
    patience: Span,
}

impl Suite {
    pub fn format(&self) -> SuiteFormat {
        match (self.known, self.format) {
            (Some(suite), _) => suite.format(),
            (None, OpenFormat::Tap) => SuiteFormat::Tap,
            (None, OpenFormat::Junit) => SuiteFormat::Junit,
        }
    }

    pub fn job(&self, step: &Step, view: ClientView) -> SuiteJob {
        let script = self.known.map(KnownSuite::script);
        let mut command = self.command.job(script.as_deref(), step.workload_index, view);
        let wanted =
            if step.asked.is_empty() && self.known.is_none() { &self.cases[..] } else { &step.asked };
        let [part, parts] = if step.asked.is_empty() { self.part } else { [1, 1] };
        let mut ours = vec![
            ("CASES", wanted.join("\n")),
            ("RESULTS", SUITE_RESULTS.to_owned()),
            ("PART", part.to_string()),
            ("PARTS", parts.to_string()),
            ("PYTHONUNBUFFERED", "1".to_owned()),
        ];
        if let Some(suite) = self.known {
            let (mount, name) = (&view.mounts[0].setup, self.files()[0].file_name().unwrap_or_default());
            let below = command.folder.strip_prefix(&mount.target).unwrap_or_default();
            ours.extend([
                ("SUITE", format!("{FILES}/{}/{}", step.workload_index, name.display())),
                ("FOLDER", format!("{}{below}", mount.source.trim_end_matches('/'))),
                ("SELECTION", suite.selection(&self.cases)),
            ]);
        }
        command.environment.extend(ours.into_iter().map(|(name, value)| (name.to_owned(), value)));
        SuiteJob { command, patience: self.patience.0 }
    }
}

impl Workload for Suite {
    fn tests(&self) -> Vec<&'static str> {
        vec![TEST]
    }

    fn procedure(&self) -> Option<Procedure<'_>> {
        Some(Procedure::Suite(self))
    }

    fn warm_ups(&self, _: &[Case], _: Bytes) -> Vec<Case> {
        Vec::new()
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        if self.known == Some(KnownSuite::Pynfs) && !cell.is_v4 {
            return Err(Fault::new("pynfs tests only NFSv4", "set `mount.vers` to 4.0, 4.1 or 4.2"));
        }
        self.command.check(cell)
    }

    fn files(&self) -> &[PathBuf] {
        self.command.files()
    }

    fn packages(&self, role: Role) -> Vec<String> {
        self.command.packages(role)
    }

    fn work(&self, step: &Step, _: &mut ExportState) -> Box<dyn Work> {
        self.command.setup_alone(step)
    }
}
