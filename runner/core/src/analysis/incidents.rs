//! All that can go wrong in a boot, in one shape. Runs and bisections both know a failure by this.

use super::CellSummary;
use crate::record::check::FindingKind;
use crate::record::{CrashKind, Failure, FailureKind, Sample, Trial};
use crate::sample::WRONG_DATA;

/// A crash, a hang, a test that failed, wrong data or a kernel's warning.
#[derive(Debug, Clone)]
pub struct Incident {
    pub kind: FindingKind,
    /// The same for the same fault on any boot and with any kernel.
    pub signature: String,
    /// What happened on this boot.
    pub title: String,
    pub node: String,
    /// The workload and the test, where only that test is lost.
    pub test: Option<(String, String)>,
    /// What the cell was doing, where this ended it.
    pub ended_during: Option<String>,
    pub console: Vec<String>,
}

pub fn kind_of_ending(failure: &Failure) -> FindingKind {
    match failure.kind {
        FailureKind::Hang | FailureKind::Crash(CrashKind::Lockup) => FindingKind::Hang,
        FailureKind::Crash(_) | FailureKind::Vanished => FindingKind::Crash,
        _ => FindingKind::Fails,
    }
}

impl Incident {
    /// A failure of the host's is none, and nor is a cell that a kernel does not support.
    pub fn all_in(trial: &Trial) -> impl Iterator<Item = Self> {
        let ending = trial.failure.iter().filter(|failure| failure.is_fault() && !failure.is_host_failure());
        let warnings = trial.warnings.iter().map(|warning| Self {
            kind: FindingKind::Warning,
            signature: warning.report.title(),
            title: warning.report.title(),
            node: warning.node.clone(),
            test: None,
            ended_during: None,
            console: warning.report.lines.clone(),
        });
        ending.map(Self::ending).chain(trial.samples.iter().filter_map(Self::of_sample)).chain(warnings)
    }

    fn ending(failure: &Failure) -> Self {
        let kind = kind_of_ending(failure);
        let Failure { signature, title, node, during, excerpt, .. } = failure.clone();
        Self { kind, signature, title, node, test: None, ended_during: Some(during), console: excerpt }
    }

    fn of_sample(sample: &Sample) -> Option<Self> {
        let Sample { workload, test, failure, has_wrong_data, note, .. } = sample;
        let (kind, signature) = match failure {
            _ if *has_wrong_data => (FindingKind::WrongData, WRONG_DATA.to_owned()),
            // Two commands that fail with the same status are two failures.
            Some(failure) => (FindingKind::Fails, format!("{workload} {test}: {}", failure.signature)),
            None => return None,
        };
        let node = failure.as_ref().map_or("client", |failure| &failure.node).to_owned();
        let test = Some((workload.clone(), test.clone()));
        Some(Self {
            kind,
            signature,
            title: note.clone(),
            node,
            test,
            ended_during: None,
            console: Vec::new(),
        })
    }

    pub fn is_in(&self, workload: &str, test: &str) -> bool {
        self.test.as_ref().is_some_and(|own| (own.0.as_str(), own.1.as_str()) == (workload, test))
    }
}

/// An incident in one cell, however often it came.
#[derive(Debug, Clone)]
pub struct SeenIncident {
    /// As it first came, and the folder of that boot's logs.
    pub first: Incident,
    pub logs: String,
    pub boots: usize,
    last_round: u32,
}

impl SeenIncident {
    /// Whether its test fails in only some boots of its `own` cell, and in so few that the `other` cell may have been
    /// spared by luck. This is Fisher's exact test.
    pub fn may_be_chance(&self, [own, other]: [&CellSummary; 2], alpha: f64) -> bool {
        let Some((workload, test)) =
            self.first.test.as_ref().filter(|_| self.first.kind == FindingKind::Fails)
        else {
            return false;
        };
        let [ours, theirs] = [own, other].map(|cell| cell.boots_of(workload, test));
        let falls_to_us = |earlier: usize| (ours - earlier) as f64 / (ours + theirs - earlier) as f64;
        own.has_figure_of(workload, test)
            && self.boots < ours
            && (0..self.boots).map(falls_to_us).product::<f64>() > alpha
    }

    pub(super) fn gather(all: &mut Vec<Self>, trial: &Trial) {
        for incident in Incident::all_in(trial) {
            let is_it = |Self { first, .. }: &&mut Self| {
                (&first.signature, &first.node, &first.test)
                    == (&incident.signature, &incident.node, &incident.test)
            };
            match all.iter_mut().find(is_it) {
                Some(seen) => {
                    seen.boots += usize::from(seen.last_round != trial.round);
                    seen.last_round = trial.round;
                }
                None => all.push(Self {
                    first: incident,
                    logs: trial.logs.clone(),
                    boots: 1,
                    last_round: trial.round,
                }),
            }
        }
    }
}
