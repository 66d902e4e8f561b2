//! Prepares, runs and times jobs.

mod buffer;
mod iozone;
mod pattern;
mod stdio;

use anyhow::{Context, Result, anyhow};
use kmatrix_protocol::{DataFile, Job, Outcome};
use pattern::Pattern;
use std::sync::Barrier;

/// A job with its untimed part done: calling it is the measurement.
type Ready = Box<dyn FnOnce(&mut Pattern) -> Result<Outcome> + Send>;

#[derive(Default)]
pub struct Bench {
    ready: Vec<Ready>,
    /// One for each job that has run at once. They are kept, since filling one takes a while.
    patterns: Vec<Pattern>,
}

impl Bench {
    pub fn prepare(&mut self, jobs: Vec<Job>) -> Result<()> {
        self.ready.clear();
        self.patterns.resize_with(jobs.len().max(self.patterns.len()), Pattern::default);
        for (job, pattern) in jobs.into_iter().zip(&mut self.patterns) {
            self.ready.push(match job {
                Job::Iozone(job) => iozone::prepare(job, pattern)?,
            });
        }
        Ok(())
    }

    pub fn go(&mut self) -> Result<Vec<Outcome>> {
        let start = Barrier::new(self.ready.len());
        let mut jobs = self.ready.drain(..).zip(&mut self.patterns).map(|(ready, pattern)| {
            || {
                start.wait();
                ready(pattern)
            }
        });
        let first = jobs.next().context("no job is prepared")?;
        std::thread::scope(|scope| {
            let others: Vec<_> = jobs.map(|job| scope.spawn(job)).collect();
            let joined =
                others.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a job panicked"))?);
            std::iter::once(first()).chain(joined).collect()
        })
    }

    pub fn verify(&mut self, files: &[DataFile]) -> Result<Option<String>> {
        if self.patterns.is_empty() {
            self.patterns.push(Pattern::default());
        }
        files.iter().find_map(|file| self.patterns[0].verify(file).transpose()).transpose()
    }
}
