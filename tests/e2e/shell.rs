//! `kmatrix shell`

use crate::sandbox::{Sandbox, assert_all_end, signal, wait_until};
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::process::Stdio;

#[test]
fn command_runs_in_the_mount_with_its_input_output_and_exit_status() {
    let sandbox = Sandbox::new("matrix: {mount.vers: [3, 4.1]}");
    sandbox.kmatrix("shell m.yaml").exits(2).says("--cell: 3, 4.1");
    let script = "cat > f; wc -c < f; grep \" $PWD \" /proc/mounts; echo \"$0\" >&2; exit 42";
    let mut command = sandbox.command("shell m.yaml --cell 4.1 -- sh -c");
    sandbox.write("input", vec![7; 300_000]);
    let output = command
        .args([script, "it's; $one word"])
        .stdin(std::fs::File::open(sandbox.path("input")).unwrap())
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(42), "{stderr}");
    assert!(
        stdout.starts_with("300000\n") && stdout.contains("vers=4.1") && stderr.contains("it's; $one word\n"),
        "{output:?}"
    );
}

#[test]
#[ignore = "slow: waits out a deadline"]
fn command_may_be_silent_for_any_time_but_a_frozen_guest_ends_it() {
    let mut sandbox = Sandbox::new("timeout: {stall: 4s}");
    // The consoles are kept after a failure.
    sandbox.environment.push(("TMPDIR", sandbox.path("").display().to_string()));
    let shell = sandbox.start("shell m.yaml -- 'sleep 7; echo awake; sleep 1000'");
    wait_until("the command wakes", || sandbox.read("stdout").contains("awake").then_some(()));
    let guests = shell.children();
    signal(guests[0], Signal::SIGSTOP);
    shell.finish().exits(3).says("does not answer");
    assert_all_end(&guests);
}

#[test]
fn terminal_reaches_both_sides_and_the_gdb_stub_answers() {
    let sandbox = Sandbox::new("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let pty = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = std::fs::File::from(pty.master);
    let mut command = sandbox.command(&format!("shell m.yaml --gdb {port}"));
    let screen = std::fs::File::create(sandbox.path("screen")).unwrap();
    let mut shell = command.stdin(pty.slave).stdout(screen).stderr(Stdio::null()).spawn().unwrap();
    let mut on_seeing = |text: &str, keys: &str| {
        wait_until(text, || sandbox.read("screen").contains(text).then_some(()));
        keyboard.write_all(keys.as_bytes()).unwrap();
    };
    on_seeing("client:/mnt/0# ", "echo $((6 * 7))-shared > f; echo $((1 + 1))-written\r");
    on_seeing("2-written", "\x1d");
    on_seeing("server:/export# ", "cat f\r");

    let mut stub = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    stub.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    stub.write_all(b"$?#3f").unwrap();
    let mut answer = [0; 8];
    stub.read_exact(&mut answer).unwrap();
    assert!(String::from_utf8_lossy(&answer).contains("$T0"), "{answer:?}");

    on_seeing("42-shared", "exit 5\r");
    assert_eq!(wait_until("the shell ends", || shell.try_wait().unwrap()).code(), Some(5));
}

#[test]
#[ignore = "slow: it downloads perf"]
fn shell_brings_tools_and_loads_a_module_that_no_nfs_machine_needs() {
    let sandbox = Sandbox::new("");
    let script = "set -e; grep ^nf_conntrack /proc/modules; nfsstat -c; trace-cmd list -e nfs_readpage; \
                  perf stat -e sunrpc:rpc_request touch f; tcpdump -D";
    let done = sandbox.kmatrix(&format!("shell m.yaml --tools --module nf-conntrack -- '{script}'")).exits(0);
    done.says("Client rpc stats").says("nfs:nfs_readpage_done").says("sunrpc:rpc_request").says("port0_0");
    sandbox.kmatrix("shell m.yaml --module nonsense -- true").exits(2).says("has a module `nonsense`");
}
