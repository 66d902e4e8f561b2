//! Builds the guest agent as a static program, and QEMU's plugin, for the runner to embed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// Whether cargo sets this variable to tell a build script of the build that it is part of. These differ
/// between clippy, test and release, and the agent's dependencies would be rebuilt whenever one changed.
fn describes_this_build(name: &OsStr) -> bool {
    const NAMES: [&str; 8] = [
        "OUT_DIR",
        "PROFILE",
        "OPT_LEVEL",
        "DEBUG",
        "NUM_JOBS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CLIPPY_ARGS",
        "CARGO_BUILD_BUILD_DIR",
    ];
    const PREFIXES: [&str; 3] = ["CARGO_CFG_", "CARGO_PKG_", "CARGO_MANIFEST_"];
    name.to_str()
        .is_some_and(|name| NAMES.contains(&name) || PREFIXES.iter().any(|start| name.starts_with(start)))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("..");
    // The last two are embedded whole, and a new file in them would go unnoticed.
    for input in [
        "guest-agent",
        "runner/clock",
        "runner/plugin",
        "Cargo.toml",
        "Cargo.lock",
        "matrices",
        "kernels/patches",
    ] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    // A target folder of its own, since the outer cargo holds the lock on the usual one.
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out, so all profiles share one build.
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let usual_layout = out.ancestors().nth(2).is_some_and(|folder| folder.ends_with("build"));
    let target_dir = out.ancestors().nth(4).filter(|_| usual_layout).unwrap_or(&out).join("guest");
    // The flags replace the user's too: `target-cpu=native` would not run on the guest's CPU.
    let build = |part: &str, flag: &str, file: &str| -> Result<bool, Box<dyn std::error::Error>> {
        let mut cargo = Command::new(std::env::var("CARGO")?);
        for (name, _) in std::env::vars_os().filter(|(name, _)| describes_this_build(name)) {
            cargo.env_remove(name);
        }
        let status = cargo
            .current_dir(&workspace)
            .args(["build", "--package", &format!("kmatrix-{part}"), "--profile", part, "--target", TARGET])
            .arg("--target-dir")
            .arg(&target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", flag)
            .status()?;
        if status.success() {
            std::fs::copy(target_dir.join(TARGET).join(part).join(file), out.join(part))?;
        }
        Ok(status.success())
    };
    if !build("agent", "-Ctarget-feature=+crt-static", "kmatrix-agent")? {
        return Err(
            "the guest agent did not build; it needs the static C library (libc6-dev or glibc-static)".into(),
        );
    }
    if !build("plugin", "-Clink-arg=-nostdlib", "libkmatrix_plugin.so")? {
        return Err("QEMU's plugin did not build".into());
    }
    Ok(())
}
