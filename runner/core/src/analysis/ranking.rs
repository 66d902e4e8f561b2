//! The cells of a run in the order of their figures, and those that further boots could still make the best.

use super::summary::{CellSummary, Summary};
use crate::matrix::Plan;
use crate::metric::Better;
use crate::stats::median;
use std::collections::{BTreeMap, BTreeSet};

/// A cell within this log ratio of the best is as good, and one that cannot beat the best by more is not measured again.
pub const TIE: f64 = 0.02;
/// The boots that the best cell must have had. The first only chose it.
const BOOTS_OF_THE_BEST: usize = 3;
const ERRORS: f64 = 2.5;
/// How far a figure is taken to vary between boots until the run shows it, on the simulated clock and on the real one.
const ASSUMED_SPREADS: [f64; 2] = [0.01, 0.10];
/// That guess counts for as much as so many repeated boots.
const WEIGHT_OF_THE_GUESS: f64 = 2.0;

/// By round: the mean logarithm of a cell's figures, with higher for better.
type Scores = BTreeMap<u32, f64>;

#[derive(Debug)]
pub struct Ranked {
    pub cell: usize,
    pub boots: usize,
    /// Its score less that of the best, which is a log ratio.
    pub behind: f64,
    /// Whether it is not known to be more than [`TIE`] behind.
    pub is_tied: bool,
    can_win: bool,
}

#[derive(Debug)]
pub struct Ranking {
    /// The best comes first. A cell that has failed, or lacks a figure that others have, is not among them.
    pub cells: Vec<Ranked>,
}

/// They come with the number of tests behind them. A round that lacks one of the cell's figures has no score.
fn scores_of<S>(plan: &Plan<S>, cell: &CellSummary, last_round: u32) -> (Scores, usize) {
    let (mut by_round, mut tests) = (BTreeMap::<u32, Vec<f64>>::new(), BTreeSet::new());
    let mut figures = 0;
    for workload in &cell.workloads {
        let sign = if workload.headline.better == Better::Higher { 1.0 } else { -1.0 };
        for (test, _, series) in workload.series().filter(|(test, ..)| plan.judges(&workload.name, test)) {
            let samples = Vec::from_iter(series.logarithms(&workload.headline.metric));
            for of_round in samples.chunk_by(|one, next| one.0 == next.0).filter(|it| it[0].0 <= last_round) {
                let typical = median(of_round.iter().map(|(_, value)| sign * value));
                by_round.entry(of_round[0].0).or_default().extend(typical);
            }
            figures += 1;
            tests.insert((&workload.name, test));
        }
    }
    by_round.retain(|_, values| values.len() == figures && cell.failure.is_none());
    (by_round.into_iter().map(|(round, values)| (round, mean(values))).collect(), tests.len())
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    sum / count
}

/// A host is not equally fast in each round, and later rounds have fewer cells. So each round is brought to the level of
/// those before it, by the cells that it shares with them.
fn level_the_rounds(all: &mut [(usize, Scores)]) {
    let rounds = BTreeSet::from_iter(all.iter().flat_map(|(_, scores)| scores.keys().copied()));
    for round in rounds {
        let shift = |(_, scores): &(usize, Scores)| {
            let earlier = mean(scores.range(..round).map(|(_, score)| *score));
            Some(scores.get(&round)? - earlier).filter(|shift| shift.is_finite())
        };
        let shift = median(all.iter().filter_map(shift)).unwrap_or(0.0);
        all.iter_mut().filter_map(|(_, scores)| scores.get_mut(&round)).for_each(|score| *score -= shift);
    }
}

/// The standard deviation of one boot's score. A round that was levelled has one value less that is free.
fn spread(all: &[(usize, Scores)], is_simulated: bool) -> f64 {
    let (mut squares, mut free) = (0.0, 0.0);
    for (_, scores) in all {
        let centre = mean(scores.values().copied());
        squares += scores.values().map(|score| (score - centre).powi(2)).sum::<f64>();
        free += (scores.len() - 1) as f64;
    }
    let rounds = all.iter().map(|(_, scores)| scores.len() - 1).max().unwrap_or(0);
    let (free, guess) = match is_simulated {
        true => (free, ASSUMED_SPREADS[0]),
        false => (free - rounds as f64, ASSUMED_SPREADS[1]),
    };
    ((squares + WEIGHT_OF_THE_GUESS * guess * guess) / (free + WEIGHT_OF_THE_GUESS)).sqrt()
}

