//! Reads a kernel's console for signs of trouble, and gives each a title.

use kmatrix_protocol::FATAL_PREFIX;
use serde::{Deserialize, Serialize};

/// Lines kept from the start of a report.
const EXCERPT: usize = 40;
const MAX_WARNINGS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trouble {
    Panic,
    Oops,
    OutOfMemory,
    Lockup,
    /// The agent could not go on.
    Agent,
    /// The kernel complained and carried on.
    Warning,
}

impl Trouble {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Panic => "kernel panicked",
            Self::Oops => "kernel oopsed",
            Self::OutOfMemory => "ran out of memory",
            Self::Lockup => "kernel locked up",
            Self::Agent => "agent failed",
            Self::Warning => "kernel warned",
        }
    }
}

/// How a report's first line starts. The first match counts.
const OPENINGS: &[(&str, Trouble)] = &[
    (FATAL_PREFIX, Trouble::Agent),
    ("Out of memory", Trouble::OutOfMemory),
    ("Kernel panic - not syncing: Out of memory", Trouble::OutOfMemory),
    ("Kernel panic - not syncing: System is deadlocked on memory", Trouble::OutOfMemory),
    ("Kernel panic - not syncing", Trouble::Panic),
    ("PANIC: ", Trouble::Panic),
    ("watchdog: BUG: soft lockup", Trouble::Lockup),
    ("rcu: INFO: rcu_", Trouble::Lockup),
    ("INFO: task ", Trouble::Lockup),
    ("BUG: ", Trouble::Oops),
    ("kernel BUG at ", Trouble::Oops),
    ("Oops: ", Trouble::Oops),
    ("general protection fault", Trouble::Oops),
    ("divide error: ", Trouble::Oops),
    ("invalid opcode: ", Trouble::Oops),
    ("WARNING: CPU: ", Trouble::Warning),
    ("WARNING: possible ", Trouble::Warning),
    ("WARNING: inconsistent lock state", Trouble::Warning),
    ("WARNING: suspicious RCU usage", Trouble::Warning),
    ("UBSAN: ", Trouble::Warning),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub trouble: Trouble,
    /// The report's first lines, without their time stamps.
    pub lines: Vec<String>,
}

impl Report {
    /// What happened and in which function, without the addresses and process numbers that differ between boots.
    pub fn title(&self) -> String {
        let first = self.lines.first().map_or("", |line| line.trim_start_matches(FATAL_PREFIX));
        let what = [", address: ", " for address: ", ", probably for ", ": 0000 [#"]
            .iter()
            .fold(first.trim_start_matches("Oops: "), |line, detail| {
                line.split(detail).next().unwrap_or(line)
            });
        let function = self.lines.iter().find_map(|line| line.strip_prefix("RIP: 0010:")?.split_once('+'));
        match function {
            Some((function, _)) if self.trouble == Trouble::Oops => {
                format!("{} in {function}", what.trim_end_matches('!'))
            }
            _ => what.to_owned(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Scanner {
    /// The first fatal report. What follows it is only its consequence.
    pub fatal: Option<Report>,
    pub warnings: Vec<Report>,
}

impl Scanner {
    /// Returns whether this line opens the fatal report.
    pub fn feed(&mut self, line: &str) -> bool {
        let line = without_stamps(line);
        let opens =
            OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|(_, trouble)| *trouble);
        let opens = opens.or_else(|| line.contains(" invoked oom-killer").then_some(Trouble::OutOfMemory));
        match opens
            .filter(|_| self.fatal.is_none())
            .map(|trouble| Report { trouble, lines: vec![line.to_owned()] })
        {
            Some(report) if report.trouble != Trouble::Warning => {
                self.fatal = Some(report);
                return true;
            }
            Some(report) if self.warnings.len() < MAX_WARNINGS => self.warnings.push(report),
            _ => {
                let open = self.fatal.as_mut().or(self.warnings.last_mut());
                if let Some(report) = open.filter(|report| report.lines.len() < EXCERPT) {
                    report.lines.push(line.to_owned());
                }
            }
        }
        false
    }
}

/// Drops the leading `[    1.234567]` and `[  T42]`.
pub fn without_stamps(mut line: &str) -> &str {
    let is_stamp = |inner: &str| inner.trim_start().trim_start_matches(['T', 'C']).parse::<f64>().is_ok();
    while let Some((_, rest)) =
        line.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|(inner, _)| is_stamp(inner))
    {
        line = rest;
    }
    line.strip_prefix(' ').unwrap_or(line).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(console: &str) -> Scanner {
        let mut scanner = Scanner::default();
        console.lines().for_each(|line| _ = scanner.feed(line));
        scanner
    }

    #[test]
    fn oops_is_titled_by_its_function_and_not_by_the_panic_that_follows() {
        let report = scan(
            "[    3.1][  T90] BUG: unable to handle page fault for address: ffff888000001000\r\n\
             [    3.2][  T90] Oops: 0000 [#1] SMP\r\n\
             [    3.3][  T90] RIP: 0010:nfs_readahead+0x1c/0x2a0 [nfs]\r\n\
             [    3.4][  T90] Kernel panic - not syncing: Fatal exception\r\n",
        );
        assert_eq!(report.fatal.unwrap().title(), "BUG: unable to handle page fault in nfs_readahead");
    }

    #[test]
    fn warnings_and_ordinary_lines_end_nothing() {
        let scanner = scan(
            "[ 0.1] Command line: panic=-1 oops=panic\n[ 0.2] WARNING: CPU: 0 PID: 1 at fs/x.c:1 f+0x1/0x2\n",
        );
        assert_eq!((scanner.fatal, scanner.warnings.len()), (None, 1));
    }
}
