//! A bisection's result, by name and in the metric's own terms. `--json` prints it, and the reports show it.

use super::candidates::{Candidates, RevisionKind};
use super::probe_log::ProbeLog;
use super::prober::Pairing;
use super::range::Found;
use super::replay::Replay;
use super::rules::{extremes, typical};
use super::search::Findings;
use super::signal::{Signal, TestMetric};
use crate::analysis::{self, Mover, Series, Summary};
use crate::matrix::Settings;
use crate::metric::Metric;
use crate::metric::amount::WorkUnit;
use crate::record::bisection::{Header, Side};
use crate::record::{Profile, Trial};
use crate::stats::verdict::Verdict;
use crate::why::{Case, Explanation, MOST_BOOTS, PairEvidence};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Found,
    NoRegression,
    Undecided,
}

#[derive(Debug, Serialize)]
pub struct Conclusion {
    pub outcome: Outcome,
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

/// One kernel against another.
#[derive(Debug, Serialize)]
pub struct Change {
    pub side: Side,
    pub pairs: usize,
    /// After ÷ before − 1, for a metric.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// For a count: its mean before and after, at the largest size.
    pub counts: Option<[f64; 2]>,
    /// What those are divided by, where the two did different amounts of work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<WorkUnit>,
    /// For a failure: how many of the boots had it, before and after.
    pub failures: Option<[usize; 2]>,
    pub moved: Vec<Mover>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Explanation>,
}

/// What is needed besides the trials to say why they differ.
#[derive(Clone, Copy)]
struct Sources<'a> {
    settings: &'a Settings,
    profile_of: &'a dyn Fn(&Trial) -> Option<Profile>,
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
}

#[derive(Debug, Serialize)]
pub struct Suspects {
    pub suspects: Vec<Named>,
    /// The two that were compared.
    pub between: [Named; 2],
    pub confidence: f64,
    #[serde(flatten)]
    pub change: Change,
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
    pub probes: Vec<Probe>,
}

#[derive(Debug, Serialize)]
pub struct Probe {
    #[serde(flatten)]
    pub revision: Named,
    /// One for each pair: its change from the good end, or for a failure 1 if it had it.
    pub values: Vec<f64>,
}

impl Conclusion {
    pub fn new(
        findings: &Findings,
        candidates: &Candidates,
        header: &Header,
        replay: &Replay,
        profile_of: &dyn Fn(&Trial) -> Option<Profile>,
    ) -> Self {
        let sources = Sources { settings: header.question.settings(), profile_of };
        let graph = &candidates.graph;
        let named = |node: usize| Named::new(candidates, node);
        let signal = findings.signal.as_ref().map(|(signal, _)| signal);
        let (mut culprits, mut ranges, mut history) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(signal) = signal {
            for found in &findings.found {
                match found.suspects == [found.tip] {
                    true => culprits.push(Culprit::new(found, signal, candidates, sources)),
                    false => ranges.push(Suspects::new(found, signal, candidates, sources)),
                }
            }
            history
                .extend(findings.logs.iter().map(|(side, log)| Track::new(*side, log, signal, candidates)));
        }
        let outcome = match (culprits.is_empty(), &findings.ruled_out) {
            (false, _) => Outcome::Found,
            (true, Some(_)) => Outcome::NoRegression,
            (true, None) => Outcome::Undecided,
        };
        let unfinished =
            findings.unfinished.as_ref().map(|why| format!("The search is not complete: {why}."));
        let likeliest =
            findings.likeliest.iter().map(|&(node, chance)| Likely { revision: named(node), chance });
        let unusable: BTreeMap<usize, &str> = findings.logs.values().flat_map(ProbeLog::unusable).collect();
        let skipped =
            unusable.into_iter().map(|(node, why)| Skipped { revision: named(node), why: why.into() });
        let endpoints = findings
            .signal
            .as_ref()
            .map(|(signal, gap)| Change::new(signal, gap.focus.side, &gap.pairings, sources));
        let followed = signal.and_then(Signal::metric);
        Self {
            outcome,
            culprits,
            ranges,
            remark: findings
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
            builds: findings.builds,
            boots: findings.boots,
            build_seconds: replay.build_seconds(),
            boot_seconds: replay.boot_seconds(),
            machines: header.host.machines(),
            command: header.invocation.command(true),
        }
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
        let probe = |(node, d): (usize, Vec<f64>)| Probe {
            revision: Named::new(candidates, node),
            values: d.into_iter().map(value).collect(),
        };
        Self { side, probes: log.levels(candidates.graph.good).into_iter().map(probe).collect() }
    }
}