impl Ranking {
    /// From the rounds up to `last_round`.
    pub fn of<S>(plan: &Plan<S>, summary: &Summary, last_round: u32) -> Self {
        let all = Vec::from_iter(summary.cells.iter().map(|cell| scores_of(plan, cell, last_round)));
        let most_tests = all.iter().map(|(_, tests)| *tests).max();
        let whole =
            all.into_iter().enumerate().filter(|(_, it)| Some(it.1) == most_tests && !it.0.is_empty());
        Self::of_scores(whole.map(|(cell, (scores, _))| (cell, scores)).collect(), plan.is_simulated())
    }

    fn of_scores(mut all: Vec<(usize, Scores)>, is_simulated: bool) -> Self {
        if !is_simulated {
            level_the_rounds(&mut all);
        }
        let (spread, score) = (spread(&all, is_simulated), |scores: &Scores| mean(scores.values().copied()));
        all.sort_by(|a, b| score(&b.1).total_cmp(&score(&a.1)));
        let ranked = |(cell, scores): &(usize, Scores)| {
            let (best, behind) = (&all[0].1, score(&all[0].1) - score(scores));
            let doubt = ERRORS * spread * (1.0 / scores.len() as f64 + 1.0 / best.len() as f64).sqrt();
            let (is_tied, can_win) = (behind <= TIE.max(doubt), *cell != all[0].0 && doubt - behind > TIE);
            Ranked { cell: *cell, boots: scores.len(), behind, is_tied, can_win }
        };
        Self { cells: all.iter().map(ranked).collect() }
    }

    /// Whether the best has held on fresh boots, and no other cell could be clearly better.
    pub fn is_confirmed(&self) -> bool {
        self.cells.first().is_some_and(|best| best.boots >= BOOTS_OF_THE_BEST)
            && !self.cells.iter().any(|it| it.can_win)
    }

    /// The cells that another round should measure. The second best is always among them, so that the best has a rival
    /// on the same host at the same time.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        let cells = if self.is_confirmed() { &[][..] } else { &self.cells };
        cells.iter().enumerate().filter(|(place, it)| *place < 2 || it.can_win).map(|(_, it)| it.cell)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The winner, and how many boots it took. `boot` gives a cell's score in a round.
    fn race(cells: usize, is_simulated: bool, mut boot: impl FnMut(usize, u32) -> f64) -> (Ranking, usize) {
        let mut all = Vec::from_iter((0..cells).map(|cell| (cell, Scores::from([(1, boot(cell, 1))]))));
        for round in 2.. {
            let ranking = Ranking::of_scores(all.clone(), is_simulated);
            if ranking.is_confirmed() || round > 40 {
                return (ranking, all.iter().map(|(_, scores)| scores.len()).sum());
            }
            ranking.wanted().for_each(|cell| _ = all[cell].1.insert(round, boot(cell, round)));
        }
        unreachable!()
    }

    #[test]
    fn cells_far_behind_boot_once_and_those_close_to_the_best_are_tied() {
        let (ranking, boots) = race(5, true, |cell, _| [0.0, 0.99, 0.5, 1.0, 0.9][cell]);
        let found = Vec::from_iter(ranking.cells.iter().map(|it| (it.cell, it.boots, it.is_tied)));
        assert_eq!(
            (found, boots),
            (vec![(3, 3, true), (1, 3, true), (4, 1, false), (2, 1, false), (0, 1, false)], 9)
        );
    }

    #[test]
    fn cell_that_was_lucky_once_does_not_win() {
        let (ranking, _) =
            race(3, true, |cell, round| if (cell, round) == (0, 1) { 0.3 } else { [0.0, 0.2, 0.25][cell] });
        assert_eq!(ranking.cells[0].cell, 2);
    }

    #[test]
    fn host_that_slows_down_does_not_favour_the_cells_that_were_dropped() {
        let (ranking, _) = race(4, false, |cell, round| [0.0, 0.5, 1.0, 1.2][cell] - f64::from(round));
        assert_eq!(Vec::from_iter(ranking.cells.iter().map(|it| it.cell)), [3, 2, 1, 0]);
    }

    #[test]
    fn winner_among_24_noisy_cells_is_within_three_per_cent_of_the_best() {
        let mut random = fastrand::Rng::with_seed(1);
        for (is_simulated, noise) in [(true, 0.01), (false, 0.05)] {
            let is_miss = |_: &u32| {
                let truth = Vec::from_iter((0..24).map(|_| random.f64()));
                let mut normal = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
                let (ranking, _) = race(24, is_simulated, |cell, _| truth[cell] + noise * normal());
                truth.iter().copied().fold(0.0, f64::max) - truth[ranking.cells[0].cell] > 0.03
            };
            let misses = (0..200).filter(is_miss).count();
            assert!(misses <= 2, "{misses} of 200 with a noise of {noise}");
        }
    }
}
