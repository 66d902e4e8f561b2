//! Tap links, other cards, and an external server.
//!
//! These need `/dev/net/tun` and a network namespace, and fail where this user lacks either.

use crate::sandbox::{Finished, Sandbox, qemu, signal, wait_until};
use std::io::Write;
use std::process::{Command, Stdio};

pub fn require_taps() {
    let mut make_one = Command::new("unshare");
    make_one.args(["-rn", "ip", "tuntap", "add", "t", "mode", "tap"]);
    let Finished { code, stderr, .. } = Finished::of(make_one);
    assert!(
        code == Some(0),
        "this test needs taps, and this user cannot make one: {stderr}\
         To do without such tests, give make SKIP='taps:: appliances::'."
    );
}

#[test]
#[ignore = "slow: boots in a network namespace"]
fn tap_link_carries_large_segments_only_with_its_offloads() {
    require_taps();
    let sandbox = Sandbox::new(
        "client: {cpus: 2}\nworkloads: [iozone: {sizes: 4M, tests: [read]}]\n\
         matrix: {link: [{kind: tap, queues: 2}, {kind: tap, offloads: false}, {model: e1000e}]}",
    );
    sandbox.run().exits(0);
    let packets = sandbox.export().values("metric=wire.client.rx_packets valid=true");
    assert_eq!(packets.len(), 3);
    assert!(
        packets[0] < packets[1] / 4.0 && packets[1..].iter().all(|count| *count > 4_194_304.0 / 1500.0),
        "{packets:?}"
    );
}

/// Gives the guest whose command line says `outside` one more card, on the tap `server`.
const QEMU: &str = r#"#!/bin/sh
case "$*" in *outside*) set -- "$@" -netdev tap,id=o,ifname=server,script=no,downscript=no -device virtio-net-pci,netdev=o,romfile=;; esac
exec "$REAL_QEMU" "$@"
"#;

/// Opens that guest's nfsd to the bridge, and lists the export whenever it is asked.
const SERVE: &str = "card=$(ls /sys/class/net | grep eth); ip addr add 192.0.2.1/24 dev $card; ip link set $card up; \
    echo nfsd 192.0.2.50 4000000000 kmatrix > /proc/net/rpc/auth.unix.ip/channel; echo theirs > keep; echo ready; \
    while read -r tag; do echo $tag: $(ls -A) $(cat keep).; done";

/// The server is another kmatrix's guest, on a bridge in a network namespace of this test's own.
#[test]
fn external_server_is_measured_and_left_as_it_was_found_even_after_an_interrupt() {
    require_taps();
    let mut sandbox = Sandbox::new("");
    // The namespace has no network, so the downloads come first.
    sandbox.prefetch("shell m.yaml -- true");
    let network = "ip link add br0 up type bridge && ip tuntap add server mode tap && ip link set server up master br0 && : > made && cat";
    let mut namespace = Command::new("unshare");
    let mut namespace = namespace
        .args(["-rn", "sh", "-c", network])
        .current_dir(sandbox.path(""))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the namespace is made", || sandbox.path("made").exists().then_some(()));
    sandbox.launcher = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", &namespace.id().to_string()]
        .map(str::to_owned)
        .into();

    sandbox.write_program("qemu", QEMU);
    let mut host = sandbox.command("shell m.yaml --set server.cmdline=outside --on server --");
    host.arg(SERVE).env("REAL_QEMU", qemu()).env("KMATRIX_QEMU", "./qemu");
    let mut host = host
        .stdin(Stdio::piped())
        .stdout(std::fs::File::create(sandbox.path("host")).unwrap())
        .spawn()
        .unwrap();
    wait_until("the server is up", || sandbox.read("host").contains("ready").then_some(()));
    let mut asked = 0;
    let mut listing = || {
        asked += 1;
        writeln!(host.stdin.as_mut().unwrap(), "#{asked}").unwrap();
        wait_until("the listing", || {
            Some(sandbox.read("host").split_once(&format!("#{asked}: "))?.1.split_once(".\n")?.0.to_owned())
        })
    };

    sandbox.write("m.yaml", "extends: base.yaml\nserver: {external: '192.0.2.1:/'}\nlink: {kind: tap, bridge: br0, address: 192.0.2.50/24}");
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true").len(), 2);
    assert!(export.0.iter().all(|row| !row["metric"].contains("server")));
    assert_eq!(listing(), "keep theirs");

    let endless = sandbox.start("run m.yaml --out again --set repeats=10000");
    wait_until("our folder appears", || listing().contains("kmatrix-").then_some(()));
    signal(endless.id(), nix::sys::signal::Signal::SIGINT);
    endless.finish().exits(130);
    assert_eq!(listing(), "keep theirs");
    for process in [&mut host, &mut namespace] {
        drop(process.stdin.take());
        assert!(wait_until("the server and its namespace end", || process.try_wait().unwrap()).success());
    }
}
