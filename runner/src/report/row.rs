//! The verdict on one pair of cells, as every output shows it.

use super::Report;
use super::wording::{amount, reason};
use kmatrix_core::analysis::{self, Basis, Effect, Mover, Point, Row};
use kmatrix_core::metric::{Metric, work};
use kmatrix_core::stats::Paired;
use kmatrix_core::stats::judgement::Part;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use kmatrix_core::units::{Bytes, Span};
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
pub struct RowReport<'a> {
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
    /// Its place among the outcome's rows, and the one size that it is about.
    #[serde(skip)]
    pub row: usize,
    #[serde(skip)]
    part: Option<Part<Point>>,
}

/// Why no number of rounds would decide a row, if that is so.
pub fn obstacle(row: &Row, is_measured: bool) -> Option<&'static str> {
    let obstacles = [
        (!is_measured, "imported"),
        (row.subject.pair.has_failed(), "a cell failed"),
        (row.judgement.pool.d.is_empty(), "no pair of valid samples"),
    ];
    obstacles.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

pub const TOO_NEAR: &str = "too near a threshold for its noise";

impl<'a> RowReport<'a> {
    /// The worst first. A row has one for its own verdict, and one for each further size that has a verdict.
    pub(super) fn all(report: &Report<'a>) -> Vec<Self> {
        let mut all = Vec::new();
        for (index, Row { judgement, .. }) in report.outcome.verdicts.rows.iter().enumerate() {
            let sizes = judgement.other_parts().filter(|part| part.estimate.verdict.is_a_difference());
            let parts = std::iter::once(judgement.decisive_part()).chain(sizes.map(Some));
            all.extend(parts.map(|part| Self::of(report, index, part)));
        }
        all.sort_by_key(|it| it.effect.verdict);
        all
    }

    pub fn basis<'b>(&self, report: &'b Report<'a>) -> Basis<'a, 'b> {
        report.outcome.verdicts.rows[self.row].basis(self.part.as_ref())
    }

    pub fn ids(&self) -> Paired<&'a str> {
        Paired { baseline: self.baseline, cell: self.cell }
    }

    fn of(report: &Report<'a>, index: usize, part: Option<&Part<Point>>) -> Self {
        let row = &report.outcome.verdicts.rows[index];
        let (subject, basis, obstacle) = (&row.subject, row.basis(part), obstacle(row, report.is_measured()));
        let (estimate, is_undecided) = (&basis.estimate, basis.estimate.verdict == Verdict::Undecided);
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
        let mut moved = Vec::from_iter(
            basis.largest_sizes().flat_map(|it| analysis::movers_between(it.cell, it.baseline)),
        );
        moved.retain(|mover| estimate.verdict.is_a_difference() || mover.is_exact());
        Self {
            cell: subject.pair.ids.cell,
            baseline: subject.pair.ids.baseline,
            workload: subject.workload,
            test: subject.test,
            metric: subject.figure.metric.clone(),
            effect: basis.effect(),
            size: basis.size.and_then(|(size, _)| Some(size?.0)),
            rounds: estimate.d.len(),
            more_rounds,
            more_seconds: more_time.map(|time| time.0.as_secs()),
            remark,
            moved,
            why: report.why(&basis),
            row: index,
            part: part.cloned(),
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
