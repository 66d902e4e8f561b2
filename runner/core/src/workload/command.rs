//! The `command` workload: a line of the user's for the shell.

use super::inputs::{self, Variables};
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Traffic, Work, Workload,
    WorkloadKeys,
};
use crate::metric::{Better, Headline, Metrics, work};
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::units::Bytes;
use crate::yaml::{self, Fault, FilePath, Number, OneOf, Parsed, Placed, Reading, Scalar, Word, YamlNode};
use kmatrix_protocol::{CommandJob, EXPORT, Job, JobReport};
use regex_lite::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

pub(super) const READERS: &[Reader] = &[Reader::of::<CommandKeys>()];

/// Its only test.
pub const TEST: &str = "run";

/// Runs your shell command on the mount.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct CommandKeys {
    /// A line for bash, run on each client in a folder on the mount. It must be given.
    run: Option<String>,
    /// A line for bash, run untimed before each sample.
    setup: Option<String>,
    /// A line for bash, run untimed on the server, in the export, before each sample.
    server_setup: Option<String>,
    /// Files and folders to copy into $FILES, which is first on the PATH.
    files: Placed<Vec<FilePath>>,
    /// Debian packages, as NAME, contrib/NAME or non-free/NAME.
    packages: Vec<Parsed<PackageName>>,
    /// Environment variables for the command.
    #[schemars(with = "BTreeMap<String, String>")]
    env: Option<YamlNode>,
    /// Takes the result from the output. Without it the result is the elapsed time.
    metric: Option<Placed<MetricKeys>>,
    /// Bytes that must be read over the link.
    reads: Option<Parsed<Bytes>>,
    /// Bytes that must be written over the link.
    writes: Option<Parsed<Bytes>>,
    /// Whether an unrecorded run comes first, as it does by default.
    warm_up: Option<bool>,
    /// The uid that run and setup run as. By default that is root's.
    user: Option<Number<0, { u32::MAX - 1 }>>,
}

#[derive(Deserialize, JsonSchema)]
struct MetricKeys {
    /// A regular expression. The first group of its last match is the number. It must be given.
    pattern: Option<Parsed<Pattern>>,
    /// The number's unit, such as files/s.
    unit: Option<String>,
    /// Which way is better. It must be given.
    better: Option<OneOf<Direction>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Direction {
    Higher,
    Lower,
}

pub(super) struct PackageName(pub String);

impl FromStr for PackageName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((component @ ("contrib" | "non-free"), name)) => {
                name.parse().map(|Word(name)| Self(format!("{component}/{name}")))
            }
            _ => text.parse().map(|Word(name)| Self(name)),
        }
    }
}

impl Scalar for PackageName {}

/// A regular expression that has a group.
struct Pattern(String);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let compiled = Regex::new(text).map_err(|error| format!("mend the regular expression: {error}"))?;
        if compiled.captures_len() < 2 {
            return Err("put the number in parentheses, as in '([0-9.]+) MB/s'".into());
        }
        Ok(Self(text.to_owned()))
    }
}

impl Scalar for Pattern {}

impl WorkloadKeys for CommandKeys {
    const KIND: &str = "command";

    fn resolve(&self, _: &mut Reading) -> yaml::Result<AnyWorkload> {
        Ok(AnyWorkload::Command(Command {
            run: self.run.clone().ok_or_else(|| Fault::missing("run", "./reproduce.sh"))?,
            setup: self.setup.clone(),
            server_setup: self.server_setup.clone(),
            files: inputs::files(None, &self.files)?,
            packages: self.packages.iter().map(|Parsed(PackageName(name))| name.clone()).collect(),
            env: inputs::variables(self.env.as_ref())?,
            metric: self.metric.as_ref().map(|keys| keys.then(MetricKeys::resolve)).transpose()?,
            reads: self.reads.map(|size| size.0),
            writes: self.writes.map(|size| size.0),
            warm_up: self.warm_up.unwrap_or(true),
            user: self.user.map(|user| user.0).filter(|user| *user != 0),
        }))
    }
}

