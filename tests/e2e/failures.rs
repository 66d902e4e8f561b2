//! Guests that crash, hang or refuse.

use crate::sandbox::{Background, Finished, Sandbox, assert_all_end, signal, wait_until};
use nix::sys::signal::Signal;
use std::process::Command;

#[test]
fn panic_ends_its_cell_and_the_others_go_on() {
    // With `panic=0` QEMU stays up, and with this deadline only the console can have ended the wait.
    let sandbox = Sandbox::new(
        "timeout: {boot: 1h}\nmatrix: {client.cmdline: [quiet, rdinit=/nonexistent panic=0]}\ncompare: client.cmdline",
    );
    let finished = sandbox.start("run m.yaml --out run").finish().exits(1);
    let finished = finished.says(
        "the client kernel panicked during boot (Kernel panic - not syncing: VFS: Unable to mount root fs",
    );
    let console = finished.stdout.split("console: ").nth(1).unwrap().lines().next().unwrap();
    assert!(sandbox.read(console).contains("Kernel panic"), "{console}");
    assert_eq!(sandbox.export().rows("cell=quiet metric=throughput valid=true").len(), 2);
}

#[test]
fn refused_mount_is_told_in_the_kernels_words() {
    Sandbox::new("mount: {options: bogus}")
        .run()
        .exits(3)
        .says("the mount was refused")
        .says("Unknown parameter 'bogus'");
}

#[test]
fn guest_out_of_memory_is_named() {
    let sandbox = Sandbox::new(
        "client: {memory: 192M}\nworkloads: [iozone: {sizes: 64M, record: 64M, tests: [write]}]",
    );
    sandbox.run().exits(3).says("the client ran out of memory during \"write\"");
}

#[test]
fn link_that_carries_nothing_is_a_hang_with_the_stuck_task_on_the_console() {
    let sandbox = Sandbox::new(
        "timeout: {stall: 4s}\nlink: {loss: 100%}\nclient: {sysctl: {net.ipv4.neigh.port0_0.mcast_solicit: 100}}",
    );
    sandbox
        .kmatrix("run m.yaml --out run --set clock=real")
        .exits(3)
        .says("the client hung during the mount (no progress for 4s");
    assert!(sandbox.read("run/logs/round-1/1-default/client.log").contains("sysrq: Show"));
    // The simulated clock skips the minutes after which the kernel gives up.
    sandbox
        .kmatrix("run m.yaml --set timeout.stall=60s --set clock=simulated")
        .exits(3)
        .says("Connection timed out");
}

