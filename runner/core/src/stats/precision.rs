//! The test for figures on the simulated clock, which repeat so closely that a few boots tell their spread.
//!
//! Two things could still make a false alarm. A row may be noisier than its few values show, so its spread is never taken
//! as less than that of the rows like it. And a row may flip between two values from boot to boot, so a difference must
//! show in nearly every value, and in more of them the more rows of the run are seen to be unsteady.

use super::{extremes, mean, median};
use std::collections::BTreeMap;

/// No figure is taken to repeat more closely than this.
const LEAST_SPREAD: f64 = 0.002;
/// So many standard errors clear a row, and make its interval.
const ERRORS: f64 = 3.0;
/// A row within so many standard errors of the floor goes on, until it has so many values.
const ERRORS_NEAR_THE_FLOOR: f64 = 2.0;
const VALUES_NEAR_THE_FLOOR: usize = 5;
/// Two cells that each flip between the same two values look different, one given way, in one pair of boots out of these.
const FLIP_ODDS: f64 = 4.0;
/// A value that lacks the difference cancels so many that have it. A flipping row then has nearly the same odds as with no miss allowed.
const COST_OF_A_MISS: usize = 2;
/// The share of alpha that the false alarms of flipping rows may have, and so may those of rows too noisy for this test.
pub(super) const SHARE_OF_ALPHA: f64 = 0.4;

/// What the other rows of a run say of one row's noise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Precision {
    /// The least standard deviation of its values.
    spread: f64,
    /// How many values a difference needs.
    pub values: usize,
}

/// Values of `d` from shaken boots, with the numbers of their test and of their metric. Alike rows have the same.
pub struct Shaken {
    pub d: Vec<f64>,
    pub floor: f64,
    pub test: usize,
    pub metric: usize,
}

fn deviation(d: &[f64]) -> Option<f64> {
    let centre = mean(d);
    (d.len() > 1).then(|| (d.iter().map(|d| (d - centre).powi(2)).sum::<f64>() / (d.len() - 1) as f64).sqrt())
}

/// How many values have at least half of the mean's difference from zero, less what the others cancel.
fn repeats(d: &[f64]) -> usize {
    let mean = mean(d);
    let misses = d.iter().filter(|d| *d * mean.signum() <= mean.abs() / 2.0).count();
    (d.len() - misses).saturating_sub(COST_OF_A_MISS * misses)
}

/// Of two values either may be the wild one, so it takes a third to tell.
pub(super) fn has_ceased_to_repeat(d: &[f64]) -> bool {
    d.len() > 2 && repeats(d) == 0
}

impl Shaken {
    /// A large difference varies by more than a small one, and says nothing of the noise of rows that have none.
    fn shows_noise(&self) -> bool {
        let [least, most] = extremes(&self.d);
        self.d.len() > 1 && least < self.floor && most > -self.floor
    }

    fn is_unsteady(&self) -> bool {
        let [least, most] = extremes(&self.d);
        self.shows_noise() && most - least >= self.floor
    }
}

impl Precision {
    /// Where nothing is known of other rows.
    pub fn alone(alpha: f64) -> Self {
        Self::among(0, 0.0, alpha)
    }

    fn among(unsteady: usize, spread: f64, alpha: f64) -> Self {
        let odds = (unsteady + 1) as f64 / (SHARE_OF_ALPHA * alpha);
        let values = (2..).find(|values| FLIP_ODDS.powi(*values) >= odds).unwrap_or(i32::MAX);
        Self { spread: spread.max(LEAST_SPREAD), values: values.unsigned_abs() as usize }
    }

