//! Verdicts from paired rounds, by e-values, which stay valid however often they are looked at.
//! `docs/verdicts.md` has the method. Every `d` here is a log ratio in which positive is worse.

use super::{median, trim_and_average, trimmed_mean};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const STAKE: f64 = 0.9;
/// The sizes of difference that are bet on, as multiples of the floor.
const SCALES: [f64; 3] = [0.8, 2.4, 7.2];
/// A fault at one size is lost in the pooling, so after these rounds the worst single sizes are put on trial.
const NOMINATING_ROUNDS: [u32; 3] = [4, 8, 12];
const NOMINEES_A_ROUND: usize = 2;
/// All the nominees together get a quarter of the chance of a false alarm. One size is noisier than a pooled
/// row, so the floor does less to hold its false alarms back.
pub const NOMINEE_RIVALS: usize = 4 * NOMINATING_ROUNDS.len() * NOMINEES_A_ROUND;
/// How far ahead an undecided row is forecast.
const HORIZON: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    /// The least change that is called a regression or an improvement.
    pub floor: f64,
    /// `same` means a loss of less than this share, and no greater gain.
    pub margin: f64,
    /// The chance of any false alarm in a run.
    pub alpha: f64,
    /// In a shard, the evidence that a row will need in the merged run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged_level: Option<f64>,
}

impl Thresholds {
    pub const TIME: Self = Self { floor: 0.05, margin: 0.10, alpha: 0.05, merged_level: None };
    pub const COST: Self = Self { floor: 0.0125, margin: 0.026, ..Self::TIME };

    fn bound(&self) -> f64 {
        -(1.0 - self.margin).ln()
    }

    /// The evidence that one of so many rows needs. Each of the others could raise a false alarm in either direction.
    pub fn level(&self, rows: usize) -> f64 {
        ((2 * rows).saturating_sub(1) as f64 / self.alpha).max(self.merged_level.unwrap_or(0.0))
    }

