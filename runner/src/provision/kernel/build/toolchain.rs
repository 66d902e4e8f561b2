//! The programs that a kernel build needs, and how to install one that is missing.

use crate::context::Context;
use crate::process;
use kmatrix_core::error::{Error, Result};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub struct Tool {
    /// A program, or a C header.
    pub name: &'static str,
    /// Its package for apt, dnf and pacman.
    pub packages: [&'static str; 3],
}

const fn tool(name: &'static str, packages: [&'static str; 3]) -> Tool {
    Tool { name, packages }
}

pub const REQUIRED: [Tool; 8] = [
    tool("git", ["git"; 3]),
    tool("make", ["make"; 3]),
    tool("gcc", ["gcc"; 3]),
    tool("flex", ["flex"; 3]),
    tool("bison", ["bison"; 3]),
    tool("bc", ["bc"; 3]),
    tool("perl", ["perl"; 3]),
    tool("gelf.h", ["libelf-dev", "elfutils-libelf-devel", "libelf"]),
];

/// Each with what it is for.
pub const OPTIONAL: [(Tool, &str); 3] = [
    (tool("ccache", ["ccache"; 3]), "makes rebuilds faster"),
    (
        tool("openssl/opensslv.h", ["libssl-dev", "openssl-devel", "openssl"]),
        "is needed by defconfig and distributions' configs",
    ),
    (tool("pahole", ["dwarves", "dwarves", "pahole"]), "is needed by configs with BTF"),
];

pub(super) fn locate(program: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

pub(super) fn on_path(program: &str) -> bool {
    locate(program).is_some()
}

impl Tool {
    pub fn is_present(&self) -> bool {
        if !self.name.ends_with(".h") {
            return on_path(self.name);
        }
        if Path::new("/usr/include").join(self.name).is_file() {
            return true;
        }
        let mut preprocess = Command::new("gcc");
        preprocess.args(["-E", "-"]);
        let source = format!("#include <{}>\n", self.name);
        // This cannot be cancelled, since an interruption would be taken for a missing header.
        process::output(&Context::silent(), preprocess, source.as_bytes(), Duration::from_secs(30))
            .is_ok_and(|output| output.status.success())
    }
}

pub fn install_command(tools: &[&Tool]) -> String {
    let managers = [
        ("/usr/bin/apt-get", "apt-get install"),
        ("/usr/bin/dnf", "dnf install"),
        ("/usr/bin/pacman", "pacman -S"),
    ];
    let manager = managers.iter().position(|(program, _)| Path::new(program).exists()).unwrap_or(0);
    let packages: Vec<&str> = tools.iter().map(|tool| tool.packages[manager]).collect();
    format!("sudo {} {}", managers[manager].1, packages.join(" "))
}

pub fn require_all() -> Result<()> {
    let missing: Vec<&Tool> = REQUIRED.iter().filter(|tool| !tool.is_present()).collect();
    let names: Vec<&str> = missing.iter().map(|tool| tool.name).collect();
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::Host(format!(
            "building a kernel needs {}; run: {}",
            names.join(", "),
            install_command(&missing)
        ))),
    }
}
