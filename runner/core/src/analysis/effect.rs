//! What a verdict rests on, and what that comes to in the metric's own terms.

use super::pairs::{Pair, SizePair};
use super::ratio;
use super::summary::Point;
use super::verdicts::{Answer, Row, Subject, Verdicts};
use crate::metric::amount::WorkUnit;
use crate::stats::extremes;
use crate::stats::judgement::{Estimate, Part, is_far_worse};
use crate::stats::verdict::Verdict;
use serde::Serialize;

/// Two parts of an answer are told as one if their values of `d` differ by less than this share.
const ALIKE: f64 = 0.25;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Effect {
    pub verdict: Verdict,
    /// Cell ÷ baseline − 1. There is none from zero.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// The baseline's figure, which over several pairs or sizes is the geometric mean of the medians, and that
    /// figure with the change applied. For a count they are the two means at the largest size.
    pub from: Option<f64>,
    pub to: Option<f64>,
    /// What a count is divided by, where the cells did different amounts of work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<WorkUnit>,
}

/// An estimate, with the rows that it is about.
pub struct Basis<'a, 'b> {
    pub estimate: Estimate,
    /// There is at least one.
    pub rows: Vec<&'b Row<'a>>,
    /// `None` for all sizes.
    pub size: Option<Point>,
    /// Those of the rows, and any others that show the same on their own.
    pub pairs: Vec<&'b Pair<'a>>,
}

impl<'a> Row<'a> {
    /// Of one of its sizes, or with `None` of them all.
    pub fn basis(&self, part: Option<&Part<Point>>) -> Basis<'a, '_> {
        Basis::new(
            part.map_or(&self.judgement.pool, |part| &part.estimate),
            vec![self],
            part.and_then(|it| it.size),
        )
    }
}

impl<'a> Verdicts<'a> {
    /// Of one part of an answer, or with `None` of all its pairs and sizes.
    pub fn basis_of_part(&self, answer: &Answer, part: Option<&Part<Point>>) -> Basis<'a, '_> {
        let rows = match part.and_then(|part| part.row) {
            Some(row) => vec![&self.rows[row]],
            None => self.rows_of(answer).collect(),
        };
        Basis::new(
            part.map_or(&answer.judgement.pool, |part| &part.estimate),
            rows,
            part.and_then(|it| it.size),
        )
    }

    /// Of the answer's own verdict.
    pub fn basis(&self, answer: &Answer) -> Basis<'a, '_> {
        let (judgement, part) = (&answer.judgement, answer.judgement.decisive_part());
        let mut basis = self.basis_of_part(answer, part);
        let (verdict, d) = (basis.estimate.verdict, basis.estimate.typical());
        if part.is_some_and(|part| part.row.is_some()) {
            let is_alike = |other: &&Part<Point>| {
                (other.size, other.estimate.verdict) == (basis.size, verdict)
                    && (other.estimate.typical() - d).abs() <= ALIKE * d.abs()
            };
            let rows = judgement.parts.iter().filter(is_alike).filter_map(|part| part.row);
            basis.pairs = rows.map(|row| &self.rows[row].subject.pair).collect();
        } else if part.is_none() && verdict.is_a_difference() {
            // Pairs that are known not to have a difference must not water down its figure, nor those that are told
            // apart as far worse inflate it.
            let worse = judgement
                .parts
                .iter()
                .filter(|it| it.size.is_none() && is_far_worse(it.estimate.typical(), d));
            let worse = Vec::from_iter(worse.filter_map(|part| part.row));
            let alike = answer.rows.iter().filter(|row| !worse.contains(row));
            let mut rows = Vec::from_iter(alike.map(|row| &self.rows[*row]));
            rows.retain(|row| [verdict, Verdict::Undecided].contains(&row.judgement.pool.verdict));
            let d = Vec::from_iter(rows.iter().flat_map(|row| row.judgement.pool.d.clone()));
            if !d.is_empty() && rows.len() < basis.rows.len() {
                basis = Basis::new(&Estimate { d, ..basis.estimate }, rows, None);
            }
        }
        basis
    }
}

