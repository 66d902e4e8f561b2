//! Prepares, runs and times jobs. Each kind of job has one file, which `for_workloads` names.

mod buffer;
mod calls;
mod meter;
pub mod pattern;
mod ring;
mod stdio;

use crate::counters::{self, clock_ns, step, thread_cpu_ns};
use crate::network::Network;
use anyhow::{Context, Result, anyhow};
use kmatrix_protocol::{DataFile, Finished, Job, JobReport};
use pattern::Pattern;
use std::fs::{self, File};
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};

/// A job with its untimed part done: calling it is the measurement.
type Ready = Box<dyn FnOnce(&mut Pattern) -> Result<JobReport> + Send>;

/// What the agent must know of a kind of job.
trait Prepare {
    /// Whether it runs for a set time, during which the link's counters are read each second.
    const HAS_SERIES: bool = false;

    /// Does all that is outside the timing.
    fn prepare(self, pattern: &mut Pattern, network: &Network) -> Result<Ready>;
}

macro_rules! declare_jobs {
    ($($module:ident: $kind:ident $(($job:ident))?,)*) => {
        $($(
            pub mod $module;
            use kmatrix_protocol::$job;
        )?)*

        fn has_series(job: &Job) -> bool {
            match job {
                $($(Job::$kind(_) => $job::HAS_SERIES,)?)*
            }
        }

        fn prepare(job: Job, pattern: &mut Pattern, network: &Network) -> Result<Ready> {
            match job {
                $($(Job::$kind(job) => $job::prepare(job, pattern, network),)?)*
            }
        }
    };
}

kmatrix_protocol::for_workloads!(declare_jobs);

/// An outcome with only the times of `work` filled in.
fn timed(work: impl FnOnce() -> Result<()>) -> Result<JobReport> {
    let (cpu_before, start_ns) = (thread_cpu_ns(), clock_ns());
    work()?;
    Ok(JobReport {
        start_ns,
        end_ns: clock_ns(),
        cpu_ns: thread_cpu_ns() - cpu_before,
        ..JobReport::default()
    })
}

/// The jobs of the next sample, and what outlasts them.
#[derive(Default)]
pub struct Jobs {
    ready: Vec<Ready>,
    has_series: bool,
    /// One for each job that has run at once. They are kept, since filling one takes a while.
    patterns: Vec<Pattern>,
    held: Vec<File>,
}

impl Jobs {
    pub fn prepare(&mut self, jobs: Vec<Job>, network: &Network) -> Result<()> {
        self.ready.clear();
        self.has_series = jobs.iter().any(has_series);
        self.patterns.resize_with(jobs.len().max(self.patterns.len()), Pattern::default);
        for (job, pattern) in jobs.into_iter().zip(&mut self.patterns) {
            self.ready.push(prepare(job, pattern, network)?);
            step();
        }
        Ok(())
    }

    /// Jobs are left prepared when another client's, or a later one of this client's, could not be.
    pub fn close_all(&mut self) {
        self.ready.clear();
        self.held.clear();
    }

    /// Keeps this many files open, and no others.
    pub fn hold(&mut self, prefix: &str, count: u32) -> Result<()> {
        self.held.clear();
        for number in 0..count {
            let path = format!("{prefix}-{number}");
            self.held.push(
                File::options()
                    .read(true)
                    .append(true)
                    .create(true)
                    .open(&path)
                    .with_context(|| format!("cannot hold {path} open"))?,
            );
            step();
        }
        Ok(())
    }

    pub fn go(&mut self) -> Result<Finished> {
        let start = Barrier::new(self.ready.len() + usize::from(self.has_series));
        let (running, ended) = mpsc::channel::<()>();
        let mut jobs = self.ready.drain(..).zip(&mut self.patterns).map(|(ready, pattern)| {
            || {
                start.wait();
                ready(pattern)
            }
        });
        let first = jobs.next().context("no job is prepared")?;
        std::thread::scope(|scope| {
            let watcher = self.has_series.then(|| scope.spawn(|| watch_wire(&start, ended)));
            let others: Vec<_> = jobs.map(|job| scope.spawn(job)).collect();
            let joined =
                others.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a job panicked"))?);
            let outcomes = std::iter::once(first()).chain(joined).collect::<Result<_>>();
            drop(running);
            Ok(Finished {
                outcomes: outcomes?,
                wire_series: watcher.and_then(|watcher| watcher.join().ok()).unwrap_or_default(),
            })
        })
    }

    pub fn verify(&mut self, files: &[DataFile]) -> Result<Option<String>> {
        if self.patterns.is_empty() {
            self.patterns.push(Pattern::default());
        }
        files.iter().find_map(|file| self.patterns[0].verify(file).transpose()).transpose()
    }
}

/// Bytes received and sent in each second. A reading that comes late is scaled to the time it really covers.
fn watch_wire(start: &Barrier, ended: mpsc::Receiver<()>) -> Vec<[u64; 2]> {
    let mut series = Vec::new();
    let mut before = counters::wire_bytes();
    start.wait();
    let mut last = Instant::now();
    let mut due = last + Duration::from_secs(1);
    while ended.recv_timeout(due.saturating_duration_since(Instant::now()))
        == Err(mpsc::RecvTimeoutError::Timeout)
    {
        let (now, at) = (counters::wire_bytes(), Instant::now());
        let rate = |way: usize| {
            u128::from(now[way].saturating_sub(before[way])) * 1_000_000_000 / (at - last).as_nanos().max(1)
        };
        while due <= at {
            series.push([0, 1].map(|way| rate(way).try_into().unwrap_or(u64::MAX)));
            due += Duration::from_secs(1);
        }
        (before, last) = (now, at);
    }
    series
}

/// Leaves `folder` there and empty, or with `remove`, gone.
pub fn clear(folder: &str, remove: bool) -> Result<()> {
    fn empty(folder: &std::path::Path) -> std::io::Result<()> {
        for entry in fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()? {
            let path = entry.path();
            if entry.file_type()?.is_dir() {
                empty(&path).and_then(|()| fs::remove_dir(&path))
            } else {
                fs::remove_file(&path)
            }?;
            step();
        }
        Ok(())
    }
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make {folder}; the export must be writable"))?;
    empty(folder.as_ref())
        .and_then(|()| if remove { fs::remove_dir(folder) } else { Ok(()) })
        .with_context(|| format!("cannot clear {folder}"))
}
