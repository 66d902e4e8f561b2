//! `history.json` and `journal.jsonl` of a history: the nights of a `watch`, and what it carries between them.

use super::bisection::Side;
use super::check::Evidence;
use serde::{Deserialize, Deserializer, Serialize};

/// `history.json`, which is written once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HistoryHeader {
    pub format: u32,
    pub follows: Follows,
    /// Sets its refs apart from those of another history of the same repository.
    pub tag: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Follows {
    Commits,
    Builds,
}

/// A line of `journal.jsonl`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HistoryEntry {
    /// The last state holds, whichever kind of line has it.
    State(Box<State>),
    /// They share a line, so that what a night has told is never stored without the state that knows it.
    Night {
        #[serde(flatten)]
        night: Box<Night>,
        state: Option<Box<State>>,
    },
    /// The user has taken these regressions as they are.
    Accepted { date: String, numbers: Vec<u32>, state: Box<State> },
}

/// A commit, or one build of a named kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// The full hash, or a build's key.
    pub commit: String,
    /// As a person would name it.
    pub name: String,
    pub subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct State {
    pub pin: Revision,
    /// While regressions are open: the last tip whose distance from the pin they account for.
    pub reference: Option<Revision>,
    /// Oldest first.
    pub regressions: Vec<Regression>,
    /// How many have been told.
    pub told: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// One comparison has shown it, and fresh boots have yet to.
    Suspected,
    Searching,
    /// The culprit is known, but not whether it causes all the symptoms.
    Explaining,
    Settled,
    /// It is kept until that has been told.
    Gone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Regression {
    /// From 1, once it has been told.
    pub number: Option<u32>,
    pub stage: Stage,
    /// The night that first saw it, what that compared, and the run's folder within the history.
    pub night: u32,
    pub tip: Revision,
    pub baseline: Revision,
    pub run: String,
    /// The first is the one that is bisected, and whose end is the regression's.
    #[serde(deserialize_with = "at_least_one")]
    pub symptoms: Vec<Evidence>,
    /// The good and the bad end of the search.
    pub ends: [Revision; 2],
    /// Whether an open regression may be behind it. It is then told only with a culprit of its own.
    pub may_be_known: bool,
    pub bisection: Option<Bisection>,
    pub culprit: Option<KnownCulprit>,
    pub is_culprit_told: bool,
}

fn at_least_one<'de, D: Deserializer<'de>>(stored: D) -> Result<Vec<Evidence>, D::Error> {
    let symptoms = Some(Vec::deserialize(stored)?).filter(|symptoms| !symptoms.is_empty());
    symptoms.ok_or_else(|| serde::de::Error::custom("a regression has no symptoms"))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bisection {
    /// Within the history.
    pub folder: String,
    /// The command that repeats it.
    pub command: String,
    /// Its result in words.
    pub account: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KnownCulprit {
    /// As the branch has it now.
    #[serde(flatten)]
    pub revision: Revision,
    /// The hash that it was found under, if the branch has been rebased since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_as: Option<String>,
    pub parent: Revision,
    pub side: Side,
    pub change: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NightStatus {
    First,
    Unchanged,
    Ok,
    Regression,
    Known,
    Fixed,
    Undecided,
}

/// One call of `watch` that came to its end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Night {
    /// From 1.
    pub number: u32,
    pub date: String,
    pub status: NightStatus,
    pub tip: Revision,
    /// The tip, or an earlier commit where that does not build. `None` if nothing was measured or pinned.
    pub tested: Option<Revision>,
    /// Whether `tested` needs no more rounds.
    pub is_complete: bool,
    /// Of `tested` against the pin.
    pub comparison: Option<NightRun>,
    /// What was told on this night.
    pub news: Vec<(News, Regression)>,
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum News {
    Regression,
    /// Of a regression that was told without one.
    Culprit,
    Fixed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NightRun {
    pub baseline: Revision,
    /// The run's folder, within the history.
    pub run: String,
    /// In words: all that must be alike for two runs' figures to be comparable.
    pub host: String,
    pub readings: Vec<Evidence>,
    /// Failures and samples that do not count, in words.
    pub troubles: Vec<String>,
}
