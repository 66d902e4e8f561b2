//! A bisection's result, by name and in the metric's own terms. `--json` prints it, and the reports show it.

use super::lineup::{Between, Lineup};
use super::probe::{Pairing, Side};
use super::range::{Found, Ledger};
use super::rules::typical;
use super::search::Findings;
use super::signal::{Signal, What};
use super::workshop::Workshop;
use crate::analysis::{self, Mover, Summary};
use crate::error::Result;
use crate::record::Trial;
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
    /// `commit`, `patch`, `option` or `kernel`.
    pub kind: &'static str,
    pub seeks_gain: bool,
    pub good: Named,
    pub bad: Named,
    /// What was followed, in words and then in parts.
    pub signal: Option<String>,
    pub workload: Option<String>,
    pub test: Option<String>,
    pub metric: Option<String>,
    pub failure: Option<String>,
    pub endpoints: Option<Change>,
    pub skipped: Vec<Skipped>,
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
    /// For a failure: how many of the boots had it, before and after.
    pub failures: Option<[usize; 2]>,
    pub moved: Vec<Mover>,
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

impl Change {
    fn of(signal: &Signal, side: Side, pairings: &[Pairing]) -> Self {
        let d: Vec<f64> = pairings.iter().filter_map(|pairing| signal.plain_d(&pairing.trials)).collect();
        let (values, moved) = moved(signal, pairings).unzip();
        let interval =
            signal.interval(&d).map(|ends| super::rules::extremes(&ends.map(|d| signal.as_change(d))));
        let failed = |which: usize| {
            pairings.iter().filter(|pairing| signal.has_failed(&pairing.trials[which])).count()
        };
        Self {
            side,
            pairs: pairings.len(),
            change: signal.metric().filter(|_| !d.is_empty()).map(|_| signal.as_change(typical(&d))),
            interval,
            failures: signal.metric().is_none().then(|| [failed(0), failed(1)]),
            counts: values.filter(|_| signal.is_count()),
            moved: moved.unwrap_or_default(),
        }
    }
}

/// The metric's mean before and after, and what moved with it.
fn moved(signal: &Signal, pairings: &[Pairing]) -> Option<([f64; 2], Vec<Mover>)> {
    let (metric, mut summary) = (signal.metric()?, Summary::empty(2));
    for (pairing, round) in pairings.iter().zip(1..) {
        pairing
            .trials
            .iter()
            .enumerate()
            .for_each(|(cell, trial)| summary.add(Trial { cell, round, ..trial.clone() }));
    }
    let series = |cell: usize| {
        let of_test = summary.cells[cell]
            .workload(&metric.workload)?
            .series()
            .filter(|(test, ..)| *test == metric.test);
        of_test
            .filter(|(_, point, _)| metric.point.is_none_or(|wanted| wanted == *point))
            .last()
            .map(|(.., series)| series)
    };
    let (before, after) = (series(0)?, series(1)?);
    Some((
        [before.mean_of(&metric.name)?, after.mean_of(&metric.name)?],
        analysis::movers_between(after, before),
    ))
}

/// Each revision's `d` from the good end. One that was paired with a culprit stands on that culprit's.
fn levels(ledger: &Ledger, good: usize) -> BTreeMap<usize, Vec<f64>> {
    let mut levels = BTreeMap::from([(good, vec![0.0])]);
    for (baseline, revision, d) in &ledger.pairs {
        if let Some(below) = levels.get(baseline).map(|known| typical(known)) {
            levels.entry(*revision).or_default().push(below + d);
        }
    }
    levels
}

impl Conclusion {
    pub fn of(findings: &Findings, lineup: &Lineup, workshop: &Workshop) -> Result<Self> {
        let (question, graph) = (&workshop.header.question, &lineup.graph);
        let named = |node: usize| Named {
            commit: lineup.revisions[node].id.clone(),
            name: lineup.name(&question.between, node),
            subject: lineup.revisions[node].subject.clone(),
            position: (node + 1).saturating_sub(graph.first_in_range),
        };
        let signal = findings.signal.as_ref().map(|(signal, _)| signal);
        let (mut culprits, mut ranges, mut history) = (Vec::new(), Vec::new(), Vec::new());
        for (Found { focus, suspects, parents, tip, confidence }, signal) in
            findings.found.iter().filter_map(|found| Some((found, signal?)))
        {
            let (change, confidence) = (Change::of(signal, focus.side, &parents[0].1), *confidence);
            if suspects[..] == [*tip] {
                let author = match &question.between {
                    Between::Commits(commits) => Some(commits.show(&lineup.revisions[*tip].id, "%an <%ae>")?),
                    _ => None,
                };
                let parents = parents.iter().map(|(parent, _)| named(*parent)).collect();
                culprits.push(Culprit { revision: named(*tip), author, parents, confidence, change });
            } else {
                let suspects = suspects.iter().copied().map(named).collect();
                ranges.push(Suspects {
                    suspects,
                    between: [parents[0].0, *tip].map(named),
                    confidence,
                    change,
                });
            }
        }
        for ((side, ledger), signal) in findings.ledgers.iter().filter_map(|ledger| Some((ledger, signal?))) {
            let value = |d: f64| match signal.metric() {
                Some(_) => signal.as_change(d),
                None => if signal.seeks_gain { 1.0 - d } else { d }.clamp(0.0, 1.0),
            };
            let probe = |(node, d): (usize, Vec<f64>)| Probe {
                revision: named(node),
                values: d.into_iter().map(value).collect(),
            };
            history.push(Track {
                side: *side,
                probes: levels(ledger, graph.good).into_iter().map(probe).collect(),
            });
        }
        let skipped: BTreeMap<usize, &String> = findings
            .ledgers
            .values()
            .flat_map(|ledger| &ledger.tried)
            .filter_map(|(node, why)| Some((*node, why.as_ref()?)))
            .collect();
        let metric = signal.and_then(Signal::metric);
        Ok(Self {
            outcome: match (culprits.is_empty(), &findings.ruled_out) {
                (false, _) => Outcome::Found,
                (true, Some(_)) => Outcome::NoRegression,
                (true, None) => Outcome::Undecided,
            },
            culprits,
            ranges,
            remark: findings
                .ruled_out
                .clone()
                .or(findings.unfinished.as_ref().map(|why| format!("The search is not complete: {why}."))),
            likeliest: findings
                .likeliest
                .iter()
                .map(|&(node, chance)| Likely { revision: named(node), chance })
                .collect(),
            kind: question.between.noun(),
            seeks_gain: question.aim.seeks_gain,
            good: named(graph.good),
            bad: named(graph.bad),
            signal: signal.map(Signal::to_string),
            workload: metric.map(|metric| metric.workload.clone()),
            test: metric.map(|metric| metric.test.clone()),
            metric: metric.map(|metric| metric.name.clone()),
            failure: signal.and_then(|signal| {
                if let What::Failure(title) | What::Failures(title) = &signal.what {
                    Some(title.clone())
                } else {
                    None
                }
            }),
            endpoints: findings
                .signal
                .as_ref()
                .map(|(signal, gap)| Change::of(signal, gap.focus.side, &gap.pairings)),
            skipped: skipped
                .into_iter()
                .map(|(node, why)| Skipped { revision: named(node), why: why.clone() })
                .collect(),
            history,
            revisions: graph.nodes().len() - graph.first_in_range,
            builds: findings.builds,
            boots: findings.boots,
            build_seconds: workshop.build_seconds.iter().sum(),
            boot_seconds: workshop.round_seconds.iter().sum(),
            machines: workshop.header.host.machines(),
            command: workshop.header.invocation.command(true),
        })
    }
}
