//! Restarts, resets and cut links on real kernels, with each proof defeated on purpose.

use crate::sandbox::Sandbox;

#[test]
fn nfsv4_recovers_from_each_fault_and_stalls_for_as_long_as_it_must() {
    let sandbox = Sandbox::new("server.lease: 30s\nworkloads: [recovery]");
    sandbox.run().exits(0);
    let export = sandbox.export();
    for (test, least, most) in [
        ("nfsd-restart", 0.0, 40.0),
        ("server-reset", 0.1, 50.0),
        ("link-cut", 9.5, 30.0),
        ("long-link-cut", 44.5, 130.0),
        ("client-reset", 29.0, 65.0),
    ] {
        let stall = export.value(&format!("test={test} metric=stall valid=true"));
        assert!((least..most).contains(&stall), "{test}: {stall}");
    }
    // nfsd would take a client that came in the first second after the reset for one that has expired.
    let log = sandbox.read("run/logs/round-1/1-default/server.dmesg");
    let start = log.lines().find(|line| line.contains("NFSD: starting")).unwrap();
    assert!(start.split(['[', ']']).nth(1).unwrap().trim().parse::<f64>().unwrap() >= 1.0, "{start}");
}

#[test]
fn async_export_loses_data_in_a_reset() {
    let sandbox = Sandbox::new(
        "mount.vers: 3\nworkloads: [recovery: {tests: server-reset, grace: 20s}]\nrounds: 1\n\
         matrix: {server.options: [sync, async]}\ncompare: server.options",
    );
    sandbox.run().exits(1).says("bytes that `fsync` had acknowledged are lost");
    assert_eq!(sandbox.kmatrix("compare --json run").json()["findings"][0]["kind"], "wrong-data");
}

#[test]
#[ignore = "slow: eight cells"]
fn machine_that_forgets_its_peers_loses_a_lock_or_never_frees_one() {
    let sandbox = Sandbox::new(
        "server.lease: 20s\nworkloads: [recovery: {tests: [nfsd-restart, server-reset, client-reset]}]\nrounds: 1\n\
         matrix: {mount.vers: [3, 4.0, 4.1, 4.2], workloads.recovery.forget: [false, true]}\ncompare: workloads.recovery.forget",
    );
    println!(
        "{}",
        sandbox.kmatrix("run m.yaml --out run --brief").exits(1).says("was never released").stdout
    );
    let export = sandbox.export();
    for version in ["3", "4.0", "4.1", "4.2"] {
        assert_eq!(
            export.rows(&format!("cell={version}/false metric=stall valid=true")).len(),
            3,
            "{version}"
        );
    }
    let samples = sandbox
        .read_json_lines("run/trials.jsonl")
        .into_iter()
        .flat_map(|it| it["samples"].as_array().unwrap().clone());
    assert_eq!(samples.filter(|it| it["note"] == "the lock was lost, and another client got it").count(), 8);
}

#[test]
#[ignore = "slow: six cells with every fault"]
fn every_fault_recovers_on_three_kernels_and_two_versions() {
    let sandbox = Sandbox::new("workloads: [recovery]\nmatrix: {mount.vers: [3, 4.2]}");
    // The newer servers lose a lock to a write delegation, as docs/recovery.md tells.
    for (kernel, delegations) in [("6.1", true), ("6.12", false), ("7.2", false)] {
        let both = format!(
            "--set client.kernel=debian-{kernel} --set server.kernel=debian-{kernel} --set server.delegations={delegations}"
        );
        println!("{}", sandbox.kmatrix(&format!("run m.yaml --out {kernel} {both}")).exits(0).stdout);
    }
}
