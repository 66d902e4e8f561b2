//! A verdict on a pool of parts. A row pools its sizes, and an answer its pairs, and neither may hide a part.

use super::answer;
use super::median;
use super::row::{self, RowValues};
use super::verdict::{Thresholds, Verdict};

/// Whether a loss of `d` is so much larger than a known one that the known one must not stand for it.
pub fn is_far_worse(d: f64, known: f64) -> bool {
    known > 0.0 && d >= 3.0 * known
}

/// A verdict with the values of `d` that it rests on.
#[derive(Debug, Clone)]
pub struct Estimate {
    pub verdict: Verdict,
    pub d: Vec<f64>,
    /// The evidence that a difference needs.
    pub level: f64,
    /// Only of runs that are not paired. Otherwise it follows from the values.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    pub(super) fn tested(d: Vec<f64>, level: f64, thresholds: &Thresholds) -> Self {
        Self { verdict: thresholds.verdict(&d, level), d, level, interval: None }
    }

    /// The median, or zero where there are no values.
    pub fn typical(&self) -> f64 {
        median(self.d.iter().copied()).unwrap_or(0.0)
    }
}

/// One size, one pair, or one size of one pair, that stands apart from its pool. `K` names a size.
#[derive(Debug, Clone)]
pub struct Part<K> {
    /// In an answer: the pair's place among the run's rows, unless the part is of all its pairs.
    pub row: Option<usize>,
    pub size: Option<K>,
    pub estimate: Estimate,
    /// Whether it looks like a difference that the pool does not have, and has yet to be shown or cleared.
    pub is_suspect: bool,
}

#[derive(Debug, Clone)]
pub struct Judgement<K> {
    /// The worst that is known of the pool or of any part.
    pub verdict: Verdict,
    pub pool: Estimate,
    /// Those with a verdict that differs from the pool's or goes far beyond it, and those that look as if they had.
    pub parts: Vec<Part<K>>,
    /// The place among `parts` of the one that the verdict is about, where it is not about the pool.
    decisive: Option<usize>,
    /// In an answer: the places of pairs that need no more rounds, though the pool does.
    pub(super) finished: Vec<usize>,
}

impl<K> Judgement<K> {
    pub(super) fn new(pool: Estimate, mut parts: Vec<Part<K>>) -> Self {
        // Those with a verdict keep their order, and the worst-looking of the others comes next.
        let rank = |part: &Part<K>| match part.estimate.verdict {
            Verdict::Undecided => -part.estimate.typical(),
            _ => f64::NEG_INFINITY,
        };
        parts.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let with = |verdict: Verdict| parts.iter().position(|part| part.estimate.verdict == verdict);
        let suspect = parts.iter().position(|part| part.is_suspect);
        let decisive = match pool.verdict {
            Verdict::Regression | Verdict::Changed => None,
            Verdict::Undecided => with(Verdict::Regression),
            Verdict::Improvement => with(Verdict::Regression).or(suspect),
            Verdict::Same => with(Verdict::Regression).or(suspect).or(with(Verdict::Improvement)),
        };
        let told = decisive.map_or(&pool, |part| &parts[part].estimate);
        let far_worse = parts.iter().zip(0..).filter(|(Part { estimate, size, .. }, _)| {
            size.is_none()
                && [told.verdict, estimate.verdict] == [Verdict::Regression; 2]
                && is_far_worse(estimate.typical(), told.typical())
        });
        let worst = far_worse.max_by(|a, b| a.0.estimate.typical().total_cmp(&b.0.estimate.typical()));
        let (verdict, decisive) = (told.verdict, worst.map(|(_, place)| place).or(decisive));
        Self { verdict, pool, parts, decisive, finished: Vec::new() }
    }

    /// Lets the parts speak for a pool that cannot be decided, because they differ and each has been.
    pub(super) fn settled_by_its_parts(self) -> Self {
        let decisive = self.parts.iter().position(|part| part.estimate.verdict == Verdict::Improvement);
        match decisive {
            Some(_) if self.verdict == Verdict::Undecided => {
                Self { verdict: Verdict::Improvement, decisive, ..self }
            }
            _ => self,
        }
    }

