//! One sample that a trial is to take.

use super::WorkloadEntry;
use super::sizes::SizeAndRecord;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A sample that runs for longer averages the host's noise for itself. A timed warm-up stops here too.
pub(super) const SHORT_TIME: Duration = Duration::from_millis(500);

/// One test of a workload, at one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub test: &'static str,
    pub size: Option<Bytes>,
    pub record: Option<Bytes>,
}

impl Case {
    pub(super) fn at(test: &'static str, (size, record): SizeAndRecord) -> Self {
        Self { test, size: Some(size), record: Some(record) }
    }

    /// The sizes of a case that was made by [`Self::at`].
    pub(super) fn point(self) -> SizeAndRecord {
        self.size.zip(self.record).expect("a workload that sweeps gives each of its cases both sizes")
    }

    /// Which of its workload's tests this is.
    pub(super) fn test_among<T: Copy>(self, tests: &[T], name: fn(T) -> &'static str) -> T {
        let found = tests.iter().copied().find(|test| name(*test) == self.test);
        found.expect("a case goes back to the workload that made it")
    }
}

pub(super) fn first_of_each_test(cases: &[Case]) -> Vec<Case> {
    let mut firsts: Vec<Case> = Vec::new();
    for case in cases {
        if firsts.iter().all(|first| first.test != case.test) {
            firsts.push(*case);
        }
    }
    firsts
}

/// What a sample may record besides its counts. These names are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaptureKind {
    Pcap,
    Trace,
    /// Only the two tracepoints that time each call.
    Latency,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purpose {
    Timing,
    /// These two would slow a sample, so they have samples of their own.
    Profile,
    Capture(BTreeSet<CaptureKind>),
}

/// Some runs of a test suite.
#[derive(Debug, Clone, PartialEq)]
pub struct SuiteRequest {
    /// With none, the whole suite runs.
    pub cases: Arc<[String]>,
    pub times: u32,
}

/// By the name of the suite's workload.
pub type SuiteRequests = BTreeMap<String, Vec<SuiteRequest>>;

#[derive(Debug, Clone)]
pub struct Step<'a> {
    pub workload: &'a WorkloadEntry,
    /// The workload's place among the cell's, which names the folder of its files in the guests.
    pub workload_index: usize,
    pub case: Case,
    /// `None` for a warm-up.
    pub turn: Option<u32>,
    pub judged: bool,
    pub is_short: bool,
    /// Whether it is left out if its test's samples so far agree.
    pub is_spare: bool,
    pub is_simulated: bool,
    pub purpose: Purpose,
    /// Of a suite: the cases that are to run alone.
    pub asked: Arc<[String]>,
}

impl Step<'_> {
    /// A warm-up is not recorded, so it may do less than its workload's settings say.
    pub fn is_warm_up(&self) -> bool {
        self.turn.is_none()
    }

    pub fn is_suite(&self) -> bool {
        matches!(self.workload.kind.procedure(), Some(super::Procedure::Suite(_)))
    }

    /// Whether later rounds are likely to have it too. They run only a few of a suite's cases.
    pub fn recurs(&self) -> bool {
        self.judged && !(self.is_suite() && self.asked.is_empty())
    }

    /// What it takes on any host.
    pub fn least_time(&self) -> Duration {
        let pause = if self.is_warm_up() { Duration::ZERO } else { self.workload.pause.0 };
        pause + self.workload.kind.least_time(self)
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.case.size {
            Some(size) => write!(f, "\"{}\" of {size}", self.case.test),
            None if self.is_suite() => f.write_str(&self.workload.name),
            None => write!(f, "\"{}\" of {}", self.case.test, self.workload.name),
        }
    }
}