/// A run that goes on until it is stopped, and its client's and server's QEMU once they are measuring.
pub fn endless_run(sandbox: &Sandbox) -> (Background<'_>, [u32; 2]) {
    let run = sandbox.start("run m.yaml --out run --set repeats=10000 --set 'server.cmdline=loglevel=7'");
    wait_until("the server is up", || {
        sandbox.read("run/logs/round-1/1-default/server.log").contains("NFSD:").then_some(())
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    let mut guests = run.children();
    guests.sort_by_key(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains("loglevel=7")
    });
    (run, guests.try_into().unwrap())
}

#[test]
fn killed_qemu_is_not_blamed_on_the_kernel() {
    let sandbox = Sandbox::new("");
    let (run, guests) = endless_run(&sandbox);
    signal(guests[1], Signal::SIGKILL);
    run.finish().exits(3).says("the server lost its QEMU").says("killed by signal 9");
    assert_all_end(&guests);
}

#[test]
fn frozen_server_is_named_and_not_the_client_that_waits_for_it() {
    let sandbox = Sandbox::new("timeout: {stall: 4s}");
    let (run, guests) = endless_run(&sandbox);
    signal(guests[1], Signal::SIGSTOP);
    run.finish().exits(3).says("the server lost its QEMU").says("does not answer");
    assert_all_end(&guests);
}

#[test]
fn guest_that_qemu_cannot_start_is_the_hosts_problem_and_the_others_go_on() {
    let mut sandbox = Sandbox::new("matrix: {client.cmdline: [unstartable, quiet]}");
    sandbox.wrap_qemu(r#"[[ $* != *unstartable* ]] || set -- "$@" -device absent"#);
    sandbox.run().exits(4).says("the client could not be started by QEMU").says("absent");
    assert_eq!(sandbox.export().rows("cell=quiet metric=throughput valid=true").len(), 2);
}

#[test]
fn tap_link_on_a_host_that_cannot_make_one_is_exit_4() {
    let mut sandbox = Sandbox::new("link: {kind: tap}");
    // A host that has no /dev/net or no user namespaces needs no disguise.
    let hide = ["unshare", "-rm", "sh", "-ec", r#"mount -t tmpfs none /dev/net; exec "$@""#, "sh"];
    let mut probe = Command::new(hide[0]);
    probe.args(&hide[1..]).arg("true");
    if Finished::of(probe).code == Some(0) {
        sandbox.launcher = hide.map(str::to_owned).into();
    }
    sandbox.run().exits(4).says("/dev/net/tun");
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_link_cut_under_a_hard_mount_is_a_hang_and_the_finished_sample_stays() {
    let cut = "touch f; ip link set port0_0 down; dd if=/dev/zero of=f bs=64k count=4 conv=fsync";
    let sandbox = Sandbox::alone(&format!(
        "timeout: {{stall: 10s}}\nmount: {{options: hard}}\nworkloads: [iozone: {{sizes: 64K, tests: [read]}}, command: {{run: '{cut}'}}]"
    ));
    sandbox.run().exits(3).says("the client hung during \"run\" of command (no progress for 10s");
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 1);
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_server_out_of_space_is_told_in_the_kernels_words() {
    let shrink = "mount -o remount,size=1m .";
    let sandbox = Sandbox::new(&format!(
        "workloads: [command: {{server_setup: '{shrink}', run: 'ls; ls ..'}}, iozone: {{sizes: 4M, tests: [write]}}]"
    ));
    sandbox.run().exits(3).says("No space left on device");
    assert!(sandbox.export().rows("workload=iozone metric=throughput").is_empty());
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_panic_in_mid_test_names_the_server() {
    let sandbox = Sandbox::alone(
        "workloads: [command: {server_setup: '(sleep 2; echo c > /proc/sysrq-trigger) &', run: 'while date > f; do sync; done'}]",
    );
    sandbox.run().exits(3).says("the server kernel panicked").says("sysrq triggered crash");
}

/// Has the server's QEMU start `writer` when the file `now` appears. Its output goes down one of the guest's channels.
fn inject(sandbox: &mut Sandbox, channel: &str, writer: &str) {
    sandbox.wrap_qemu(&format!(
        "if [[ $* =~ id={channel},fd=([0-9]+) && $* = *loglevel=7* ]]; then
           (until [ -e now ]; do kill -0 $$ || exit; sleep 0.1; done; {writer}) >&${{BASH_REMATCH[1]}} &
         fi"
    ));
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_garbage_or_an_oversized_frame_from_an_agent_ends_the_cell() {
    for (bytes, words) in
        [(r"\377\377\377\377", "is over the limit of"), (r"\001\000\000\000\177", "is not a message")]
    {
        // The agent is then silent nearly all the time, and the bytes do not land within a frame.
        let mut sandbox = Sandbox::alone("workloads: [iozone: {sizes: 64K, tests: [read], pause: 5s}]");
        inject(&mut sandbox, "agent", &format!("printf '{bytes}'"));
        let (run, guests) = endless_run(&sandbox);
        sandbox.write("now", "");
        run.finish().exits(3).says("its agent's channel broke").says(words);
        assert_all_end(&guests);
    }
}

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_console_flood_fills_no_disk_drives_no_terminal_and_hides_no_panic() {
    let mut sandbox = Sandbox::new("");
    let flood = r#"python3 -c 'import os; os.set_blocking(1, True); print(("\x1b[2J" + "x" * 9000 + "\n") * 4000 + "Kernel panic - not syncing: \x1b]0;flooded\x07")'"#;
    inject(&mut sandbox, "console", flood);
    let (run, guests) = endless_run(&sandbox);
    sandbox.write("now", "");
    let finished = run.finish().exits(3).says("the server kernel panicked").says("flooded");
    let log = sandbox.read("run/logs/round-1/1-default/server.log");
    assert!(log.len() < 17 << 20 && log.ends_with("at its limit]\n"));
    assert!([log, finished.stdout, finished.stderr].iter().all(|text| !text.contains(['\x1b', '\x07'])));
    assert_all_end(&guests);
}