    /// The pool's and those of the parts.
    pub fn estimates(&self) -> impl Iterator<Item = &Estimate> {
        std::iter::once(&self.pool).chain(self.parts.iter().map(|part| &part.estimate))
    }

    /// The same, where the rows have other places.
    pub fn renumbered(&self, new_place: impl Fn(usize) -> usize) -> Self
    where
        K: Clone,
    {
        let mut moved = self.clone();
        let places = moved.parts.iter_mut().flat_map(|part| &mut part.row).chain(&mut moved.finished);
        places.for_each(|row| *row = new_place(*row));
        moved
    }

    /// Calls each regression in it a change.
    pub fn tolerate(&mut self) {
        let of_parts = self.parts.iter_mut().map(|part| &mut part.estimate.verdict);
        let verdicts = of_parts.chain([&mut self.pool.verdict, &mut self.verdict]);
        verdicts.filter(|verdict| **verdict == Verdict::Regression).for_each(|it| *it = Verdict::Changed);
    }

    pub fn decisive_part(&self) -> Option<&Part<K>> {
        self.parts.get(self.decisive?)
    }

    /// The parts beside the one that the verdict is about.
    pub fn other_parts(&self) -> impl Iterator<Item = &Part<K>> {
        self.parts.iter().zip(0..).filter(|(_, at)| Some(*at) != self.decisive).map(|(part, _)| part)
    }

    /// What the verdict rests on.
    pub fn estimate(&self) -> &Estimate {
        self.decisive_part().map_or(&self.pool, |part| &part.estimate)
    }

    /// Whether further rounds have anything to tell.
    pub fn is_open(&self) -> bool {
        self.verdict == Verdict::Undecided || self.parts.iter().any(|part| part.is_suspect)
    }

    /// Whether further rounds of this row have anything to tell. A suspect part needs only its own pair.
    pub fn wants(&self, row: usize) -> bool {
        let is_pool_open = self.verdict == Verdict::Undecided && self.pool.verdict == Verdict::Undecided;
        (is_pool_open && !self.finished.contains(&row))
            || self.parts.iter().any(|part| part.is_suspect && part.row.is_none_or(|own| own == row))
    }
}

/// The evidence that a difference needs, by what it is claimed of. The chances of a false regression add up to
/// alpha: about half for the rows, a quarter for the retested sizes, and what is left for answers and far sizes.
#[derive(Debug, Clone, Copy)]
pub struct Levels {
    pub row: f64,
    pub answer: f64,
    pub far_size: f64,
}

impl Levels {
    /// `answers` counts those with more than one pair, and `sizes` those of all rows with more than one.
    pub fn of(thresholds: &Thresholds, rows: usize, answers: usize, sizes: usize) -> Self {
        let sharing = rows.max(2) as f64;
        let spare = thresholds.alpha * (1.0 - row::RETESTS_SHARE - sharing / (2.0 * sharing - 1.0));
        // An answer's sizes are tested too, and they are at most half as many as those of its pairs. A shard may
        // have no answer where the merged run has.
        let (for_sizes, sizes) = match answers > 0 || thresholds.merged_level.is_some() {
            true => (spare / 3.0, 1.5 * sizes as f64),
            false => (spare, sizes as f64),
        };
        let row = thresholds.level(rows);
        Self { row, answer: answers as f64 / (spare - for_sizes), far_size: (sizes / for_sizes).max(row) }
    }
}

pub struct Judgements<K> {
    pub rows: Vec<Judgement<K>>,
    pub answers: Vec<Judgement<K>>,
}

/// Judges all of a run. Each question lists the rows that one answer pools: pairs that have no cell in common.
pub fn judge<K: Ord + Copy>(
    rows: &[RowValues<K>],
    questions: &[Vec<usize>],
    run: &Thresholds,
) -> Judgements<K> {
    let answers = questions.iter().filter(|question| question.len() > 1).count();
    let sizes = rows.iter().map(|row| row.sizes.len()).filter(|sizes| *sizes > 1).sum();
    let levels = Levels::of(run, rows.len(), answers, sizes);
    let of_rows = row::judge(rows, levels);
    let answers = questions.iter().map(|question| answer::judge(question, rows, &of_rows, levels)).collect();
    Judgements { answers, rows: of_rows.into_iter().map(|judged| judged.judgement).collect() }
}
