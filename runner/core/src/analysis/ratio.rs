//! How far one sample's figure is from another's. Runs and bisections both measure with this.

use crate::metric::amount::{Amount, Counted};
use crate::metric::{Metric, Metrics};
use crate::stats::{TRIMMED, trimmed_mean};

/// The percentage of a boot's figures that is left out at each end.
const TRIMMED_IF_SIMULATED: usize = 34;
/// Zero has no logarithm. Unless it is a count, it is taken as this share of the other figure, which rounds to −100 %.
const ZERO_AS_A_SHARE: f64 = 1e-4;

/// One metric of one sample.
#[derive(Debug, Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// Set for a count that grows with the work.
    work: Option<Amount>,
}

impl Figure {
    pub fn of(metric: &Metric, metrics: &Metrics) -> Option<Self> {
        let work = metric.grows_with_work().then(|| Amount::of(metrics)).flatten();
        Some(Self { value: metric.value_in(metrics)?, work })
    }

    /// ln(this ÷ baseline), for the same work. `None` where either is negative, as a command's own figure may be.
    pub fn log_ratio(self, baseline: Self, metric: &Metric) -> Option<f64> {
        let [before, after] =
            Counted::new([baseline.value, self.value], [baseline.work, self.work]).for_the_same_work();
        // A count from or to zero has one added to each side, so that 0 → 400 is further than 0 → 1.
        let offset = f64::from(metric.is_count() && before.min(after) == 0.0);
        let least = (ZERO_AS_A_SHARE * before.max(after)).max(f64::MIN_POSITIVE);
        let above_zero = |value: f64| if value + offset > 0.0 { value + offset } else { least };
        (before >= 0.0 && after >= 0.0).then(|| (above_zero(after) / above_zero(before)).ln())
    }
}

/// ln(after ÷ before) between two boots, from the figures of each by turn.
///
/// On the real clock, the samples of one turn met the same mood of the host, and are compared with each other. On the
/// simulated one a boot takes as many as it needs, and their middle third stands for it.
pub fn between_boots(
    [before, after]: [&[(u32, Figure)]; 2],
    metric: &Metric,
    is_simulated: bool,
) -> Option<f64> {
    if is_simulated {
        let (_, unit) = *before.first()?;
        let typical = |boot: &[(u32, Figure)]| {
            trimmed_mean(boot.iter().filter_map(|(_, it)| it.log_ratio(unit, metric)), TRIMMED_IF_SIMULATED)
        };
        return Some(typical(after)? - typical(before)?);
    }
    let of_turn = |(turn, figure): &(u32, Figure)| {
        let place = before.binary_search_by_key(turn, |(its, _)| *its).ok()?;
        figure.log_ratio(before[place].1, metric)
    };
    trimmed_mean(after.iter().filter_map(of_turn), TRIMMED)
}

/// After ÷ before − 1, for a log ratio between these figures. There is none from zero.
pub fn change(log_ratio: f64, figures: Option<[f64; 2]>) -> Option<f64> {
    match figures {
        Some([before, after]) if before <= 0.0 && after > 0.0 => None,
        Some([before, after]) if before > 0.0 && after == 0.0 => Some(-1.0),
        _ => Some(log_ratio.exp_m1()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simulated_boots_are_compared_by_their_typical_samples_and_real_ones_turn_by_turn() {
        let boot = |values: &[f64]| {
            Vec::from_iter((1..).zip(values.iter().map(|&value| Figure { value, work: None })))
        };
        let (before, after) = (boot(&[100.0, 100.0]), boot(&[400.0, 100.0, 100.0, 100.0]));
        let ratio = |is_simulated| {
            between_boots([&before, &after], &crate::metric::Headline::default().metric, is_simulated)
        };
        assert_eq!(
            [true, false].map(|it| ratio(it).map(|d| (d.exp() * 100.0).round())),
            [Some(100.0), Some(200.0)]
        );
    }
}
