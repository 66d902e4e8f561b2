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
