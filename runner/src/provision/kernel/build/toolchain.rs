//! The programs that a kernel build needs, and how to install one that is missing.

use crate::context::Context;
use crate::process;
use crate::provision::cache;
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

fn locate(program: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

fn on_path(program: &str) -> bool {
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

pub struct Toolchain {
    /// The compiler's and the linker's own words for their versions.
    pub description: String,
    /// Also covers the compiler's file, since a wrapper that adds flags gives the version of what it wraps.
    pub key: String,
    /// For make's command line.
    pub variables: Vec<String>,
}

impl Toolchain {
    /// `compiler` is a program, or `llvm` for clang with all of LLVM's tools.
    pub fn find(context: &Context, compiler: &str) -> Result<Self> {
        let (cc, linker) = if compiler == "llvm" { ("clang", "ld.lld") } else { (compiler, "ld") };
        let version = |program: &str| -> Result<String> {
            let mut ask = Command::new(program);
            ask.arg("--version").env("LC_ALL", "C");
            let output = process::output(context, ask, b"", Duration::from_secs(30))
                .map_err(|error| error.during("install it, or choose another `compiler`"))?;
            Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or(program).to_owned())
        };
        let mut variables = vec![format!("CC={}{cc}", if on_path("ccache") { "ccache " } else { "" })];
        variables.extend((compiler == "llvm").then(|| "LLVM=1".to_owned()));
        let description = format!("{}, {}", version(cc)?, version(linker)?);
        let file = locate(cc).and_then(|file| cache::sha256_of_file(&file).ok());
        Ok(Self { key: cache::key_of(&(&description, file)), description, variables })
    }
}
