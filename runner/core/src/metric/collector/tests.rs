//! From the kernel's text, before and after a sample, to metrics.

use super::*;
use crate::metric::evidence::{NodeReadings, WorkDone};
use kmatrix_protocol::JobReport;
use std::time::Duration;

/// A node that was watched for a second. `text` gives each source as it is before and after.
fn node(role: Role, text: impl Fn(&Source) -> [String; 2]) -> NodeReadings {
    let probes = Probes::of(SampledNode { role, is_long: true, has_tls: false, has_rdma: false });
    let [before, after] = [0, 1].map(|when| {
        let texts: Vec<String> = probes.sources().iter().map(|source| text(source)[when].clone()).collect();
        let mut counters = Counters::default();
        probes.parse(&texts, &mut counters);
        counters
    });
    NodeReadings {
        counters: after.since(&before),
        watched: Duration::from_secs(1),
        ..NodeReadings::new("n", role)
    }
}

/// A node that has text only in the sources that `is_it` picks.
fn node_with(role: Role, is_it: fn(&Source) -> bool, texts: [&str; 2]) -> NodeReadings {
    node(role, |source| if is_it(source) { texts.map(str::to_owned) } else { Default::default() })
}

fn values<const N: usize>(node: &NodeReadings, names: [&str; N]) -> [Option<f64>; N] {
    let metrics = metrics(&SideEvidence::new(node.role, vec![node], WorkDone::by(&[node])));
    names.map(|name| metrics.get(&name.into()).copied())
}

fn is_file(source: &Source) -> bool {
    matches!(source, Source::File(_))
}

#[test]
fn client_calls_add_up_over_mounts_in_both_layouts() {
    let mountstats = "device proc mounted on /proc with fstype proc\n\
        device [fd00::1]:/ mounted on /mnt/0 with fstype nfs4 statvers=1.1\n\
        \tevents:\t1 2 3 4 5 6 7 8 9\n\tbytes:\t9 9 9 9 100 200 9 9\n\txprt:\ttcp 1 2 3 4 5 6 7 8\n\
        \t   READ_PLUS: 5 6 0 10 500 1 20 21 0\n\t  LOCK: 0 0 0 0 0 0 0 0 0\n\t  COMMIT: 0 0 0 0 0 0 0 0 0\n\
        device s:/export mounted on /mnt/1 with fstype nfs statvers=1.1\n\
        \tbytes:\t9 9 9 9 11 22 9 9\n\t        READ: 2 2 0 1 2 3 4 5\n";
    let client = node_with(Role::Client, is_file, ["", mountstats]);
    assert_eq!(client.counters.get(rpc::READ_BYTES), Some(111));
    assert_eq!(values(&client, ["wire.client.rpc_bytes"]), [Some(513.0)]);
    let calls =
        ["READ_PLUS", "READ", "calls", "retrans", "COMMIT", "LOCK"].map(|name| format!("rpc.client.{name}"));
    assert_eq!(
        values(&client, calls.each_ref().map(String::as_str)),
        [Some(5.0), Some(2.0), Some(7.0), Some(1.0), Some(0.0), None]
    );
    assert_eq!(
        values(&client, ["payload.client.READ_PLUS", "rtt.client.READ_PLUS", "queue.client.READ"]),
        [Some(102.0), Some(0.004), Some(0.0015)]
    );
}

#[test]
fn server_operations_are_named_by_protocol_number() {
    let counts = |count: u64| (0..count).map(|number| format!(" {number}")).collect::<String>();
    let v4 = node_with(
        Role::Server,
        is_file,
        ["rpc 4 0 0\n", &format!("rpc 44 0 0\nproc4ops 76{}\n", counts(76))],
    );
    let names = ["rpc.server.calls", "rpc.server.READ", "rpc.server.READ_PLUS", "rpc.server.REMOVEXATTR"];
    assert_eq!(values(&v4, names), [40.0, 25.0, 68.0, 75.0].map(Some));
    let v3 = node_with(Role::Server, is_file, ["", &format!("proc3 22{}\n", counts(22))]);
    assert_eq!(values(&v3, ["rpc.server.READ", "rpc.server.COMMIT"]), [Some(6.0), Some(21.0)]);
}

#[test]
fn wire_is_summed_over_ports_and_its_rate_is_over_the_time_of_the_work() {
    let after =
        "port0_0:12345678 10 1 2 0 0 0 0 900 9 0 0 0 0 0 0\nport1_0: 22 1 0 0 0 0 0 0 100 1 0 0 0 0 0 0\n";
    let mut client = node_with(Role::Client, |source| *source == Source::Ports, ["port0_0: 700 1", after]);
    client.outcomes = vec![JobReport { end_ns: 500_000_000, ..JobReport::default() }];
    let names =
        ["wire.client.rx_bytes", "wire.client.rx_packets", "wire.client.rx_drops", "wire.client.tx_rate"];
    assert_eq!(values(&client, names), [12_345_000.0, 10.0, 2.0, 2000.0].map(Some));
}

#[test]
fn connections_are_a_level_over_all_namespaces_and_only_a_client_has_them() {
    let snmp = |retransmitted: u32| {
        format!("Tcp: MaxConn CurrEstab RetransSegs\nTcp: -1 1 {retransmitted}\n").repeat(2)
    };
    let of =
        |role| node_with(role, |source| matches!(source, Source::InEachNamespace(_)), [&snmp(4), &snmp(7)]);
    assert_eq!(
        values(&of(Role::Client), ["tcp.client.retrans", "tcp.client.connections"]),
        [Some(6.0), Some(2.0)]
    );
    assert_eq!(
        values(&of(Role::Server), ["tcp.server.retrans", "tcp.server.connections"]),
        [Some(6.0), None]
    );
}

#[test]
fn disk_sectors_become_bytes() {
    let server = node_with(
        Role::Server,
        |source| *source == Source::ExportDisk,
        ["1 0 8 0 0 0 0", "3 0 24 0 5 0 80 0"],
    );
    let names = ["disk.server.reads", "disk.server.read_bytes", "disk.server.written_bytes"];
    assert_eq!(values(&server, names), [2.0, 8192.0, 40_960.0].map(Some));
}

#[test]
fn cpu_shares_come_from_ticks_only_in_a_long_sample_and_from_qemu_where_it_says() {
    let mut server = node(Role::Server, |source| match source {
        Source::Lines { .. } => {
            ["", "cpu  0 0 0 100 0 0 50\ncpu0 0 0 0 25 0 0 0\ncpu1 0 0 0 50 25 0 0\n"].map(Into::into)
        }
        Source::Threads => {
            ["7 10 kworker/0:1-a\n", "1 90 init\n7 60 kworker/0:1-b\n9 25 nfsd\n"].map(Into::into)
        }
        _ => Default::default(),
    });
    let names = ["cpu.server", "cpu.server.core0", "cpu.server.softirq", "thread.server.kworker"];
    assert_eq!(values(&server, names), [0.5, 0.75, 0.25, 0.5].map(Some));
    server.watched = Duration::from_millis(199);
    assert_eq!(values(&server, names), [None; 4]);
    server.counters.add("qemu.busy_ns", 1500);
    server.counters.add("qemu.clock_ns", 1000);
    assert_eq!(values(&server, ["cpu.server"]), [Some(0.75)]);
}

#[test]
fn every_family_is_found_again_by_the_names_that_it_gives() {
    let families = ALL.iter().flat_map(|collector| collector.families());
    for family in families {
        assert!(
            family.of(Role::Client, family.some_detail()).is(family),
            "{family:?} is hidden by an earlier one"
        );
    }
}
