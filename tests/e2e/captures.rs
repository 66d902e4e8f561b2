//! Packets and traces of real guests.

use crate::sandbox::{Sandbox, sh};

#[test]
fn tshark_and_the_trace_count_the_reads_that_kmatrix_does_in_a_capture_that_is_added_later() {
    let sandbox = Sandbox::new("workloads: [iozone: {sizes: 2M, tests: [read]}]");
    sandbox.run().exits(0);
    let timed = sandbox.read("run/trials.jsonl");
    for _ in 0..2 {
        sandbox.kmatrix("run --resume run --capture pcap,trace").exits(0);
    }
    assert_eq!(sandbox.read("run/trials.jsonl"), timed);
    let found = sandbox.kmatrix("why run --json").exits(0).json();
    let [captured] = &found["captures"].as_array().unwrap()[..] else { panic!("{found}") };
    let [pcap, client, server] = [0, 1, 2].map(|file| captured["files"][file].as_str().unwrap());
    let count = |script: String| sh(&sandbox.path(""), &script).parse::<f64>().unwrap();
    let in_pcap = |kind: u8| {
        count(format!(
            "tshark -n -r {pcap} -Y 'rpc.msgtyp == {kind}' -T fields -e nfs.opcode | tr , '\\n' | grep -cx 25"
        ))
    };
    let in_traces = [(client, "nfs_initiate_read"), (server, "nfsd_read_start")];
    let [asked, served] = in_traces.map(|(file, event)| count(format!("grep -c ' {event}: ' {file}")));
    let reads = captured["calls"]["READ"].as_f64().unwrap();
    assert_eq!(([in_pcap(0), in_pcap(1), asked, served], reads > 4.0), ([reads; 4], true));
}

#[test]
#[ignore = "slow: two runs of three rounds"]
fn wait_is_traced_to_the_server_or_to_the_network() {
    let slow_disk = "server: {export: ext4, cache: cold, readahead: 16K}\nmatrix: {server.disk.iops: [10000, 8]}\ncompare: server.disk.iops";
    for (axis, place) in
        [(slow_disk, "server"), ("matrix: {link.delay: [1ms, 30ms]}\ncompare: link.delay", "network")]
    {
        let sandbox =
            Sandbox::alone(&format!("{axis}\nworkloads: [iozone: {{sizes: 1M, tests: [read]}}]\nrounds: 3"));
        sandbox.run().exits(0);
        println!(
            "{}",
            sandbox.kmatrix("why run").exits(0).says("it is waiting").says("READ, client's queue").stdout
        );
        assert_eq!(sandbox.kmatrix("why run --json").json()["comparisons"][0]["waiting"]["place"], place);
    }
}