impl<'a, 'b> Basis<'a, 'b> {
    fn new(estimate: &Estimate, rows: Vec<&'b Row<'a>>, size: Option<Point>) -> Self {
        let pairs = rows.iter().map(|row| &row.subject.pair).collect();
        Self { estimate: estimate.clone(), rows, size, pairs }
    }

    /// That of the first row. The others differ only in their pairs.
    pub fn subject(&self) -> &'b Subject<'a> {
        &self.rows[0].subject
    }

    /// For each row, the samples at the size, or else at all sizes.
    fn sizes(&self) -> impl Iterator<Item = impl DoubleEndedIterator<Item = &'b SizePair<'a>>> {
        let size = self.size;
        let is_meant = move |it: &&SizePair| size.is_none_or(|size| size == it.point);
        self.rows.iter().map(move |row| row.subject.sizes.iter().filter(is_meant))
    }

    /// For each row, the samples at the size, or else at the largest.
    pub fn largest_sizes(&self) -> impl Iterator<Item = &'b SizePair<'a>> {
        self.sizes().filter_map(|mut sizes| sizes.next_back())
    }

    pub fn is_exact(&self) -> bool {
        self.rows.iter().all(|row| row.subject.is_exact)
    }

    pub fn effect(&self) -> Effect {
        let (subject, estimate) = (self.subject(), &self.estimate);
        let (is_count, verdict) = (subject.figure.metric.is_count(), estimate.verdict);
        let (figures, per) = if is_count { self.counts() } else { (self.typical_figures(), None) };
        let as_change = |d: f64| ratio::change(subject.oriented(d), figures);
        let change = as_change(estimate.typical()).filter(|_| !estimate.d.is_empty());
        let interval = match self.is_exact() && verdict != Verdict::Undecided {
            true => Some(extremes(&estimate.d)),
            false => estimate.interval.or_else(|| subject.thresholds.interval_within(&estimate.d, verdict)),
        };
        let interval = change
            .and(interval)
            .and_then(|[one, other]| Some(extremes(&[as_change(one)?, as_change(other)?])));
        // The cell's own median is not paired, and could lie on the other side of the baseline's than the change.
        let paired = change.filter(|_| !is_count);
        let to = figures.map(|[from, to]| paired.map_or(to, |change| from * (1.0 + change)));
        Effect { verdict, change, interval, from: figures.map(|it| it[0]), to, per }
    }

    fn typical_figures(&self) -> Option<[f64; 2]> {
        let medians = |size: &SizePair| size.cell.medians_from(size.baseline, &self.subject().figure.metric);
        let figures = Vec::from_iter(self.sizes().flatten().filter_map(medians));
        match figures.len() > 1 && figures.iter().flatten().all(|figure| *figure > 0.0) {
            true => mean(&figures, f64::ln).map(|logs| logs.map(f64::exp)),
            false => mean(&figures, |figure| figure),
        }
    }

    fn counts(&self) -> (Option<[f64; 2]>, Option<WorkUnit>) {
        let means = |size: &SizePair| size.cell.means_from(size.baseline, &self.subject().figure.metric);
        let mut counts = Vec::from_iter(self.sizes().filter_map(|sizes| sizes.rev().find_map(means)));
        let per = counts.iter().find_map(|count| count.per());
        counts.retain(|count| count.per() == per);
        (mean(&Vec::from_iter(counts.iter().map(|count| count.readable())), |count| count), per)
    }
}

fn mean(figures: &[[f64; 2]], of: impl Fn(f64) -> f64) -> Option<[f64; 2]> {
    let sum = |side: usize| figures.iter().map(|figure| of(figure[side])).sum::<f64>();
    (!figures.is_empty()).then(|| [0, 1].map(|side| sum(side) / figures.len() as f64))
}
