//! What follows from all the samples of a trial together.

use crate::matrix::Settings;
use crate::metric::{Metrics, collector};
use crate::record::{Sample, Status, Trial};
use std::collections::BTreeMap;

/// Call it once the trial has its last sample.
pub fn complete(trial: &mut Trial, settings: &Settings) {
    hold_against_yardstick(&mut trial.samples, settings);
    share_headlines(&mut trial.samples);
    trial.remarks = remarks(&trial.samples);
}

fn hold_against_yardstick(samples: &mut [Sample], settings: &Settings) {
    let yardstick_of = |sample: &Sample| {
        settings.workloads.iter().find(|workload| workload.name == sample.workload)?.kind.yardstick()
    };
    let Some(compare) = samples.iter().find_map(yardstick_of) else { return };
    let valid = samples.iter_mut().filter(|sample| sample.status == Status::Valid);
    let (own, others): (Vec<_>, Vec<_>) = valid.partition(|sample| yardstick_of(sample).is_some());
    let own = Vec::from_iter(own.iter().map(|sample| &sample.metrics));
    for sample in others {
        sample.metrics.extend(compare(&own, &sample.metrics));
    }
}

/// The unit of a count of instructions follows from the work that was done, so a sample that did none borrows it.
fn share_headlines(samples: &mut [Sample]) {
    for empty in Vec::from_iter((0..samples.len()).filter(|index| samples[*index].metrics.is_empty())) {
        let is_alike =
            |other: &&Sample| other.workload == samples[empty].workload && !other.metrics.is_empty();
        if let Some(other) = samples.iter().find(is_alike) {
            samples[empty].headline = other.headline.clone();
        }
    }
}

fn remarks(samples: &[Sample]) -> Vec<String> {
    let mut by_test: BTreeMap<String, Vec<&Metrics>> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| sample.status.counts()) {
        by_test.entry(format!("{} {}", sample.workload, sample.test)).or_default().push(&sample.metrics);
    }
    let of_test = |(test, samples): (&String, &Vec<&Metrics>)| {
        Vec::from_iter(collector::ALL.iter().flat_map(|collector| collector.remarks(test, samples)))
    };
    by_test.iter().flat_map(of_test).collect()
}
