//! The `fio` workload: the user's own job. The agent runs it as a command.
//!
//! A job with several groups has a test for each. A sample then runs only the phase that its group is in, so that
//! the calls and the bytes on the wire are that phase's own.

use super::inputs::{self, Variables};
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys,
};
use crate::fio::job_file::{JobFile, Phase, Surroundings};
use crate::fio::room::Room;
use crate::fio::{Group, WHOLE_JOB, command_line, json, time_in_turn};
use crate::metric::Metrics;
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::text::quoted;
use crate::units::Bytes;
use crate::yaml::{self, Fault, FilePath, Place, Placed, Reading, SourceText, YamlNode};
use kmatrix_protocol::{Job, JobReport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub(super) const READERS: &[Reader] = &[Reader::of::<FioKeys>()];

/// Runs your fio job on the mount.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct FioKeys {
    /// The job file, or a fio command line. It must be given.
    job: Option<FilePath>,
    /// Other files that the job includes.
    files: Placed<Vec<FilePath>>,
    /// Environment variables for the job.
    #[schemars(with = "BTreeMap<String, String>")]
    env: Option<YamlNode>,
}

impl WorkloadKeys for FioKeys {
    const KIND: &str = "fio";

    fn resolve(&self, reading: &mut Reading) -> yaml::Result<AnyWorkload> {
        let job = self.job.as_ref().ok_or_else(|| Fault::missing("job", "my.fio"))?;
        let is_command = command_line::is_one(&job.text) && reading.open(&job.absolute()?).is_err();
        let files = inputs::files((!is_command).then_some(job), &self.files)?;
        let env = inputs::variables(self.env.as_ref())?;
        let source = if is_command { from_command_line(job, reading)? } else { open(job, reading)? };
        let mut include = |name: &str, place: &Place| {
            let file =
                self.files.iter().find(|it| Path::new(&it.text).file_name() == Path::new(name).file_name());
            let missing = || place.fault(format!("the guest would not have {name}"), "list it under `files`");
            open(file.ok_or_else(missing)?, reading)
        };
        let parsed = JobFile::parse(&source, &mut Surroundings { include: &mut include, variables: &env })?;
        for (name, place) in parsed.unknown_variables(|name| inputs::has_variable(&env, name)) {
            let what = format!("the guest has no variable {name}, so fio takes it as empty");
            reading.warn(place.fault(what, "set it under the workload's `env`"));
        }
        let why = |name: &str| (!parsed.may_use(name)).then_some("the job does not use that variable");
        reading.doubtful_keys.extend(env.iter().map(|(name, _)| (format!("env.{name}"), why(name))));
        let text = is_command.then(|| source.text.clone());
        Ok(AnyWorkload::Fio(Fio {
            files,
            env,
            text,
            room: parsed.room(),
            phases: parsed.phases().map_err(|fault| fault.or_at(&job.node.place))?,
        }))
    }
}

fn open(file: &FilePath, reading: &mut Reading) -> yaml::Result<Arc<SourceText>> {
    let path = file.absolute()?;
    reading.open(&path).map_err(|why| {
        let fix =
            "name a file, relative to the one that names it, or give a command line such as `fio --name=a …`";
        file.node.fault(format!("cannot read the fio job {}: {why}", path.display()), fix)
    })
}

