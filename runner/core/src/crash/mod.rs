//! Reads a kernel's console for signs of trouble.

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
    ("UBSAN: ", Trouble::Warning),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub trouble: Trouble,
    /// The report's first lines, without their time stamps.
    pub lines: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Scanner {
    /// The first fatal report. What follows it is only its consequence.
    pub fatal: Option<Report>,
    pub warnings: Vec<Report>,
    /// Lockdep draws a rule above its reports.
    is_under_rule: bool,
}

impl Scanner {
    /// Returns whether this line opens the fatal report.
    pub fn feed(&mut self, line: &str) -> bool {
        let line = without_stamps(line);
        let opens =
            OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|(_, trouble)| *trouble);
        let opens = opens.or_else(|| line.contains(" invoked oom-killer").then_some(Trouble::OutOfMemory));
        // Drivers start plain remarks with the same word.
        let is_warning = line.starts_with("WARNING: ")
            && (self.is_under_rule || line.contains(" at ") && line.contains("0x"));
        self.is_under_rule = line.len() > 8 && line.bytes().all(|byte| byte == b'=');
        let opens = opens.or(is_warning.then_some(Trouble::Warning));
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

    /// Each file is a real console, under a line with the title that it should get.
    #[test]
    fn provoked_consoles_get_their_titles() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/consoles");
        let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        assert!(files.len() >= 9);
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let (title, console) = text.strip_prefix("TITLE: ").unwrap().split_once('\n').unwrap();
            let scanner = scan(console);
            let first = scanner.warnings.first().or(scanner.fatal.as_ref());
            assert_eq!(first.map(Report::title).as_deref(), Some(title), "{}", file.display());
        }
    }

    #[test]
    fn warnings_and_ordinary_lines_end_nothing() {
        let scanner = scan(
            "[ 0.1] Command line: panic=-1 oops=panic\n[ 0.1] WARNING: polling idle\n[ 0.2] WARNING: CPU: 0 PID: 1 at fs/x.c:1 f+0x1/0x2\n",
        );
        assert_eq!((scanner.fatal, scanner.warnings.len()), (None, 1));
    }
}
