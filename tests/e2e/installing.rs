//! The program alone, away from its source.

use crate::sandbox::{Sandbox, cache, repository, sh};

#[test]
fn doctor_names_each_missing_tool_with_its_command() {
    let mut sandbox = Sandbox::new("");
    sandbox.kmatrix("doctor").exits(0).says("QEMU");
    sandbox.environment.extend([("PATH", "/nonexistent".into()), ("KMATRIX_QEMU", String::new())]);
    let report = sandbox.kmatrix("doctor").exits(4).stdout;
    for tool in ["flex", "bison", "bc", "make"] {
        assert!(
            report
                .lines()
                .any(|line| line.contains(&format!("MISSING {tool}: sudo ")) && line.ends_with(tool)),
            "{report}"
        );
    }
}

#[test]
#[ignore = "slow: two release builds"]
fn install_by_cargo_tarball_or_deb_runs_a_stock_matrix_with_the_checkout_gone() {
    let mut sandbox = Sandbox::alone("");
    let (source, target) =
        (repository().display().to_string(), concat!(env!("CARGO_TARGET_TMPDIR"), "/install"));
    sh(
        &sandbox.path(""),
        &format!(
            "git -c safe.directory='{source}' -C '{source}' bundle create -q \"$PWD/bundle\" HEAD; git clone -q bundle checkout
             export CARGO_TARGET_DIR='{target}'
             cargo install --locked --root cargo --git \"file://$PWD/checkout\" kmatrix; make -C checkout dist; rm -rf checkout
             mkdir tarball; tar -xf '{target}'/dist/*.tar.gz -C tarball --strip-components 1; dpkg-deb -x '{target}'/dist/*.deb deb
             ls tarball/share/man/man1/kmatrix-run.1.gz deb/usr/share/bash-completion/completions/kmatrix"
        ),
    );
    sandbox.environment.push(("KMATRIX_CACHE", cache().to_string_lossy().into_owned()));
    for place in ["cargo", "tarball", "deb/usr"] {
        let script = format!(
            "cd $(mktemp -d -p .); shift; exec '{}/bin/kmatrix' \"$@\"",
            sandbox.path(place).display()
        );
        sandbox.launcher = ["sh", "-ec", &script, "sh"].map(str::to_owned).into();
        sandbox
            .kmatrix(
                "run ipv6 --rounds 1 --set link.ip=6 --set mount.vers=3 --set workloads.iozone.sizes=64K",
            )
            .exits(0)
            .says("freread");
    }
}

/// The toolchain comes from conda-forge if there is micromamba, and else from rustup.
#[test]
#[ignore = "slow: another toolchain"]
fn stated_rust_version_compiles_the_program() {
    let (version, folder) =
        (env!("CARGO_PKG_RUST_VERSION"), concat!(env!("CARGO_TARGET_TMPDIR"), "/oldest-rust"));
    let _cores = Sandbox::alone("");
    let script = format!(
        "unset CARGO RUSTC RUSTUP_TOOLCHAIN; export CARGO_TARGET_DIR='{folder}/target'
         if command -v micromamba; then
             [ -x '{folder}/{version}/bin/cargo' ] || micromamba create -qy -p '{folder}/{version}' -c conda-forge rust={version}
             PATH='{folder}/{version}/bin':$PATH
         else
             rustup toolchain install --profile minimal {version}; export RUSTUP_TOOLCHAIN={version}
         fi
         cargo check --workspace --locked; rustc --version"
    );
    assert!(sh(&repository(), &script).contains(&format!("rustc {version}.")));
}