fn from_command_line(job: &FilePath, reading: &mut Reading) -> yaml::Result<Arc<SourceText>> {
    let place = &job.node.place;
    let converted = command_line::convert(&job.text).map_err(|fault| fault.or_at(place))?;
    if !converted.dropped.is_empty() {
        let what =
            format!("`{}` is left out, since kmatrix reads fio's report itself", converted.dropped.join(" "));
        reading.warn(place.fault(what, "remove it; the report is kept among the run's logs"));
    }
    let name = format!("{}:{}: the command as a job file", place.source.name, place.line);
    Ok(Arc::new(SourceText { name, folder: PathBuf::new(), text: converted.job_file }))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fio {
    /// The job file comes first, if there is one.
    files: Vec<PathBuf>,
    env: Variables,
    /// The job, where it was given as a command line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// None where the job is one test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    phases: Vec<Phase>,
    /// Only the matrix's check needs it, and stored plans must keep their hashes.
    #[serde(skip)]
    room: Room,
}

/// The names of all other tests are built in, so a step borrows its name for good. Each is kept only once.
fn lasting(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

impl Workload for Fio {
    fn tests(&self) -> Vec<&'static str> {
        let groups = self.phases.iter().flat_map(|phase| phase.tests.iter().flatten());
        if self.phases.is_empty() { vec![WHOLE_JOB] } else { groups.map(|test| lasting(test)).collect() }
    }

    fn name_for_all_tests(&self) -> Option<&'static str> {
        (!self.phases.is_empty()).then_some(WHOLE_JOB)
    }

    /// By its first sample fio has already run once, to lay out its files.
    fn warm_ups(&self, _: &[Case], _: Bytes) -> Vec<Case> {
        Vec::new()
    }

    fn least_room(&self, cell: CellShape) -> Bytes {
        self.room.with_clients(cell.clients)
    }

    fn files(&self) -> &[PathBuf] {
        &self.files
    }

    fn packages(&self, role: Role) -> Vec<String> {
        if role == Role::Client { ToolSet::Fio.packages().collect() } else { Vec::new() }
    }

    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work> {
        let group_in =
            |phase: &Phase| phase.tests.iter().position(|it| it.as_deref() == Some(step.case.test));
        let found = self.phases.iter().enumerate().find_map(|(index, phase)| Some((index, group_in(phase)?)));
        let part = found.map(|(phase, group)| {
            let done = std::mem::replace(&mut export.phases_done, phase + 1);
            let skipped = (done..phase).filter(|earlier| self.phases[*earlier].changes_files).collect();
            Part { phase, group: group as u64, skipped }
        });
        Box::new(FioWork { fio: self.clone(), workload_index: step.workload_index, part })
    }
}

struct FioWork {
    fio: Fio,
    workload_index: usize,
    /// `None` for the whole job.
    part: Option<Part>,
}

/// One group of a job that has several.
struct Part {
    phase: usize,
    /// As fio numbers it within the phase.
    group: u64,
    /// The earlier phases that have not run in this trial, and whose files this one may need.
    skipped: Vec<usize>,
}

impl FioWork {
    /// A line for the shell that runs one phase, or the whole job.
    fn command(&self, option: &str, phase: Option<usize>) -> String {
        let fio = format!("fio --output-format=json --eta=never {option}");
        match phase.map(|phase| &self.fio.phases[phase].text).or(self.fio.text.as_ref()) {
            Some(text) => format!("printf %s {} | {fio} -", quoted(text)),
            None => {
                let job_file = self.fio.files.first().and_then(|file| file.file_name()).unwrap_or_default();
                format!("{fio} \"$FILES\"/{}", quoted(&job_file.to_string_lossy()))
            }
        }
    }

    fn job(&self, script: &str, view: ClientView) -> Vec<Job> {
        vec![Job::Command(inputs::job(script, &self.fio.env, self.workload_index, view))]
    }
}

/// Without it, fio stops its clock while written data is still in the client's cache.
const FLUSHED: &str = "--end_fsync=1";

impl Work for FioWork {
    /// Files are laid out in a run of their own, so that the sample's counters hold only the job.
    fn setup_scripts(&self, view: ClientView) -> Vec<Job> {
        let skipped = self.part.iter().flat_map(|part| &part.skipped);
        let mut commands = vec![self.command("--create_only=1", None)];
        commands.extend(skipped.map(|phase| self.command(FLUSHED, Some(*phase))));
        self.job(&commands.join(" && "), view)
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        self.job(&self.command(FLUSHED, self.part.as_ref().map(|part| part.phase)), view)
    }

    fn runs_program(&self) -> bool {
        true
    }

    fn can_be_cached(&self) -> bool {
        true
    }

