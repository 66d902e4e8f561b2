//! What a run folder holds. Released fields keep their names and meaning; new ones have defaults.

use crate::kernel::Identity;
use crate::machine::Accel;
use crate::crash::{Report, Trouble};
use crate::machine::placement::Placement;
use crate::matrix::{Count, KernelSpec, Plan, Settings};
use crate::units::{Bytes, Span};
use kmatrix_protocol::{CardFacts, MountFacts};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// `run.json`: all that is known before the first boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// `None` for imported results.
    pub host: Option<Host>,
    pub kernels: Vec<KernelRecord>,
    /// The version of each package in the tools images, and the hash of each of the workloads' files.
    pub inputs: BTreeMap<String, String>,
    /// Names the run's folder on an external server.
    pub tag: String,
    pub plan: Plan<Option<Settings>>,
    /// Set where the plan is one part of a matrix. Until a host has taken it up, `host` is `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// The host of each shard, where the run was merged from some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<Host>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
    /// Where its cells are in the whole plan.
    pub cells: Vec<usize>,
    /// The whole plan's chance of a false alarm, and its hash.
    pub alpha: f64,
    pub matrix: String,
}

/// `None` where the host does not say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub governor: Option<String>,
    pub turbo: Option<bool>,
    pub smt: Option<bool>,
    pub load: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelRecord {
    pub spec: KernelSpec,
    pub identity: Identity,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub cpu: String,
    pub cores: usize,
    pub memory: Bytes,
    pub qemu: String,
    pub accel: Accel,
    pub accel_reason: String,
    pub guest_cpu: String,
    #[serde(default)]
    pub tuning: Tuning,
    #[serde(default)]
    pub placement: Placement,
    /// The addresses of those that the run uses.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub appliances: BTreeSet<String>,
}

/// A line of `commands.jsonl`: the command that began the run, or one that took it further.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub started: String,
    pub kmatrix: String,
    pub arguments: Vec<String>,
    pub folder: String,
    pub load: Option<f64>,
    pub limits: Limits,
}

impl Invocation {
    pub fn now(limits: Limits, load: Option<f64>) -> Self {
        Self {
            started: jiff::Timestamp::now().to_string(),
            kmatrix: env!("CARGO_PKG_VERSION").into(),
            arguments: std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            load,
            limits,
        }
    }

    /// Less a flag and its value.
    pub fn without(&self, flag: &str) -> Self {
        let before = std::iter::once("").chain(self.arguments.iter().map(String::as_str));
        let kept = self
            .arguments
            .iter()
            .zip(before)
            .filter(|(word, before)| *before != flag && word.split('=').next() != Some(flag));
        Self { arguments: kept.map(|(word, _)| word.clone()).collect(), ..self.clone() }
    }

    /// As it was typed, or with `anew` less the folder that it has now filled.
    pub fn command(&self, anew: bool) -> String {
        let arguments = if anew { self.without("--out").arguments } else { self.arguments.clone() };
        let words = arguments.iter().skip(1).map(|word| crate::text::quoted(word));
        std::iter::once("kmatrix".to_owned()).chain(words).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub rounds: Count,
    /// On the time of all the run's trials together.
    pub budget: Option<Span>,
}

/// A line of `trials.jsonl`: one boot of one cell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Its place in the plan's cells.
    pub cell: usize,
    pub round: u32,
    /// Trials that were booted together and took turns have the same number.
    pub batch: u32,
    pub started: String,
    /// Its share of the run's time.
    pub seconds: f64,
    /// The part of that which a later round, running only the judged tests, would need again.
    pub repeat_seconds: f64,
    /// The folder of its consoles and kernel logs, within the run folder.
    pub logs: String,
    pub mount: Option<MountFacts>,
    /// The drivers and speeds of real cards, by node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cards: BTreeMap<String, Vec<CardFacts>>,
    /// Whether vhost-net carried the link.
    pub vhost: bool,
    pub samples: Vec<Sample>,
    pub warnings: Vec<KernelWarning>,
    pub failure: Option<Failure>,
    /// A doubt about an imported table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

pub type Metrics = BTreeMap<String, f64>;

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
    pub metrics: Metrics,
    /// Each client's own metrics, where there are several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, Metrics>,
    /// Of a timed sample: values for each whole second.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seconds: BTreeMap<String, Vec<f64>>,
    /// The metric that stands for the sample, where that is not its throughput.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<Headline>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Headline {
    pub metric: String,
    pub unit: String,
    pub lower_is_better: bool,
}

impl Headline {
    /// The metrics that get verdicts: this one, and beside the client's cost the server's.
    pub fn judged(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.metric.as_str()).chain((self.metric == "cost.client").then_some("cost.server"))
    }
}

impl Default for Headline {
    fn default() -> Self {
        Self { metric: "throughput".into(), unit: unit_of("throughput").into(), lower_is_better: false }
    }
}

/// From best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Valid,
    /// Valid, but the test revisits records, so most of its bytes rightly stay in the client's cache.
    CacheBound,
    /// Read from the client's cache because the matrix turned the remount off. Not an NFS number, and not a fault.
    Cached,
    Invalid,
}

impl Status {
    pub fn counts(self) -> bool {
        self <= Self::CacheBound
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KernelWarning {
    pub node: String,
    pub report: Report,
}

/// What ended a cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub node: String,
    pub during: String,
    pub title: String,
    /// The console's lines about it.
    pub excerpt: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Crash(Trouble),
    Hang,
    /// The guest reset or powered off without a word.
    Vanished,
    /// A request failed in the guest: a refused mount, an I/O error.
    Error,
    /// QEMU was killed, stopped or broken. That says nothing about the kernel.
    Machine,
    /// QEMU refused to start it, as when the host lacks the memory.
    NoMachine,
    /// A kernel was built without something that the cell needs. This is no fault.
    Unsupported,
}

impl Failure {
    pub fn is_fault(&self) -> bool {
        self.kind != FailureKind::Unsupported
    }
}

/// The unit of a metric, which follows from its name.
pub fn unit_of(metric: &str) -> &'static str {
    match metric.split('.').next().unwrap_or_default() {
        "throughput" => "B/s",
        _ if metric.ends_with("_rate") => "B/s",
        "rate" => "op/s",
        "cost" => "instructions",
        "elapsed" | "latency" | "rtt" | "queue" => "s",
        "rpc" => "calls",
        "cpu" | "thread" | "tcp_share" => "share",
        _ if metric.ends_with(".connections") => "count",
        "mount" | "bytes" | "payload" => "B",
        _ if metric.ends_with("_bytes") => "B",
        _ => "count",
    }
}
