//! fio's own formats: its jobs, and its reports. The `fio` workload and `kmatrix import` share them.

pub mod command_line;
pub mod job_file;
pub mod json;
mod report;
pub mod room;
#[cfg(test)]
mod tests;

pub use report::{FioReport, Group, JobResult, PERCENTILES, Transfer, time_in_turn};

use std::collections::BTreeMap;
use std::sync::Arc;

/// The test of a job that has only one group. For one with several, it stands for them all.
pub const WHOLE_JOB: &str = "job";

/// The options that kmatrix looks at. Thousands of jobs may each inherit thousands of others.
const KEPT: &str = "rw size filesize direct verify verify_pattern norandommap blockalign random_distribution ioengine \
                    create_only directory opendir filename filename_format stonewall new_group wait_for startdelay numjobs \
                    runtime io_size io_limit number_ios unlink fill_device fill_fs";

/// A job's options, with the global ones that it inherits.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobOptions(BTreeMap<&'static str, Arc<str>>);

impl JobOptions {
    pub fn set(&mut self, name: &str, value: &str) {
        let name = match name {
            "readwrite" => "rw",
            "wait_for_previous" => "stonewall",
            "ba" => "blockalign",
            name => name,
        };
        if let Some(name) = KEPT.split(' ').find(|kept| *kept == name) {
            self.0.insert(name, value.into());
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(KEPT.split(' ').any(|kept| kept == name), "{name} is not kept");
        self.0.get(name).map(Arc::as_ref)
    }

    /// A switch is on by its bare name too.
    fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !["0", "none"].contains(&value))
    }

    /// Such as `randread`.
    fn pattern(&self) -> Option<&str> {
        self.get("rw")?.split(':').next()
    }
}

/// The option with which one of these jobs starts later than another, at a time that no report gives.
fn staggering_option<'a>(
    jobs: impl Iterator<Item = (&'a str, &'a JobOptions)>,
) -> Option<(usize, &'static str)> {
    let jobs = Vec::from_iter(jobs);
    let delay = |options: &'a JobOptions| options.get("startdelay").filter(|delay| *delay != "0");
    jobs.iter().enumerate().find_map(|(index, (_, options))| {
        let waits =
            options.get("wait_for").is_some_and(|awaited| jobs.iter().any(|(name, _)| *name == awaited));
        // From a range, each job and each of its clones draws its own.
        let is_drawn = delay(options).is_some_and(|delay| delay.contains(['-', ':']))
            && (jobs.len() > 1 || options.get("numjobs").is_some_and(|count| count != "1"));
        let is_late =
            delay(options).is_some() && jobs.iter().any(|(_, other)| delay(other) != delay(options));
        waits.then_some((index, "wait_for")).or((is_late || is_drawn).then_some((index, "startdelay")))
    })
}

/// Each group's test is named after its first job. A name that is taken gets a number.
fn test_names<'a>(first_jobs: impl ExactSizeIterator<Item = &'a str>) -> Vec<String> {
    if first_jobs.len() == 1 {
        return vec![WHOLE_JOB.to_owned()];
    }
    let mut uses: BTreeMap<String, usize> = [(WHOLE_JOB.to_owned(), 1)].into();
    let unique = |name: &str| {
        let mut name = if name.is_empty() { WHOLE_JOB } else { name }.to_owned();
        loop {
            let count = uses.entry(name.clone()).or_default();
            *count += 1;
            if *count == 1 {
                return name;
            }
            name = format!("{name} {count}");
        }
    };
    first_jobs.map(unique).collect()
}
