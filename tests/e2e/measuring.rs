//! The numbers, and what is said of them.

use crate::sandbox::Sandbox;

#[test]
fn all_13_tests_are_valid_on_every_version_and_both_families() {
    let sandbox = Sandbox::new(
        "workloads: [iozone: {sizes: 1M}]\nmatrix: {mount.vers: [3, 4.0, 4.1, 4.2], link.ip: [4, 6]}\n\
         exclude: [{mount.vers: [3, 4.1], link.ip: 4}, {mount.vers: [4.0, 4.2], link.ip: 6}]",
    );
    sandbox.run().exits(0).says("Guests ran under").says("rsize 256K");
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true").len(), 4 * 13);
    for cell in ["3/6", "4.0/4", "4.1/6", "4.2/4"] {
        let value = |filter: &str| export.value(&format!("cell={cell} {filter}"));
        assert!(value("test=reread metric=wire.client.rx_bytes") > 1_048_576.0);
        assert!(value("test=frewrite metric=wire.server.rx_bytes") > 1_048_576.0);
        assert_eq!(value("test=write metric=rpc.client.WRITE"), 4.0);
        assert_eq!(value("test=read metric=rpc.client.READ"), value("test=read metric=rpc.server.READ"));
        assert_eq!(value("test=read metric=mount.readahead"), 131_072.0);
        assert!(
            export.rows(&format!("cell={cell} test=record-rewrite"))[0]["note"].starts_with("cache-bound")
        );
    }
}

#[test]
fn export_shows_read_on_6_1_and_read_plus_on_6_12() {
    let sandbox = Sandbox::new(
        "workloads: [iozone: {sizes: 32M, tests: [read]}]\nmatrix: {client.kernel: [debian-6.1, debian-6.12]}",
    );
    sandbox.run().exits(0).says("debian-6.12 ÷ debian-6.1");
    let export = sandbox.export();
    for side in ["client", "server"] {
        let calls =
            |cell: &str, operation: &str| export.value(&format!("cell={cell} metric=rpc.{side}.{operation}"));
        assert!((256.0..=260.0).contains(&calls("debian-6.1", "READ")));
        assert!((256.0..=260.0).contains(&calls("debian-6.12", "READ_PLUS")));
        assert_eq!([calls("debian-6.1", "READ_PLUS"), calls("debian-6.12", "READ")], [0.0, 0.0]);
    }
}

#[test]
fn without_the_remount_what_the_cache_serves_is_a_figure_and_is_marked() {
    let sandbox = Sandbox::new(
        "workloads:\n- iozone: {sizes: 1M, tests: [write, read, reread], remount: false}\n\
         - iozone: {name: direct, sizes: 1M, tests: [reread], remount: false, direct: true}\n\
         - stream: {sizes: 1M, tests: [read], duration: 100ms, remount: false}\n\
         - command: {remount: false, setup: 'touch f; stat f; stat f', run: 'stat f'}\nmount: {options: actimeo=600}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    let reread = export.rows("workload=iozone test=reread metric=throughput")[0];
    assert!(reread["valid"] == "true" && reread["note"].starts_with("cache-bound"), "{reread:?}");
    assert_eq!(export.rows("workload=stream metric=throughput valid=true note=").len(), 1);
    assert_eq!(export.value("workload=command metric=rpc.client.calls valid=true"), 0.0);
    assert_eq!(export.value("workload=direct metric=rpc.client.READ"), 32.0);
}

#[test]
fn settings_reach_the_guests() {
    let sandbox = Sandbox::new(
        "client: {count: 2, module_params: {nfs.max_session_slots: 4}, sysctl: {net.core.rmem_max: 425984}}\n\
         link: {count: 2, mtu: 9000, delay: 40ms}\nmount: {options: 'noatime,wsize=32768', readahead: 32K}",
    );
    sandbox.run().exits(0).says("wsize 32K, readahead 32K");
    let export = sandbox.export();
    assert_eq!(export.value("test=write metric=rpc.server.WRITE"), 2.0 * 2.0 * 8.0);
    assert_eq!(export.value("test=write metric=rpc.client.WRITE node=client-2"), 2.0 * 8.0);
    assert!(export.value("test=read metric=rtt.client.READ") >= 0.040);
    assert!(
        export.value("test=read metric=wire.client.rx_bytes")
            / export.value("test=read metric=wire.client.rx_packets")
            > 3000.0
    );
}