impl MetricKeys {
    fn resolve(&self) -> yaml::Result<PrintedResult> {
        let Parsed(Pattern(pattern)) =
            self.pattern.as_ref().ok_or_else(|| Fault::missing("pattern", "'([0-9.]+) MB/s'"))?;
        // There is no default, because a wrong guess would turn a regression into an improvement.
        let OneOf(better) = self.better.ok_or_else(|| Fault::missing("better", "higher"))?;
        Ok(PrintedResult {
            pattern: pattern.clone(),
            unit: self.unit.clone().unwrap_or_default(),
            lower_is_better: better == Direction::Lower,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    run: String,
    /// It runs untimed, and before the remount.
    setup: Option<String>,
    /// The same, on the server, in the export.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server_setup: Option<String>,
    files: Vec<PathBuf>,
    /// Debian's, as `NAME` or `COMPONENT/NAME`.
    packages: Vec<String>,
    env: Variables,
    metric: Option<PrintedResult>,
    /// What the user says must cross the link.
    reads: Option<Bytes>,
    writes: Option<Bytes>,
    warm_up: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    user: Option<u32>,
}

/// A number in the command's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct PrintedResult {
    /// Its first group is the number.
    pattern: String,
    unit: String,
    lower_is_better: bool,
}

impl PrintedResult {
    fn find_in(&self, output: &str) -> Result<f64, String> {
        let pattern =
            RegexBuilder::new(&self.pattern).multi_line(true).build().map_err(|error| error.to_string())?;
        let Some(found) = pattern.captures_iter(output).last().and_then(|groups| groups.get(1)) else {
            return Err(format!("nothing in the command's output matches `{}`", self.pattern));
        };
        let text = found.as_str();
        // Results are compared as ratios.
        let value = text.trim().parse::<f64>().ok().filter(|value| value.is_finite() && *value > 0.0);
        value.ok_or_else(|| format!("the command's metric is `{text:.40}`, which is not a number above zero"))
    }
}

impl Command {
    /// For a workload that has its keys, and no figure.
    pub(super) fn without_figure(
        run: String,
        [setup, server_setup]: [Option<String>; 2],
        files: Vec<PathBuf>,
        packages: Vec<String>,
        env: Variables,
    ) -> Self {
        Self {
            run,
            setup,
            server_setup,
            files,
            packages,
            env,
            metric: None,
            reads: None,
            writes: None,
            warm_up: false,
            user: None,
        }
    }

    /// With no `script`, it runs the user's line.
    pub(super) fn job(&self, script: Option<&str>, workload_index: usize, view: ClientView) -> CommandJob {
        let job = inputs::job(script.unwrap_or(&self.run), &self.env, workload_index, view);
        CommandJob { shell: inputs::BASH.into(), user: self.user, ..job }
    }

    /// Its work, less the timed job.
    pub(super) fn setup_alone(&self, step: &Step) -> Box<dyn Work> {
        Box::new(self.work_for(step))
    }

    fn work_for(&self, step: &Step) -> CommandWork {
        CommandWork {
            command: self.clone(),
            workload_index: step.workload_index,
            is_timed: false,
            is_first: true,
        }
    }
}

impl Workload for Command {
    fn tests(&self) -> Vec<&'static str> {
        vec![TEST]
    }

    fn warm_ups(&self, cases: &[Case], _: Bytes) -> Vec<Case> {
        if self.warm_up { cases.to_vec() } else { Vec::new() }
    }

    /// The first run reads its programs from the tools image.
    fn warms_its_own_caches(&self) -> bool {
        true
    }

    fn check(&self, cell: CellShape) -> yaml::Result<()> {
        if self.server_setup.is_some() && !cell.has_own_server {
            return Err(Fault::new(
                "an external server has no agent to run `server_setup`",
                "remove that key",
            ));
        }
        Ok(())
    }

    fn test_that_writes(&self) -> Option<&'static str> {
        self.writes.map(|_| TEST)
    }

    fn files(&self) -> &[PathBuf] {
        &self.files
    }

    fn packages(&self, role: Role) -> Vec<String> {
        let runs_there = role == Role::Client || (role == Role::Server && self.server_setup.is_some());
        if runs_there { ToolSet::Shell.packages().chain(self.packages.clone()).collect() } else { Vec::new() }
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        Box::new(CommandWork { is_timed: true, is_first: export.must_make("folders"), ..self.work_for(step) })
    }
}

struct CommandWork {
    command: Command,
    workload_index: usize,
    is_timed: bool,
    is_first: bool,
}

impl CommandWork {
    fn job(&self, script: &str, view: ClientView) -> Job {
        Job::Command(self.command.job(Some(script), self.workload_index, view))
    }
}

impl Work for CommandWork {
    fn server_setup(&self) -> Option<Job> {
        let (script, shared_folder) = (self.command.server_setup.clone()?, inputs::shared_folder(EXPORT));
        let ours = vec![("SHARED".into(), shared_folder.clone()), inputs::mark(self.workload_index)];
        let environment = [ours, self.command.env.clone()].concat();
        let (shell, folder) = (inputs::BASH.into(), EXPORT.into());
        Some(Job::Command(CommandJob { shell, script, user: None, folder, shared_folder, environment }))
    }

