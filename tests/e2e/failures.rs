//! Guests that crash, hang or refuse.

use crate::sandbox::{Background, Sandbox, assert_all_end, signal, wait_until};
use nix::sys::signal::Signal;

#[test]
fn panic_ends_its_cell_and_the_others_go_on() {
    // With `panic=0` QEMU stays up, and with this deadline only the console can have ended the wait.
    let sandbox = Sandbox::new(
        "timeout: {boot: 1h}\nmatrix: {client.cmdline: [quiet, rdinit=/nonexistent panic=0]}\ncompare: client.cmdline",
    );
    let finished = sandbox.start("run m.yaml --out run").finish().exits(3);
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
    sandbox.run().exits(3).says("the client hung during the mount (no progress for 4s");
    assert!(sandbox.read("run/logs/round-1/1-default/client.log").contains("sysrq: Show"));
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
    let real = std::env::var("KMATRIX_QEMU").unwrap_or("qemu-system-x86_64".into());
    sandbox.write_program("qemu", &format!("#!/bin/sh\ncase \"$*\" in *unstartable*) set -- \"$@\" -device absent;; esac\nexec '{real}' \"$@\"\n"));
    sandbox.environment.push(("KMATRIX_QEMU", "./qemu".into()));
    sandbox.run().exits(4).says("the client could not be started by QEMU").says("absent");
    assert_eq!(sandbox.export().rows("cell=quiet metric=throughput valid=true").len(), 2);
}
