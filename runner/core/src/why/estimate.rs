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

impl WorkEstimate {
    /// Each pair has a value for each boot of its two cells. Pairs weigh alike, and what sets them apart is no spread.
    pub fn of(pairs: &[[Vec<f64>; 2]], quantum: f64) -> Self {
        let count = pairs.len() as f64;
        let [baseline, cell] =
            [0, 1].map(|side| pairs.iter().map(|pair| mean(&pair[side])).sum::<f64>() / count);
        let cells = || pairs.iter().flatten();
        if cells().any(|boots| boots.len() < 2) {
            return Self { baseline, cell, ..Self::default() };
        }
        let freedom: usize = cells().map(|boots| boots.len() - 1).sum();
        let error =
            cells().map(|boots| variance(boots, quantum) / boots.len() as f64).sum::<f64>().sqrt() / count;
        Self {
            baseline,
            cell,
            spread: Some((cells().map(|boots| variance(boots, quantum)).sum::<f64>() / (2.0 * count)).sqrt()),
            is_beyond_chance: Self::can_tell(cells().map(Vec::len))
                && (cell - baseline).abs() > student::quantile(CHANCE, freedom) * error,
        }
    }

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
            WorkEstimate::of(&Vec::from_iter(pairs.iter().map(|pair| pair.map(<[f64]>::to_vec))), quantum)
                .is_beyond_chance
        };
        let apart = [&[99.0, 100.0, 101.0][..], &[109.0, 110.0, 111.0]];
        assert!(is_shown(&[apart], 0.0));
        assert!(!is_shown(&[apart], 1.0), "a hundred chance counts vary by ten");
        assert!(!is_shown(&[[&[99.0, 100.0, 101.0], &[103.0, 104.0, 105.0]]], 0.0));
        let two = [&[100.0, 101.0][..], &[200.0, 201.0]];
        assert!(!is_shown(&[two], 0.0) && is_shown(&[two, [&[500.0, 501.0], &[600.0, 601.0]]], 0.0));
    }
}
