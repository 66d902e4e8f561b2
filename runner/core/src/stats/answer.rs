//! The verdict on one value of an axis as a whole. Its pairs share no cell, so each round gives as many
//! independent values of `d` as there are pairs, and the evidence grows that much faster than a row's.

use super::judgement::{Estimate, Judgement, Levels, Part, is_far_worse};
use super::median;
use super::row::{ByRound, JudgedRow, RowValues, far_size, size_apart};
use super::verdict::{Thresholds, Verdict};
use std::collections::BTreeSet;

/// A pair is far from its answer when their medians are so many margins apart. It is less noisy than a size.
const FAR_PAIR: f64 = 1.5;
/// One boot cannot clear a part, since a single wild sample may hide its fault.
const FEWEST_ROUNDS: usize = 2;

struct Question<'a, K> {
    /// Each pair's place among the run's rows, its row, and what was made of that.
    pairs: Vec<(usize, &'a RowValues<K>, &'a JudgedRow<K>)>,
    /// Those that every pair ran in. A pair that goes on alone must not come to outweigh the others.
    rounds: BTreeSet<u32>,
    thresholds: &'a Thresholds,
}

pub(super) fn judge<K: Ord + Copy>(
    question: &[usize],
    rows: &[RowValues<K>],
    judged: &[JudgedRow<K>],
    levels: Levels,
) -> Judgement<K> {
    let measured = question.iter().filter(|row| !judged[**row].pooled.is_empty());
    let pairs: Vec<_> = measured.map(|&row| (row, &rows[row], &judged[row])).collect();
    if pairs.len() < 2 {
        let row = pairs.first().map_or(question[0], |(row, ..)| *row);
        return judged[row].judgement.clone();
    }
    let mut rounds = BTreeSet::from_iter(pairs.iter().flat_map(|(.., judged)| judged.pooled.keys().copied()));
    rounds.retain(|round| {
        pairs.iter().all(|(_, row, judged)| row.is_cut_short || judged.pooled.contains_key(round))
    });
    let question = Question { thresholds: &pairs[0].1.thresholds, rounds, pairs };
    let pool = question.pool(levels.answer);
    let parts = question.parts(&pool, levels.far_size);
    let judgement = Judgement::new(pool, parts);
    match question.pairs.iter().any(|(.., judged)| judged.judgement.is_open()) {
        true if question.thresholds.precision.is_some() => question.with_fewest_pairs_open(judgement),
        true => judgement,
        false => judgement.settled_by_its_parts(),
    }
}

