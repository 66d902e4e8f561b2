//! The `fio` workload: the user's own job file. The agent runs it as a command.

use super::program::{self, Variables};
use super::{
    AnyWorkload, Case, ClientView, ExportState, Reader, Step, Work, Workload, WorkloadKeys, fio_report,
};
use crate::metric::Metrics;
use crate::recipe::ToolSet;
use crate::role::Role;
use crate::text::quoted;
use crate::units::Bytes;
use crate::yaml::{self, Fault, FilePath, Node, Placed};
use kmatrix_protocol::{Job, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) const READERS: &[Reader] = &[Reader::of::<FioKeys>()];

/// Its only test.
pub const TEST: &str = "job";

/// Runs your fio job file on the mount.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct FioKeys {
    /// The job file. It must be given.
    job: Option<FilePath>,
    /// Other files that the job includes.
    files: Placed<Vec<FilePath>>,
    /// Environment variables for the job.
    #[schemars(with = "BTreeMap<String, String>")]
    env: Option<Node>,
}

impl WorkloadKeys for FioKeys {
    const KIND: &str = "fio";

    fn resolve(&self) -> yaml::Result<AnyWorkload> {
        let job = self.job.as_ref().ok_or_else(|| Fault::missing("job", "my.fio"))?;
        let files = program::files(Some(job), &self.files)?;
        Ok(AnyWorkload::Fio(Fio { files, env: program::variables(self.env.as_ref())? }))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fio {
    /// The job file comes first.
    files: Vec<PathBuf>,
    env: Variables,
}

impl Workload for Fio {
    fn tests(&self) -> Vec<&'static str> {
        vec![TEST]
    }

    /// By its first sample fio has already run once, to lay out its files.
    fn warm_ups(&self, _: &[Case], _: Bytes) -> Vec<Case> {
        Vec::new()
    }

    fn obstacle_to_counting(&self) -> Option<&'static str> {
        Some("for `fio`, which goes by the guest's clock")
    }

    fn files(&self) -> &[PathBuf] {
        &self.files
    }

    fn packages(&self, role: Role) -> Vec<String> {
        if role == Role::Client { ToolSet::Fio.packages().collect() } else { Vec::new() }
    }

    fn work(&self, step: &Step, _: &mut ExportState) -> Box<dyn Work> {
        Box::new(FioWork { fio: self.clone(), workload_index: step.workload_index })
    }
}

struct FioWork {
    fio: Fio,
    workload_index: usize,
}

impl FioWork {
    fn run_with(&self, option: &str, view: ClientView) -> Vec<Job> {
        let job_file = self.fio.files.first().and_then(|file| file.file_name()).unwrap_or_default();
        let job_file = quoted(&job_file.to_string_lossy());
        let script = format!("exec fio --output-format=json --eta=never {option} \"$FILES\"/{job_file}");
        vec![program::job(&script, &self.fio.env, self.workload_index, view)]
    }
}

impl Work for FioWork {
    /// Files are laid out in a run of their own, so that the sample's counters hold only the job.
    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        self.run_with("--create_only=1", view)
    }

    /// Without `end_fsync`, fio stops its clock while written data is still in the client's cache.
    fn jobs(&self, view: ClientView) -> Vec<Job> {
        self.run_with("--end_fsync=1", view)
    }

    fn runs_program(&self) -> bool {
        true
    }

    fn interpret(&self, outcome: &mut Outcome) -> Result<Metrics, String> {
        fio_report::interpret(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::tests::{entry, mounts, trial, view};

    #[test]
    fn files_are_laid_out_in_place_of_a_warm_up() {
        let (trial, mounts) = (trial("fio: {job: 'jobs/my job.fio'}"), mounts(1));
        let script =
            |jobs: Vec<Job>| if let [Job::Command(job)] = &jobs[..] { job.script.clone() } else { panic!() };
        assert!(trial.warm_ups.is_empty());
        assert!(script(trial.samples[0].setup_jobs(view(&mounts))).contains("--create_only=1"));
        assert!(
            script(trial.samples[0].jobs(view(&mounts))).ends_with("--end_fsync=1 \"$FILES\"/'my job.fio'")
        );
    }

    #[test]
    fn only_clients_get_fio() {
        let fio = entry("fio: {job: a.fio}");
        assert!(fio.packages(Role::Client).contains(&"fio".into()) && fio.packages(Role::Server).is_empty());
    }
}
