//! Verdicts from paired rounds, by e-values, which stay valid however often they are looked at.
//! `docs/method.md` has the method. Every `d` here is a log ratio in which positive is worse.

use super::precision::{self, Precision};
use super::{extremes, median};
use serde::{Deserialize, Serialize};

const STAKE: f64 = 0.9;
/// The sizes of difference that are bet on, as multiples of the floor.
const SCALES: [f64; 3] = [0.8, 2.4, 7.2];
/// How far ahead an undecided row is forecast.
const HORIZON: usize = 400;
/// A difference is slight below so many margins. Nearly every false alarm is.
const SLIGHT: f64 = 2.0;
/// A count is exact once its values of `d` agree this closely, as a share of their size, over so many pairs of boots.
const EXACT_SPREAD: f64 = 1.0 / 8.0;
const EXACT_PAIRS: usize = 3;
/// The penalty of a run whose answers pool rows. They find a slight difference long before a row can.
pub const SMALL_EFFECT_PENALTY: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    /// The least change that is called a regression or an improvement.
    pub floor: f64,
    /// `same` means a loss of less than this share, and no greater gain.
    pub margin: f64,
    /// The chance of a false regression in a run.
    pub alpha: f64,
    /// In a shard, the evidence that a row will need in the merged run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged_level: Option<f64>,
    /// How many times the usual evidence a row needs for a slight difference. A run stores it, so that its
    /// verdicts stay as they were reached.
    #[serde(rename = "caution", default, skip_serializing_if = "Option::is_none")]
    pub small_effect_penalty: Option<f64>,
    /// The floor for counts and instructions, where it is not that of [`Thresholds::COST`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fine_floor: Option<f64>,
    /// Set on the simulated clock, from the run's own values. It is not stored.
    #[serde(skip)]
    pub precision: Option<Precision>,
}

impl Thresholds {
    pub const TIME: Self = Self {
        floor: 0.05,
        margin: 0.10,
        alpha: 0.05,
        merged_level: None,
        small_effect_penalty: None,
        fine_floor: None,
        precision: None,
    };
    pub const COST: Self = Self { floor: 0.0125, margin: 0.026, ..Self::TIME };

    /// The margin that goes with a floor that is given alone.
    pub fn margin_for(floor: f64) -> f64 {
        (2.0 * floor).min(0.9)
    }

    /// With the floor and the margin of counts and instructions.
    pub fn fine(&self) -> Self {
        let Self { floor, margin, .. } = Self::COST;
        let (floor, margin) = self.fine_floor.map_or((floor, margin), |own| (own, Self::margin_for(own)));
        Self { floor, margin, ..*self }
    }

    /// The margin, as a log ratio.
    pub fn bound(&self) -> f64 {
        -(1.0 - self.margin).ln()
    }

    /// The evidence that one of so many rows needs. Each of the others could raise a false alarm in either direction.
    pub fn level(&self, rows: usize) -> f64 {
        ((2 * rows).saturating_sub(1) as f64 / self.alpha).max(self.merged_level.unwrap_or(0.0))
    }

    /// The evidence that a row with these values needs, where a large difference needs `level`.
    pub fn with_penalty(&self, level: f64, d: &[f64]) -> f64 {
        let is_slight =
            median(d.iter().copied()).is_some_and(|typical| typical.abs() < SLIGHT * self.bound());
        level * self.small_effect_penalty.filter(|_| is_slight).unwrap_or(1.0)
    }

    /// Whether the values of a count repeat so closely that they have no noise to test.
    pub fn is_exact(&self, d: &[f64]) -> bool {
        let ([least, most], typical) = (extremes(d), median(d.iter().copied()).unwrap_or(0.0));
        d.len() >= EXACT_PAIRS && most - least <= EXACT_SPREAD * typical.abs().max(self.floor)
    }

    /// The fewest rounds in which one of so many rows can be called a regression.
    pub fn fewest_rounds(&self, rows: usize) -> u32 {
        fewest_values(self.level(rows))
    }

