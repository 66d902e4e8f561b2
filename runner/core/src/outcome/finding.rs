//! A finding and its symptoms, with the id by which it is accepted.

use crate::analysis::{AxisStep, Pair, SeenIncident};
use crate::matrix::Plan;
use crate::record::bisection::Side;
use crate::record::check::{Evidence, FindingKind, Topic};
use crate::text::slug;
use crate::why::Explanation;
use sha2::{Digest, Sha256};

/// One piece of evidence, with the place in the run that it comes from.
pub struct Symptom<'a> {
    pub evidence: Evidence,
    /// Those that show it. There is at least one.
    pub pairs: Vec<Pair<'a>>,
    pub shown: Shown<'a>,
}

pub enum Shown<'a> {
    /// By an answer, whose place among the answers this has.
    Figure {
        answer: usize,
        /// Empty unless the figure is worse.
        explanation: Box<Explanation>,
        /// The RPC operation or the kernel function that is most behind it.
        cause: Option<String>,
    },
    /// As the cell of the first pair had it.
    Failure(&'a SeenIncident),
    /// By the case that has this place among the outcome's.
    Case(usize),
}

/// All that one cause has made worse.
pub struct Finding<'a> {
    pub id: String,
    pub side: Option<Side>,
    /// The first is the surest to show again, and so the one to bisect.
    pub symptoms: Vec<Symptom<'a>>,
    pub is_accepted: bool,
}

impl Finding<'_> {
    pub fn kind(&self) -> FindingKind {
        self.symptoms[0].evidence.kind()
    }

    pub fn is_outside_nfs(&self) -> bool {
        self.symptoms.iter().all(|symptom| symptom.evidence.outside_nfs)
    }
}

impl<'a> Symptom<'a> {
    pub fn answer(&self) -> Option<usize> {
        if let Shown::Figure { answer, .. } = self.shown { Some(answer) } else { None }
    }

    pub fn step(&self) -> Option<AxisStep<'a>> {
        self.pairs[0].step
    }

    /// The workload and the test, unless it is a failure of the whole cell.
    pub fn test(&self) -> Option<(&str, &str)> {
        self.evidence.test()
    }

    /// Its test's, or that of the explored program which ends in this failure.
    pub fn workload<'b, S>(&'b self, plan: &'b Plan<S>) -> Option<&'b str> {
        let pinned =
            plan.suspects.iter().find(|(name, it)| self.evidence.place.pins.contains(&it.as_set(name)));
        self.test().map(|(workload, _)| workload).or(pinned.map(|(name, _)| name.as_str()))
    }

    pub(super) fn id(&self, is_check: bool) -> String {
        match self.step() {
            _ if is_check => self.evidence.id(),
            Some(step) => self.evidence.id_in(&format!("{}={}", step.axis, step.value)),
            None => self.evidence.id_in(self.pairs[0].ids.cell),
        }
    }
}

impl Evidence {
    pub fn kind(&self) -> FindingKind {
        match &self.topic {
            Topic::Metric { metric, .. } => FindingKind::of_metric(metric),
            Topic::Failure { .. } | Topic::Case { .. } => self.failure_kind.unwrap_or(FindingKind::Fails),
        }
    }

    pub fn test(&self) -> Option<(&str, &str)> {
        match &self.topic {
            Topic::Metric { workload, test, .. } => Some((workload, test)),
            Topic::Failure { .. } | Topic::Case { .. } => {
                self.place.failed_test.as_ref().map(|(workload, test)| (&**workload, &**test))
            }
        }
    }

    /// In a check or a history.
    pub fn id(&self) -> String {
        self.id_in("")
    }

    /// It has no figure and no metric, since one host counts instructions where another measures CPU time.
    fn id_in(&self, cell: &str) -> String {
        let test = self.test().map(|(workload, test)| format!("{workload} {test}"));
        let (what, detail) = match &self.topic {
            Topic::Metric { side, .. } => (test.unwrap_or_default(), side.map_or("", |side| side.name())),
            Topic::Case { workload, case } => (case.clone(), workload.as_str()),
            Topic::Failure { failure } => (test.unwrap_or_else(|| failure.clone()), failure.as_str()),
        };
        let (kind, name) = (self.kind().to_string(), slug(&what).to_lowercase());
        let hash = Sha256::digest([&kind, &what, detail, cell].join("\n"));
        let words = name.split(['-', '.']).filter(|word| !word.is_empty() && *word != kind).take(6);
        format!(
            "{kind}-{}{}",
            String::from_iter(words.map(|word| format!("{word}-"))),
            hex::encode(&hash[..3])
        )
    }
}
