//! A new kernel against an old one: what was asked, and what the answers came to.

use super::bisection::{Between, Side};
use crate::metric::amount::WorkUnit;
use crate::metric::{Metric, Per, Unit};
use crate::role::Role;
use serde::{Deserialize, Serialize};

/// All that is needed to run it, and to bisect what it finds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// A stock matrix's name, or a whole path.
    pub matrix: String,
    /// As `--set` takes them.
    pub sets: Vec<String>,
    /// Those that the new kernel is tried in.
    pub roles: Vec<Role>,
    /// The old one, and then the new one.
    pub kernels: [CheckedKernel; 2],
    pub between: Between,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckedKernel {
    pub name: String,
    /// As a matrix has it under `kernels`. `None` where the matrix knows the name.
    pub definition: Option<String>,
}

/// A question that is asked of one pair of kernels after another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Topic {
    /// `side` is the one that differs. In a check that is where the new kernel runs.
    Metric { side: Option<Role>, workload: String, test: String, metric: Metric },
    /// By its signature.
    Failure { failure: String },
    /// Of a test suite.
    Case { workload: String, case: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Worse,
    Better,
    /// More rounds are needed.
    Open,
    /// It is the same, or at least no worse.
    Clear,
}

/// The ways in which a cell can be worse than its baseline. Failures come first, the gravest at the top, and then the
/// figures in the order in which they repeat on another host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    WrongData,
    Crash,
    Hang,
    Fails,
    Warning,
    MoreCalls,
    MoreBytes,
    MoreWork,
    Slower,
}

impl FindingKind {
    pub fn of_metric(metric: &Metric) -> Self {
        match metric.unit() {
            Unit::Calls => Self::MoreCalls,
            Unit::Bytes if metric.grows_with_work() => Self::MoreBytes,
            Unit::Share if metric.role().is_some() => Self::MoreWork,
            _ if metric.depends_on_clock() && metric.per() != Per::Work => Self::Slower,
            _ => Self::MoreWork,
        }
    }

    pub fn is_failure(self) -> bool {
        self <= Self::Warning
    }
}

/// What a comparison shows on one topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    #[serde(flatten)]
    pub topic: Topic,
    pub standing: Standing,
    /// The log ratio, with positive for worse. It is 1 for a failure that only the new kernel has, and −1 for one that
    /// cost only the old kernel its figures.
    pub d: f64,
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Before and after.
    pub figures: Option<[f64; 2]>,
    pub unit: Unit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<WorkUnit>,
    pub place: BestCell,
    /// Of a failure. A metric's follows from the metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_kind: Option<FindingKind>,
    /// Whether the loss is known to lie outside NFS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outside_nfs: bool,
}

/// The cell in which a topic is best bisected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BestCell {
    /// Both, where it shows only beside the new kernel on the other side. `None` on an axis of neither side.
    pub side: Option<Side>,
    /// The values of the matrix's own axes, as `--set` takes them.
    pub pins: Vec<String>,
    /// For a failure of one test: its workload and its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_test: Option<(String, String)>,
}