    /// The e-value that the values lean above zero, after each of them.
    pub fn evidence(&self, values: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
        let floor = self.floor;
        values.scan([1.0; SCALES.len()], move |wealth, value| {
            wealth.iter_mut().zip(SCALES).for_each(|(wealth, scale)| {
                *wealth *= 1.0 + STAKE * (value / (scale * floor)).clamp(-1.0, 1.0)
            });
            Some(wealth.iter().sum::<f64>() / wealth.len() as f64)
        })
    }

    /// Whether the evidence that `sign × d + shift` leans above zero has at some time reached `level`. On the simulated clock
    /// that is left for rows that are too noisy for its own test.
    pub fn shows(&self, d: &[f64], sign: f64, shift: f64, level: f64) -> bool {
        let values = || d.iter().map(|d| sign * d + shift);
        let reaches = |level: f64| self.evidence(values()).any(|evidence| evidence >= level);
        match self.precision {
            None => reaches(level),
            Some(precision) if shift > 0.0 => {
                precision.shows_within_margin(&Vec::from_iter(values())) || reaches(level)
            }
            Some(precision) => {
                precision.shows_a_difference(&Vec::from_iter(values()), level)
                    || reaches(level / precision::SHARE_OF_ALPHA)
            }
        }
    }

    /// The values of `d` that the rounds do not rule out, once they rule out any.
    pub fn interval(&self, d: &[f64]) -> Option<[f64; 2]> {
        if let Some(precision) = self.precision {
            return precision.interval(d);
        }
        let edge = |sign: f64| {
            let rules_out = |theta: f64| {
                self.evidence(d.iter().map(|d| sign * d - theta)).last() >= Some(2.0 / self.alpha)
            };
            let reach = d.iter().fold(0.0, |most: f64, d| most.max(d.abs())) + SCALES[2] * self.floor;
            let (mut outside, mut inside) = rules_out(-reach).then_some((-reach, reach))?;
            for _ in 0..40 {
                let middle = (outside + inside) / 2.0;
                *(if rules_out(middle) { &mut outside } else { &mut inside }) = middle;
            }
            Some(sign * inside)
        };
        Some([edge(1.0)?, edge(-1.0)?])
    }

    /// The verdict that a typical `d` would get, if it were sure.
    pub fn lean(&self, typical: f64) -> Verdict {
        match typical {
            _ if typical.abs() < self.floor => Verdict::Same,
            _ if typical > 0.0 => Verdict::Regression,
            _ => Verdict::Improvement,
        }
    }

    /// A difference needs evidence of `level`.
    pub fn verdict(&self, d: &[f64], level: f64) -> Verdict {
        let Some(typical) = median(d.iter().copied()) else { return Verdict::Undecided };
        // No exit code hangs on which side of the floor a proven gain lies, so no round is spent on that.
        let may_be_a_gain = self.precision.is_some_and(|it| it.may_be_a_gain_at(d, typical, self.floor));
        if may_be_a_gain && self.shows(d, -1.0, 0.0, level) {
            return Verdict::Improvement;
        }
        let lean = self.lean(typical);
        let is_shown = match lean {
            Verdict::Same => {
                [1.0, -1.0].into_iter().all(|sign| self.shows(d, sign, self.bound(), 1.0 / self.alpha))
            }
            _ => self.shows(d, typical.signum(), 0.0, level),
        };
        let is_near = self.precision.is_some_and(|precision| precision.is_near(d, typical, self.floor));
        if is_shown && !is_near { lean } else { Verdict::Undecided }
    }

    /// The interval, less all that the verdict has ruled out. The interval goes by the latest evidence and the
    /// verdict by the strongest so far, so without this a few wild rounds could set one against the other.
    pub fn interval_within(&self, d: &[f64], verdict: Verdict) -> Option<[f64; 2]> {
        let allowed = match verdict {
            Verdict::Regression | Verdict::Changed => [0.0, f64::INFINITY],
            Verdict::Improvement => [f64::NEG_INFINITY, 0.0],
            Verdict::Same => [-self.bound(), self.bound()],
            Verdict::Undecided => [f64::NEG_INFINITY, f64::INFINITY],
        };
        let typical = median(d.iter().copied())?;
        let [low, high] = self.interval(d).or((verdict == Verdict::Same).then_some(allowed))?;
        Some([low.max(allowed[0]).min(typical), high.min(allowed[1]).max(typical)])
    }

