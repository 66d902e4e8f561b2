//! What a bisection follows, a metric or a failure, and how it is read from a pair of trials.
//!
//! A pair gives one number, which is called `d` throughout: how far the second trial is from the first, in
//! the direction sought. For a metric it is a log ratio, and for a failure it is 1, 0 or −1.

use crate::analysis::ratio::{self, Figure};
use crate::analysis::{Incident, Point};
use crate::metric::{Better, Metric};
use crate::record::bisection::Scope;
use crate::record::{Sample, Trial};
use crate::stats::verdict::Thresholds;
use crate::stats::{TRIMMED, trimmed_mean};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Clone, PartialEq)]
pub struct Signal {
    pub subject: Followed,
    pub seeks_gain: bool,
    pub thresholds: Thresholds,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Followed {
    Metric(TestMetric),
    /// The failure with this signature.
    Failure(String),
    /// All failures whose signatures have this text of the user's.
    FailuresWith(String),
    /// The failure of a suite's case.
    Case(String),
}

/// One metric of one test.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestMetric {
    pub workload: String,
    pub test: String,
    pub metric: Metric,
    /// `None` for all of the test's sizes, pooled.
    pub point: Option<Point>,
    pub better: Better,
}

/// The fewest samples that serve all of these signals.
pub fn scope_of<'a>(signals: impl IntoIterator<Item = &'a Signal>) -> Scope {
    let metrics: Vec<&TestMetric> = signals.into_iter().filter_map(Signal::metric).collect();
    Scope {
        tests: metrics.iter().map(|metric| (metric.workload.clone(), metric.test.clone())).collect(),
        point: if let [only] = metrics[..] { only.point } else { None },
    }
}

/// The signatures of all that went wrong in a trial, whether or not it ended it.
pub fn signatures(trial: &Trial) -> impl Iterator<Item = String> {
    Incident::all_in(trial).map(|incident| incident.signature)
}

/// For each run of the case, whether it failed.
fn results_of(case: &str, trial: &Trial) -> impl Iterator<Item = bool> {
    trial.samples.iter().filter_map(move |sample| sample.suite.as_ref()?.has_failed(case))
}

pub fn mentions(signature: &str, part: &str) -> bool {
    signature.to_lowercase().contains(&part.to_lowercase())
}

/// Why the first sample that does not count was rejected.
pub fn first_rejection(trial: &Trial) -> Option<String> {
    trial.samples.iter().find(|sample| !sample.status.counts()).map(|sample| sample.note.clone())
}

impl TestMetric {
    fn is_about(&self, sample: &Sample) -> bool {
        (&sample.workload, &sample.test) == (&self.workload, &self.test)
            && self.point.is_none_or(|point| point == (sample.size, sample.record))
    }

    /// Its figures in the samples that count, by size and turn.
    fn values(&self, trial: &Trial) -> BTreeMap<(Point, u32), Figure> {
        let figure =
            |it: &Sample| Some((((it.size, it.record), it.turn), Figure::of(&self.metric, &it.metrics)?));
        let ours = trial.samples.iter().filter(|sample| self.is_about(sample) && sample.status.counts());
        ours.filter_map(figure).collect()
    }

    /// The mean of the figures in the trials before, and in those after.
    fn means<'a>(&self, pairs: impl Iterator<Item = &'a [Trial; 2]> + Clone) -> [f64; 2] {
        [0, 1].map(|end| {
            let figures = pairs.clone().flat_map(|trials| self.values(&trials[end]).into_values());
            trimmed_mean(figures.map(|figure| figure.value), 0).unwrap_or(0.0)
        })
    }

    /// The log of the second trial's value over the first one's.
    fn log_ratio(&self, trials: &[Trial; 2], is_simulated: bool) -> Option<f64> {
        let mut by_size: BTreeMap<Point, [Vec<(u32, Figure)>; 2]> = BTreeMap::new();
        for (end, trial) in trials.iter().enumerate() {
            for ((size, turn), figure) in self.values(trial) {
                by_size.entry(size).or_default()[end].push((turn, figure));
            }
        }
        let of_size =
            |[before, after]: &[Vec<_>; 2]| ratio::between_boots([before, after], &self.metric, is_simulated);
        trimmed_mean(by_size.values().filter_map(of_size), TRIMMED)
    }
}

