//! The numbers of a sample, from evidence that is made up.

use super::*;
use crate::metric::collector::instructions;
use crate::metric::counters::Counters;
use kmatrix_protocol::JobReport;
use std::time::Duration;

/// It moved `bytes` in `seconds`, and the host heard of that `done` seconds after "go".
fn client(name: &str, bytes: u64, seconds: u64, done: u64) -> NodeReadings {
    NodeReadings {
        outcomes: vec![JobReport { bytes, end_ns: seconds * 1_000_000_000, ..JobReport::default() }],
        timed: Duration::from_secs(done),
        ..NodeReadings::new(name, Role::Client)
    }
}

fn sample_of(nodes: Vec<NodeReadings>) -> Sample {
    numbers(&SampleReadings { nodes, ..SampleReadings::default() })
}

fn value(metrics: &Metrics, name: &str) -> Option<f64> {
    metrics.get(&name.into()).copied()
}

#[test]
fn one_client_is_timed_by_its_own_clock() {
    let sample = sample_of(vec![client("client", 1000, 2, 9)]);
    assert_eq!(
        ["elapsed", "throughput", "rate"].map(|name| value(&sample.metrics, name)),
        [Some(2.0), Some(500.0), None]
    );
    assert!(sample.nodes.is_empty() && sample.headline.is_none());
}

#[test]
fn clients_that_overlap_in_part_are_timed_from_the_first_start_to_the_last_end() {
    let sample = sample_of(vec![client("client-1", 1000, 2, 3), client("client-2", 3000, 3, 5)]);
    assert_eq!(
        [value(&sample.metrics, "elapsed"), value(&sample.metrics, "throughput")],
        [Some(4.0), Some(1000.0)]
    );
    assert_eq!(value(&sample.nodes["client-1"], "throughput"), Some(500.0));
}

#[test]
fn figures_that_programs_report_are_summed_averaged_or_the_worst_as_their_metric_says() {
    let reporting = |name: &str, figure: f64| NodeReadings {
        reported: ["throughput.read", "latency.p99", "result"].map(|name| (name.into(), figure)).into(),
        ..client(name, 1, 1, 1)
    };
    let metrics = sample_of(vec![reporting("client-1", 2.0), reporting("client-2", 6.0)]).metrics;
    assert_eq!(
        ["throughput.read", "latency.p99", "result"].map(|name| value(&metrics, name)),
        [8.0, 6.0, 4.0].map(Some)
    );
}

#[test]
fn percentiles_are_over_all_operations() {
    let mut node = client("client", 1, 1, 1);
    node.outcomes[0].latencies = vec![(9_000_000_000, 1), (1_000_000, 90), (2_000_000, 9)];
    let metrics = sample_of(vec![node]).metrics;
    assert_eq!(
        ["latency.p90", "latency.p99", "latency.max"].map(|name| value(&metrics, name)),
        [0.001, 0.002, 9.0].map(Some)
    );
}

#[test]
fn only_whole_seconds_of_all_jobs_are_in_the_series() {
    let mut nodes = vec![client("client-1", 1, 2, 2), client("client-2", 1, 3, 3)];
    nodes.iter_mut().for_each(|node| node.outcomes[0].series = vec![10, 20, 30]);
    assert_eq!(sample_of(nodes).seconds, [("throughput".into(), vec![20.0, 40.0])].into());
}

#[test]
fn cost_is_the_instructions_for_each_byte_and_stands_beside_the_times() {
    let counting = |node: NodeReadings, instructions: u64| NodeReadings {
        counters: Counters::from([(instructions::COUNTER, instructions)]),
        ..node
    };
    let server = NodeReadings::new("server", Role::Server);
    let sample = sample_of(vec![counting(client("client", 1000, 2, 2), 7000), counting(server, 3000)]);
    let names = ["cost.client", "cost.server", "bytes", "throughput", "elapsed"];
    assert_eq!(
        names.map(|name| value(&sample.metrics, name)),
        [Some(7.0), Some(3.0), Some(1000.0), Some(500.0), Some(2.0)]
    );
}

#[test]
fn tcp_share_is_of_raw_tcp_in_the_same_direction() {
    let plan = crate::matrix::tests::plan("workloads: [iozone, tcp-stream]");
    let sample = |workload: &str, larger: &str, throughput: f64| Sample {
        workload: workload.into(),
        metrics: [("throughput".into(), throughput), (larger.into(), 9.0)].into(),
        ..Sample::default()
    };
    let (sent, received) = ("wire.client.tx_bytes", "wire.client.rx_bytes");
    let samples = vec![
        sample("tcp-stream", sent, 100.0),
        sample("tcp-stream", received, 200.0),
        sample("iozone", received, 50.0),
    ];
    let mut trial = crate::record::Trial { samples, ..Default::default() };
    complete(&mut trial, &plan.cells[0].settings);
    let shares = Vec::from_iter(trial.samples.iter().map(|sample| value(&sample.metrics, "tcp_share")));
    assert_eq!(shares, [None, None, Some(0.25)]);
}

#[test]
fn failed_test_is_an_invalid_sample_with_its_headline_and_no_metrics() {
    let plan = crate::matrix::tests::plan("workloads: [metadata: {tests: create}]");
    let steps = crate::schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true);
    let failure = Failure::new(crate::record::FailureKind::Error, "client", "", "EIO".into());
    let sample = failed(&steps[1], failure.clone(), Measure::Time);
    assert_eq!(
        (&*sample.test, sample.turn, sample.status, &*sample.note),
        ("create", 1, Status::Invalid, "EIO")
    );
    assert_eq!(sample.headline().metric, "rate".into());
    assert!(sample.metrics.is_empty() && sample.failure == Some(Box::new(failure)));
}