    /// The fewest rounds in which one of so many rows can be called a regression.
    pub fn fewest_rounds(&self, rows: usize) -> u32 {
        (1..).find(|rounds| (1.0 + STAKE).powf(f64::from(*rounds)) >= self.level(rows)).unwrap_or(u32::MAX)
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

    /// Whether the evidence that `sign × d + shift` leans above zero has at some time reached `level`.
    pub fn shows(&self, d: &[f64], sign: f64, shift: f64, level: f64) -> bool {
        self.evidence(d.iter().map(|d| sign * d + shift)).any(|evidence| evidence >= level)
    }

    /// The values of `d` that the rounds do not rule out, once they rule out any.
    pub fn interval(&self, d: &[f64]) -> Option<[f64; 2]> {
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

    fn pooled_verdict(&self, d: &[f64], rows: usize) -> Verdict {
        let Some(typical) = median(d.iter().copied()) else { return Verdict::Undecided };
        if typical.abs() >= self.floor {
            return match self.shows(d, typical.signum(), 0.0, self.level(rows)) {
                true if typical > 0.0 => Verdict::Regression,
                true => Verdict::Improvement,
                false => Verdict::Undecided,
            };
        }
        let within = [1.0, -1.0].into_iter().all(|sign| self.shows(d, sign, self.bound(), 1.0 / self.alpha));
        if within { Verdict::Same } else { Verdict::Undecided }
    }

    /// How many more rounds a verdict would take if they went like those so far.
    pub fn rounds_wanted(&self, d: &[f64], rows: usize) -> Option<usize> {
        let ahead: Vec<f64> = d.iter().copied().cycle().take(d.len() + HORIZON).collect();
        (1..=HORIZON).find(|more| {
            ahead.get(..d.len() + more).is_some_and(|d| self.pooled_verdict(d, rows) != Verdict::Undecided)
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Regression,
    Improvement,
    Undecided,
    Same,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["regression", "improvement", "undecided", "same"][self as usize]
    }
}

/// One test of one comparison: for each of its sizes, `d` by round.
#[derive(Debug, Clone, Default)]
pub struct Row(pub Vec<BTreeMap<u32, f64>>);

#[derive(Debug, Clone)]
pub struct Judgement {
    pub verdict: Verdict,
    /// What the verdict rests on: each round's `d` pooled over the sizes, or else that of `size`.
    pub d: Vec<f64>,
    /// Set where only this one of the row's sizes regressed, or is still under suspicion.
    pub size: Option<usize>,
}

impl Row {
    fn pooled(&self) -> Vec<f64> {
        let mut sizes: Vec<_> = self.0.iter().map(|size| size.iter().peekable()).collect();
        let (mut pooled, mut of_round) = (Vec::new(), Vec::new());
        while let Some(round) = sizes.iter_mut().filter_map(|size| Some(*size.peek()?.0)).min() {
            of_round.clear();
            of_round.extend(
                sizes.iter_mut().filter_map(|size| Some(*size.next_if(|(its, _)| **its == round)?.1)),
            );
            pooled.extend(trim_and_average(&mut of_round, 22));
        }
        pooled
    }
}

/// A row, one of its sizes, and the round after which it was picked.
type Nominee = (usize, usize, u32);

fn nominees(rows: &[Row]) -> Vec<Nominee> {
    let last_round = rows
        .iter()
        .flat_map(|row| &row.0)
        .filter_map(|size| size.keys().next_back())
        .max()
        .copied()
        .unwrap_or(0);
    let mut nominees: Vec<Nominee> = Vec::new();
    for round in NOMINATING_ROUNDS.into_iter().filter(|round| *round <= last_round) {
        let mut candidates: Vec<(f64, Nominee)> = Vec::new();
        for (row, Row(sizes)) in rows.iter().enumerate().filter(|(_, row)| row.0.len() > 1) {
            // A row that was decided, and so no longer runs, could not answer a charge.
            let running = sizes.iter().enumerate().filter(|(_, d)| d.contains_key(&round));
            let fresh =
                running.filter(|(size, _)| nominees.iter().all(|known| (known.0, known.1) != (row, *size)));
            candidates.extend(fresh.filter_map(|(size, d)| {
                Some((trimmed_mean(d.range(..=round).map(|(_, d)| *d), 25)?, (row, size, round)))
            }));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        nominees.extend(candidates.iter().take(NOMINEES_A_ROUND).map(|(_, nominee)| *nominee));
    }
    nominees
}

/// One judgement for each of a run's rows.
pub fn judge(rows: &[Row], thresholds: Thresholds) -> Vec<Judgement> {
    let pooled = |row: &Row| {
        let d = row.pooled();
        Judgement { verdict: thresholds.pooled_verdict(&d, rows.len()), d, size: None }
    };
    let mut judgements: Vec<Judgement> = rows.iter().map(pooled).collect();
    let level = NOMINEE_RIVALS as f64 / thresholds.alpha;
    for (row, size, round) in nominees(rows) {
        // The rounds that raised the suspicion cannot also confirm it.
        let all = &rows[row].0[size];
        let later: Vec<f64> = all.range(round + 1..).map(|(_, d)| *d).collect();
        let typical = median(later.iter().copied()).or_else(|| median(all.values().copied()));
        let judgement = &mut judgements[row];
        if typical < Some(thresholds.floor) || judgement.verdict == Verdict::Regression {
            continue;
        }
        if thresholds.shows(&later, 1.0, 0.0, level) {
            *judgement = Judgement { verdict: Verdict::Regression, d: later, size: Some(size) };
        } else if judgement.verdict == Verdict::Same {
            (judgement.verdict, judgement.size) = (Verdict::Undecided, Some(size));
        }
    }
    judgements
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict_after(rounds: u32, d: f64, rows: usize) -> Verdict {
        judge(&vec![Row(vec![(1..=rounds).map(|round| (round, d)).collect()]); rows], Thresholds::TIME)[0]
            .verdict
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
        assert_eq!(Thresholds::TIME.rounds_wanted(&d[..3], 1), Some(3));
    }
}
