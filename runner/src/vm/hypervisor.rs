//! This host's QEMU, and whether KVM can be believed.

use super::CpuLevel;
use super::tsc::TscStopwatch;
use crate::context::Context;
use crate::provision::image::AGENT;
use crate::provision::kernel::toolchain::{self, Tool};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::Clock;
use kmatrix_core::profile::Method;
use kmatrix_core::record::{Accel, Placement};
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

/// A guest that breaks into its QEMU can start no program and gain no privilege. Threads are pinned from outside.
pub const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

/// Fedora has `qemu-kvm-core` too, which brings the usual program.
const QEMU: Tool =
    Tool { name: "qemu-system-x86_64", packages: ["qemu-system-x86", "qemu-kvm-core", "qemu-system-x86"] };
const QEMU_OF_RHEL: &str = "/usr/libexec/qemu-kvm";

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
    /// That of earlier work which this goes on from. It overrides the matrix's.
    pub clock: Clock,
    /// That of the emulated CPU that a resumed run began with.
    pub cpu_level: CpuLevel,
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
    pub cpu_level: CpuLevel,
    /// The rate of an emulated guest's time stamp counter, which is the host's.
    pub tsc_khz: Option<u64>,
    /// The version of QEMU's interface that the plugin declares, or why there is no plugin.
    pub plugin_version: Result<i32, String>,
    /// `Auto` until a plan has been looked at.
    pub clock: Clock,
    /// Why it is the real one, where the simulated one was wanted.
    pub clock_reason: Option<String>,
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
            cpu_level: CpuLevel::default(),
            tsc_khz: None,
            plugin_version: Err("no guest is emulated".into()),
            clock: Clock::Auto,
            clock_reason: None,
            profiling: None,
            placement,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.clock == Clock::Simulated
    }

    /// Before 8.0, QEMU's `cmpxchg16b` leaves rubbish in the flags until the next instruction that sets them. On the
    /// simulated clock an interrupt can come in between, and the kernel then dies of a double fault that is not its own.
    pub fn spoils_flags(&self) -> bool {
        numbers_of(&self.version) < vec![8]
    }

    pub fn cpu_model(&self) -> &'static str {
        match self.accel {
            Accel::Kvm => "host",
            Accel::Tcg if self.is_simulated() && self.spoils_flags() => "qemu64,-cx16",
            Accel::Tcg => self.cpu_level.model(),
            Accel::None => "",
        }
    }

    /// The agent would die at its first instruction that the emulator lacks.
    pub fn check_cpu_level(&self) -> Result<()> {
        if self.accel == Accel::Tcg
            && self.cpu_level == CpuLevel::V3
            && numbers_of(&self.version) < vec![7, 2]
        {
            let why = format!(
                "this build's guest agent needs x86-64-v3, which QEMU {} cannot emulate",
                self.version
            );
            return Err(Error::Host(format!("{why}; use KVM, or QEMU 7.2 or later")));
        }
        Ok(())
    }

    pub fn detect(context: &Context, choice: AccelChoice) -> Result<Self> {
        let (program, clock) = (program(), TscStopwatch::start());
        let fix = format!("run `{}`, or name QEMU in KMATRIX_QEMU", toolchain::install_command(&[&QEMU]));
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
        let plugin_version = match accel {
            Accel::Tcg => super::plugin::probe(context, &program, &numbers_of(&version))?,
            _ => Self::absent().plugin_version,
        };
        Ok(Self {
            program,
            version,
            has_sandbox,
            accel,
            reason,
            cpu_level: CpuLevel::needed_by(AGENT),
            tsc_khz,
            plugin_version,
            ..Self::absent()
        })
    }
}

fn numbers_of(version: &str) -> Vec<u32> {
    version.split('.').map_while(|number| number.parse().ok()).collect()
}

fn program() -> OsString {
    let named = std::env::var_os("KMATRIX_QEMU").filter(|name| !name.is_empty());
    let of_rhel =
        || (!QEMU.is_present() && std::path::Path::new(QEMU_OF_RHEL).is_file()).then(|| QEMU_OF_RHEL.into());
    named.or_else(of_rhel).unwrap_or_else(|| QEMU.name.into())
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
