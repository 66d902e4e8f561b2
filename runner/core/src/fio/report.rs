//! What one run of fio reports, in whichever format, and the figures of each of its groups.

use super::JobOptions;
use crate::metric::{Metrics, work};
use crate::units::Bytes;
use std::collections::BTreeMap;

/// Each percentile of latency that is kept, with its name in a metric.
pub const PERCENTILES: [(f64, &str); 3] = [(50.0, "p50"), (90.0, "p90"), (99.0, "p99")];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FioReport {
    pub jobs: Vec<JobResult>,
}

/// One job, or with `group_reporting` all those of its group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobResult {
    pub name: String,
    pub group: u64,
    /// An errno, or zero.
    pub error: i32,
    pub read: Transfer,
    pub write: Transfer,
    /// Both together, where `unified_rw_reporting` gives them in no other way.
    pub mixed: Transfer,
    /// JSON has them since fio 2.3. Text output shows only a few.
    pub options: JobOptions,
    /// Whether it is known to stand for several jobs.
    pub is_sum: bool,
}

/// What a job moved in one direction.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Transfer {
    pub bytes: u64,
    pub operations: f64,
    pub milliseconds: u64,
    /// In seconds, in the order of [`PERCENTILES`].
    pub latencies: [Option<f64>; 3],
}

/// Jobs that fio reports together. They run side by side.
pub struct Group<'a> {
    pub id: u64,
    pub test: String,
    jobs: Vec<&'a JobResult>,
}

impl FioReport {
    /// In the order in which they began. With several clients, a group has the jobs of each.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut by_id: BTreeMap<u64, Vec<&JobResult>> = BTreeMap::new();
        self.jobs.iter().for_each(|job| by_id.entry(job.group).or_default().push(job));
        let tests = super::test_names(by_id.values().map(|jobs| jobs[0].name.as_str()));
        by_id.into_iter().zip(tests).map(|((id, jobs), test)| Group { id, test, jobs }).collect()
    }

    /// All its jobs, whatever their groups.
    pub fn whole(&self) -> Group<'_> {
        Group { id: 0, test: super::WHOLE_JOB.into(), jobs: self.jobs.iter().collect() }
    }

    /// A client of fio's servers adds up their jobs, across groups too, and lists that as one more.
    pub fn drop_sum_of_clients(&mut self) {
        if !self.jobs.iter().all(JobResult::is_sum_of_clients) {
            self.jobs.retain(|job| !job.is_sum_of_clients());
        }
    }
}

impl Transfer {
    /// Takes a percentile's latency, if it is one of those that are kept.
    pub fn set_latency(&mut self, percentile: f64, seconds: f64) {
        if let Some(index) = PERCENTILES.iter().position(|(kept, _)| *kept == percentile) {
            self.latencies[index] = Some(seconds).filter(|seconds| seconds.is_finite() && *seconds > 0.0);
        }
    }
}

impl JobResult {
    pub fn is_sum_of_clients(&self) -> bool {
        self.name == "All clients"
    }

    fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        [&self.read, &self.write, &self.mixed].into_iter().filter(|transfer| transfer.bytes > 0)
    }

    pub fn bytes(&self) -> u64 {
        self.transfers().map(|transfer| transfer.bytes).fold(0, u64::saturating_add)
    }

    pub fn milliseconds(&self) -> u64 {
        let times = self.transfers().map(|transfer| transfer.milliseconds);
        if self.reads_back() { times.fold(0, u64::saturating_add) } else { times.max().unwrap_or(0) }
    }

    /// A job that verifies reads after it has written, and fio times the two apart. Any other does both at once.
    fn reads_back(&self) -> bool {
        match self.options.pattern() {
            Some("write" | "randwrite") => {
                ["verify", "verify_pattern"].iter().any(|name| self.options.is_on(name))
            }
            Some(_) => false,
            None => {
                let Self { read, write, .. } = self;
                !self.is_sum && read.bytes == write.bytes && read.milliseconds != write.milliseconds
            }
        }
    }

    /// The least of a buffered transfer that cannot be a second visit to the same bytes.
    fn distinct_bytes(&self, transfer: &Transfer) -> u64 {
        let Self { options, .. } = self;
        let size =
            options.get("filesize").or(options.get("size")).and_then(|size| size.parse::<Bytes>().ok());
        let once = size.map_or(transfer.bytes, |size| size.0.min(transfer.bytes));
        let is_random = options.pattern().is_some_and(|pattern| pattern.starts_with("rand"));
        match options.get("random_distribution") {
            _ if !is_random => once,
            // A skewed draw may keep to one block.
            Some(distribution) if distribution != "random" => once.min(512),
            // Free draws touch at least 1 − 1/e of this on average. Half of that leaves room for chance.
            _ if options.is_on("norandommap") || options.is_on("blockalign") => once / 3,
            _ => once,
        }
    }
}