    /// How many more values a verdict would take if they went like those so far.
    pub fn values_wanted(&self, d: &[f64], level: f64) -> Option<usize> {
        let ahead: Vec<f64> = d.iter().copied().cycle().take(d.len() + HORIZON).collect();
        (1..=HORIZON).find(|more| {
            ahead.get(..d.len() + more).is_some_and(|d| self.verdict(d, level) != Verdict::Undecided)
        })
    }
}

/// How many values of `d` it takes at the least for the evidence to reach `level`.
pub fn fewest_values(level: f64) -> u32 {
    (1..).find(|values| (1.0 + STAKE).powf(f64::from(*values)) >= level).unwrap_or(u32::MAX)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Regression,
    /// The figure is worse, but in a way that costs a user nothing.
    Changed,
    Improvement,
    Undecided,
    Same,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["regression", "changed", "improvement", "undecided", "same"][self as usize]
    }

    pub fn is_a_difference(self) -> bool {
        self.is_worse() || self == Self::Improvement
    }

    /// Whether the figure has been shown to move the wrong way.
    pub fn is_worse(self) -> bool {
        matches!(self, Self::Regression | Self::Changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict_after(rounds: u32, d: f64, rows: usize) -> Verdict {
        Thresholds::TIME.verdict(&vec![d; rounds as usize], Thresholds::TIME.level(rows))
    }

    #[test]
    fn no_difference_however_large_is_called_before_the_fewest_rounds() {
        for (rows, fewest) in [(1, 5), (8, 9), (52, 12)] {
            assert_eq!(Thresholds::TIME.fewest_rounds(rows), fewest);
            assert_eq!(
                [verdict_after(fewest - 1, 3.0, rows), verdict_after(fewest, 3.0, rows)],
                [Verdict::Undecided, Verdict::Regression]
            );
        }
    }

    #[test]
    fn sure_difference_below_the_floor_is_the_same() {
        assert_eq!(
            [0.04, -0.06, 0.06].map(|d| verdict_after(30, d, 1)),
            [Verdict::Same, Verdict::Improvement, Verdict::Regression]
        );
    }

    #[test]
    fn interval_waits_for_evidence_and_then_closes_in() {
        let d: Vec<f64> = [0.18, 0.2, 0.22].into_iter().cycle().take(30).collect();
        assert_eq!(Thresholds::TIME.interval(&d[..5]), None);
        let [low, high] = Thresholds::TIME.interval(&d).unwrap();
        assert!(0.17 < low && low < 0.2 && 0.2 < high && high < 0.23, "{low} {high}");
        assert_eq!(Thresholds::TIME.values_wanted(&d[..3], 20.0), Some(3));
    }

    #[test]
    fn wild_rounds_after_a_verdict_do_not_widen_its_interval_past_it() {
        let time = Thresholds::TIME;
        for (steady, wild, verdict, allowed) in [
            (0.0, [0.3, -0.3], Verdict::Same, [-0.106, 0.106]),
            (0.4, [0.4, -0.4], Verdict::Regression, [0.0, 1.0]),
            (-0.4, [0.4, -0.4], Verdict::Improvement, [-1.0, 0.0]),
        ] {
            let d = [vec![steady; 8], wild.repeat(4)].concat();
            let fits = |[low, high]: [f64; 2]| allowed[0] <= low && low <= steady && high <= allowed[1];
            assert_eq!(time.verdict(&d, 20.0), verdict);
            assert!(!fits(time.interval(&d).unwrap()) && fits(time.interval_within(&d, verdict).unwrap()));
        }
    }
}
