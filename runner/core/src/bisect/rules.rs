//! When the pairs taken so far settle whether two kernels differ.

use super::prober::{Pairing, differences};
use super::signal::Signal;
use crate::stats::posterior::BUILD_BIAS;
use crate::stats::verdict::Verdict;
use crate::stats::{extremes, median};

/// "No drop" means that the typical one is under the floor, and that one of this many floors is ruled out: 7 % for time.
const MARGIN: f64 = 1.452;
/// A failure that has not shown in this many pairs is taken as absent.
const CLEAN_PAIRS: usize = 40;
/// Evidence that has fallen this low is not worth more boots.
const HOPELESS: f64 = 0.1;

/// A change of fewer floors than this, 14 % for time, may come from how the code of two builds is laid out.
const LAYOUTS_REACH: f64 = 3.0;

/// How many standard errors a part must fall short of the whole by, for the rest to be looked for.
const SHORTFALL: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Differs,
    Same,
    Open,
}

pub fn typical(d: &[f64]) -> f64 {
    median(d.iter().copied()).unwrap_or(0.0)
}

impl Signal {
    pub fn margin(&self) -> f64 {
        MARGIN * self.thresholds.floor
    }

    /// Most pairs of a rare failure are ties, which say nothing, so a failure gets more than `pairs`.
    pub fn pair_limit(&self, pairs: usize) -> usize {
        if self.is_failure() { 3 * pairs } else { pairs }
    }

    /// Whether it is a figure on the simulated clock.
    pub fn is_precise(&self) -> bool {
        !self.is_failure() && self.thresholds.precision.is_some()
    }

    pub fn is_exact(&self, d: &[f64]) -> bool {
        self.is_count() && self.thresholds.is_exact(d)
    }

    /// Whether the pairs show the change sought, or that any change is under `margin`. `rivals` is how
    /// many such questions share the chance of a false alarm.
    pub fn ruling(&self, d: &[f64], rivals: usize, margin: f64) -> Ruling {
        let (thresholds, level) = (&self.thresholds, 1.0 / self.thresholds.alpha);
        let is_large = self.is_failure() || thresholds.lean(typical(d)) == Verdict::Regression;
        let is_shown = self.is_exact(d) || thresholds.shows(d, 1.0, 0.0, level * rivals as f64);
        let is_ruled_out = match self.metric() {
            // What a run would call a regression, if it were sure, is never cleared as none.
            Some(_) if is_large && margin <= self.margin() => false,
            Some(_) => self.is_exact(d) || thresholds.shows(d, -1.0, margin, level),
            None => self.is_hopeless(d, 0.0) || (d.len() >= CLEAN_PAIRS && d.iter().all(|d| *d <= 0.0)),
        };
        match (is_large && is_shown, is_ruled_out) {
            (true, _) => Ruling::Differs,
            (false, true) => Ruling::Same,
            (false, false) => Ruling::Open,
        }
    }

    fn is_hopeless(&self, d: &[f64], shift: f64) -> bool {
        self.thresholds
            .evidence(d.iter().map(|d| d + shift))
            .last()
            .is_some_and(|evidence| evidence < HOPELESS)
    }

    /// Of a suspect against its parent. The difference must be more than two builds may have anyway.
    pub fn confirmation(&self, d: &[f64]) -> Ruling {
        if self.is_failure() || self.is_exact(d) {
            return self.ruling(d, 1, self.margin());
        }
        let (thresholds, bias) = (&self.thresholds, BUILD_BIAS * self.thresholds.floor);
        let is_cleared =
            self.is_precise() && thresholds.shows(d, -1.0, thresholds.floor, 1.0 / thresholds.alpha);
        if is_cleared || self.is_hopeless(d, -bias) {
            return Ruling::Same;
        }
        let is_shown =
            typical(d) >= thresholds.floor && thresholds.shows(d, 1.0, -bias, 1.0 / thresholds.alpha);
        if is_shown && thresholds.interval(d).is_some() { Ruling::Differs } else { Ruling::Open }
    }

    /// More boots of the same two builds cannot rule that out. The simulated clock has no caches for a layout to matter in.
    pub fn may_be_layout(&self, d: &[f64]) -> bool {
        !self.is_precise()
            && self.metric().is_some_and(|followed| followed.metric.depends_on_clock())
            && typical(d) < LAYOUTS_REACH * self.thresholds.floor
    }

    /// How much of the `whole` change a `part` leaves unexplained, if that is more than noise.
    pub fn shortfall(&self, whole: &[Pairing], part: &[Pairing]) -> Option<f64> {
        self.metric()?;
        let [whole, part] = [whole, part].map(differences);
        let off = |d: &[f64]| d.iter().map(|one| (one - typical(d)).abs()).sum::<f64>();
        let noise = 1.25 * (off(&whole) + off(&part)) / (whole.len() + part.len() - 2).max(1) as f64;
        let error = 1.2 * noise * (1.0 / whole.len() as f64 + 1.0 / part.len() as f64).sqrt();
        Some(typical(&whole) - typical(&part)).filter(|rest| {
            *rest >= (SHORTFALL * error).max(self.margin() + BUILD_BIAS * self.thresholds.floor)
        })
    }

    /// The values of `d` that the pairs of a metric leave possible, once they have shown a difference.
    pub fn interval(&self, d: &[f64]) -> Option<[f64; 2]> {
        self.metric()?;
        if self.is_exact(d) {
            Some(extremes(d))
        } else {
            self.thresholds.interval_within(d, Verdict::Regression)
        }
    }
}
