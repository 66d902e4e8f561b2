//! The workloads beyond the iozone suite.

use crate::sandbox::Sandbox;

#[test]
fn streams_are_valid_in_every_mode_on_own_and_shared_files() {
    let sandbox = Sandbox::new(
        ".short: &short {sizes: 1M, record: 64K, duration: 150ms, threads: 2}\nworkloads:\n\
         - stream: {<<: *short, name: buffered, tests: [read, write, random-mixed]}\n\
         - stream: {<<: *short, name: uring, io: uring, tests: [mixed]}\n\
         - stream: {<<: *short, name: mmap, io: mmap, tests: [random-read, mixed], shared: true}\n\
         - stream: {<<: *short, name: direct, io: direct, tests: [read], sizes: 1000K, shared: true, duration: 2100ms}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true note=").len(), 7);
    let direct = |filter: &str| export.value(&format!("workload=direct {filter}"));
    // It went over the file again and again, and all of that crossed the link.
    assert!(direct("metric=bytes") > 3e6 && direct("metric=wire.client.rx_bytes") > direct("metric=bytes"));
    assert!(
        direct("metric=latency.p50") <= direct("metric=latency.p99")
            && direct("metric=latency.p99") <= direct("metric=latency.max")
    );
    assert!(direct("metric=throughput time=2") > 0.0 && direct("metric=wire.client.rx_rate time=2") > 0.0);
    assert!(direct("metric=cpu.server.busiest_thread") > 0.0);
}

#[test]
fn metadata_bonnie_and_records_make_the_calls_they_should() {
    let sandbox = Sandbox::new(
        "mount: {vers: 3}\nserver: {export: ext4, sync: async, max_block_size: 64K}\nworkloads:\n- metadata: {files: 40, held_open: 30}\n\
         - bonnie: {sizes: 1M, char_size: 64K, byte_size: 1K}\n- records: {sizes: 300K, record: 100K}",
    );
    sandbox.run().exits(0).says("metadata, median op/s").says("rsize 64K");
    let export = sandbox.export();
    for (test, operation) in [
        ("create", "CREATE"),
        ("fsync", "WRITE"),
        ("stat", "LOOKUP"),
        ("rename", "RENAME"),
        ("unlink", "REMOVE"),
    ] {
        let calls = export.value(&format!("test={test} metric=rpc.server.{operation}"));
        assert!((40.0..=41.0).contains(&calls), "{test}: {calls}");
    }
    assert_eq!(export.rows("workload=metadata metric=rate valid=true").len(), 7);
    assert_eq!(export.rows("workload=bonnie metric=cpu.client.workload valid=true").len(), 6);
    assert!(
        ["rx", "tx"]
            .iter()
            .all(|way| export.value(&format!("test=block-rewrite metric=wire.client.{way}_bytes"))
                > 1_048_576.0)
    );
    assert_eq!(export.value("workload=records test=read metric=bytes"), 307_200.0 + 3.0 * 8.0);
    // An async export answers a COMMIT with the data still in memory.
    assert!(export.value("test=block-write metric=disk.server.written_bytes") < 500_000.0);
}

#[test]
fn users_own_fio_job_and_script_are_measured_and_held_against_the_wire() {
    let sandbox = Sandbox::new(
        "workloads:\n- fio: {job: my job.fio, env: {SIZE: 2M}}\n\
         - command: {name: own, run: count.sh, files: [count.sh], setup: 'head -c 1M /dev/urandom > f', reads: 1M,\n    \
           metric: {pattern: '^lines: (\\d+)', unit: lines, better: higher}}\n\
         - command: {name: local, run: 'head -c 1M /dev/zero > /tmp/f', writes: 1M, warm_up: false}\n\
         - command: {name: unhurried, run: 'ls; grep -qx 0 /sys/kernel/rcu_expedited', server_setup: 'grep -qx 0 /sys/kernel/rcu_expedited'}\n\
         - command: {name: failing, run: 'echo it broke; exit 7'}",
    );
    sandbox.write("my job.fio", "\u{feff}[reader]\r\nrw=randread\r\nbs=32k\r\nsize=${SIZE}\r\ndirect=1\r\n");
    sandbox.write("count.sh", "#!/bin/bash\r\ncat f > /dev/null\r\necho lines: $((6 * 7))\r\n");
    sandbox.run().exits(3).says("exit status: 7: it broke");
    let export = sandbox.export();
    assert_eq!(export.value("workload=fio metric=bytes valid=true"), 2_097_152.0);
    assert_eq!(
        [
            export.value("workload=fio metric=rpc.client.READ"),
            export.value("workload=fio metric=rpc.client.WRITE")
        ],
        [64.0, 0.0]
    );
    assert!(export.value("workload=fio metric=latency.p99") > 0.0);
    assert_eq!(export.value("workload=own metric=result unit=lines valid=true"), 42.0);
    assert!(
        export.rows("workload=local metric=elapsed valid=false")[0]["note"]
            .starts_with("not written to the server")
    );
    assert_eq!(sandbox.read("run/logs/round-1/1-default/client.own.out"), "lines: 42\n");
}

#[test]
fn cell_that_a_kernel_cannot_run_is_unsupported_and_no_fault() {
    let sandbox = Sandbox::new("matrix: {mount: [{vers: 3, proto: udp}, {vers: 2}]}");
    sandbox.run().exits(0).says("CONFIG_NFS_DISABLE_UDP_SUPPORT=y").says("without CONFIG_NFSD_V2");
    assert_eq!(sandbox.export().0.iter().map(|row| &row["metric"]).collect::<Vec<_>>(), ["unsupported"; 2]);
}

#[test]
fn ganesha_serves_a_cold_xfs_export_and_delegations_can_be_turned_off() {
    let sandbox = Sandbox::new(
        "workloads: [iozone: {sizes: 1M, tests: [write, read]}]\n\
         matrix: {server: [{kernel: debian-6.1, software: ganesha, export: xfs, cache: cold}, {kernel: debian-6.1, delegations: false}]}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true").len(), 4);
    assert!(export.value("test=read metric=disk.server.read_bytes") >= 1_048_576.0);
    assert!(export.value("test=write metric=disk.server.written_bytes") >= 1_048_576.0);
    // Only the kernel's server counts calls.
    assert_eq!(export.rows("test=read metric=rpc.server.calls").len(), 1);
}

#[test]
#[ignore = "slow: four guests, two with disks"]
fn servers_of_two_kernels_are_compared_on_ext4_where_a_listing_takes_the_same_calls() {
    let sandbox = Sandbox::new(
        "client.kernel: debian-6.12\nmatrix: {server.kernel: [debian-6.1, debian-6.12]}\nworkloads:\n\
         - command: {warm_up: false, run: 'ls -l $SHARED/d',\n    \
           server_setup: 'grep \"/export ext4\" /proc/mounts && mkdir $SHARED/d && cd $SHARED/d && seq 100 | xargs touch'}",
    );
    sandbox.run().exits(0);
    let calls = sandbox.export().values("metric=rpc.client.calls valid=true");
    assert!(calls.len() == 2 && calls[0] == calls[1] && calls[0] > 100.0, "{calls:?}");
}
