//! The verdict on a row: one test of one cell against its baseline, pooled over its sizes.

use super::judgement::{Estimate, Judgement, Levels, Part};
use super::precision::{Precision, Shaken, has_ceased_to_repeat};
use super::verdict::{Thresholds, Verdict};
use super::{TRIMMED, median, trim_and_average, trimmed_mean};
use std::collections::BTreeMap;

/// A size is far from its pool when their medians are so many margins apart.
pub(super) const FAR_SIZE: f64 = 2.5;
const FAR_SIZE_IF_PRECISE: f64 = 1.0;
/// A lesser fault at one size is lost in the pooling too, so after these rounds the worst sizes are put on trial.
const PICKING_ROUNDS: [u32; 3] = [4, 8, 12];
const RETESTS_A_ROUND: usize = 2;
/// The share of alpha that all the retested sizes get together.
pub(super) const RETESTS_SHARE: f64 = 0.25;

/// Values of `d` by round.
pub type ByRound = BTreeMap<u32, f64>;

#[derive(Debug, Clone)]
pub struct RowValues<K> {
    pub sizes: BTreeMap<K, ByRound>,
    pub thresholds: Thresholds,
    /// On the simulated clock: in place of that in its thresholds, for one of its sizes alone.
    pub precision_of_sizes: Option<Precision>,
    /// Whether it is a count that repeats from boot to boot, and so has no noise to test.
    pub is_exact: bool,
    /// Whether one of its cells has failed, so that no answer should wait for it.
    pub is_cut_short: bool,
}

/// A row's judgement, with what an answer needs to know besides.
pub(super) struct JudgedRow<K> {
    pub judgement: Judgement<K>,
    pub pooled: ByRound,
    /// Whichever way they lean.
    pub far_sizes: Vec<(K, Estimate)>,
}

pub(super) fn far_size(thresholds: &Thresholds) -> f64 {
    thresholds.bound() * if thresholds.precision.is_some() { FAR_SIZE_IF_PRECISE } else { FAR_SIZE }
}

/// For a run on the simulated clock. `kinds` has the numbers of each row's test and metric, and each question lists the
/// rows of one answer.
pub fn give_precision<K: Ord + Copy>(
    rows: &mut [RowValues<K>],
    kinds: &[(usize, usize)],
    questions: &[Vec<usize>],
    alpha: f64,
) {
    let (mut of_rows, mut of_sizes, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (row, &(test, metric))) in rows.iter().zip(kinds).enumerate() {
        let shaken = |d: &ByRound| Shaken {
            d: d.values().copied().collect(),
            floor: row.thresholds.floor,
            test,
            metric,
        };
        of_rows.push(shaken(&row.pooled()));
        of_sizes.extend(row.sizes.values().map(shaken));
        owners.extend(row.sizes.values().map(|_| index));
    }
    let mut precisions = Precision::of_each(&of_rows, alpha);
    questions.iter().for_each(|question| Precision::share_evidence(&mut precisions, &of_rows, question));
    rows.iter_mut().zip(precisions).for_each(|(row, it)| row.thresholds.precision = Some(it));
    for (owner, precision) in owners.into_iter().zip(Precision::of_each(&of_sizes, alpha)) {
        rows[owner].precision_of_sizes = Some(precision);
    }
}

impl<K: Ord + Copy> RowValues<K> {
    pub(super) fn thresholds_of_sizes(&self) -> Thresholds {
        Thresholds { precision: self.precision_of_sizes, ..self.thresholds }
    }

    fn pooled(&self) -> ByRound {
        let mut sizes: Vec<_> = self.sizes.values().map(|size| size.iter().peekable()).collect();
        let (mut pooled, mut of_round) = (ByRound::new(), Vec::new());
        while let Some(round) = sizes.iter_mut().filter_map(|size| Some(*size.peek()?.0)).min() {
            of_round.clear();
            of_round.extend(
                sizes.iter_mut().filter_map(|size| Some(*size.next_if(|(its, _)| **its == round)?.1)),
            );
            pooled.extend(trim_and_average(&mut of_round, TRIMMED).map(|d| (round, d)));
        }
        pooled
    }

    fn estimate(&self, d: &ByRound, level: f64, thresholds: &Thresholds) -> Estimate {
        let d = Vec::from_iter(d.values().copied());
        let level = self.thresholds.with_penalty(level, &d);
        let tested = Estimate::tested(d, level, thresholds);
        match self.is_exact {
            true => Estimate { verdict: self.thresholds.lean(tested.typical()), ..tested },
            false => tested,
        }
    }

    /// Every size has its share of alpha from the start, so the rounds that set one apart count for it too.
    fn far_sizes(&self, pool: &Estimate, level: f64) -> Vec<(K, Estimate)> {
        let (thresholds, centre) = (&self.thresholds_of_sizes(), pool.typical());
        let distance = |d: f64| (d - centre).abs() / far_size(thresholds);
        let is_far = |d: &ByRound| match median(d.values().copied()) {
            None => false,
            Some(typical) if self.is_exact => thresholds.lean(typical) != pool.verdict,
            // Of two values either may be the wild one, and it must not talk the other down.
            Some(typical) => {
                distance(typical) >= 1.0 || (d.len() == 2 && d.values().any(|d| distance(*d) >= 2.0))
            }
        };
        let far = self.sizes.iter().filter(|(_, d)| is_far(d));
        far.map(|(size, d)| (*size, self.estimate(d, level, thresholds))).collect()
    }

