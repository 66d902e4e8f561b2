//! Student's t distribution.

use std::f64::consts::PI;

/// The size that Student's t exceeds with this chance, either way.
pub fn quantile(chance: f64, freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, PI / 2.0);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        *(if chance_within(middle, freedom) < 1.0 - chance { &mut low } else { &mut high }) = middle;
    }
    high.tan() * (freedom as f64).sqrt()
}

/// The chance that |t| is below tan(angle) × √freedom. For whole degrees of freedom that is a finite series.
fn chance_within(angle: f64, freedom: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sine * sum) * 2.0 / PI } else { sine * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        let found = [2, 3, 4, 9, 30].map(|freedom| format!("{:.3}", quantile(0.05, freedom)));
        assert_eq!(found, ["4.303", "3.182", "2.776", "2.262", "2.042"]);
        let found = [4, 6, 10, 22].map(|freedom| format!("{:.3}", quantile(0.002, freedom)));
        assert_eq!(found, ["7.173", "5.208", "4.144", "3.505"]);
    }
}
