//! What one run of a test suite gave.

use super::Failure;
use serde::{Deserialize, Serialize};

/// The name that stands for a suite as a case. It fails where the suite ends early, and none of its cases is to blame.
pub const WHOLE_SUITE: &str = "(the suite itself)";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteRun {
    /// The cases that were to run alone. With none, the whole suite was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<String>,
    /// Whether it ran other cases than those too. Their results are left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ran_others: bool,
    /// In the order in which they ran.
    pub cases: Vec<CaseResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<EarlyEnd>,
    /// Where the trial had to boot again before it: the folder of those guests' logs, within the trial's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub logs: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    pub outcome: CaseOutcome,
    /// What a case that did not pass has printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaseOutcome {
    Passed,
    /// It passed, and the suite has a doubt.
    Warned,
    Skipped,
    Failed,
}

/// A crash or a hang, or the suite's own `Bail out!`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EarlyEnd {
    pub failure: Failure,
    pub place: EndPlace,
    /// The cases that the suite had announced, and gave no result for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndPlace {
    In(String),
    /// In the case after this one, or in the first. Some suites name a case only once it is over.
    After(Option<String>),
    /// In any case or in none, since the suite tells its results only at the end.
    Anywhere,
    BetweenCases,
}

impl SuiteRun {
    pub fn is_whole(&self) -> bool {
        self.asked.is_empty()
    }

    /// For a run that is after one case. `None` if it says nothing of that case.
    pub fn has_failed(&self, name: &str) -> Option<bool> {
        let mut own =
            self.cases.iter().filter(|it| it.name == name && it.outcome != CaseOutcome::Skipped).peekable();
        match (own.peek(), self.ending.as_ref().map(|ending| &ending.place)) {
            (_, ending) if name == WHOLE_SUITE => Some(ending.is_some()),
            (Some(_), _) => Some(own.any(|it| it.outcome == CaseOutcome::Failed)),
            (None, Some(EndPlace::In(running))) => (running == name).then_some(true),
            (None, Some(EndPlace::After(_) | EndPlace::Anywhere)) => Some(true),
            (None, Some(EndPlace::BetweenCases) | None) => None,
        }
    }
}
