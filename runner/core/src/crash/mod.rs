//! Reads a kernel's console for signs of trouble.

mod title;

use crate::record::{CrashKind, CrashReport};
use kmatrix_protocol::FATAL_PREFIX;

/// Lines kept from the start of a report.
const EXCERPT: usize = 40;
const MAX_WARNINGS: usize = 20;

/// How a report's first line starts. The first match counts.
const OPENINGS: &[(&str, CrashKind)] = &[
    (FATAL_PREFIX, CrashKind::Agent),
    ("Out of memory", CrashKind::OutOfMemory),
    ("Kernel panic - not syncing: Out of memory", CrashKind::OutOfMemory),
    ("Kernel panic - not syncing: System is deadlocked on memory", CrashKind::OutOfMemory),
    ("Kernel panic - not syncing", CrashKind::Panic),
    ("PANIC: ", CrashKind::Panic),
    ("watchdog: BUG: soft lockup", CrashKind::Lockup),
    ("rcu: INFO: rcu_", CrashKind::Lockup),
    ("INFO: task ", CrashKind::Lockup),
    ("BUG: ", CrashKind::Oops),
    ("kernel BUG at ", CrashKind::Oops),
    ("Oops: ", CrashKind::Oops),
    ("general protection fault", CrashKind::Oops),
    ("divide error: ", CrashKind::Oops),
    ("invalid opcode: ", CrashKind::Oops),
    ("UBSAN: ", CrashKind::Warning),
];

#[derive(Debug, Default)]
pub struct Scanner {
    /// The first fatal report. What follows it is only its consequence.
    pub fatal: Option<CrashReport>,
    pub warnings: Vec<CrashReport>,
    /// Lockdep draws a rule above its reports.
    is_under_rule: bool,
}

impl Scanner {
    /// Returns whether this line opens the fatal report.
    pub fn feed(&mut self, line: &str) -> bool {
        let line = without_stamps(line);
        let opens = OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|(_, kind)| *kind);
        let opens = opens.or_else(|| line.contains(" invoked oom-killer").then_some(CrashKind::OutOfMemory));
        // Drivers start plain remarks with the same word.
        let is_warning = line.starts_with("WARNING: ")
            && (self.is_under_rule || line.contains(" at ") && line.contains("0x"));
        self.is_under_rule = line.len() > 8 && line.bytes().all(|byte| byte == b'=');
        let opens = opens.or(is_warning.then_some(CrashKind::Warning));
        match opens
            .filter(|_| self.fatal.is_none())
            .map(|kind| CrashReport { kind, lines: vec![line.to_owned()] })
        {
            Some(report) if report.kind != CrashKind::Warning => {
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
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/consoles");
        let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        assert!(files.len() >= 9);
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let (title, console) = text.strip_prefix("TITLE: ").unwrap().split_once('\n').unwrap();
            let scanner = scan(console);
            let first = scanner.warnings.first().or(scanner.fatal.as_ref());
            assert_eq!(first.map(CrashReport::title).as_deref(), Some(title), "{}", file.display());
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
