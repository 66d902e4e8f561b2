//! Times a program of the user's, such as fio.

use super::pattern::Pattern;
use super::{Prepare, Ready, timed};
use crate::network::Network;
use crate::tools;
use anyhow::Result;
use kmatrix_protocol::{CommandJob, JobReport};

impl Prepare for CommandJob {
    fn prepare(self, _: &mut Pattern, _: &Network) -> Result<Ready> {
        let command = tools::script(self)?;
        Ok(Box::new(move |_| {
            let mut output = String::new();
            let timing = timed(|| tools::run(command, "the command").map(|printed| output = printed))?;
            Ok(JobReport { output, least_calls: 1, cpu_ns: 0, ..timing })
        }))
    }
}
