//! From what was seen around a sample to the record that is stored.

mod proofs;
mod remarks;
mod validity;

pub use remarks::remarks;
pub use validity::{UNDER_DELEGATION, WRONG_DATA};

use crate::matrix::Settings;
use crate::metric::collector::{self, instructions, wire};
use crate::metric::evidence::{Evidence, NodeEvidence, SideEvidence, WorkDone};
use crate::metric::{Metric, Metrics, work};
use crate::record::{Sample, Status};
use crate::role::Role;
use crate::schedule::Step;
use crate::stats::median;
use crate::workload::Work;
use std::collections::BTreeMap;

pub fn record(step: &Step, work: &dyn Work, evidence: &Evidence, settings: &Settings) -> Sample {
    let may_be_cached = !step.workload.remount && work.can_be_cached();
    let judgement = validity::judge(evidence, settings, work.traffic(), may_be_cached);
    let numbers = numbers(evidence);
    Sample {
        workload: step.workload.name.clone(),
        test: step.case.test.to_owned(),
        size: step.case.size,
        record: step.case.record,
        turn: step.turn.unwrap_or(0),
        status: judgement.status,
        note: judgement.note,
        has_wrong_data: judgement.has_wrong_data,
        headline: numbers.headline.clone().or(work.headline().map(Into::into)),
        ..numbers
    }
}

/// A sample with only its numbers filled in.
fn numbers(evidence: &Evidence) -> Sample {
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
    // While instructions are counted they drive the guest's clock, which is then not real time.
    if clients.iter().any(|client| counts_instructions(client)) {
        for metrics in std::iter::once(&mut sample.metrics).chain(sample.nodes.values_mut()) {
            metrics.retain(|metric, _| !metric.depends_on_clock());
        }
        sample.headline = Some(instructions::headline(work).into());
    }
    sample
}

fn counts_instructions(node: &NodeEvidence) -> bool {
    node.counters.get(instructions::COUNTER).is_some()
}

fn metrics(side: &SideEvidence) -> Metrics {
    let mut metrics = collector::metrics(side);
    if side.role == Role::Client {
        metrics.extend(work::metrics(side));
    }
    metrics
}

/// Values for each whole second during which every job of every client was at work.
fn by_second(clients: &[&NodeEvidence]) -> BTreeMap<Metric, Vec<f64>> {
    let jobs = || clients.iter().flat_map(|client| &client.outcomes);
    let whole = jobs().map(|job| job.end_ns.saturating_sub(job.start_ns) / 1_000_000_000).min().unwrap_or(0);
    let series = |at: &dyn Fn(usize) -> Option<f64>| -> Vec<f64> {
        (0..usize::try_from(whole).unwrap_or(0)).map_while(at).collect()
    };
    let on_wire = |way: usize| {
        series(&|second| clients.iter().map(|client| Some(client.wire_series.get(second)?[way] as f64)).sum())
    };
    let all = [
        (
            work::THROUGHPUT.metric(),
            series(&|second| jobs().map(|job| Some(*job.series.get(second)? as f64)).sum()),
        ),
        (wire::RATE.of(Role::Client, "rx_rate"), on_wire(0)),
        (wire::RATE.of(Role::Client, "tx_rate"), on_wire(1)),
    ];
    all.into_iter().filter(|(_, values)| !values.is_empty()).collect()
}

/// Gives each NFS sample its throughput as a share of the trial's raw TCP in the same direction.
pub fn add_tcp_shares(samples: &mut [Sample], settings: &Settings) {
    let is_raw = |sample: &Sample| {
        settings.workloads.iter().any(|workload| workload.name == sample.workload && workload.is_raw_tcp())
    };
    let [sent, received] = ["tx_bytes", "rx_bytes"].map(|detail| wire::BYTES.of(Role::Client, detail));
    let sends = |sample: &Sample| sample.metrics.get(&sent) > sample.metrics.get(&received);
    let throughput = |sample: &Sample| {
        sample.metrics.get(&work::THROUGHPUT.metric()).copied().filter(|_| sample.status == Status::Valid)
    };
    let [raw_receiving, raw_sending] = [false, true].map(|way| {
        median(samples.iter().filter(|sample| is_raw(sample) && sends(sample) == way).filter_map(throughput))
    });
    for sample in samples.iter_mut().filter(|sample| !is_raw(sample)) {
        let raw = if sends(sample) { raw_sending } else { raw_receiving };
        if let Some((own, raw)) = throughput(sample).zip(raw) {
            sample.metrics.insert(work::TCP_SHARE.metric(), own / raw);
        }
    }
}

#[cfg(test)]
mod tests;