    /// A retested size that is shown to be worse, or that keeps a pool from being the same until it is cleared.
    fn retest(&self, size: K, round: u32, pool: &Estimate) -> Option<Part<K>> {
        let (all, thresholds) = (&self.sizes[&size], &self.thresholds_of_sizes());
        // The rounds that raised the suspicion cannot also confirm it.
        let later: Vec<f64> = all.range(round + 1..).map(|(_, d)| *d).collect();
        let typical = median(later.iter().copied()).or_else(|| median(all.values().copied()));
        if typical < Some(thresholds.floor) || pool.verdict == Verdict::Regression {
            return None;
        }
        let level = (PICKING_ROUNDS.len() * RETESTS_A_ROUND) as f64 / RETESTS_SHARE / thresholds.alpha;
        let level = thresholds.with_penalty(level, &later);
        let estimate = Estimate::tested(later, level, thresholds);
        let is_suspect = estimate.verdict != Verdict::Regression;
        (!is_suspect || pool.verdict == Verdict::Same).then_some(Part {
            row: None,
            size: Some(size),
            estimate,
            is_suspect,
        })
    }

    /// `picked` has each size with the round after which it was picked.
    fn judge(&self, picked: impl Iterator<Item = (K, u32)>, levels: Levels) -> JudgedRow<K> {
        let pooled = self.pooled();
        let pool = self.estimate(&pooled, levels.row, &self.thresholds);
        let far_sizes = self.far_sizes(&pool, levels.far_size);
        let retests = picked.filter_map(|(size, round)| self.retest(size, round, &pool));
        let (suspects, mut parts): (Vec<_>, Vec<_>) = retests.partition(|part| part.is_suspect);
        let has_regression = !parts.is_empty();
        let far = far_sizes.iter().filter_map(|(size, its)| size_apart(*size, its, &pool, &self.thresholds));
        for part in far.chain(suspects.into_iter().filter(|_| !has_regression)) {
            if parts.iter().all(|known| known.size != part.size) {
                parts.push(part);
            }
        }
        JudgedRow { judgement: Judgement::new(pool, parts), pooled, far_sizes }
    }
}

/// On the simulated clock a size must be a margin from its baseline, since a gain of the other sizes makes a slight loss
/// no graver. One sample of a size may flip by that much, so short of [`FAR_SIZE`] it must also go on repeating.
fn is_worth_more_rounds(size: &Estimate, thresholds: &Thresholds) -> bool {
    let margins = size.typical().abs() / thresholds.bound();
    thresholds.precision.is_none()
        || margins >= FAR_SIZE
        || (margins >= FAR_SIZE_IF_PRECISE && !has_ceased_to_repeat(&size.d))
}

/// A far size as a part of its pool, if it differs from the baseline and that is news.
pub(super) fn size_apart<K>(
    size: K,
    estimate: &Estimate,
    pool: &Estimate,
    thresholds: &Thresholds,
) -> Option<Part<K>> {
    let lean = thresholds.lean(estimate.typical());
    let is_suspect = estimate.verdict == Verdict::Undecided
        && lean.is_a_difference()
        && is_worth_more_rounds(estimate, thresholds)
        && lean != thresholds.lean(pool.typical());
    (is_suspect || estimate.verdict.is_a_difference()).then(|| Part {
        row: None,
        size: Some(size),
        estimate: estimate.clone(),
        is_suspect,
    })
}

/// A row, one of its sizes, and the round after which it was picked.
type Retest<K> = (usize, K, u32);

fn sizes_to_retest<K: Ord + Copy>(rows: &[RowValues<K>]) -> Vec<Retest<K>> {
    let mut retests: Vec<Retest<K>> = Vec::new();
    for round in PICKING_ROUNDS {
        let mut candidates: Vec<(f64, Retest<K>)> = Vec::new();
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.sizes.len() > 1 && !row.is_exact) {
            // A row that was decided, and so no longer runs, could not answer a charge.
            let running = row.sizes.iter().filter(|(_, d)| d.contains_key(&round));
            let fresh =
                running.filter(|(size, _)| retests.iter().all(|known| (known.0, known.1) != (index, **size)));
            candidates.extend(fresh.filter_map(|(size, d)| {
                Some((trimmed_mean(d.range(..=round).map(|(_, d)| *d), 25)?, (index, *size, round)))
            }));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        retests.extend(candidates.iter().take(RETESTS_A_ROUND).map(|(_, retest)| *retest));
    }
    retests
}

pub(super) fn judge<K: Ord + Copy>(rows: &[RowValues<K>], levels: Levels) -> Vec<JudgedRow<K>> {
    let retests = sizes_to_retest(rows);
    let judged = |(index, row): (usize, &RowValues<K>)| {
        let own = retests.iter().filter(|retest| retest.0 == index);
        row.judge(own.map(|(_, size, round)| (*size, *round)), levels)
    };
    rows.iter().enumerate().map(judged).collect()
}
