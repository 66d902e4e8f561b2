//! The verdict on one pair of cells, as every output shows it.

use super::names::PairNames;
use super::wording::{amount, reason};
use kmatrix_core::analysis::{self, Effect, Finding, Mover, Point};
use kmatrix_core::metric::{Metric, work};
use kmatrix_core::stats::judgement::Estimate;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use kmatrix_core::units::{Bytes, Span};
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
pub struct Comparison<'a> {
    pub cell: &'a str,
    pub baseline: &'a str,
    pub workload: &'a str,
    pub test: &'a str,
    pub metric: Metric,
    #[serde(flatten)]
    pub effect: Effect,
    /// In bytes, where the verdict is about one size only.
    pub size: Option<u64>,
    pub rounds: usize,
    pub more_rounds: Option<usize>,
    pub more_seconds: Option<u64>,
    /// Why it is undecided, in words.
    pub remark: String,
    pub moved: Vec<Mover>,
    /// Of a difference: where it comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Its place among the findings, and the one size that it is about.
    #[serde(skip)]
    pub row: usize,
    #[serde(skip)]
    pub point: Option<Point>,
    /// The cell and the baseline, by their settings.
    #[serde(skip)]
    pub names: [String; 2],
}

/// Why no number of rounds would decide a row, if that is so.
pub fn obstacle(finding: &Finding, is_measured: bool) -> Option<&'static str> {
    let obstacles = [
        (!is_measured, "imported"),
        (finding.subject.pair.has_failed(), "a cell failed"),
        (finding.judgement.pool.d.is_empty(), "no pair of valid samples"),
    ];
    obstacles.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

pub const TOO_NEAR: &str = "too near a threshold for its noise";

impl<'a> Comparison<'a> {
    /// The row's own verdict, and then that of each further size that has one.
    pub fn all_of(finding: &Finding<'a>, names: &PairNames, is_measured: bool) -> Vec<Self> {
        let judgement = &finding.judgement;
        let sizes = judgement.other_parts().filter(|part| part.estimate.verdict.is_a_difference());
        let estimates = std::iter::once((judgement.estimate(), finding.size()))
            .chain(sizes.map(|part| (&part.estimate, part.size)));
        estimates.map(|(estimate, size)| Self::of(finding, estimate, size, names, is_measured)).collect()
    }

    fn of(
        finding: &Finding<'a>,
        estimate: &Estimate,
        size: Option<Point>,
        names: &PairNames,
        is_measured: bool,
    ) -> Self {
        let (subject, is_undecided) = (&finding.subject, estimate.verdict == Verdict::Undecided);
        let obstacle = obstacle(finding, is_measured);
        let more_rounds =
            (is_undecided && obstacle.is_none()).then(|| subject.values_wanted(estimate)).flatten();
        let round = subject.pair.cell.round_seconds + subject.pair.baseline.round_seconds;
        let more_time = more_rounds
            .and_then(|rounds| Duration::try_from_secs_f64(round * rounds as f64).ok())
            .map(Span::about);
        let remark = match more_rounds.zip(more_time) {
            Some((rounds, time)) => {
                format!("needs about {}, {time} for these two", counted(rounds, "more round"))
            }
            None if is_undecided => obstacle.unwrap_or(TOO_NEAR).into(),
            None => String::new(),
        };
        // Beside no difference, only exact counts and settings are worth a word.
        let mut moved = analysis::movers(subject, size);
        moved.retain(|mover| estimate.verdict.is_a_difference() || mover.is_exact());
        Self {
            cell: subject.pair.ids[0],
            baseline: subject.pair.ids[1],
            workload: subject.workload,
            test: subject.test,
            metric: subject.figure.metric.clone(),
            effect: Effect::of(estimate, &[subject], size),
            size: size.and_then(|(size, _)| Some(size?.0)),
            rounds: estimate.d.len(),
            more_rounds,
            more_seconds: more_time.map(|time| time.0.as_secs()),
            remark,
            moved,
            why: None,
            row: 0,
            point: size,
            names: names.whole.clone(),
        }
    }

    /// Such as `iozone read` or `iozone read of 4M, cost.client`.
    pub fn subject(&self) -> String {
        let size = self.size.map(|size| format!(" of {}", Bytes(size))).unwrap_or_default();
        let metric = if self.metric == work::THROUGHPUT.metric() {
            String::new()
        } else {
            format!(", {}", self.metric)
        };
        format!("{} {}{size}{metric}", self.workload, self.test)
    }

    pub fn amount(&self) -> String {
        match self.effect {
            Effect { change: None, from: Some(0.0), .. } if self.rounds > 0 => "up from zero".into(),
            Effect { change, interval, .. } => amount(change, interval),
        }
    }

    pub fn reasons(&self) -> Vec<String> {
        self.moved.iter().map(reason).collect()
    }
}