impl<K: Ord + Copy> Question<'_, K> {
    /// On the simulated clock a pair's own values soon decide it, so it goes on only if it could change the answer.
    fn with_fewest_pairs_open(&self, mut judgement: Judgement<K>) -> Judgement<K> {
        let Thresholds { floor, alpha, .. } = *self.thresholds;
        let is_no_loss = |(_, row, judged): &(usize, &RowValues<K>, &JudgedRow<K>)| {
            let is_cleared = |it: &Estimate| {
                it.typical() < floor && row.thresholds.shows(&it.d, -1.0, row.thresholds.bound(), 1.0 / alpha)
            };
            judged.judgement.estimates().all(is_cleared)
        };
        let has_gain = judgement.estimates().any(|it| it.verdict == Verdict::Improvement);
        if judgement.verdict == Verdict::Regression {
            // A lesser loss elsewhere is told as undecided.
            let shown = judgement.estimate().typical();
            judgement.parts.iter_mut().for_each(|part| part.is_suspect &= part.estimate.typical() > shown);
        } else if has_gain && self.pairs.iter().all(is_no_loss) {
            judgement.parts.iter_mut().for_each(|part| part.is_suspect = false);
            return Judgement::new(judgement.pool, judgement.parts).settled_by_its_parts();
        }
        let finished = self.pairs.iter().filter(|(.., judged)| !judged.judgement.is_open());
        judgement.finished = finished.map(|(row, ..)| *row).collect();
        judgement
    }

    /// All of the first round's values, then all of the second's, and so on.
    fn in_order_of_rounds<'a>(&self, pairs: impl Iterator<Item = &'a ByRound>) -> Vec<f64> {
        let mut values = Vec::from_iter(pairs.flatten().filter(|(round, _)| self.rounds.contains(round)));
        values.sort_by_key(|(round, _)| **round);
        values.into_iter().map(|(_, d)| *d).collect()
    }

    fn pool(&self, level: f64) -> Estimate {
        let pooled = self.pairs.iter().map(|(.., judged)| &judged.pooled);
        let tested = Estimate::tested(self.in_order_of_rounds(pooled), level, self.thresholds);
        let verdicts: BTreeSet<Verdict> =
            self.pairs.iter().map(|(.., judged)| judged.judgement.pool.verdict).collect();
        let verdict = match Vec::from_iter(verdicts)[..] {
            [of_all] if of_all == self.thresholds.lean(tested.typical()) => of_all,
            _ if self.rounds.len() < FEWEST_ROUNDS => Verdict::Undecided,
            _ => tested.verdict,
        };
        Estimate { verdict, ..tested }
    }

    fn parts(&self, pool: &Estimate, level: f64) -> Vec<Part<K>> {
        let mut parts = self.far_sizes(pool, level);
        let across_pairs = parts.len();
        for &(row, _, judged) in &self.pairs {
            let whole = self.pair_apart(&judged.judgement.pool, pool);
            let shown = judged.judgement.parts.iter().filter(|part| part.estimate.verdict.is_a_difference());
            let mut sizes: Vec<Part<K>> = shown.cloned().collect();
            let far =
                judged.far_sizes.iter().filter(|(size, _)| sizes.iter().all(|it| it.size != Some(*size)));
            let suspects =
                Vec::from_iter(far.filter_map(|(size, it)| size_apart(*size, it, pool, self.thresholds)));
            sizes.extend(suspects);
            // What is known of a size in all pairs need not be said again for each.
            sizes.retain(|own| {
                let says_it = |all: &Part<K>| own.is_suspect || all.estimate.verdict == own.estimate.verdict;
                !parts[..across_pairs].iter().any(|all| all.size == own.size && says_it(all))
            });
            parts.extend(whole.into_iter().chain(sizes).map(|part| Part { row: Some(row), ..part }));
        }
        parts
    }

    /// A pair as a part of its answer, if it has another verdict, or is far off and leans another way or is far worse.
    fn pair_apart(&self, pair: &Estimate, pool: &Estimate) -> Option<Part<K>> {
        let [lean, pools_lean] = [pair, pool].map(|estimate| self.thresholds.lean(estimate.typical()));
        // On the simulated clock it is not noise that sets two pairs apart.
        let is_far = self.thresholds.precision.is_some()
            || (pair.typical() - pool.typical()).abs() >= FAR_PAIR * self.thresholds.bound();
        // Nor is a gain within the margin any news, and one near the floor would come and go from run to run.
        let is_slight_gain = lean == Verdict::Improvement && -pair.typical() < self.thresholds.bound();
        let is_worse =
            is_far && pools_lean == Verdict::Regression && is_far_worse(pair.typical(), pool.typical());
        let is_apart = match pair.verdict {
            Verdict::Regression if is_worse => true,
            Verdict::Undecided if is_worse && self.thresholds.precision.is_some() => true,
            _ if self.thresholds.precision.is_some() && is_slight_gain && pools_lean == Verdict::Same => {
                false
            }
            Verdict::Undecided => is_far && lean != pools_lean,
            Verdict::Same => pools_lean != Verdict::Same,
            verdict => verdict != pool.verdict,
        };
        let is_suspect = pair.verdict == Verdict::Undecided && lean.is_a_difference();
        is_apart.then(|| Part { row: None, size: None, estimate: pair.clone(), is_suspect })
    }

    /// The sizes that are far from the pool, with every pair at least half as far on the same side.
    fn far_sizes(&self, pool: &Estimate, level: f64) -> Vec<Part<K>> {
        let (centre, far) = (pool.typical(), far_size(self.thresholds));
        let apart = |size: &K| {
            let of_pairs: Vec<&ByRound> =
                self.pairs.iter().map(|(_, row, _)| row.sizes.get(size)).collect::<Option<_>>()?;
            let d = self.in_order_of_rounds(of_pairs.iter().copied());
            let distance = median(d.iter().copied())? - centre;
            let agrees = |d: &&ByRound| {
                median(d.values().copied()).is_some_and(|own| (own - centre) * distance.signum() >= far / 2.0)
            };
            (distance.abs() >= far && of_pairs.iter().all(agrees)).then(|| {
                size_apart(
                    *size,
                    &Estimate::tested(d, level, &self.pairs[0].1.thresholds_of_sizes()),
                    pool,
                    self.thresholds,
                )
            })?
        };
        self.pairs[0].1.sizes.keys().filter_map(apart).collect()
    }
}