    /// One for each row. The spread is that of its test in all pairs, or else of a typical row of its metric, if that is more.
    pub fn of_each(rows: &[Shaken], alpha: f64) -> Vec<Self> {
        let (mut of_tests, mut of_metrics) = (BTreeMap::<_, Vec<f64>>::new(), BTreeMap::<_, Vec<f64>>::new());
        for row in rows.iter().filter(|row| row.shows_noise()) {
            of_tests.entry((row.test, row.metric)).or_default().extend(deviation(&row.d).map(|it| it * it));
            of_metrics.entry(row.metric).or_default().extend(deviation(&row.d));
        }
        let of_metrics =
            BTreeMap::from_iter(of_metrics.into_iter().map(|(metric, all)| (metric, median(all))));
        let of_tests = BTreeMap::from_iter(of_tests.into_iter().map(|(test, all)| (test, mean(&all).sqrt())));
        let unsteady = rows.iter().filter(|row| row.is_unsteady()).count();
        let of_row = |row: &Shaken| {
            let of_test = of_tests.get(&(row.test, row.metric)).copied().unwrap_or(0.0);
            let of_metric = of_metrics.get(&row.metric).copied().flatten().unwrap_or(0.0);
            Self::among(unsteady, of_test.max(of_metric), alpha)
        };
        rows.iter().map(of_row).collect()
    }

    /// The pairs of one question share no boot of a guest that differs. Where several differ one way in every value, they
    /// share the values that are needed, and a few more for the many ways in which they could have been picked.
    pub fn share_evidence(precisions: &mut [Self], rows: &[Shaken], question: &[usize]) {
        for way in [1.0, -1.0] {
            let differs = |row: &&usize| {
                rows[**row].d.len() > 1 && rows[**row].d.iter().all(|d| way * d >= rows[**row].floor)
            };
            let agreeing = Vec::from_iter(question.iter().filter(differs));
            let spare = if question.len() > 4 { question.len().ilog(4) as usize * agreeing.len() } else { 1 };
            for row in agreeing.iter().filter(|_| agreeing.len() > 1) {
                let Self { values, .. } = &mut precisions[**row];
                *values = (*values + spare).div_ceil(agreeing.len()).clamp(2, *values);
            }
        }
    }

    /// That of the mean. It takes two values.
    fn error(&self, d: &[f64]) -> Option<f64> {
        Some(deviation(d)?.max(self.spread) / (d.len() as f64).sqrt())
    }

    /// Whether the values lie above zero, with the chance of an error at one in `level`.
    pub(super) fn shows_a_difference(&self, d: &[f64], level: f64) -> bool {
        repeats(d) >= self.values
            && self.error(d).is_some_and(|error| mean(d) > (2.0 * level.ln()).sqrt() * error)
    }

    /// The same for values that have a margin added, so that above zero means within it.
    pub(super) fn shows_within_margin(&self, d: &[f64]) -> bool {
        self.error(d).is_some_and(|error| mean(d) > ERRORS * error)
    }

    /// Whether further values could well put the typical one on the other side of the floor.
    pub(super) fn is_near(&self, d: &[f64], typical: f64, floor: f64) -> bool {
        let is_within = |error: f64| (typical.abs() - floor).abs() < ERRORS_NEAR_THE_FLOOR * error;
        d.len() < VALUES_NEAR_THE_FLOOR && self.error(d).is_some_and(is_within)
    }

    /// Whether this is a gain that is at the floor, or too near it to tell.
    pub(super) fn may_be_a_gain_at(&self, d: &[f64], typical: f64, floor: f64) -> bool {
        self.error(d).is_some_and(|error| typical < 0.0 && ERRORS_NEAR_THE_FLOOR * error - typical >= floor)
    }

