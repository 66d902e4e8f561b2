//! Every command line that the release took must still be taken.

use crate::sandbox::{Sandbox, fixtures};

/// `--help` is acted on only when all that comes before it has been parsed, and then nothing is run.
#[test]
fn every_released_command_flag_alias_and_choice_is_taken() {
    let sandbox = Sandbox::without_guests("");
    sandbox.kmatrix("report run --formt html --help").exits(2);
    sandbox.kmatrix("report run --format pdf --help").exits(2);
    sandbox.kmatrix("export run other --help").exits(2);

    let list = std::fs::read_to_string(fixtures().join("format-1/commands.txt")).unwrap();
    let lines: Vec<&str> = list.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(!lines.is_empty());
    for line in lines {
        let finished = sandbox.kmatrix(&format!("{line} --help"));
        assert!(finished.code == Some(0) && finished.stdout.contains("Usage:"), "{line}: {finished:?}");
    }
}

#[test]
fn help_and_version_keep_their_short_forms() {
    let sandbox = Sandbox::without_guests("");
    for arguments in ["-h", "--help", "help", "help run", "run -h", "kernel help build", "bisect-step -h"] {
        sandbox.kmatrix(arguments).exits(0).says("Usage: kmatrix");
    }
    for arguments in ["-V", "--version"] {
        sandbox.kmatrix(arguments).exits(0).says(concat!("kmatrix ", env!("CARGO_PKG_VERSION")));
    }
}
