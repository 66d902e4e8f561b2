//! Times a program of the user's, such as fio.

use super::{Ready, timed};
use crate::tools;
use kmatrix_protocol::{Outcome, ProgramJob};

pub fn prepare(job: ProgramJob) -> anyhow::Result<Ready> {
    std::fs::create_dir_all(&job.folder)?;
    Ok(Box::new(move |_| {
        let mut command = tools::command("/bin/sh");
        command.args(["-c", &job.script]).current_dir(&job.folder).envs(job.environment);
        let mut output = String::new();
        let timing = timed(|| tools::run(command, "the command").map(|printed| output = printed))?;
        Ok(Outcome { output, least_calls: 1, cpu_ns: 0, ..timing })
    }))
}
