//! This host's QEMU, and whether KVM can be believed.

use super::tsc::TscStopwatch;
use crate::context::Context;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::profile::Method;
use kmatrix_core::record::{Accel, Placement};
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

/// A guest that breaks into its QEMU can start no program and gain no privilege. Threads are pinned from outside.
pub const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum AccelChoice {
    /// KVM where it truly works, else emulation.
    #[default]
    Auto,
    Kvm,
    Tcg,
}

/// How the user asked for guests to be run.
#[derive(Debug, Clone, Default)]
pub struct Hosting {
    pub accel: AccelChoice,
    pub placement: Placement,
}

#[derive(Debug, Clone)]
pub struct Hypervisor {
    pub program: OsString,
    pub version: String,
    /// Whether this QEMU was built with seccomp.
    pub has_sandbox: bool,
    pub accel: Accel,
    /// Why it is that accelerator.
    pub reason: String,
    /// The rate of an emulated guest's time stamp counter, which is the host's.
    pub tsc_khz: Option<u64>,
    /// Whether guests run on a clock that their instructions drive. It needs emulation.
    pub counts_instructions: bool,
    pub profiling: Option<Method>,
    pub placement: Placement,
}

impl Hypervisor {
    /// For where no guest is started.
    pub fn absent() -> Self {
        let (program, version, reason, placement) = Default::default();
        Self {
            program,
            version,
            has_sandbox: false,
            accel: Accel::None,
            reason,
            tsc_khz: None,
            counts_instructions: false,
            profiling: None,
            placement,
        }
    }

    /// The plain model is the fastest to emulate, and is the same on every host.
    pub fn cpu_model(&self) -> &'static str {
        match self.accel {
            Accel::Kvm => "host",
            Accel::Tcg => "qemu64",
            Accel::None => "",
        }
    }

    pub fn detect(context: &Context, choice: AccelChoice) -> Result<Self> {
        let program = std::env::var_os("KMATRIX_QEMU")
            .filter(|name| !name.is_empty())
            .unwrap_or("qemu-system-x86_64".into());
        let clock = TscStopwatch::start();
        let fix = "install QEMU (Debian: apt-get install qemu-system-x86), or name it in KMATRIX_QEMU";
        let ask = |options: &[&str]| {
            let mut command = Command::new(&program);
            command.args(options).arg("--version");
            crate::process::output(context, command, b"", Duration::from_secs(30)).map_err(
                |error| match error {
                    Error::Host(why) | Error::NotFound(why) => Error::Host(format!("{why}; {fix}")),
                    other => other,
                },
            )
        };
        // One without seccomp refuses the option before it comes to the next.
        let output = ask(&["-sandbox", SANDBOX])?;
        let has_sandbox = output.status.success();
        let output = if has_sandbox { output } else { ask(&[])? };
        let banner = String::from_utf8_lossy(&output.stdout);
        let version =
            banner.strip_prefix("QEMU emulator version ").and_then(|rest| rest.split_whitespace().next());
        let version = version
            .ok_or_else(|| Error::Host(format!("{} is not QEMU; {fix}", program.display())))?
            .to_owned();
        let (accel, reason) = match (choice, kvm_obstacle()) {
            (AccelChoice::Tcg, _) => (Accel::Tcg, "asked for".to_owned()),
            (AccelChoice::Kvm, Some(why)) => {
                return Err(Error::Host(format!("KVM cannot be used: {why}; try --accel tcg")));
            }
            (AccelChoice::Auto, Some(why)) => (Accel::Tcg, format!("no KVM: {why}")),
            (_, None) => (Accel::Kvm, "the CPU and /dev/kvm allow it".to_owned()),
        };
        let tsc_khz = clock.filter(|_| accel == Accel::Tcg).and_then(TscStopwatch::khz);
        Ok(Self {
            program,
            version,
            has_sandbox,
            accel,
            reason,
            tsc_khz,
            counts_instructions: false,
            profiling: None,
            placement: Placement::default(),
        })
    }
}

fn kvm_obstacle() -> Option<String> {
    // Some hosts have a /dev/kvm that opens, and guests that then die: only the CPU's flag tells.
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let flags = cpu.lines().find(|line| line.starts_with("flags")).unwrap_or_default();
    if !flags.split(' ').any(|flag| flag == "vmx" || flag == "svm") {
        return Some("the CPU shows no vmx or svm flag".into());
    }
    let error = std::fs::File::options().read(true).write(true).open("/dev/kvm").err()?;
    Some(match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            "/dev/kvm is not open to this user, who could join the group kvm".into()
        }
        _ => format!("/dev/kvm: {error}"),
    })
}
