//! `bisect.json` and `journal.jsonl`: what a bisection was asked, and each build and boot since.
//!
//! `bisect-step` names its folder after a hash of the [`Question`]'s JSON, so there even the order of the
//! fields is part of the format.

use super::{BuildRules, Host, Invocation, KernelIdentity, Trial};
use crate::matrix::{Code, KernelSpec, Plan, Tests};
use crate::metric::Metric;
use crate::role::Role;
use crate::stats::verdict::Thresholds;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// `bisect.json`, which is written once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SearchHeader {
    pub format: u32,
    pub question: Question,
    pub host: Host,
    /// As in a run's header.
    pub inputs: BTreeMap<String, String>,
    pub tag: String,
    pub invocation: Invocation,
    #[serde(default)]
    pub build_rules: BuildRules,
    /// Set where the matrix left the link to the host, and the host took a tap.
    #[serde(default)]
    pub default_link_is_tap: bool,
}

/// What a bisection is asked, checked and spelled out. It needs nothing else to be resumed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// With one cell, whose kernels on a searched side only lend their config and patches.
    pub plan: Plan,
    pub between: Between,
    /// `None` to work it out.
    pub side: Option<Side>,
    #[serde(rename = "aim")]
    pub target: Target,
    /// The stock config that the searched kernels start from, in place of the matrix's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// Whether prebuilt releases narrow the range first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prebuilt: bool,
}

/// The revisions that are searched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Between {
    Commits(Commits),
    /// With no `source`, that of the matrix's kernel is taken.
    Series {
        source: Option<Code>,
        patches: PathBuf,
    },
    Configs {
        source: Option<Code>,
        good: PathBuf,
        bad: PathBuf,
    },
    Kernels(Vec<KernelSpec>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commits {
    pub repository: PathBuf,
    /// Full hashes.
    pub good: String,
    pub bad: String,
    pub paths: Vec<String>,
    pub first_parent: bool,
}

impl Commits {
    pub fn code(&self, commit: &str) -> Code {
        Code::Git { repository: self.repository.clone(), rev: commit.to_owned() }
    }
}

/// Whose kernel is searched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Client,
    Server,
    Both,
}

impl Side {
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Client => &[Role::Client],
            Self::Server => &[Role::Server],
            Self::Both => &[Role::Client, Role::Server],
        }
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Self::Client => "the client",
            Self::Server => "the server",
            Self::Both => "both sides together",
        }
    }
}

/// The change that the user is looking for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// `None` for each test's own headline.
    pub metric: Option<MetricChoice>,
    /// A part of the failure's title.
    pub title: Option<String>,
    /// The name of a suite's case, whose failure is followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// Whether the change sought is an improvement or a fix.
    pub seeks_gain: bool,
    /// For all but counts.
    pub thresholds: Thresholds,
}

/// The value of `--metric`. It is stored as it was typed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum MetricChoice {
    Failure,
    /// The instructions of either side.
    Cost,
    Named(Metric),
}

impl From<String> for MetricChoice {
    fn from(text: String) -> Self {
        match text.as_str() {
            "failure" => Self::Failure,
            "cost" => Self::Cost,
            _ => Self::Named(text.into()),
        }
    }
}

impl fmt::Display for MetricChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failure => "failure",
            Self::Cost => "cost",
            Self::Named(metric) => metric.name(),
        })
    }
}

impl From<MetricChoice> for String {
    fn from(choice: MetricChoice) -> Self {
        choice.to_string()
    }
}

/// A line of `journal.jsonl`. A kernel is named by its role and its revision, and a cell by its kernels.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchEntry {
    Built {
        kernel: String,
        key: String,
        seconds: f64,
        /// What a reader of the result should know of it, such as the fixups that it needed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        /// Of a prebuilt kernel: what it takes to get this very build again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        identity: Option<Box<KernelIdentity>>,
    },
    Unbuildable {
        kernel: String,
        why: String,
        seconds: f64,
    },
    Round {
        cells: Vec<String>,
        scope: Scope,
        trials: Vec<Trial>,
    },
    /// The failed rounds just before this ended the command. The next command takes them again.
    #[serde(rename = "broke")]
    Aborted,
    /// `git bisect` had its answer for this commit.
    Answered {
        commit: String,
    },
}

impl SearchEntry {
    /// Every entry that is read from a folder goes through this.
    pub fn upgrade(&mut self) {
        if let Self::Round { trials, .. } = self {
            trials.iter_mut().for_each(Trial::upgrade);
        }
    }
}

/// The samples that a trial takes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    /// Empty for all that are judged.
    pub tests: Tests,
    /// A file size and a record size, or `None` for all.
    pub point: Option<(Option<Bytes>, Option<Bytes>)>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::de::DeserializeOwned;

    fn stored_again<T: Serialize + DeserializeOwned>(stored: &str) -> String {
        serde_json::to_string(&serde_json::from_str::<T>(stored).unwrap()).unwrap()
    }

    #[test]
    fn question_keeps_the_names_and_the_order_that_are_hashed() {
        let plan = crate::matrix::from_text(
            "{client: {kernel: debian-6.1}, server: {kernel: debian-6.1}, workloads: [stream]}",
        );
        let plan = serde_json::to_string(&plan.unwrap()).unwrap();
        let commits =
            r#"{"commits":{"repository":"/r","good":"a","bad":"b","paths":["fs"],"first_parent":true}}"#;
        let series = r#"{"series":{"source":null,"patches":"/p"}}"#;
        let configs = r#"{"configs":{"source":null,"good":"/a","bad":"/b"}}"#;
        for (between, side, metric) in [
            (commits, "null", "null"),
            (series, r#""client""#, r#""failure""#),
            (configs, r#""server""#, r#""cost""#),
            (r#"{"kernels":[]}"#, r#""both""#, r#""rpc.client.READ""#),
        ] {
            let thresholds = r#"{"floor":0.05,"margin":0.1,"alpha":0.05}"#;
            let aim =
                format!(r#"{{"metric":{metric},"title":null,"seeks_gain":false,"thresholds":{thresholds}}}"#);
            let stored = format!(r#"{{"plan":{plan},"between":{between},"side":{side},"aim":{aim}}}"#);
            assert_eq!(stored_again::<Question>(&stored), stored);
        }
    }

    #[test]
    fn each_kind_of_entry_is_stored_as_it_was_read() {
        for stored in [
            r#"{"built":{"kernel":"client 1","key":"k","seconds":1.5}}"#,
            r#"{"unbuildable":{"kernel":"client 2","why":"no","seconds":0.5}}"#,
            r#"{"round":{"cells":["client 1"],"scope":{"tests":[["stream","read"]],"point":[null,null]},"trials":[]}}"#,
            r#""broke""#,
            r#"{"answered":{"commit":"abc"}}"#,
        ] {
            assert_eq!(stored_again::<SearchEntry>(stored), stored);
        }
    }
}
