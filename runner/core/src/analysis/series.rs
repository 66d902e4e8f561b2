//! All the samples of one test at one size, in one cell.

use super::ratio::{Figure, between_boots};
use super::summary::find_or_add;
use crate::metric::amount::{Amount, Counted};
use crate::metric::{Divisor, Metric, Metrics};
use crate::record::{Sample, Status};
use crate::stats::{median, quartiles};
use std::collections::BTreeMap;

/// By round and turn.
type ByTurn<T> = BTreeMap<(u32, u32), T>;

#[derive(Default)]
pub struct Series {
    /// For the headline and then each other metric that is judged: the samples that count.
    judged: Vec<(Metric, ByTurn<Figure>)>,
    pub worst: Status,
    /// Why the first of the worst is so.
    pub note: String,
    pub rejected: usize,
    tallies: BTreeMap<Metric, Tally>,
    /// That of the first sample that counts, and the sum over all that do.
    work: Option<(Amount, f64)>,
    /// Of the first sample that counts.
    pub seconds: BTreeMap<Metric, Vec<f64>>,
    pub divisor: Divisor,
}

/// One metric, over the samples that count and have it.
struct Tally {
    sum: f64,
    samples: u32,
    first: f64,
    varies: bool,
}

impl Series {
    /// `metrics` are judged besides the sample's own figure.
    pub(super) fn add(&mut self, round: u32, sample: Sample, metrics: &[Metric]) {
        let own = sample.headline().judged();
        if sample.status.counts() && own.iter().all(|metric| sample.metrics.contains_key(metric)) {
            if self.judged.is_empty() {
                (self.divisor, self.seconds) = (sample.divisor(), sample.seconds);
            }
            let (turn, work) = ((round, sample.turn), Amount::of(&sample.metrics));
            for metric in own.iter().chain(metrics) {
                let Some(figure) = Figure::of(metric, &sample.metrics) else { continue };
                let new = || (metric.clone(), ByTurn::new());
                find_or_add(&mut self.judged, |(known, _)| known == metric, new).1.insert(turn, figure);
            }
            self.tally(sample.metrics, work);
        } else {
            self.rejected += 1;
        }
        if sample.status > self.worst {
            (self.worst, self.note) = (sample.status, sample.note);
        }
    }

    fn tally(&mut self, metrics: Metrics, work: Option<Amount>) {
        if let Some(work) = work {
            self.work.get_or_insert((work, 0.0)).1 += work.size;
        }
        let works = [self.work.map(|(first, _)| first), work];
        for (metric, value) in metrics {
            let works = if metric.grows_with_work() { works } else { [None; 2] };
            let new = Tally { sum: 0.0, samples: 0, first: value, varies: false };
            let tally = self.tallies.entry(metric).or_insert(new);
            (tally.sum, tally.samples) = (tally.sum + value, tally.samples + 1);
            tally.varies |= !Counted::new([tally.first, value], works).is_alike();
        }
    }

    pub fn has_figures(&self) -> bool {
        !self.judged.is_empty()
    }

    pub fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.tallies.keys()
    }

    /// How many samples had this metric, or would have listed it.
    fn samples_of(&self, metric: &Metric) -> Option<u32> {
        Some(self.tallies.get(metric.listed_with().as_ref().unwrap_or(metric))?.samples)
    }

    pub fn mean_of(&self, metric: &Metric) -> Option<f64> {
        Some(self.tallies.get(metric).map_or(0.0, |tally| tally.sum) / f64::from(self.samples_of(metric)?))
    }

    /// Whether every sample so far gave this metric alike, for the same work.
    pub fn is_steady(&self, metric: &Metric) -> bool {
        let tally = self.tallies.get(metric);
        tally.is_none_or(|tally| !tally.varies && Some(tally.samples) == self.samples_of(metric))
    }

    /// Whether it did so on two boots or more.
    pub fn repeats(&self, metric: &Metric) -> bool {
        let turns = self.judged.first().map(|(_, values)| values.keys());
        let rounds = turns.and_then(|turns| turns.clone().next().zip(turns.clone().next_back()));
        rounds.is_some_and(|(first, last)| first.0 != last.0) && self.is_steady(metric)
    }

    pub fn mean_work(&self) -> Option<Amount> {
        let (first, sum) = self.work?;
        Some(Amount { size: sum / self.judged.first()?.1.len() as f64, ..first })
    }

    /// A metric's means in the baseline and here, with the work that each took where that has a bearing.
    pub fn means_from(&self, baseline: &Self, metric: &Metric) -> Option<Counted> {
        let mean_work = |series: &Self| series.mean_work().filter(|_| metric.grows_with_work());
        Some(Counted::new(
            [baseline.mean_of(metric)?, self.mean_of(metric)?],
            [baseline, self].map(mean_work),
        ))
    }

    fn headlines(&self) -> impl Iterator<Item = f64> {
        self.judged.iter().take(1).flat_map(|(_, values)| values.values().map(|figure| figure.value))
    }

    pub fn median(&self) -> Option<f64> {
        median(self.headlines())
    }

    pub fn quartiles(&self) -> Option<[f64; 3]> {
        quartiles(self.headlines())
    }

    fn values(&self, metric: &Metric) -> Option<&ByTurn<Figure>> {
        self.judged.iter().find(|(known, _)| known == metric).map(|(_, values)| values)
    }

    /// Of a metric that is judged: the baseline's median and ours, over the turns in which both samples count.
    pub fn medians_from(&self, baseline: &Self, metric: &Metric) -> Option<[f64; 2]> {
        let (ours, theirs) = self.values(metric).zip(baseline.values(metric))?;
        let paired = |own: &ByTurn<Figure>, other: &ByTurn<Figure>| {
            median(own.iter().filter(|(turn, _)| other.contains_key(turn)).map(|(_, it)| it.value))
        };
        Some([paired(theirs, ours)?, paired(ours, theirs)?])
    }

    /// For each round, ln(this ÷ baseline).
    pub fn log_ratios(&self, baseline: &Self, metric: &Metric, is_simulated: bool) -> BTreeMap<u32, f64> {
        let Some((ours, theirs)) = self.values(metric).zip(baseline.values(metric)) else {
            return BTreeMap::new();
        };
        let mut rounds = Vec::from_iter(ours.keys().map(|(round, _)| *round));
        rounds.dedup();
        let of_round = |round: u32| {
            let [before, after] = [theirs, ours].map(|all| {
                Vec::from_iter(all.range((round, 0)..=(round, u32::MAX)).map(|((_, turn), it)| (*turn, *it)))
            });
            Some((round, between_boots([&before, &after], metric, is_simulated)?))
        };
        rounds.into_iter().filter_map(of_round).collect()
    }

    /// Of a metric that is judged: the logarithm of each round's value, where a round has one turn.
    pub fn logarithms(&self, metric: &Metric) -> impl Iterator<Item = (u32, f64)> {
        let values = self.values(metric).into_iter().flatten();
        values.filter(|(_, it)| it.value > 0.0).map(|((round, _), it)| (*round, it.value.ln()))
    }

    /// [`Self::log_ratios`] of the headline, from the turns that both have.
    pub fn own_log_ratios(&self, baseline: &Self) -> Vec<f64> {
        self.judged
            .iter()
            .take(1)
            .flat_map(|(metric, _)| self.log_ratios(baseline, metric, false).into_values())
            .collect()
    }

    /// Of the headline. There is none to a baseline of zero.
    pub fn ratio(&self, baseline: &Self) -> Option<f64> {
        median(self.own_log_ratios(baseline)).map(f64::exp).filter(|_| baseline.median() > Some(0.0))
    }
}
