//! This host's QEMU, and whether KVM can be believed.

use super::placement::Placement;
use kmatrix_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

/// A guest that breaks into its QEMU can start no program and gain no privilege. Threads are pinned from outside.
pub const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum AccelChoice {
    /// KVM where it truly works, else emulation
    Auto,
    Kvm,
    /// Software emulation
    Tcg,
}

// The flags of every command that measures.
#[derive(clap::Args)]
pub struct Hosting {
    /// How guests run
    #[arg(long, value_enum, default_value = "auto")]
    pub accel: AccelChoice,
    #[command(flatten)]
    pub placement: Placement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Accel {
    Kvm,
    Tcg,
    /// Every node is an appliance.
    None,
}

impl Accel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
            Self::None => "none",
        }
    }

    /// The plain model is the fastest to emulate, and is the same on every host.
    pub fn cpu_model(self) -> &'static str {
        match self {
            Self::Kvm => "host",
            Self::Tcg => "qemu64",
            Self::None => "",
        }
    }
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
            placement,
        }
    }

    pub fn detect(choice: AccelChoice) -> Result<Self> {
        let program = std::env::var_os("KMATRIX_QEMU")
            .filter(|name| !name.is_empty())
            .unwrap_or("qemu-system-x86_64".into());
        let clock = TscStopwatch::start();
        let fix = "install QEMU (Debian: apt-get install qemu-system-x86), or name it in KMATRIX_QEMU";
        let ask = |options: &[&str]| {
            let mut command = Command::new(&program);
            command.args(options).arg("--version");
            crate::process::output(command, b"", Duration::from_secs(30)).map_err(|error| match error {
                Error::Host(why) => Error::Host(format!("{why}; {fix}")),
                other => other,
            })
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

/// Measures the time stamp counter against the host's clock. A guest that calibrates it for itself,
/// against an emulated timer on a busy host, can fail or get it wrong, and every throughput with it.
struct TscStopwatch(std::time::Instant, u64);

impl TscStopwatch {
    #[cfg(target_arch = "x86_64")]
    fn start() -> Option<Self> {
        let reading = |_| {
            let before = std::time::Instant::now();
            // SAFETY: every x86-64 CPU has the instruction.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (before.elapsed(), Self(before, ticks))
        };
        // The quickest of several readings was not interrupted.
        (0..5).map(reading).min_by_key(|(took, _)| *took).map(|(_, reading)| reading)
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn start() -> Option<Self> {
        None
    }

    fn khz(self) -> Option<u64> {
        std::thread::sleep(Duration::from_millis(10).saturating_sub(self.0.elapsed()));
        let end = Self::start()?;
        (u128::from(end.1.checked_sub(self.1)?) * 1_000_000 / (end.0 - self.0).as_nanos()).try_into().ok()
    }
}
