//! What a bisection follows, a metric or a failure, and how it is read from a pair of trials.

use crate::analysis::Point;
use crate::stats::trimmed_mean;
use crate::stats::verdict::Thresholds;
use crate::record::{Failure, FailureKind, Sample, Trial, unit_of};
use crate::trial::WRONG_DATA;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const FAILURE: &str = "failure";

/// What the user asked to follow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Aim {
    /// `None` for each test's own headline.
    pub metric: Option<String>,
    /// A part of the failure's title.
    pub title: Option<String>,
    /// Whether the change sought is an improvement or a fix.
    pub seeks_gain: bool,
    /// For all but counts.
    pub thresholds: Thresholds,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Signal {
    pub what: What,
    pub seeks_gain: bool,
    pub thresholds: Thresholds,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum What {
    Metric(Metric),
    /// With its title.
    Failure(String),
    /// All whose titles have this text.
    Failures(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub workload: String,
    pub test: String,
    pub name: String,
    /// `None` for all of the test's sizes, pooled.
    pub point: Option<Point>,
    pub lower_is_better: bool,
}

/// The samples that a trial takes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    /// Workloads with their tests. Empty for all that are judged.
    pub tests: BTreeSet<(String, String)>,
    pub point: Option<Point>,
}

impl Scope {
    pub fn of<'a>(signals: impl IntoIterator<Item = &'a Signal>) -> Self {
        let metrics: Vec<&Metric> = signals.into_iter().filter_map(Signal::metric).collect();
        Self {
            tests: metrics.iter().map(|metric| (metric.workload.clone(), metric.test.clone())).collect(),
            point: if let [only] = metrics[..] { only.point } else { None },
        }
    }
}

/// Whether the host's speed has no part in it.
pub fn is_count(metric: &str) -> bool {
    metric != "result" && ["calls", "count", "B"].contains(&unit_of(metric))
}

fn is_better_when_lower(metric: &str) -> bool {
    let group = metric.split('.').next().unwrap_or_default();
    !["B/s", "op/s"].contains(&unit_of(metric))
        && !["mount", "payload", "bytes", "tcp_share"].contains(&group)
}

/// The same for the same fault on any boot.
fn title_of(failure: &Failure) -> String {
    match failure.kind {
        FailureKind::Hang if failure.during == "boot" => "no boot".into(),
        FailureKind::Hang => "hang".into(),
        // What a program printed follows its status.
        FailureKind::Error if failure.title.contains(" ended with ") => {
            failure.title.splitn(3, ": ").take(2).collect::<Vec<_>>().join(": ")
        }
        FailureKind::Error => {
            let words = failure.title.split(|c: char| c.is_ascii_digit()).filter(|part| !part.is_empty());
            words.collect::<Vec<_>>().join("N")
        }
        _ => failure.title.clone(),
    }
}

/// The titles of all that went wrong in a trial, whether or not it ended it.
pub fn titles(trial: &Trial) -> impl Iterator<Item = String> {
    let has_wrong_data = trial.samples.iter().any(|sample| sample.note.starts_with(WRONG_DATA));
    (trial.failure.iter().filter(|failure| failure.is_fault()).map(title_of))
        .chain(has_wrong_data.then(|| WRONG_DATA.to_owned()))
        .chain(trial.warnings.iter().map(|warning| warning.report.title()))
}

fn mentions(title: &str, part: &str) -> bool {
    title.to_lowercase().contains(&part.to_lowercase())
}

impl Aim {
    pub fn is_failure(&self) -> bool {
        self.metric.as_deref() == Some(FAILURE)
    }

    pub fn signal(&self, what: What) -> Signal {
        let counts = matches!(&what, What::Metric(metric) if is_count(&metric.name));
        Signal {
            what,
            seeks_gain: self.seeks_gain,
            thresholds: if counts { Thresholds::COST } else { self.thresholds },
        }
    }

    fn metrics_in(&self, sample: &Sample) -> Vec<Metric> {
        let headline = sample.headline.clone().unwrap_or_default();
        let names: Vec<&str> = match self.metric.as_deref() {
            None | Some("cost") => headline.judged().collect(),
            Some(name) => vec![name],
        };
        let metric = |name: &str| Metric {
            workload: sample.workload.clone(),
            test: sample.test.clone(),
            name: name.to_owned(),
            point: Some((sample.size, sample.record)),
            lower_is_better: if name == headline.metric {
                headline.lower_is_better
            } else {
                is_better_when_lower(name)
            },
        };
        names
            .into_iter()
            .filter(|name| sample.status.counts() && sample.metrics.contains_key(*name))
            .map(metric)
            .collect()
    }

