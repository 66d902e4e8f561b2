//! A bisection's result, by name and in the metric's own terms. `--json` prints it, and the reports show it.

use super::candidates::{Candidates, RevisionKind};
use super::change::{Change, Sources};
use super::probe_log::ProbeLog;
use super::range::Found;
use super::replay::Replay;
use super::search::Explored;
use super::signal::Signal;
use crate::kconfig::{self, Difference};
use crate::metric::Metric;
use crate::record::bisection::{SearchHeader, Side};
use crate::record::{Profile, Trial};
use crate::role::Role;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Found,
    NoRegression,
    Undecided,
}

#[derive(Debug, Serialize)]
pub struct Conclusion {
    pub outcome: Ending,
    pub culprits: Vec<Culprit>,
    /// Changes that are confirmed, and whose revisions could not be told apart.
    pub ranges: Vec<Suspects>,
    /// What was ruled out, or why the search is not complete.
    pub remark: Option<String>,
    pub likeliest: Vec<Likely>,
    pub kind: RevisionKind,
    pub seeks_gain: bool,
    pub good: Named,
    pub bad: Named,
    /// What was followed, in words and then in parts.
    pub signal: Option<String>,
    pub workload: Option<String>,
    pub test: Option<String>,
    pub metric: Option<Metric>,
    pub failure: Option<String>,
    pub endpoints: Option<Change>,
    pub skipped: Vec<Skipped>,
    /// By role and revision: what happened while that kernel was made, such as the fixups that it needed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub build_notes: BTreeMap<String, String>,
    pub history: Vec<Track>,
    /// How many revisions the range has.
    pub revisions: usize,
    pub builds: usize,
    pub boots: usize,
    pub build_seconds: f64,
    pub boot_seconds: f64,
    pub machines: String,
    pub command: String,
    /// The search among prebuilt releases that came first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prebuilt: Option<Box<Conclusion>>,
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub commit: String,
    /// As a person would name it.
    pub name: String,
    pub subject: String,
    /// Its place in the range, from 1, each after its parents. 0 for what is before the range.
    pub position: usize,
}

#[derive(Debug, Serialize)]
pub struct Culprit {
    #[serde(flatten)]
    pub revision: Named,
    pub author: Option<String>,
    pub parents: Vec<Named>,
    pub confidence: f64,
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub cross_checks: CrossChecks,
}

#[derive(Debug, Serialize)]
pub struct Suspects {
    pub suspects: Vec<Named>,
    /// The two that were compared.
    pub between: [Named; 2],
    pub confidence: f64,
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub cross_checks: CrossChecks,
}

/// Whether anything but the code may have caused a change.
#[derive(Debug, Serialize)]
pub struct CrossChecks {
    /// `None` where a config is not known.
    pub config_differences: Option<Vec<Difference>>,
    /// For a small change: the same two revisions, built again with their code laid out differently.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_builds: Option<Change>,
    /// Why a small change has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_second_builds: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Likely {
    #[serde(flatten)]
    pub revision: Named,
    pub chance: f64,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    #[serde(flatten)]
    pub revision: Named,
    pub why: String,
}

/// One side's probes.
#[derive(Debug, Serialize)]
pub struct Track {
    pub side: Side,
    pub probes: Vec<ProbedRevision>,
}

#[derive(Debug, Serialize)]
pub struct ProbedRevision {
    #[serde(flatten)]
    pub revision: Named,
    /// One for each pair: its change from the good end, or for a failure 1 if it had it.
    pub values: Vec<f64>,
}

impl Conclusion {
    pub fn new(
        explored: &Explored,
        candidates: &Candidates,
        header: &SearchHeader,
        replay: &Replay,
        profile_of: &dyn Fn(&Trial) -> Option<Profile>,
        config_of: &dyn Fn(Role, usize) -> Option<String>,
    ) -> Self {
        let sources = Sources { settings: header.question.settings(), profile_of, config_of };
        let graph = &candidates.graph;
        let named = |node: usize| Named::new(candidates, node);
        let signal = explored.signal.as_ref().map(|(signal, _)| signal);
        let (mut culprits, mut ranges, mut history) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(signal) = signal {
            for found in &explored.found {
                match found.suspects == [found.tip] {
                    true => culprits.push(Culprit::new(found, signal, candidates, sources)),
                    false => ranges.push(Suspects::new(found, signal, candidates, sources)),
                }
            }
            history
                .extend(explored.logs.iter().map(|(side, log)| Track::new(*side, log, signal, candidates)));
        }
        let outcome = match (culprits.is_empty(), &explored.ruled_out) {
            (false, _) => Ending::Found,
            (true, Some(_)) => Ending::NoRegression,
            (true, None) => Ending::Undecided,
        };
        let unfinished =
            explored.unfinished.as_ref().map(|why| format!("The search is not complete: {why}."));
        let likeliest =
            explored.likeliest.iter().map(|&(node, chance)| Likely { revision: named(node), chance });
        let unusable: BTreeMap<usize, &str> = explored.logs.values().flat_map(ProbeLog::unusable).collect();
        let skipped =
            unusable.into_iter().map(|(node, why)| Skipped { revision: named(node), why: why.into() });
        let endpoints = explored
            .signal
            .as_ref()
            .map(|(signal, gap)| Change::new(signal, gap.focus.side, &gap.pairings, sources));
        let followed = signal.and_then(Signal::metric);
        Self {
            outcome,
            culprits,
            ranges,
            remark: explored
                .ruled_out
                .as_ref()
                .map(|ruled_out| with_what_was_not_booted(ruled_out, candidates))
                .or(unfinished),
            likeliest: likeliest.collect(),
            kind: candidates.kind,
            seeks_gain: header.question.target.seeks_gain,
            good: named(graph.good),
            bad: named(graph.bad),
            signal: signal.map(Signal::to_string),
            workload: followed.map(|followed| followed.workload.clone()),
            test: followed.map(|followed| followed.test.clone()),
            metric: followed.map(|followed| followed.metric.clone()),
            failure: signal.and_then(Signal::failure).map(str::to_owned),
            endpoints,
            skipped: skipped.collect(),
            build_notes: replay.notes.clone(),
            history,
            revisions: graph.nodes().len() - graph.first_in_range,
            builds: explored.builds,
            boots: explored.boots,
            build_seconds: replay.build_seconds(),
            boot_seconds: replay.boot_seconds(),
            machines: header.host.machines(),
            command: header.invocation.command(true),
            prebuilt: None,
        }
    }

