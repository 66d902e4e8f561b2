//! A verdict on two sets of runs that were not made in pairs, and that will not grow, as imported ones are.
//!
//! It is a two-sample t-test on logarithms. `docs/method.md` has the method.

use super::Paired;
use super::judgement::{Estimate, Judgement};
use super::row::{ByRound, FAR_SIZE, size_apart};
use super::student::quantile;
use super::verdict::{Thresholds, Verdict};

/// Each side needs so many.
pub const FEWEST_RUNS: usize = 3;
/// A few runs may agree by luck, so no side is taken to be steadier than this.
const LEAST_SPREAD: f64 = 0.01;

/// By run: logarithms, turned so that more is worse.
pub type Sides = Paired<ByRound>;

/// `tests` counts the rows of the whole import, and their sizes. They share one chance of a false alarm.
pub fn judge<K: Copy>(sizes: &[(K, Sides)], thresholds: &Thresholds, tests: usize) -> Judgement<K> {
    let values = |sides: &Sides| sides.as_ref().map(|side| Vec::from_iter(side.values().copied()));
    let pooled = Paired { baseline: pooled(sizes, |it| &it.baseline), cell: pooled(sizes, |it| &it.cell) };
    let pool = estimate(&pooled, thresholds, tests);
    let each = sizes.iter().map(|(size, sides)| (*size, estimate(&values(sides), thresholds, tests)));
    let far = each.filter(|(_, its)| {
        !its.d.is_empty() && (its.typical() - pool.typical()).abs() >= FAR_SIZE * thresholds.bound()
    });
    let parts = far.filter_map(|(size, its)| size_apart(size, &its, &pool, thresholds)).collect();
    Judgement::new(pool, parts)
}

/// For each run of one side that has every size, the mean over them.
fn pooled<K>(sizes: &[(K, Sides)], side: fn(&Sides) -> &ByRound) -> Vec<f64> {
    let of_run = |run: &u32| sizes.iter().map(|(_, sides)| side(sides).get(run)).sum::<Option<f64>>();
    let runs = sizes.iter().take(1).flat_map(|(_, sides)| side(sides).keys());
    runs.filter_map(of_run).map(|sum| sum / sizes.len() as f64).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance_of_mean(values: &[f64]) -> f64 {
    let (centre, count) = (mean(values), values.len() as f64);
    let variance = values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (count - 1.0);
    variance.max(LEAST_SPREAD.powi(2)) / count
}

fn estimate(Paired { baseline, cell }: &Paired<Vec<f64>>, thresholds: &Thresholds, tests: usize) -> Estimate {
    let (runs, difference) = (cell.len().min(baseline.len()), mean(cell) - mean(baseline));
    let level = 2.0 * tests as f64 / thresholds.alpha;
    let mut estimate =
        Estimate { verdict: Verdict::Undecided, d: vec![difference; runs], level, interval: None };
    if runs < FEWEST_RUNS {
        return estimate;
    }
    let error = (variance_of_mean(cell) + variance_of_mean(baseline)).sqrt();
    // The smaller side's degrees of freedom hold whatever the two variances are.
    let reach = |chance: f64| error * quantile(chance, runs - 1);
    let lean = thresholds.lean(difference);
    let is_shown = match lean {
        Verdict::Same => difference.abs() + reach(thresholds.alpha) < thresholds.bound(),
        _ => difference.abs() > reach(thresholds.alpha / tests as f64),
    };
    estimate.verdict = if is_shown { lean } else { Verdict::Undecided };
    estimate.interval = Some([difference - reach(thresholds.alpha), difference + reach(thresholds.alpha)]);
    estimate
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sides(cell: &[f64], baseline: &[f64]) -> Sides {
        Paired { baseline, cell }.map(|side| (1..).zip(side.iter().copied()).collect())
    }

    #[test]
    fn three_runs_a_side_decide_what_is_clear() {
        let verdict =
            |cell: &[f64]| judge(&[((), sides(cell, &[0.0, 0.02, -0.01]))], &Thresholds::TIME, 2).verdict;
        assert_eq!(verdict(&[0.7, 0.68, 0.73, 0.7]), Verdict::Regression);
        assert_eq!(verdict(&[0.01, 0.0, 0.02]), Verdict::Same);
        assert_eq!([verdict(&[0.7, 0.7]), verdict(&[0.5, -0.2, 0.3])], [Verdict::Undecided; 2]);
    }

    #[test]
    fn size_that_is_halved_is_not_lost_among_the_rest() {
        let size = |size: u32| (size, sides(&[if size == 7 { 0.7 } else { 0.0 }; 5], &[0.0; 5]));
        let judgement = judge(&Vec::from_iter((0..20).map(size)), &Thresholds::TIME, 21);
        assert_eq!(
            (judgement.verdict, judgement.decisive_part().unwrap().size),
            (Verdict::Regression, Some(7))
        );
    }

    #[test]
    fn sides_that_are_alike_seldom_raise_an_alarm() {
        let mut random = fastrand::Rng::with_seed(3);
        for runs in [3, 5, 10] {
            let mut side =
                || Vec::from_iter((0..runs).map(|_| (0..4).map(|_| random.f64() * 0.3).sum::<f64>()));
            let verdicts =
                (0..2000).map(|_| judge(&[((), sides(&side(), &side()))], &Thresholds::TIME, 1).verdict);
            let alarms = verdicts.filter(|verdict| *verdict == Verdict::Regression).count();
            assert!(alarms <= 50, "{alarms} of 2000 with {runs} runs");
        }
    }
}
