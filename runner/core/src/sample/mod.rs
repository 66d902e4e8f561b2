//! From what was seen around a sample to the record that is stored.

mod agreement;
mod proofs;
mod recovery;
mod together;
mod validity;

pub use agreement::is_needless;
pub use recovery::Aftermath;
pub use together::complete;
pub use validity::{UNDER_DELEGATION, WRONG_DATA};

use crate::matrix::{Measure, Settings};
use crate::metric::collector;
use crate::metric::evidence::{NodeReadings, SampleReadings, SideEvidence, WorkDone};
use crate::metric::{Metric, Metrics, work};
use crate::record::{Failure, Sample, Status, SuiteRun};
use crate::role::Role;
use crate::schedule::Step;
use crate::workload::{ExportState, Work};
use std::collections::BTreeMap;

pub fn record(
    step: &Step,
    work: &dyn Work,
    evidence: &SampleReadings,
    settings: &Settings,
    measure: Measure,
) -> Sample {
    let may_be_cached = !step.workload.remount && work.can_be_cached();
    let judgement = validity::judge(evidence, settings, work.traffic(), may_be_cached);
    let headline = match measure {
        Measure::Cost => Some(collector::headline_of_cost(WorkDone::by(&evidence.with_role(Role::Client)))),
        Measure::Time => work.headline(),
    };
    Sample {
        status: judgement.status,
        note: judgement.note,
        has_wrong_data: judgement.has_wrong_data,
        headline: headline.map(Into::into),
        ..named(step, numbers(evidence))
    }
}

pub fn of_suite(step: &Step, run: SuiteRun) -> Sample {
    named(step, Sample { suite: Some(Box::new(run)), ..Sample::default() })
}

/// Of a test that could not be done.
pub fn failed(step: &Step, failure: Failure, measure: Measure) -> Sample {
    let sample = not_taken(step, failure.title.clone(), measure);
    Sample { failure: Some(Box::new(failure)), ..sample }
}

/// Of a test that gives no figure, for the reason in `note`.
pub fn not_taken(step: &Step, note: String, measure: Measure) -> Sample {
    let headline = match measure {
        Measure::Cost => Some(collector::headline_of_cost(WorkDone::default())),
        Measure::Time => ExportState::new(0).work(step).headline(),
    };
    named(
        step,
        Sample { status: Status::Invalid, note, headline: headline.map(Into::into), ..Sample::default() },
    )
}

fn named(step: &Step, sample: Sample) -> Sample {
    Sample {
        workload: step.workload.name.clone(),
        test: step.case.test.to_owned(),
        size: step.case.size,
        record: step.case.record,
        turn: step.turn.unwrap_or(0),
        ..sample
    }
}

/// A sample with only its numbers filled in.
fn numbers(evidence: &SampleReadings) -> Sample {
    let clients = evidence.with_role(Role::Client);
    let work = WorkDone::by(&clients);
    let mut sample = Sample { seconds: by_second(&clients), ..Sample::default() };
    for role in Role::ALL {
        let nodes = evidence.with_role(role);
        for node in nodes.iter().filter(|_| nodes.len() > 1) {
            let alone = SideEvidence::new(role, vec![node], WorkDone::by(&[node]));
            sample.nodes.insert(node.name.clone(), metrics(&alone));
        }
        if !nodes.is_empty() {
            sample.metrics.extend(metrics(&SideEvidence::new(role, nodes, work)));
        }
    }
    sample
}

fn metrics(side: &SideEvidence) -> Metrics {
    let mut metrics = collector::metrics(side);
    if side.role == Role::Client {
        metrics.extend(work::metrics(side));
    }
    metrics
}

/// Values for each whole second during which every job of every client was at work.
fn by_second(clients: &[&NodeReadings]) -> BTreeMap<Metric, Vec<f64>> {
    let jobs = || clients.iter().flat_map(|client| &client.outcomes);
    let whole = jobs().map(|job| job.end_ns.saturating_sub(job.start_ns) / 1_000_000_000).min().unwrap_or(0);
    let whole = usize::try_from(whole).unwrap_or(0);
    let moved_in =
        |second: usize| jobs().map(|job| Some(*job.series.get(second)? as f64)).sum::<Option<f64>>();
    let mut all =
        BTreeMap::from([(work::THROUGHPUT.metric(), Vec::from_iter((0..whole).map_while(moved_in)))]);
    all.extend(collector::ALL.iter().flat_map(|collector| collector.by_second(clients)));
    all.values_mut().for_each(|values| values.truncate(whole));
    all.retain(|_, values| !values.is_empty());
    all
}

#[cfg(test)]
mod tests;