    fn interpret(&self, outcome: &mut JobReport) -> Result<Metrics, String> {
        let report = json::reports(&outcome.output).pop().ok_or("fio printed no JSON report")?.report;
        let (groups, whole) = (report.groups(), report.whole());
        if let Some(problem) = groups.iter().find_map(Group::problem) {
            return Err(problem);
        }
        let (own, milliseconds) = match &self.part {
            Some(part) => (groups.iter().find(|group| group.id == part.group), whole.milliseconds()),
            None => (Some(&whole), time_in_turn(&groups)),
        };
        let own = own.filter(|own| own.milliseconds() > 0);
        let own = own.ok_or("fio's jobs read and wrote nothing that it could time")?;
        // fio's own time leaves out its start-up. But it has none for groups that start at different times.
        if self.part.is_none() || whole.problem().is_none() {
            outcome.end_ns = outcome.start_ns.saturating_add(milliseconds.saturating_mul(1_000_000));
        }
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "fio counted them")]
        let operations = whole.operations() as u64;
        (outcome.bytes, outcome.operations) = (whole.bytes(), operations);
        [outcome.distinct_read, outcome.distinct_written] = whole.distinct_bytes();
        let mut metrics = own.details();
        // The counters hold the work of the groups beside it too, so the outcome does. Its speed is its own.
        metrics.extend(if self.part.is_some() { own.speed() } else { Metrics::new() });
        Ok(metrics)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::tests::{plan, try_plan};
    use crate::metric::work;
    use crate::schedule;
    use crate::workload::tests::{entry, mounts, trial, view};

    const PHASES: &str =
        "fio: {job: 'fio --name=fill --rw=write --name=left --stonewall --name=right --new_group'}";

    fn script(jobs: Vec<Job>) -> String {
        if let [Job::Command(job)] = &jobs[..] { job.script.clone() } else { panic!() }
    }

    #[test]
    fn files_are_laid_out_in_place_of_a_warm_up() {
        let (trial, mounts) = (trial("fio: {job: 'jobs/my job.fio'}"), mounts(1));
        assert!(trial.warm_ups.is_empty());
        assert!(script(trial.samples[0].setup_scripts(view(&mounts))).contains("--create_only=1"));
        assert!(
            script(trial.samples[0].jobs(view(&mounts))).ends_with("--end_fsync=1 \"$FILES\"/'my job.fio'")
        );
    }

    #[test]
    fn only_clients_get_fio() {
        let fio = entry("fio: {job: a.fio}");
        assert!(fio.packages(Role::Client).contains(&"fio".into()) && fio.packages(Role::Server).is_empty());
    }

    #[test]
    fn job_that_is_not_there_is_refused_by_the_plan() {
        let error = try_plan("workloads: [fio: {job: missing}]").unwrap_err().to_string();
        assert!(error.starts_with("m.yaml:1:24: cannot read the fio job /m/missing"), "{error}");
    }

    #[test]
    fn job_stands_for_every_group() {
        for entry in ["job", "fio.job"] {
            let plan = plan(&format!("workloads: [iozone, {PHASES}]\njudge: {entry}"));
            let judged = Vec::from_iter(plan.judged_tests(0).into_iter().map(|(_, test)| test));
            assert_eq!(judged, ["fill", "left", "right"]);
        }
    }

    #[test]
    fn phase_that_writes_is_run_first_where_its_own_test_is_not() {
        let (plan, mounts) = (plan(&format!("workloads: [{PHASES}]")), mounts(1));
        let runs_in_setup = |first: &str| {
            let mut export = ExportState::new(1);
            let steps = schedule::steps(&plan, &plan.cells[0].settings, &|_, test| test >= first);
            let setups = steps.iter().map(|step| script(export.work(step).setup_scripts(view(&mounts))));
            Vec::from_iter(setups.map(|script| script.matches(FLUSHED).count()))
        };
        assert_eq!([runs_in_setup("fill"), runs_in_setup("left")], [vec![0, 0, 0], vec![1, 0]]);
    }

    #[test]
    fn group_has_its_own_speed_and_the_outcome_of_its_whole_phase() {
        let output = r#"{"jobs": [{"groupid": 0, "read": {"io_bytes": 6000, "runtime": 3000}},
                                  {"groupid": 1, "read": {"io_bytes": 1000, "runtime": 2000}}]}"#;
        let mut outcome = JobReport { output: output.into(), ..JobReport::default() };
        let metrics = trial(PHASES).samples[2].interpret(&mut outcome).unwrap();
        assert_eq!(metrics[&work::THROUGHPUT.metric()], 500.0);
        assert_eq!((outcome.bytes, outcome.distinct_read, outcome.end_ns), (7000, 7000, 3_000_000_000));
        let output = output.replace(r#""groupid": 1"#, r#""groupid": 1, "job options": {"startdelay": "4"}"#);
        let mut outcome = JobReport { output, end_ns: 6_100_000_000, ..JobReport::default() };
        assert_eq!(trial(PHASES).samples[2].interpret(&mut outcome).unwrap(), metrics);
        assert_eq!(outcome.end_ns, 6_100_000_000);
    }
}
