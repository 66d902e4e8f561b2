//! The debug log: in the run folder always, and on stderr when it is asked for.

use crate::sandbox::{Sandbox, sh};

#[test]
fn run_folder_keeps_a_debug_log_with_each_qemu_command_line() {
    let mut sandbox =
        Sandbox::new("client: {cmdline: marks-the-client}\nserver: {cmdline: marks-the-server}");
    // No boot is needed. Each waits until the other has started, since the first to exit ends both.
    sandbox.wrap_qemu(
        r#"echo "$*" > "started-$$"
           for _ in {1..600}; do [ "$(cat started-* | wc -l)" = 2 ] && break; sleep 0.05; done; exit 1"#,
    );
    let finished = sandbox.run().exits(4);
    assert!(!finished.stderr.contains("-initrd"), "{}", finished.stderr);

    let (started, log) = (sh(&sandbox.path(""), "cat started-*"), sandbox.read("run/debug.log"));
    assert_eq!(started.lines().count(), 2);
    for arguments in started.lines() {
        let has_them_all = |line: &str| arguments.split_whitespace().all(|word| line.contains(word));
        assert!(log.lines().any(has_them_all), "no line has\n{arguments}\nin\n{log}");
    }
}

#[test]
fn debug_lines_reach_stderr_with_the_flag_or_the_variable_and_never_stdout() {
    let mut sandbox = Sandbox::new("");
    // The command line is logged whether or not QEMU then starts, so no boot is needed.
    sandbox.wrap_qemu("exit 1");
    let prints_debug_lines = |sandbox: &Sandbox, arguments: &str| {
        let finished = sandbox.kmatrix(arguments).exits(4);
        assert!(!finished.stdout.contains("-initrd"), "{}", finished.stdout);
        finished.stderr.contains("-initrd")
    };
    assert!(!prints_debug_lines(&sandbox, "run m.yaml"));
    assert!(prints_debug_lines(&sandbox, "run m.yaml -v"));
    assert!(prints_debug_lines(&sandbox, "-v run m.yaml"));
    sandbox.environment.push(("KMATRIX_LOG", "debug".into()));
    assert!(prints_debug_lines(&sandbox, "run m.yaml"));
}

#[test]
fn secret_variable_reaches_a_resumed_guest_and_stays_out_of_what_the_command_printed() {
    let sandbox = Sandbox::new(
        "workloads: [command: {run: 'echo sent $KEY in $MODE, ${#KEY} long; [ $MODE = steady ]', warm_up: false, \
         env: {KEY: pl4nted-w0rd}}]\nmatrix: {workloads.command.env.MODE: [steady, broken]}",
    );
    let first = sandbox.run().says("sent <secret> in broken, 12 long");
    let second = sandbox.kmatrix("run --resume run --rounds 2");
    assert!(!format!("{first:?}{second:?}").contains("pl4nted"));
    let in_folder = |script: &str| crate::sandbox::sh(&sandbox.path("run"), script);
    assert_eq!(in_folder("cat logs/round-2/1-steady/client.command.out"), "sent <secret> in steady, 12 long");
    assert_eq!(in_folder("grep -rl pl4nted . | xargs stat -c '%a %n'"), "600 ./.secrets.json");
}

#[test]
#[ignore = "slow: a whole bisection"]
fn secret_in_the_command_of_a_bisection_stays_out_of_its_result() {
    let sandbox = Sandbox::new("workloads: [command: {run: 'uname -r | grep -qF 6.1.0', warm_up: false}]");
    let flags =
        "--kernels debian-6.1,debian-6.12 --side client --set workloads.command.env.KEY=pl4nted --out run";
    let result = sandbox.kmatrix(&format!("bisect m.yaml {flags}")).exits(0).says("KEY=\"<secret>\"");
    assert!(!format!("{result:?}").contains("pl4nted"));
    assert_eq!(sh(&sandbox.path("run"), "grep -rl pl4nted ."), "./.secrets.json");
}