    pub fn add_remark(&mut self, text: &str) {
        self.remark =
            Some(self.remark.take().map_or_else(|| text.to_owned(), |first| format!("{first} {text}")));
    }
}

/// Ends that are alike say nothing of what lies between them: a loss may have been made good again.
fn with_what_was_not_booted(ruled_out: &str, candidates: &Candidates) -> String {
    let graph = &candidates.graph;
    let between =
        Vec::from_iter((graph.first_in_range..graph.nodes().len()).filter(|node| *node != graph.bad));
    match candidates.kind {
        _ if between.is_empty() => ruled_out.to_owned(),
        RevisionKind::Kernel => format!(
            "{ruled_out} Only the two ends were booted, so nothing is known of {}. To compare each kernel with the \
             one before it, make them an axis of a matrix with `against: previous`.",
            Vec::from_iter(between.iter().map(|node| candidates.name(*node))).join(", ")
        ),
        _ => {
            format!("{ruled_out} Only the two ends were booted, and not the {} between them.", between.len())
        }
    }
}

impl Named {
    fn new(candidates: &Candidates, node: usize) -> Self {
        let revision = &candidates.revisions[node];
        Self {
            commit: revision.id.clone(),
            name: candidates.name(node),
            subject: revision.subject.clone(),
            position: (node + 1).saturating_sub(candidates.graph.first_in_range),
        }
    }
}

impl Culprit {
    fn new(found: &Found, signal: &Signal, candidates: &Candidates, sources: Sources) -> Self {
        Self {
            revision: Named::new(candidates, found.tip),
            author: candidates.revisions[found.tip].author.clone(),
            parents: found.parents.iter().map(|parent| Named::new(candidates, parent.revision)).collect(),
            confidence: found.confidence,
            change: Change::new(signal, found.focus.side, &found.parents[0].pairings, sources),
            cross_checks: CrossChecks::new(found, signal, sources),
        }
    }
}

impl Suspects {
    fn new(found: &Found, signal: &Signal, candidates: &Candidates, sources: Sources) -> Self {
        let (named, parent) = (|node: usize| Named::new(candidates, node), &found.parents[0]);
        Self {
            suspects: found.suspects.iter().copied().map(named).collect(),
            between: [parent.revision, found.tip].map(named),
            confidence: found.confidence,
            change: Change::new(signal, found.focus.side, &parent.pairings, sources),
            cross_checks: CrossChecks::new(found, signal, sources),
        }
    }
}

impl CrossChecks {
    fn new(found: &Found, signal: &Signal, sources: Sources) -> Self {
        let (side, parent) = (found.focus.side, &found.parents[0]);
        let of_role = |role: &Role| {
            let [before, after] =
                [parent.revision, found.tip].map(|revision| (sources.config_of)(*role, revision));
            Some(kconfig::differences(&before?, &after?))
        };
        let of_all: Option<Vec<Vec<Difference>>> = side.roles().iter().map(of_role).collect();
        let joined = |of_all: Vec<Vec<Difference>>| {
            let mut all = of_all.concat();
            all.sort_by_key(|difference| (!difference.is_flip(), difference.option.clone()));
            all.dedup();
            all
        };
        let pairings = parent.second_builds.as_ref().and_then(|second| second.as_ref().ok());
        Self {
            config_differences: of_all.map(joined),
            second_builds: pairings.map(|pairings| Change::new(signal, side, pairings, sources)),
            no_second_builds: found
                .parents
                .iter()
                .find_map(|parent| parent.second_builds.as_ref()?.as_ref().err().cloned()),
        }
    }
}

impl Track {
    fn new(side: Side, log: &ProbeLog, signal: &Signal, candidates: &Candidates) -> Self {
        let value = |d: f64| match (signal.is_failure(), signal.seeks_gain) {
            (false, _) => signal.as_change(d),
            (true, false) => d.clamp(0.0, 1.0),
            (true, true) => (1.0 - d).clamp(0.0, 1.0),
        };
        let probe = |(node, d): (usize, Vec<f64>)| ProbedRevision {
            revision: Named::new(candidates, node),
            values: d.into_iter().map(value).collect(),
        };
        Self { side, probes: log.levels(candidates.graph.good).into_iter().map(probe).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::Candidate;

    #[test]
    fn ends_that_are_alike_come_with_what_was_never_booted() {
        let said = |kind: RevisionKind, ids: &[&str]| {
            let revisions = ids.iter().map(|id| Candidate::new((*id).to_owned(), String::new())).collect();
            with_what_was_not_booted("Alike.", &Candidates::line(kind, revisions))
        };
        assert_eq!(said(RevisionKind::Kernel, &["5.10", "6.12"]), "Alike.");
        let of_kernels = said(RevisionKind::Kernel, &["5.10", "6.1", "6.12"]);
        assert!(
            of_kernels.contains("nothing is known of 6.1. ") && of_kernels.contains("`against: previous`")
        );
        assert!(said(RevisionKind::Patch, &["0", "1", "2", "3"]).ends_with("not the 2 between them."));
    }
}
