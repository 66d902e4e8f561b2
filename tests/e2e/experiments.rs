//! The stock matrices, and the physics that must come out of them.

use crate::sandbox::{Export, Sandbox, repository};

/// One round of a stock matrix, in which every sample must be valid.
fn first_round(name: &str) -> Export {
    let sandbox = Sandbox::alone("");
    let (matrix, start) = (repository().join(format!("matrices/{name}.yaml")), std::time::Instant::now());
    let finished = sandbox.kmatrix(&format!("run '{}' --out run --rounds 1", matrix.display())).exits(0);
    println!("{}\n{name}: the first round took {:.0?}", finished.stdout, start.elapsed());
    let export = sandbox.export();
    assert!(!export.0.is_empty() && export.0.iter().all(|row| row["valid"] == "true"));
    export
}

#[test]
#[ignore = "slow: a stock matrix"]
fn ipv6_has_13_tests_at_7_sizes_in_8_cells() {
    assert_eq!(first_round("ipv6").rows("metric=throughput turn=1").len(), 8 * 13 * 7);
}

#[test]
#[ignore = "slow: a stock matrix"]
fn server_memory_reads_from_the_disk_only_when_the_files_do_not_fit() {
    let export = first_round("server-memory");
    for kernel in ["debian-6.1", "debian-6.12"] {
        let share_from_disk = |memory: &str| {
            let value = |metric: &str| {
                export.value(&format!("cell={kernel}/{memory} test=block-read metric={metric}"))
            };
            value("disk.server.read_bytes") / value("bytes")
        };
        assert!(share_from_disk("1G") == 0.0 && share_from_disk("192M") > 0.5);
    }
}

#[test]
#[ignore = "slow: a stock matrix"]
fn ten_gig_has_separate_connections_and_jumbo_frames_take_a_quarter_of_the_packets() {
    let export = first_round("10g");
    assert_eq!(export.values("metric=tcp.client.connections"), [20.0; 4 * 4]);
    let packets_a_byte = |mtu: u32| {
        let total =
            |metric: &str| export.values(&format!("link.mtu={mtu} metric={metric}")).iter().sum::<f64>();
        total("wire.client.rx_packets") / total("bytes")
    };
    let ratio = packets_a_byte(9000) / packets_a_byte(1500);
    println!("MTU 9000 takes {ratio:.3} of the packets");
    assert!(ratio <= 0.25);
}

#[test]
#[ignore = "slow, builds kernels: a stock matrix, and a kernel build"]
fn transports_run_v2_and_udp_at_the_block_size_asked_for() {
    let export = first_round("transports");
    assert_eq!(export.rows("metric=throughput").len(), 16 * 2);
    assert_eq!(export.values("mount.block_size=8K metric=mount.rsize"), [8192.0; 10 * 2]);
    assert_eq!(export.values("mount.proto=udp metric=tcp.client.connections"), [0.0; 6 * 2]);
}

#[test]
#[ignore = "slow: a stock matrix"]
fn large_files_get_no_more_than_the_links_100_mbit() {
    const RATE: f64 = 100e6 / 8.0;
    let export = first_round("large-files");
    let raw: Vec<f64> =
        export.values("workload=tcp-stream metric=throughput").iter().map(|rate| rate / RATE).collect();
    println!("raw TCP as a share of the rate: {raw:.3?}");
    assert!(raw.len() == 4 && raw.iter().all(|share| (0.85..=1.0).contains(share)));
    assert!(export.values("metric=throughput").iter().all(|rate| *rate <= RATE));
    assert_eq!(export.rows("workload=records metric=tcp_share").len(), 2 * 2 * 3);
}

#[test]
fn delay_shows_in_round_trip_times_and_raw_tcp_keeps_to_the_rate() {
    let sandbox = Sandbox::new(
        "link: {delay: 20ms, rate: 20Mbit}\nworkloads: [tcp-stream: {duration: 300ms}, iozone: {sizes: 64K, record: 4K, tests: [read], direct: true}]",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    let round_trip = export.value("metric=rtt.client.READ");
    println!("a READ's round trip: {round_trip:.4} s");
    assert!(round_trip >= 0.020 && export.value("workload=iozone metric=tcp_share") < 0.5);
    assert_eq!(
        export.values("workload=tcp-stream metric=throughput").iter().filter(|rate| **rate <= 2.5e6).count(),
        2
    );
}
