//! One figure in two cells, against its spread between boots.

use crate::stats::student;
use serde::Serialize;

/// That of taking a figure which is the same in both cells for changed, either way.
const CHANCE: f64 = 0.002;
/// Three boots of each cell give this many, and so do two boots each of two pairs.
const LEAST_FREEDOM: usize = 4;
/// Boots that happen to agree more closely than this are taken to vary by this share.
const LEAST_SPREAD: f64 = 0.005;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct WorkEstimate {
    pub baseline: f64,
    pub cell: f64,
    /// The standard deviation between boots of one cell. It takes two boots.
    pub spread: Option<f64>,
    /// Whether the difference is beyond what that spread explains.
    #[serde(skip)]
    pub is_beyond_chance: bool,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Where a figure is made of counts of `quantum` each, it varies at least as much as chance counts do.
fn variance(values: &[f64], quantum: f64) -> f64 {
    let mean = mean(values);
    let seen = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64;
    seen.max((LEAST_SPREAD * mean).powi(2)).max(quantum * mean)
}

/// Makes the estimates of one set of boots. Pairs weigh alike, and what sets them apart is no spread.
pub(super) struct Estimator {
    /// How many boots the two cells of each pair have.
    boots: Vec<[usize; 2]>,
    quantum: f64,
    /// How many standard errors are beyond chance, if there are enough boots to tell.
    least_errors: Option<f64>,
}

impl Estimator {
    pub(super) fn new(boots: Vec<[usize; 2]>, quantum: f64) -> Self {
        let cells = boots.iter().flatten().copied();
        let quantile = || student::quantile(CHANCE, cells.clone().map(|boots| boots - 1).sum());
        let least_errors = WorkEstimate::can_tell(cells.clone()).then(quantile);
        Self { boots, quantum, least_errors }
    }

    /// There is a value for each boot of each cell, one after another.
    pub(super) fn estimate(&self, mut values: &[f64]) -> WorkEstimate {
        let (mut sums, mut variances, mut errors) = ([0.0; 2], 0.0, 0.0);
        for (cell, boots) in self.boots.iter().flat_map(|pair| pair.iter().enumerate()) {
            let own = values.split_off(..*boots).unwrap_or_default();
            let variance = variance(own, self.quantum);
            sums[cell] += mean(own);
            (variances, errors) = (variances + variance, errors + variance / own.len() as f64);
        }
        let pairs = self.boots.len() as f64;
        let [baseline, cell] = sums.map(|sum| sum / pairs);
        let has_spread = self.boots.iter().flatten().all(|boots| *boots >= 2);
        let is_beyond = |least: f64| (cell - baseline).abs() > least * errors.sqrt() / pairs;
        WorkEstimate {
            baseline,
            cell,
            spread: has_spread.then(|| (variances / (2.0 * pairs)).sqrt()),
            is_beyond_chance: self.least_errors.is_some_and(is_beyond),
        }
    }
}

impl WorkEstimate {
    /// Whether so many boots of each pair's cells could show anything.
    pub fn can_tell(boots: impl Iterator<Item = usize> + Clone) -> bool {
        boots.clone().all(|boots| boots >= 2) && boots.map(|boots| boots - 1).sum::<usize>() >= LEAST_FREEDOM
    }

    pub fn change(&self) -> f64 {
        self.cell - self.baseline
    }

    /// Whether it is beyond chance, and at least this large.
    pub fn is_clear(&self, least: f64) -> bool {
        self.is_beyond_chance && self.change().abs() >= least
    }
}

/// The largest change first.
pub fn sort_by_change<T>(items: &mut [T], estimate: impl Fn(&T) -> &WorkEstimate) {
    items.sort_by(|a, b| estimate(b).change().abs().total_cmp(&estimate(a).change().abs()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_boots_show_a_difference_of_many_spreads_and_two_show_none() {
        let is_shown = |pairs: &[[&[f64]; 2]], quantum| {
            let estimator =
                Estimator::new(pairs.iter().map(|pair| pair.map(<[f64]>::len)).collect(), quantum);
            estimator.estimate(&pairs.concat().concat()).is_beyond_chance
        };
        let apart = [&[99.0, 100.0, 101.0][..], &[109.0, 110.0, 111.0]];
        assert!(is_shown(&[apart], 0.0));
        assert!(!is_shown(&[apart], 1.0), "a hundred chance counts vary by ten");
        assert!(!is_shown(&[[&[99.0, 100.0, 101.0], &[103.0, 104.0, 105.0]]], 0.0));
        let two = [&[100.0, 101.0][..], &[200.0, 201.0]];
        assert!(!is_shown(&[two], 0.0) && is_shown(&[two, [&[500.0, 501.0], &[600.0, 601.0]]], 0.0));
    }
}
