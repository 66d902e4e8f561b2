//! Servers as people set them up, clients that meet, and the workloads of many small files.

use crate::sandbox::Sandbox;

#[test]
#[ignore = "slow: three guests, with btrfs"]
fn export_options_lease_modules_and_kernel_files_take_effect_for_clients_that_share_a_folder() {
    let sandbox = Sandbox::new(
        "client: {count: 2, modules: tcp_bbr, write: {/proc/sys/net/ipv4/tcp_congestion_control: bbr}}\n\
         server: {kernel: debian-7.2, export: btrfs, lease: 20s, options: 'rw,async,secure,root_squash,anonuid=1234,no_wdelay', \
         write: {/sys/kernel/debug/nfsd/io_cache_read: 1, /proc/fs/nfsd/max_block_size: 65536}}\n\
         workloads:\n- tree: {files: 30}\n- command:\n    warm_up: false\n    \
         server_setup: grep -qx 1 /sys/kernel/debug/nfsd/io_cache_read && grep -q btrfs /proc/mounts && \
         grep -q ',async,no_wdelay,' /proc/net/rpc/nfsd.export/content && touch $SHARED/0\n    \
         run: grep -q bbr /proc/sys/net/ipv4/tcp_congestion_control && grep -q lease_time=20, /proc/self/mountstats && \
         touch $SHARED/$CLIENT && test $(stat -c %u $SHARED/$CLIENT) = 1234 && \
         for n in $(seq 0 $CLIENTS); do until ls $SHARED | grep -qx $n; do sleep 0.2; touch $SHARED/$CLIENT.$$; rm $SHARED/$CLIENT.$$; done; done",
    );
    sandbox.run().exits(0).says("rsize 64K");
    let export = sandbox.export();
    assert_eq!(export.rows("workload=tree metric=rate valid=true").len(), 4);
    assert_eq!(export.value("test=remove metric=rpc.server.REMOVE"), 2.0 * 33.0);
}

#[test]
#[ignore = "slow: four pairs of guests"]
fn birth_time_costs_a_getattr_for_each_file_only_between_a_new_client_and_an_old_server() {
    let sandbox = Sandbox::new(
        "workloads: [metadata: {files: 50, size: 0, tests: [readdir-stat, stat-btime]}]\n\
         matrix: {client.kernel: [debian-6.1, debian-7.2], server.kernel: [debian-6.1, debian-7.2]}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    let rows = export.rows("metric=rpc.client.calls valid=true");
    assert_eq!(rows.len(), 8);
    for row in rows {
        let (cell, test) = (&row["cell"], &row["test"]);
        let calls = export.values(&format!("cell={cell} test={test} metric=rpc.client.GETATTR"));
        let calls = calls.first().copied().unwrap_or(0.0);
        let expected =
            if cell == "debian-7.2/debian-6.1" && test == "stat-btime" { 48.0..56.0 } else { 0.0..6.0 };
        println!("{cell} {test}: {calls}");
        assert!(expected.contains(&calls));
    }
}
