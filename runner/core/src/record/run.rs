//! `run.json` and `commands.jsonl`: what a run was asked to do, and with what.

use super::Host;
use super::check::Check;
use crate::matrix::{Count, KernelSpec, Plan, Settings, Until};
use crate::text::{one_line, secrets};
use crate::units::Span;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    #[serde(default)]
    pub build_rules: BuildRules,
    /// Set in a shard for Slurm whose matrix has default links, which are settled where it runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub node_chooses_link: bool,
    /// Set where `check` or `watch` brought the kernels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exploring: Option<super::exploring::Exploring>,
}

/// The rules by which a folder's kernels were built from source. Work that began under other rules than today's cannot
/// build its kernels again, so a change to what a build produces needs a new name here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BuildRules {
    /// Those of the first release, by which nothing is built any more.
    #[default]
    #[serde(rename = "plain")]
    Retired,
    /// Flags, stock fixups and options are chosen by the kernel's version, and a small effect gets second builds.
    ByEra,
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
    /// What the whole plan waits for.
    #[serde(default, skip_serializing_if = "Until::is_default")]
    pub until: Until,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelRecord {
    pub spec: KernelSpec,
    pub identity: KernelIdentity,
}

/// Exactly which kernel this is. The cache keeps it beside the kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KernelIdentity {
    pub key: String,
    /// As `uname -r` prints it.
    pub release: String,
    /// Where it came from, in words.
    pub origin: String,
    /// What it was made from: names with their hashes.
    pub inputs: BTreeMap<String, String>,
    /// The file that QEMU boots: `vmlinux`, or `bzImage` for a kernel with no PVH entry point or with KASAN.
    pub boots_from: String,
    pub sha256: String,
    /// What happened while it was made that a reader of the results should know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl std::fmt::Display for KernelIdentity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, from {}", one_line(&self.release), one_line(&secrets::hide(&self.origin)))?;
        self.note.iter().try_for_each(|note| write!(f, " ({note})"))
    }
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
        let words = arguments.iter().skip(1).map(|word| crate::text::shell_word(word));
        std::iter::once("kmatrix".to_owned()).chain(words).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub rounds: Count,
    /// On the time of all the run's trials together.
    pub budget: Option<Span>,
    /// Whether a check may take up to twice its budget, where it would else end with nothing to say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_overtime: bool,
}

impl Limits {
    pub fn firm(rounds: Count, budget: Option<Span>) -> Self {
        Self { rounds, budget, allows_overtime: false }
    }
}
