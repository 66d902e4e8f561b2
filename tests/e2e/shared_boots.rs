//! Which guests of a round are copies of one boot.

use crate::sandbox::Sandbox;
use std::collections::BTreeSet;

/// The different boots that the cells' guests of this name came from. Two boots never log the same times.
fn boots(sandbox: &Sandbox, round: u32, node: &str) -> BTreeSet<Vec<String>> {
    let cells = std::fs::read_dir(sandbox.path(&format!("run/logs/round-{round}"))).unwrap();
    let boot = |cell: std::fs::DirEntry| {
        let log = std::fs::read_to_string(cell.path().join(format!("{node}.dmesg"))).unwrap();
        assert!(log.contains("Run /init"), "{log}");
        log.lines().take_while(|line| !line.contains("Run /init")).map(String::from).collect()
    };
    cells.map(|cell| boot(cell.unwrap())).collect()
}

#[test]
fn guest_that_no_axis_changes_boots_once_in_each_round_and_the_other_in_each_cell() {
    let sandbox = Sandbox::new(
        "matrix: {client.cmdline: [a=1, a=2]}\ncompare: client.cmdline\nrounds: 2\n\
         server: {cmdline: loglevel=7}",
    );
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 8);
    let [servers, clients] =
        ["server", "client"].map(|node| [1, 2].map(|round| boots(&sandbox, round, node)));
    assert_eq!([servers[0].len(), servers[1].len(), clients[0].len(), clients[1].len()], [1, 1, 2, 2]);
    assert_ne!(servers[0], servers[1]);
    for cell in std::fs::read_dir(sandbox.path("run/logs/round-1")).unwrap() {
        let console = std::fs::read_to_string(cell.unwrap().path().join("server.log")).unwrap();
        let (shared, _) = console.split_once("[kmatrix: the cells of this round share").unwrap();
        assert!(shared.contains("Linux version"), "{console}");
    }
}

/// Cells that are not compared run one after the other, so the second starts long after the boot was saved.
#[test]
#[ignore = "slow: it sleeps"]
fn shared_boot_leaves_no_copy_with_its_clock_behind() {
    let sandbox = Sandbox::new(
        "matrix: {link.ip: [4, 6]}\nworkloads: [command: {run: date +%s; sleep 6, warm_up: false}]",
    );
    sandbox.run().exits(0);
    let last = sandbox.read_json_lines("run/trials.jsonl").pop().unwrap();
    let output = sandbox.read(&format!("run/{}/client.command.out", last["logs"].as_str().unwrap()));
    let in_guest: i64 = output.lines().find_map(|line| line.parse().ok()).unwrap();
    let started: jiff::Timestamp = last["started"].as_str().unwrap().parse().unwrap();
    assert!(
        in_guest >= started.as_second() && boots(&sandbox, 1, "client").len() == 1,
        "{in_guest} {started}"
    );
}

/// Were each kind of server shared whole, its one boot would be on one side of both pairs, and count twice.
#[test]
#[ignore = "slow: four cells with disks"]
fn shared_boot_of_a_compared_guest_ends_before_nfs_and_each_copy_has_its_own_random_numbers() {
    let sandbox = Sandbox::new(
        "matrix: {server.export: [tmpfs, ext4], link.ip: [4, 6]}\ncompare: server.export\nrounds: 1\n\
         workloads: [command: {run: cat /proc/sys/kernel/random/uuid, warm_up: false}]",
    );
    sandbox.run().exits(0);
    assert_eq!(["server", "client"].map(|node| boots(&sandbox, 1, node).len()), [2, 1]);
    let different = |file: &str, is_wanted: fn(&str) -> bool| {
        let line = |trial: serde_json::Value| {
            let text = sandbox.read(&format!("run/{}/{file}", trial["logs"].as_str().unwrap()));
            text.lines().find(|line| is_wanted(line)).unwrap().to_owned()
        };
        BTreeSet::from_iter(sandbox.read_json_lines("run/trials.jsonl").into_iter().map(line)).len()
    };
    assert_eq!(different("server.dmesg", |line| line.contains("RPC: Registered tcp transport")), 4);
    assert_eq!(different("client.command.out", |line| line.len() == 36 && line.matches('-').count() == 4), 4);
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_shared_boot_is_told_and_each_cell_boots_its_own() {
    let mut sandbox = Sandbox::new("matrix: {link.ip: [4, 6]}\ncompare: link.ip");
    sandbox.wrap_qemu("mkdir failed 2>/dev/null && exit 1");
    sandbox.run().exits(0).says("each cell boots its own client");
    assert_eq!(["server", "client"].map(|node| boots(&sandbox, 1, node).len()), [1, 2]);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 4);
}
