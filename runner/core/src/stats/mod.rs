//! Statistics, with no I/O: summaries that one wild sample cannot move, verdicts, and a bisection's posterior.

mod answer;
pub mod judgement;
#[cfg(test)]
pub mod noise;
mod paired;
pub mod posterior;
pub mod precision;
pub mod row;
#[cfg(test)]
mod simulation;
pub mod student;
#[cfg(test)]
mod tests_of_pools;
pub mod unpaired;
pub mod verdict;

pub use paired::Paired;

/// The share of a round's turns, and of its sizes, that is left out at each end of their ratios. It is in percent.
pub const TRIMMED: usize = 22;

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let middle = values.get(values.len().checked_sub(1)? / 2..=values.len() / 2)?;
    Some(mean(middle))
}

/// The least and the greatest.
pub fn extremes(values: &[f64]) -> [f64; 2] {
    let each = || values.iter().copied();
    [each().fold(f64::INFINITY, f64::min), each().fold(f64::NEG_INFINITY, f64::max)]
}

/// The typical distance from the median, scaled to a normal's standard deviation.
pub fn spread(values: &[f64]) -> f64 {
    let middle = median(values.iter().copied()).unwrap_or(0.0);
    1.4826 * median(values.iter().map(|value| (value - middle).abs())).unwrap_or(0.0)
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl IntoIterator<Item = f64>) -> Option<[f64; 3]> {
    let values = sorted(values);
    let half = values.len().div_ceil(2);
    let of = |part: &[f64]| median(part.iter().copied());
    Some([of(&values[..half])?, of(&values)?, of(&values[values.len() - half..])?])
}

/// The mean without `percent` of the values, rounded down, at each end.
pub fn trimmed_mean(values: impl IntoIterator<Item = f64>, percent: usize) -> Option<f64> {
    trim_and_average(&mut Vec::from_iter(values), percent)
}

fn trim_and_average(values: &mut [f64], percent: usize) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let cut = values.len() * percent / 100;
    (!values.is_empty()).then(|| mean(&values[cut..values.len() - cut]))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_ignore_an_outlier_and_know_nothing_of_nothing() {
        assert_eq!(
            [median([3.0, 1.0, 900.0]), median([4.0, 1.0, 2.0, 900.0]), median([])],
            [Some(3.0), Some(3.0), None]
        );
        assert_eq!([trimmed_mean([1.0, 2.0, 3.0, 4.0, 900.0], 22), trimmed_mean([], 22)], [Some(3.0), None]);
    }
}
