//! From what the user is looking for to the signals that could show it.

use super::signal::{Followed, Signal, TestMetric, mentions, signatures};
use crate::matrix::Clock;
use crate::metric::Metric;
use crate::metric::collector::instructions::COST;
use crate::record::bisection::{MetricChoice, SearchHeader, Target};
use crate::record::{Sample, Trial};
use crate::stats::precision::Precision;
use crate::stats::verdict::Thresholds;
use std::collections::{BTreeMap, BTreeSet};

impl MetricChoice {
    pub(super) fn needs_instructions(&self) -> bool {
        match self {
            Self::Failure => false,
            Self::Cost => true,
            Self::Named(metric) => metric.is(&COST),
        }
    }
}

impl SearchHeader {
    /// That of its question, with the test that its clock allows.
    pub fn target(&self) -> Target {
        self.question.target.clone().on(self.host.clock)
    }
}

impl Target {
    pub fn on(mut self, clock: Clock) -> Self {
        self.thresholds.precision =
            (clock == Clock::Simulated).then(|| Precision::alone(self.thresholds.alpha));
        self
    }

    /// Whether a host with too few cores would bend what it follows.
    pub fn needs_cores(&self) -> bool {
        !self.is_failure()
            && !self.is_count()
            && !self.metric.as_ref().is_some_and(MetricChoice::needs_instructions)
    }

    pub(super) fn is_failure(&self) -> bool {
        self.metric == Some(MetricChoice::Failure)
    }

    pub(super) fn is_count(&self) -> bool {
        matches!(&self.metric, Some(MetricChoice::Named(metric)) if metric.is_count())
    }

    /// The same, but looking for a failure.
    pub(super) fn on_failures(&self) -> Self {
        Self { metric: Some(MetricChoice::Failure), ..self.clone() }
    }

    pub(super) fn signal(&self, subject: Followed) -> Signal {
        let thresholds = match &subject {
            Followed::Metric(followed) => followed.metric.thresholds(self.thresholds),
            Followed::Failure(_) | Followed::FailuresWith(_) | Followed::Case(_) => {
                Thresholds { precision: None, ..self.thresholds }
            }
        };
        Signal { subject, seeks_gain: self.seeks_gain, thresholds }
    }

    /// All that could be followed, going by a pair of trials of the endpoints.
    pub(super) fn subjects(&self, trials: &[Trial; 2]) -> BTreeSet<Followed> {
        if self.is_failure() {
            return self.failures_in(if self.seeks_gain { &trials[0] } else { &trials[1] });
        }
        let samples = trials.iter().flat_map(|trial| &trial.samples).filter(|sample| sample.status.counts());
        let mut sizes_of_tests: BTreeMap<TestMetric, BTreeSet<TestMetric>> = BTreeMap::new();
        for single in samples.flat_map(|sample| self.metrics_in(sample)) {
            sizes_of_tests.entry(TestMetric { point: None, ..single.clone() }).or_default().insert(single);
        }
        let mut subjects = BTreeSet::new();
        for (pooled, sizes) in sizes_of_tests {
            subjects.insert(Followed::Metric(pooled));
            if sizes.len() > 1 {
                subjects.extend(sizes.into_iter().map(Followed::Metric));
            }
        }
        subjects
    }

    fn failures_in(&self, trial: &Trial) -> BTreeSet<Followed> {
        if let Some(case) = self.case.clone().map(Followed::Case) {
            return BTreeSet::from_iter(self.signal(case.clone()).has_failed(trial).then_some(case));
        }
        let wanted = |signature: String| match &self.title {
            Some(part) => mentions(&signature, part).then(|| Followed::FailuresWith(part.clone())),
            None => Some(Followed::Failure(signature)),
        };
        signatures(trial).filter_map(wanted).collect()
    }

    fn metrics_in(&self, sample: &Sample) -> Vec<TestMetric> {
        let headline = sample.headline();
        let wanted = match &self.metric {
            Some(MetricChoice::Named(metric)) => vec![metric.clone()],
            _ => headline.judged(),
        };
        let of_test = |metric: Metric| TestMetric {
            workload: sample.workload.clone(),
            test: sample.test.clone(),
            point: Some((sample.size, sample.record)),
            // Only the workload knows which way a command's result is better.
            better: if metric == headline.metric { headline.better } else { metric.better() },
            metric,
        };
        wanted.into_iter().filter(|metric| sample.metrics.contains_key(metric)).map(of_test).collect()
    }
}
