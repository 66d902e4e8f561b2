//! A verdict in the metric's own terms: the change, its interval, and the figures before and after.

use super::findings::Subject;
use super::pairs::SizePair;
use super::summary::Point;
use crate::metric::amount::WorkUnit;
use crate::stats::judgement::Estimate;
use crate::stats::verdict::Verdict;
use serde::Serialize;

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

impl Effect {
    /// `subjects` are the rows that the estimate is about, at one `size` or at all.
    pub fn of(estimate: &Estimate, subjects: &[&Subject], size: Option<Point>) -> Self {
        let (first, verdict) = (subjects[0], estimate.verdict);
        let (figures, per) = match first.figure.metric.is_count() {
            true => counts(subjects, size),
            false => (typical_figures(subjects, size), None),
        };
        let as_change = |d: f64| first.oriented(d).exp_m1();
        let is_from_zero = figures.is_some_and(|[from, to]| from <= 0.0 && to > 0.0);
        let change = (!estimate.d.is_empty() && !is_from_zero).then(|| as_change(estimate.typical()));
        let interval = match subjects.iter().all(|subject| subject.is_exact) && verdict != Verdict::Undecided
        {
            true => Some([estimate.typical(); 2]),
            false => estimate.interval.or_else(|| first.thresholds.interval_within(&estimate.d, verdict)),
        };
        let ends = interval.filter(|_| change.is_some()).map(|ends| ends.map(as_change));
        let interval = ends.map(|[one, other]| [one.min(other), one.max(other)]);
        // The cell's own median is not paired, and could lie on the other side of the baseline's than the change.
        let paired = change.filter(|_| !first.figure.metric.is_count());
        let to =
            figures.map(|[from, to]| paired.filter(|_| to > 0.0).map_or(to, |change| from * (1.0 + change)));
        Self { verdict, change, interval, from: figures.map(|it| it[0]), to, per }
    }
}

fn sizes_of<'a>(
    subject: &'a Subject,
    size: Option<Point>,
) -> impl DoubleEndedIterator<Item = &'a SizePair<'a>> {
    subject.sizes.iter().filter(move |(point, ..)| size.is_none_or(|size| size == *point))
}

fn mean(figures: &[[f64; 2]], of: impl Fn(f64) -> f64) -> Option<[f64; 2]> {
    let sum = |side: usize| figures.iter().map(|figure| of(figure[side])).sum::<f64>();
    (!figures.is_empty()).then(|| [0, 1].map(|side| sum(side) / figures.len() as f64))
}

fn typical_figures(subjects: &[&Subject], size: Option<Point>) -> Option<[f64; 2]> {
    let metric = &subjects[0].figure.metric;
    let medians = |(_, cell, baseline): &SizePair| cell.medians_from(baseline, metric);
    let figures =
        Vec::from_iter(subjects.iter().flat_map(|subject| sizes_of(subject, size)).filter_map(medians));
    match figures.len() > 1 && figures.iter().flatten().all(|figure| *figure > 0.0) {
        true => mean(&figures, f64::ln).map(|logs| logs.map(f64::exp)),
        false => mean(&figures, |figure| figure),
    }
}

fn counts(subjects: &[&Subject], size: Option<Point>) -> (Option<[f64; 2]>, Option<WorkUnit>) {
    let at_largest = |subject: &&Subject| {
        sizes_of(subject, size)
            .rev()
            .find_map(|(_, cell, baseline)| cell.means_from(baseline, &subject.figure.metric))
    };
    let mut counts = Vec::from_iter(subjects.iter().filter_map(at_largest));
    let per = counts.iter().find_map(|count| count.per());
    counts.retain(|count| count.per() == per);
    (mean(&Vec::from_iter(counts.iter().map(|count| count.readable())), |count| count), per)
}
