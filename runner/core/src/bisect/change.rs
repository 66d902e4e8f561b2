//! How one kernel of a bisection differs from another, and why.

use super::prober::{Pairing, differences};
use super::rules::typical;
use super::signal::{Signal, TestMetric};
use crate::analysis::{self, Mover, Series, Summary};
use crate::matrix::Settings;
use crate::metric::amount::WorkUnit;
use crate::record::bisection::Side;
use crate::record::{Profile, Trial};
use crate::role::Role;
use crate::stats::extremes;
use crate::stats::verdict::Verdict;
use crate::why::{ComparedTest, Explanation, MOST_BOOTS, PairRecords};
use serde::Serialize;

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
pub struct Sources<'a> {
    pub settings: &'a Settings,
    pub profile_of: &'a dyn Fn(&Trial) -> Option<Profile>,
    /// The text of the config that a role had at a revision.
    pub config_of: &'a dyn Fn(Role, usize) -> Option<String>,
}

impl Change {
    pub(super) fn new(signal: &Signal, side: Side, pairings: &[Pairing], sources: Sources) -> Self {
        let d: Vec<f64> = differences(pairings);
        let as_change = |d: f64| signal.change_in(d, pairings.iter().map(|pairing| &pairing.trials));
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
            change: as_change(typical(&d)),
            interval: signal
                .interval(&d)
                .and_then(|[low, high]| Some(extremes(&[as_change(low)?, as_change(high)?]))),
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
            .map(crate::why::IndexedProfile::of)
            .collect()
    };
    let pair = PairRecords {
        series,
        settings: [Some(sources.settings); 2],
        differs_only_in: if let [role] = side.roles() { Some(*role) } else { None },
        profiles: [0, 1].map(profiles),
        captures: [None, None],
    };
    let TestMetric { workload, test, metric, point, .. } = followed;
    ComparedTest { workload, test, size: *point, metric: metric.clone(), verdict, pairs: vec![pair] }
        .explain()
}