impl Signal {
    pub fn metric(&self) -> Option<&TestMetric> {
        match &self.subject {
            Followed::Metric(metric) => Some(metric),
            Followed::Failure(_) | Followed::FailuresWith(_) | Followed::Case(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match &self.subject {
            Followed::Metric(_) => None,
            Followed::Failure(text) | Followed::FailuresWith(text) | Followed::Case(text) => Some(text),
        }
    }

    pub fn is_failure(&self) -> bool {
        self.failure().is_some()
    }

    pub fn is_count(&self) -> bool {
        self.metric().is_some_and(|followed| followed.metric.is_count())
    }

    pub fn has_failed(&self, trial: &Trial) -> bool {
        match &self.subject {
            Followed::Metric(_) => false,
            Followed::Failure(wanted) => signatures(trial).any(|signature| signature == *wanted),
            Followed::FailuresWith(part) => signatures(trial).any(|signature| mentions(&signature, part)),
            Followed::Case(name) => results_of(name, trial).any(|has_failed| has_failed),
        }
    }

    /// 1 if the trial has the failure, and 0 if not.
    pub fn failures_in(&self, trial: &Trial) -> f64 {
        self.has_failed(trial).into()
    }

    /// Whether another failure kept the trial from showing this signal.
    fn is_hidden_in(&self, trial: &Trial) -> bool {
        let has_lost_all =
            || !trial.samples.is_empty() && trial.samples.iter().all(|it| it.failure.is_some());
        let has_not_run =
            matches!(&self.subject, Followed::Case(name) if results_of(name, trial).next().is_none());
        (trial.failure.is_some() || has_lost_all() || has_not_run) && !self.has_failed(trial)
    }

    /// Why the trial says nothing about this signal, if it does not.
    pub fn problem(&self, trial: &Trial) -> Option<String> {
        if self.has_failed(trial) {
            return None;
        }
        if let Some(failure) = &trial.failure {
            return Some(failure.describe(trial.logs.as_ref()));
        }
        let is_silent = self.is_hidden_in(trial) || self.metric()?.values(trial).is_empty();
        is_silent.then(|| {
            first_rejection(trial).unwrap_or_else(|| match &self.subject {
                Followed::Case(name) => format!("it skipped the case \"{name}\", or has none of that name"),
                _ => format!("it gave no {self}"),
            })
        })
    }

    /// 1 if the change sought makes the metric rise, and −1 if it makes it fall.
    fn direction(&self) -> f64 {
        let lower_is_better = self.metric().is_none_or(|metric| metric.better == Better::Lower);
        if lower_is_better == self.seeks_gain { -1.0 } else { 1.0 }
    }

    /// `None` if either trial says nothing about this signal.
    pub fn d(&self, trials: &[Trial; 2]) -> Option<f64> {
        if trials.iter().any(|trial| self.is_hidden_in(trial)) {
            return None;
        }
        let rise = match self.metric() {
            Some(metric) => metric.log_ratio(trials, self.thresholds.precision.is_some())?,
            None => self.failures_in(&trials[1]) - self.failures_in(&trials[0]),
        };
        Some(self.direction() * rise)
    }

    /// A `d` of a metric, as after ÷ before − 1.
    pub fn as_change(&self, d: f64) -> f64 {
        (self.direction() * d).exp_m1()
    }

    /// The same, where it is known that these pairs gave it. There is none from zero.
    pub fn change_in<'a>(&self, d: f64, pairs: impl Iterator<Item = &'a [Trial; 2]> + Clone) -> Option<f64> {
        ratio::change(self.direction() * d, Some(self.metric()?.means(pairs)))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Followed::Failure(text) | Followed::FailuresWith(text) => write!(f, "the failure \"{text}\""),
            Followed::Case(name) => write!(f, "the failure of the case \"{name}\""),
            Followed::Metric(TestMetric { workload, test, metric, point, .. }) => {
                write!(f, "{metric} of {workload} {test}")?;
                point.and_then(|(size, _)| size).iter().try_for_each(|size| write!(f, " at {size}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Failure, FailureKind};

    fn signal(subject: Followed) -> Signal {
        Signal { subject, seeks_gain: false, thresholds: Thresholds::TIME }
    }

    fn following(name: &str) -> Signal {
        let (workload, test, metric) = (String::new(), String::new(), Metric::from(name));
        signal(Followed::Metric(TestMetric { workload, test, better: metric.better(), metric, point: None }))
    }

    fn trial_with(name: &str, value: f64) -> Trial {
        let sample = Sample { metrics: [(name.into(), value)].into(), ..Sample::default() };
        Trial { samples: vec![sample], ..Trial::default() }
    }

    #[test]
    fn d_is_positive_when_the_second_trial_is_worse() {
        let halved = |name| following(name).d(&[trial_with(name, 2.0), trial_with(name, 1.0)]).unwrap();
        assert_eq!([halved("throughput"), halved("elapsed")], [2f64.ln(), -(2f64.ln())]);
    }

    #[test]
    fn operation_that_was_never_called_counts_as_zero_and_another_missing_metric_as_nothing() {
        let trials = [trial_with("rpc.client.calls", 1.0), trial_with("rpc.client.OPEN", 3.0)];
        let opens = following("rpc.client.OPEN");
        assert_eq!([opens.d(&trials), opens.change_in(1.0, [&trials].into_iter())], [Some(4f64.ln()), None]);
        assert_eq!(following("throughput").d(&trials), None);
    }

    #[test]
    fn calls_of_a_side_that_counts_none_are_unknown_and_not_zero() {
        let trials = [(); 2].map(|()| trial_with("rpc.client.calls", 9.0));
        assert_eq!(
            [following("rpc.client.READ").d(&trials), following("rpc.server.READ").d(&trials)],
            [Some(0.0), None]
        );
    }

    #[test]
    fn end_that_is_twice_as_fast_and_so_makes_twice_the_calls_is_not_worse() {
        let timed = |mebibytes: f64, reads: f64| {
            let mut trial = trial_with("rpc.client.READ", reads);
            trial.samples[0].metrics.insert("bytes".into(), mebibytes * 1048576.0);
            trial
        };
        let reads = following("rpc.client.READ");
        assert_eq!(reads.d(&[timed(100.0, 400.0), timed(200.0, 800.0)]), Some(0.0));
        let smaller_reads = [timed(100.0, 400.0), timed(50.0, 400.0)];
        assert!(reads.d(&smaller_reads) > Some(0.65));
    }

    #[test]
    fn failure_is_known_by_its_signature_and_another_failure_says_nothing() {
        let failed = |title: &str| Trial {
            failure: Some(Failure::new(FailureKind::Error, "client", "a test", title.into())),
            ..Trial::default()
        };
        let signal = signal(Followed::Failure("read at N was short".into()));
        assert_eq!(signal.d(&[Trial::default(), failed("read at 4096 was short")]), Some(1.0));
        assert_eq!(signal.d(&[Trial::default(), failed("no space")]), None);
    }

    #[test]
    fn wrong_data_is_a_failure_that_the_user_can_name_in_any_case() {
        let sample = Sample { has_wrong_data: true, ..Sample::default() };
        let trial = Trial { samples: vec![sample], ..Trial::default() };
        assert!(signal(Followed::FailuresWith("WRONG".into())).has_failed(&trial));
    }
}