impl Change {
    fn new(signal: &Signal, side: Side, pairings: &[Pairing], sources: Sources) -> Self {
        let d: Vec<f64> = pairings.iter().filter_map(|pairing| signal.plain_d(&pairing.trials)).collect();
        let summary = summary_of(pairings);
        let followed = signal.metric().and_then(|metric| Some((metric, largest_series(&summary, metric)?)));
        let means =
            followed.and_then(|(followed, [before, after])| after.means_from(before, &followed.metric));
        let moved = followed
            .filter(|_| means.is_some())
            .map(|(_, [before, after])| analysis::movers_between(after, before));
        let verdict = if signal.seeks_gain { Verdict::Improvement } else { Verdict::Regression };
        let why =
            followed.map(|(followed, series)| explain((followed, verdict), series, side, pairings, sources));
        let failed = |which: usize| {
            pairings.iter().filter(|pairing| signal.has_failed(&pairing.trials[which])).count()
        };
        Self {
            side,
            pairs: pairings.len(),
            change: (!signal.is_failure() && !d.is_empty()).then(|| signal.as_change(typical(&d))),
            interval: signal.interval(&d).map(|ends| extremes(&ends.map(|d| signal.as_change(d)))),
            counts: means.filter(|_| signal.is_count()).map(|means| means.readable()),
            per: means.and_then(|means| means.per()),
            failures: signal.is_failure().then(|| [failed(0), failed(1)]),
            moved: moved.unwrap_or_default(),
            why: why.filter(|why| !why.sides.is_empty() || why.waiting.is_some()),
        }
    }
}

fn summary_of(pairings: &[Pairing]) -> Summary {
    let mut summary = Summary::empty(2, &[]);
    for (pairing, round) in pairings.iter().zip(1..) {
        for (cell, trial) in pairing.trials.iter().enumerate() {
            summary.add(Trial { cell, round, ..trial.clone() });
        }
    }
    summary
}

/// Before and after.
fn largest_series<'a>(summary: &'a Summary, followed: &TestMetric) -> Option<[&'a Series; 2]> {
    let of_cell = |cell: usize| {
        let all = summary.cells[cell].workload(&followed.workload)?.series();
        let ours = all.filter(|(test, point, _)| {
            *test == followed.test && followed.point.is_none_or(|wanted| wanted == *point)
        });
        ours.last().map(|(.., series)| series)
    };
    Some([of_cell(0)?, of_cell(1)?])
}

fn explain(
    (followed, verdict): (&TestMetric, Verdict),
    series: [&Series; 2],
    side: Side,
    pairings: &[Pairing],
    sources: Sources,
) -> Explanation {
    let profiles = |which: usize| {
        pairings
            .iter()
            .take(MOST_BOOTS)
            .filter_map(|pairing| (sources.profile_of)(&pairing.trials[which]))
            .collect()
    };
    let pair = PairEvidence {
        series,
        settings: [Some(sources.settings); 2],
        differs_only_in: if let [role] = side.roles() { Some(*role) } else { None },
        profiles: [0, 1].map(profiles),
        captures: [None, None],
    };
    let TestMetric { workload, test, metric, point, .. } = followed;
    Case { workload, test, size: *point, metric: metric.clone(), verdict, pairs: vec![pair] }.explain()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::Revision;

    #[test]
    fn ends_that_are_alike_come_with_what_was_never_booted() {
        let said = |kind: RevisionKind, ids: &[&str]| {
            let revisions = ids.iter().map(|id| Revision::new((*id).to_owned(), String::new())).collect();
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
