//! The compiler of a build: which it is, what it does unless it is told otherwise, and which others there are.

use super::era::{CompilerDefaults, Flags};
use super::toolchain::{locate, on_path};
use crate::context::Context;
use crate::process;
use crate::provision::cache;
use kmatrix_core::error::{Blame, Result};
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

/// The oldest that builds every kernel from 4.19 on.
const OLDEST_GCC: u32 = 8;
/// Each is make's variable for a program of that name in lower case.
const BINUTILS: [&str; 7] = ["LD", "AR", "NM", "OBJCOPY", "OBJDUMP", "READELF", "STRIP"];

pub struct Compiler {
    /// As `compiler` names it: a program, or `llvm` for clang with all of LLVM's tools.
    pub name: String,
    /// The compiler's and the linker's own words for their versions.
    pub description: String,
    /// Also covers the compiler's file, since a wrapper that adds flags gives the version of what it wraps.
    pub key: String,
    /// Why it builds a kernel that names another. It is a part of that kernel's key.
    pub stands_in: Option<String>,
    program: String,
    /// make's variables for the binutils that stand beside it.
    binutils: Vec<(&'static str, String)>,
}

fn ask(context: &Context, program: &str, arguments: &[&str], input: &str) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C");
    process::output(context, command, input.as_bytes(), Duration::from_secs(60))
        .map_err(|error| error.during("install it, or choose another `compiler`"))
}

impl Compiler {
    pub fn find(context: &Context, name: &str) -> Result<Self> {
        let (program, linker) = if name == "llvm" { ("clang", "ld.lld") } else { (name, "ld") };
        let beside = |variable: &'static str| {
            let file = Path::new(program).with_file_name(variable.to_lowercase());
            (file.is_absolute() && file.is_file()).then(|| (variable, file.to_string_lossy().into_owned()))
        };
        let binutils: Vec<_> = BINUTILS.into_iter().filter_map(beside).collect();
        let linker = binutils.iter().find(|(variable, _)| *variable == "LD").map_or(linker, |(_, file)| file);
        let version = |program: &str| -> Result<String> {
            let output = ask(context, program, &["--version"], "")?;
            Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or(program).to_owned())
        };
        let description = format!("{}, {}", version(program)?, version(linker)?);
        let file = locate(program).and_then(|file| cache::sha256_of_file(&file).ok());
        let key = cache::key_of(&(&description, file));
        Ok(Self { name: name.into(), description, key, stands_in: None, program: program.into(), binutils })
    }

    pub fn standing_in(mut self, why: Option<String>) -> Self {
        self.stands_in = why;
        self
    }

    pub fn defaults(&self, context: &Context) -> Result<CompilerDefaults> {
        let macros = ask(context, &self.program, &["-dM", "-E", "-x", "c", "-"], "")?.stdout;
        let object = self.compile(context, &["-c"], "int f(void) { return 0; }")?.unwrap_or_default();
        Ok(CompilerDefaults::of(&String::from_utf8_lossy(&macros), &object))
    }

    /// The file that it makes of `source`, if it makes one.
    fn compile(&self, context: &Context, flags: &[&str], source: &str) -> Result<Option<Vec<u8>>> {
        let folder = tempfile::tempdir().or_host("cannot make a temporary folder")?;
        let file = folder.path().join("out").to_string_lossy().into_owned();
        ask(context, &self.program, &[&["-x", "c", "-", "-o", &file], flags].concat(), source)?;
        Ok(std::fs::read(file).ok())
    }

    /// The programs that a build makes for its own use need libelf. A cross compiler cannot link them.
    fn builds_host_tools(&self, context: &Context) -> Result<bool> {
        let source = "#include <gelf.h>\nint main(void) { return !elf_version(1); }";
        Ok(self.compile(context, &["-lelf"], source)?.is_some())
    }

    /// The compiler of those programs, where it is not this one.
    pub fn for_host_tools(&self, context: &Context) -> Result<Option<Self>> {
        match self.name == "gcc" || self.builds_host_tools(context)? {
            true => Ok(None),
            false => Self::find(context, "gcc").map(Some),
        }
    }

    /// For make's command line. With no `host`, the kernel's Makefile chooses that compiler.
    pub fn variables(&self, host: Option<&Self>, flags: &Flags) -> Vec<String> {
        let command =
            |compiler: &Self, flags: &[&str]| [&[compiler.program.as_str()], flags].concat().join(" ");
        let ccache = if on_path("ccache") { "ccache " } else { "" };
        let mut variables = vec![format!("CC={ccache}{}", command(self, &flags.kernel))];
        variables.extend((self.name == "llvm").then(|| "LLVM=1".to_owned()));
        // Some trees have been edited to build for another machine unless they are told otherwise.
        variables
            .extend(host.iter().flat_map(|host| {
                [format!("HOSTCC={}", command(host, &flags.host)), "CROSS_COMPILE=".into()]
            }));
        variables.extend(self.binutils.iter().map(|(variable, file)| format!("{variable}={file}")));
        variables.extend(flags.variables.iter().map(|variable| (*variable).to_owned()));
        variables
    }
}

/// The installed versions of gcc before this one, newest first.
pub fn gccs_before(major: u32) -> Vec<(u32, String)> {
    (OLDEST_GCC..major)
        .rev()
        .map(|major| (major, format!("gcc-{major}")))
        .filter(|(_, name)| on_path(name))
        .collect()
}