    fn setup_scripts(&self, view: ClientView) -> Vec<Job> {
        // Any job makes its folders, which the timed one could not do on such a mount.
        let for_folders = (self.is_first && view.mounts[0].is_read_only()).then_some(":");
        Vec::from_iter(self.command.setup.as_deref().or(for_folders).map(|script| self.job(script, view)))
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        Vec::from_iter(self.is_timed.then(|| self.job(&self.command.run, view)))
    }

    fn runs_program(&self) -> bool {
        true
    }

    fn traffic(&self) -> Traffic {
        if self.command.reads.or(self.command.writes).is_some() { Traffic::Nfs } else { Traffic::Unknown }
    }

    fn can_be_cached(&self) -> bool {
        self.command.reads.is_none()
    }

    fn headline(&self) -> Option<Headline> {
        Some(match &self.command.metric {
            None => Headline::of(work::ELAPSED.metric()),
            Some(result) => Headline {
                is_judged_alone: false,
                metric: work::RESULT.metric(),
                unit: result.unit.clone().into(),
                better: if result.lower_is_better { Better::Lower } else { Better::Higher },
            },
        })
    }

    fn interpret(&self, outcome: &mut JobReport) -> Result<Metrics, String> {
        outcome.distinct_read = self.command.reads.map_or(0, |size| size.0);
        outcome.distinct_written = self.command.writes.map_or(0, |size| size.0);
        outcome.bytes = outcome.distinct_read.saturating_add(outcome.distinct_written);
        let Some(result) = &self.command.metric else { return Ok(Metrics::new()) };
        Ok([(work::RESULT.metric(), result.find_in(&outcome.output)?)].into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{entry, mounts, trial, view};

    #[test]
    fn result_is_the_last_match_and_must_be_above_zero() {
        let work =
            &trial("command: {run: x, metric: {pattern: '^took (.*)$', better: lower, unit: ms}}").samples[0];
        let result =
            |output: &str| work.interpret(&mut JobReport { output: output.into(), ..JobReport::default() });
        assert_eq!(result("took 3\ntook 2.5\nbye").unwrap()[&work::RESULT.metric()], 2.5);
        assert!(result("took 0").unwrap_err().contains("not a number above zero"));
        assert!(result("bye").unwrap_err().contains("nothing in the command's output matches"));
        let headline = work.headline().unwrap();
        assert_eq!((headline.unit.to_string(), headline.better), ("ms".into(), Better::Lower));
    }

    #[test]
    fn wire_is_checked_only_against_bytes_that_the_user_names() {
        assert_eq!(trial("command: {run: x}").samples[0].traffic(), Traffic::Unknown);
        let (work, mut outcome) = (&trial("command: {run: x, reads: 1K}").samples[0], JobReport::default());
        work.interpret(&mut outcome).unwrap();
        assert_eq!((work.traffic(), outcome.distinct_read, outcome.bytes), (Traffic::Nfs, 1024, 1024));
    }

    #[test]
    fn each_client_runs_in_a_folder_of_its_own_with_the_users_variables_last() {
        let (work, mounts) = (&trial("command: {run: x, env: {PATH: /mine}}").samples[0], mounts(1));
        let jobs = work.jobs(ClientView { client: 1, clients: 2, ..view(&mounts) });
        let [Job::Command(job)] = &jobs[..] else { panic!("{jobs:?}") };
        assert_eq!(job.folder, "/mnt/0/client.1");
        assert_eq!(job.environment.last(), Some(&("PATH".into(), "/mine".into())));
    }

    #[test]
    fn server_gets_the_packages_only_if_it_has_a_script_to_run() {
        let on_server =
            |keys: &str| entry(&format!("command: {{run: x, packages: jq, {keys}}}")).packages(Role::Server);
        assert!(on_server("setup: y").is_empty() && on_server("server_setup: y").contains(&"jq".into()));
    }

    #[test]
    fn warm_up_can_be_turned_off() {
        let warm_ups =
            ["command: {run: x}", "command: {run: x, warm_up: no}"].map(|text| trial(text).warm_ups.len());
        assert_eq!(warm_ups, [1, 0]);
    }

    #[test]
    fn only_the_clients_scripts_run_as_the_user_and_all_run_under_bash() {
        let (work, mounts) =
            (&trial("command: {run: a, setup: b, server_setup: c, user: 1000}").samples[0], mounts(1));
        let jobs = [
            work.jobs(view(&mounts)),
            work.setup_scripts(view(&mounts)),
            Vec::from_iter(work.server_setup()),
        ];
        let ways = jobs.map(|jobs| match &jobs[..] {
            [Job::Command(job)] => (job.shell.clone(), job.user),
            _ => panic!("{jobs:?}"),
        });
        assert_eq!(ways, [Some(1000), Some(1000), None].map(|user| ("/bin/bash".to_owned(), user)));
    }
}