/// Of groups that ran one after another.
pub fn time_in_turn(groups: &[Group]) -> u64 {
    groups.iter().map(Group::milliseconds).fold(0, u64::saturating_add)
}

impl Group<'_> {
    pub fn bytes(&self) -> u64 {
        self.jobs.iter().map(|job| job.bytes()).fold(0, u64::saturating_add)
    }

    pub fn operations(&self) -> f64 {
        self.jobs.iter().flat_map(|job| job.transfers()).map(|transfer| transfer.operations).sum()
    }

    pub fn milliseconds(&self) -> u64 {
        self.jobs.iter().map(|job| job.milliseconds()).max().unwrap_or(0)
    }

    /// In milliseconds. Every format gives it exactly.
    pub fn longest_transfer(&self) -> u64 {
        self.jobs
            .iter()
            .flat_map(|job| job.transfers())
            .map(|transfer| transfer.milliseconds)
            .max()
            .unwrap_or(0)
    }

    /// Why its figures do not count, if they do not.
    pub fn problem(&self) -> Option<String> {
        if let Some(JobResult { name, error, .. }) = self.jobs.iter().find(|job| job.error != 0) {
            let why = std::io::Error::from_raw_os_error(*error).to_string().replace("os error ", "");
            return Some(format!("fio's job `{name}` failed: {why}"));
        }
        let (_, option) =
            super::staggering_option(self.jobs.iter().map(|job| (job.name.as_str(), &job.options)))?;
        Some(format!("with `{option}`, fio's report does not say how long its jobs took together"))
    }

    /// Throughput and rate, in all.
    pub fn speed(&self) -> Metrics {
        let amounts = [(&work::THROUGHPUT, self.bytes() as f64), (&work::RATE, self.operations())];
        let speeds =
            amounts.map(|(family, amount)| (family.metric(), amount * 1e3 / self.milliseconds() as f64));
        speeds.into_iter().filter(|(_, speed)| speed.is_finite() && *speed > 0.0).collect()
    }

    /// Throughput each way, and latency. Percentiles of several jobs cannot be merged, so the worst stand for all.
    pub fn details(&self) -> Metrics {
        let mut metrics = Metrics::new();
        for (way, of) in WAYS {
            let transfers = || self.jobs.iter().map(|job| of(job)).filter(|transfer| transfer.bytes > 0);
            let bytes: f64 = transfers().map(|transfer| transfer.bytes as f64).sum();
            let longest = transfers().map(|transfer| transfer.milliseconds).max().filter(|time| *time > 0);
            metrics.extend(longest.map(|time| (work::THROUGHPUT.with(way), bytes * 1e3 / time as f64)));
        }
        for (index, (_, name)) in PERCENTILES.into_iter().enumerate() {
            let all = self.jobs.iter().flat_map(|job| job.transfers()).filter_map(|it| it.latencies[index]);
            metrics.extend(all.reduce(f64::max).map(|worst| (work::LATENCY.with(name), worst)));
        }
        metrics
    }

    /// The bytes that must cross the link, read and written. Direct I/O all does. Buffered jobs may go over a file
    /// again, or share one.
    pub fn distinct_bytes(&self) -> [u64; 2] {
        WAYS.map(|(_, of)| {
            self.jobs.iter().fold(0, |so_far: u64, job| match job.options.get("filename") {
                _ if job.options.is_on("direct") => so_far.saturating_add(of(job).bytes),
                Some(_) => so_far.max(job.distinct_bytes(of(job))),
                None => so_far.saturating_add(job.distinct_bytes(of(job))),
            })
        })
    }
}

type Way = (&'static str, fn(&JobResult) -> &Transfer);

const WAYS: [Way; 2] = [("read", |job| &job.read), ("write", |job| &job.write)];
