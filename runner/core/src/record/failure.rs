//! What ended a cell, and what a kernel complained of.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub node: String,
    pub during: String,
    pub title: String,
    /// The console's lines about it, or the end of a daemon's log.
    pub excerpt: Vec<String>,
    /// The same for the same fault on any boot, so that a bisection can follow it.
    #[serde(default)]
    pub signature: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Crash(CrashKind),
    Hang,
    /// The guest reset or powered off without a word.
    Vanished,
    /// A request failed in the guest: a refused mount, an I/O error.
    Error,
    /// QEMU was killed, stopped or broken. That says nothing about the kernel.
    Machine,
    /// QEMU refused to start it, as when the host lacks the memory.
    NoMachine,
    /// A kernel was built without something that the cell needs. This is no fault.
    Unsupported,
    /// A daemon from the tools image did not start, or ended. That is not put down to the kernel.
    Daemon,
}

impl Failure {
    /// The signature of a hang before the agent's first word.
    pub const NO_BOOT: &str = "no boot";

    pub fn new(kind: FailureKind, node: &str, during: &str, title: String) -> Self {
        let signature = match kind {
            FailureKind::Hang => "hang".into(),
            FailureKind::Error => without_numbers(&title),
            _ => title.clone(),
        };
        Self { kind, node: node.to_owned(), during: during.to_owned(), title, excerpt: Vec::new(), signature }
    }

    /// Such a failure says nothing about the kernel, so the cell can be tried again.
    pub fn is_host_failure(&self) -> bool {
        matches!(self.kind, FailureKind::Machine | FailureKind::NoMachine | FailureKind::Daemon)
    }

    pub fn is_fault(&self) -> bool {
        self.kind != FailureKind::Unsupported
    }
}

/// Offsets, addresses and counts differ from one boot to the next.
fn without_numbers(text: &str) -> String {
    let words = text.split(|c: char| c.is_ascii_digit()).filter(|part| !part.is_empty());
    words.collect::<Vec<_>>().join("N")
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KernelWarning {
    pub node: String,
    pub report: CrashReport,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CrashReport {
    #[serde(rename = "trouble")]
    pub kind: CrashKind,
    /// The report's first lines, without their time stamps.
    pub lines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CrashKind {
    Panic,
    Oops,
    OutOfMemory,
    Lockup,
    /// The agent could not go on.
    Agent,
    /// The kernel complained and carried on.
    Warning,
}
