//! `scripts/setup`, which each make target runs first.

use crate::sandbox::{Sandbox, repository, sh};

/// A host that has built this test has all that every task needs.
#[test]
fn with_no_task_named_a_host_that_can_compile_lacks_nothing() {
    assert_eq!(sh(&repository(), "scripts/setup 2>&1"), "");
}

#[test]
fn oldest_rust_is_the_same_in_the_script_and_the_manual() {
    let stated = format!("Rust {} or later", env!("CARGO_PKG_RUST_VERSION"));
    for file in ["scripts/setup", "docs/installing.md"] {
        assert!(std::fs::read_to_string(repository().join(file)).unwrap().contains(&stated), "{file}");
    }
}

#[test]
fn on_rhel_qemu_has_its_own_package_and_a_failure_names_the_other_repositories() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write_program("bin/dnf", "#!/bin/sh\necho \"dnf $*\"; exit 1\n");
    sandbox.write_program("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
    let script = format!(
        "ln -s $(command -v cargo) $(command -v id) bin; PATH=$PWD/bin '{}/scripts/setup' run 2>&1 || echo failed",
        repository().display()
    );
    let said = sh(&sandbox.path(""), &format!("unset KMATRIX_QEMU; {script}"));
    let has_qemu = std::path::Path::new("/usr/libexec/qemu-kvm").exists();
    assert!(said.contains("qemu-kvm-core") != has_qemu && said.contains("crb enable\nfailed"), "{said}");
}
