//! `trials.jsonl`: each boot of a cell, with its samples.

use super::{Capture, Failure, KernelWarning, SuiteRun};
use crate::metric::{Better, Divisor, Headline, Metric, Metrics, Unit};
use crate::units::Bytes;
use kmatrix_protocol::{CardFacts, MountFacts};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// File size and record size.
pub type Point = (Option<Bytes>, Option<Bytes>);

/// A line of `trials.jsonl`: one boot of one cell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Its place in the plan's cells.
    pub cell: usize,
    /// From 1, or [`Trial::SWEEP`].
    pub round: u32,
    /// Trials that were booted together and took turns have the same number. On the simulated clock it is 0 for all.
    pub batch: u32,
    /// On the simulated clock: the seed of the small delays that make this boot unlike any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shake: Option<u32>,
    pub started: String,
    /// How often the run had been resumed by then. A reader works it out from the times where it is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<u32>,
    /// Its share of the run's time.
    pub seconds: f64,
    /// The part of that which a later round, running only the judged tests, would need again.
    pub repeat_seconds: f64,
    /// The folder of its consoles and kernel logs, within the run folder.
    pub logs: String,
    pub mount: Option<MountRecord>,
    /// The drivers and speeds of real cards, by node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cards: BTreeMap<String, Vec<CardRecord>>,
    /// The kernel's drivers for the mount's ciphers and for RDMA, by node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub drivers: BTreeMap<String, Vec<String>>,
    /// Whether vhost-net carried the link.
    pub vhost: bool,
    pub samples: Vec<Sample>,
    pub warnings: Vec<KernelWarning>,
    pub failure: Option<Failure>,
    /// A doubt about an imported table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// What in an imported file was not used, or was taken in one of two ways.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: ReadBacks,
}

/// The settings that were read back from the guests, by name.
pub type ReadBacks = BTreeMap<String, ReadBack>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub asked: String,
    /// What the guest had instead. `None` where the setting took effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
}

impl ReadBack {
    /// Says so if the setting of this name did not take effect.
    pub fn complaint(&self, name: &str) -> Option<String> {
        let Self { asked, found } = self;
        Some(format!(
            "`{name}` did not take effect: the matrix asks for {asked}, and the guest has {}",
            found.as_ref()?
        ))
    }

    /// Adds those of another node or another boot. One that did not take effect is kept.
    pub fn gather(all: &mut ReadBacks, more: impl IntoIterator<Item = (String, Self)>) {
        for (name, read_back) in more {
            if all.get(&name).is_none_or(|known| known.found.is_none()) {
                all.insert(name, read_back);
            }
        }
    }
}

impl Trial {
    /// The round of a trial that comes after all the others, and runs only the tests that are not judged.
    pub const SWEEP: u32 = 0;
}

/// A mount as the client's kernel described it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MountRecord {
    pub fstype: String,
    pub options: String,
    pub readahead_kib: Option<u64>,
}

impl From<MountFacts> for MountRecord {
    fn from(mount: MountFacts) -> Self {
        Self { fstype: mount.fstype, options: mount.options, readahead_kib: mount.readahead_kib }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CardRecord {
    pub driver: String,
    /// The speed that was negotiated, where the card has one.
    pub megabits: Option<u32>,
}

impl From<CardFacts> for CardRecord {
    fn from(card: CardFacts) -> Self {
        Self { driver: card.driver, megabits: card.megabits }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub workload: String,
    pub test: String,
    pub size: Option<Bytes>,
    pub record: Option<Bytes>,
    /// Which repeat within the trial, from 1.
    pub turn: u32,
    pub status: Status,
    /// The reason for any status but `valid`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// Whether it is invalid for having read or written the wrong bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_wrong_data: bool,
    /// Why the test could not be done. Such a sample is invalid and has no metrics, and its cell went on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    pub metrics: Metrics,
    /// Each client's own metrics, where there are several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, Metrics>,
    /// Of a timed sample: values for each whole second.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seconds: BTreeMap<Metric, Vec<f64>>,
    /// The metric that stands for the sample, where that is not its throughput.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<HeadlineRecord>,
    /// Only in `captures.jsonl`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture: Option<Box<Capture>>,
    /// A run of a test suite has this in place of metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<Box<SuiteRun>>,
}

impl Sample {
    /// What its metrics of work, such as instructions, are divided by.
    pub fn divisor(&self) -> Divisor {
        Divisor::of_sample(&self.metrics, &self.headline().unit)
    }

    pub fn headline(&self) -> Headline {
        self.headline.clone().map(Into::into).unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeadlineRecord {
    metric: Metric,
    unit: Unit,
    lower_is_better: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_judged_alone: bool,
}

impl From<Headline> for HeadlineRecord {
    fn from(Headline { metric, unit, better, is_judged_alone }: Headline) -> Self {
        Self { metric, unit, lower_is_better: better == Better::Lower, is_judged_alone }
    }
}

impl From<HeadlineRecord> for Headline {
    fn from(HeadlineRecord { metric, unit, lower_is_better, is_judged_alone }: HeadlineRecord) -> Self {
        Self {
            metric,
            unit,
            better: if lower_is_better { Better::Lower } else { Better::Higher },
            is_judged_alone,
        }
    }
}

/// From best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Valid,
    /// Valid, but the client's cache rightly did some of the work, as when a test revisits records.
    CacheBound,
    /// Only in the folders of earlier releases: read from the cache of a warm client. It does not count, and is no fault.
    Cached,
    Invalid,
}

impl Status {
    pub fn counts(self) -> bool {
        self <= Self::CacheBound
    }
}