    pub(super) fn interval(&self, d: &[f64]) -> Option<[f64; 2]> {
        self.error(d).map(|error| [-1.0, 1.0].map(|way| mean(d) + way * ERRORS * error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::verdict::{Thresholds, Verdict};

    /// Of the first row. Each of the others is of the same metric, and is of the same test if it says so.
    fn verdict(own: &[f64], others: &[(&[f64], bool)]) -> Verdict {
        let all = std::iter::once((own, true)).chain(others.iter().copied());
        let row = |(d, is_same_test): (&[f64], bool)| Shaken {
            d: d.into(),
            floor: 0.05,
            test: is_same_test.into(),
            metric: 0,
        };
        let rows = Vec::from_iter(all.map(row));
        let thresholds =
            Thresholds { precision: Some(Precision::of_each(&rows, 0.05)[0]), ..Thresholds::TIME };
        thresholds.verdict(own, thresholds.level(rows.len()))
    }

    #[test]
    fn two_rounds_clear_a_row_and_a_difference_must_show_in_three() {
        let found = [&[0.004][..], &[0.004, -0.003], &[4.4, 4.4], &[4.4, 4.4, 4.4], &[-0.08, -0.085, -0.079]];
        let expected = [
            Verdict::Undecided,
            Verdict::Same,
            Verdict::Undecided,
            Verdict::Regression,
            Verdict::Improvement,
        ];
        assert_eq!(found.map(|d| verdict(d, &[])), expected);
    }

    #[test]
    fn row_near_the_floor_goes_on_for_a_few_rounds() {
        let near = [0.047, 0.052, 0.049, 0.048, 0.049];
        assert_eq!(
            [2, 4, 5].map(|rounds| verdict(&near[..rounds], &[])),
            [Verdict::Undecided, Verdict::Undecided, Verdict::Same]
        );
    }

    #[test]
    fn proven_gain_near_the_floor_is_an_improvement_on_either_side_of_it_and_a_smaller_one_is_not() {
        let gain_of = |gain: f64| verdict(&[-0.004, 0.0, 0.004].map(|noise| noise - gain), &[]);
        assert_eq!([0.052, 0.048].map(gain_of), [Verdict::Improvement; 2]);
        assert_eq!(
            [0.04, -0.048, -0.052].map(gain_of),
            [Verdict::Same, Verdict::Undecided, Verdict::Undecided]
        );
        assert_ne!(verdict(&[-0.048, 0.001, -0.049], &[]), Verdict::Improvement);
    }

    #[test]
    fn row_is_never_taken_as_steadier_than_its_test_in_other_pairs_or_than_the_run() {
        let (steady, noisy): (&[f64], &[f64]) = (&[0.0, 0.001], &[0.08, -0.08]);
        assert_eq!(verdict(steady, &[(noisy, false), (steady, false), (steady, false)]), Verdict::Same);
        assert_eq!(verdict(steady, &[(noisy, true), (steady, false), (steady, false)]), Verdict::Undecided);
        assert_eq!(verdict(steady, &[(noisy, false), (noisy, false)]), Verdict::Undecided);
        assert_eq!(verdict(steady, &[(&[2.0, 2.6], true)]), Verdict::Same);
    }

    #[test]
    fn pairs_that_differ_alike_share_the_values_that_they_need() {
        let needed = |pairs: [f64; 4]| {
            let rows = pairs.map(|d| Shaken { d: vec![d; 2], floor: 0.05, test: 0, metric: 0 });
            let mut precisions = [Precision::among(9, 0.0, 0.05); 4];
            Precision::share_evidence(&mut precisions, &rows, &[0, 1, 2, 3]);
            precisions.map(|it| it.values)
        };
        assert_eq!([needed([0.2, 0.0, -0.2, 0.0]), needed([0.2, 0.1, 0.0, 0.0])], [[5; 4], [3, 3, 5, 5]]);
        assert_eq!(needed([-0.2, -0.1, -0.3, 0.2]), [2, 2, 2, 5]);
    }

    #[test]
    fn difference_needs_more_rounds_where_other_rows_flip_and_is_none_if_it_flips_itself() {
        let others = [(&[0.0, 0.2][..], false), (&[0.0, 0.0], false), (&[0.0, 0.0], false)];
        assert_eq!(
            [3, 4].map(|rounds| verdict(&vec![0.2; rounds], &others)),
            [Verdict::Undecided, Verdict::Regression]
        );
        let once_missed = |rounds| verdict(&[vec![0.0], vec![0.2; rounds]].concat(), &[]);
        assert_eq!([3, 5, 6].map(once_missed), [Verdict::Undecided, Verdict::Undecided, Verdict::Regression]);
        assert_eq!([0, 1, 4, 5, 19, 20].map(|it| Precision::among(it, 0.0, 0.05).values), [3, 4, 4, 5, 5, 6]);
    }
}