    /// All that could be followed, going by a pair of trials of the endpoints.
    pub fn leads(&self, trials: &[Trial; 2]) -> BTreeSet<What> {
        if self.is_failure() {
            let wanted = |title: String| match &self.title {
                Some(part) => mentions(&title, part).then(|| What::Failures(part.clone())),
                None => Some(What::Failure(title)),
            };
            return titles(&trials[usize::from(!self.seeks_gain)]).filter_map(wanted).collect();
        }
        let singles: BTreeSet<Metric> = trials
            .iter()
            .flat_map(|trial| &trial.samples)
            .flat_map(|sample| self.metrics_in(sample))
            .collect();
        let mut by_test: BTreeMap<Metric, Vec<Metric>> = BTreeMap::new();
        singles
            .into_iter()
            .for_each(|one| by_test.entry(Metric { point: None, ..one.clone() }).or_default().push(one));
        let with_sizes = |(pooled, sizes): (Metric, Vec<Metric>)| {
            if sizes.len() > 1 { sizes } else { Vec::new() }.into_iter().chain([pooled])
        };
        by_test.into_iter().flat_map(with_sizes).map(What::Metric).collect()
    }
}

impl Metric {
    /// Logs of `offset` plus its values in the samples that count, by size and turn.
    fn logs(&self, trial: &Trial, offset: f64) -> BTreeMap<(Point, u32), f64> {
        let is_ours = |sample: &&Sample| {
            (&sample.workload, &sample.test) == (&self.workload, &self.test)
                && sample.status.counts()
                && self.point.is_none_or(|point| point == (sample.size, sample.record))
        };
        let log = |sample: &Sample| {
            // An operation that was never called is not listed.
            let value =
                sample.metrics.get(&self.name).copied().or(self.name.starts_with("rpc.").then_some(0.0))?;
            Some((((sample.size, sample.record), sample.turn), (value + offset).ln()))
                .filter(|(_, log)| log.is_finite())
        };
        trial.samples.iter().filter(is_ours).filter_map(log).collect()
    }
}

impl Signal {
    pub fn metric(&self) -> Option<&Metric> {
        if let What::Metric(metric) = &self.what { Some(metric) } else { None }
    }

    pub fn is_count(&self) -> bool {
        self.metric().is_some_and(|metric| is_count(&metric.name))
    }

    pub fn has_failed(&self, trial: &Trial) -> bool {
        match &self.what {
            What::Metric(_) => false,
            What::Failure(wanted) => titles(trial).any(|title| title == *wanted),
            What::Failures(part) => titles(trial).any(|title| mentions(&title, part)),
        }
    }

    /// Why the trial says nothing about this signal, if it does not.
    pub fn problem(&self, trial: &Trial) -> Option<String> {
        let is_silent = self.metric().is_some_and(|metric| metric.logs(trial, self.offset()).is_empty());
        let rejected =
            || trial.samples.iter().find(|sample| !sample.status.counts()).map(|sample| sample.note.clone());
        match &trial.failure {
            _ if self.has_failed(trial) => None,
            Some(failure) => Some(failure.describe(trial.logs.as_ref())),
            None => is_silent.then(|| rejected().unwrap_or_else(|| format!("it gave no {self}"))),
        }
    }

    /// 1 if the change sought makes the metric rise, and −1 if it makes it fall.
    fn direction(&self) -> f64 {
        if self.metric().is_none_or(|metric| metric.lower_is_better) == self.seeks_gain { -1.0 } else { 1.0 }
    }

    /// How far the second trial is from the first, in the direction sought: a log ratio, or for a failure 1, 0 or −1.
    pub fn d(&self, trials: &[Trial; 2]) -> Option<f64> {
        self.d_with(trials, self.offset())
    }

    /// A count may be zero, so it is compared with one added.
    fn offset(&self) -> f64 {
        self.is_count().into()
    }

    /// The true ratio, for people to read. There is none from or to zero.
    pub fn plain_d(&self, trials: &[Trial; 2]) -> Option<f64> {
        self.d_with(trials, 0.0)
    }

    fn d_with(&self, trials: &[Trial; 2], offset: f64) -> Option<f64> {
        if trials.iter().any(|trial| trial.failure.is_some() && !self.has_failed(trial)) {
            return None;
        }
        let Some(metric) = self.metric() else {
            let [before, after] = trials.each_ref().map(|trial| f64::from(u8::from(self.has_failed(trial))));
            return Some(self.direction() * (after - before));
        };
        let [before, after] = trials.each_ref().map(|trial| metric.logs(trial, offset));
        let mut sizes: BTreeMap<Point, Vec<f64>> = BTreeMap::new();
        for (key, log) in after {
            sizes.entry(key.0).or_default().extend(before.get(&key).map(|before| log - before));
        }
        Some(
            self.direction()
                * trimmed_mean(sizes.into_values().filter_map(|turns| trimmed_mean(turns, 22)), 22)?,
        )
    }

    /// A `d` of a metric, as after ÷ before − 1.
    pub fn as_change(&self, d: f64) -> f64 {
        (self.direction() * d).exp_m1()
    }
}

impl std::fmt::Display for Signal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.what {
            What::Failure(title) | What::Failures(title) => write!(f, "the failure \"{title}\""),
            What::Metric(Metric { workload, test, name, point, .. }) => {
                write!(f, "{name} of {workload} {test}")?;
                point.and_then(|(size, _)| size).iter().try_for_each(|size| write!(f, " at {size}"))
            }
        }
    }
}
