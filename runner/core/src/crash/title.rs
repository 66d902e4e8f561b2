//! A crash report's title: what happened and in which function, without the addresses, process
//! numbers and line numbers that differ between boots and between commits.

use crate::record::{CrashKind, CrashReport};
use kmatrix_protocol::FATAL_PREFIX;

/// How the functions start through which any blocked task waits.
const WAITING: [&str; 14] = [
    "schedule",
    "io_schedule",
    "switch_to",
    "wait_",
    "bit_wait",
    "out_of_line_wait",
    "mutex_lock",
    "rwsem_",
    "down",
    "folio_wait",
    "rpc_wait_bit",
    "nfs_wait_bit",
    "percpu_rwsem",
    "percpu_down",
];
/// What follows one of these in a first line is detail.
const DETAILS: [&str; 6] =
    [", address: ", " for address: ", ", probably for ", ": 0000 [#", " exitcode=", " pfn:"];

/// The name in `name.isra.0+0x1c/0x2a0`.
fn function(word: &str) -> Option<&str> {
    word.split_once("+0x")?.0.rsplit(':').next()?.split('.').next()
}

fn function_in(line: &str) -> Option<&str> {
    line.split_whitespace().find_map(function)
}

/// Less the words that name a task, as in `sh/88`, or a line, as in `fs/x.c:12`.
fn without_numbers(text: &str) -> String {
    let word = |word: &'_ str| match word.trim_end_matches('!').rsplit_once([':', '/']) {
        Some((file, line))
            if line.parse::<u32>().is_ok() && (file.ends_with(".c") || file.ends_with(".h")) =>
        {
            Some(file.to_owned())
        }
        Some((_, last)) if last.starts_with(|c: char| c.is_ascii_digit()) => None,
        _ => Some(word.to_owned()),
    };
    text.split(' ').filter_map(word).collect::<Vec<_>>().join(" ").trim_end_matches(['!', ':']).to_owned()
}

impl CrashReport {
    fn running_function(&self) -> Option<&str> {
        self.lines.iter().find_map(|line| function_in(line.strip_prefix("RIP: 0010:")?))
    }

    /// A frame that starts with `?` is only a guess.
    fn waiting_function(&self) -> Option<&str> {
        let frames = self.lines.iter().filter_map(|line| function(line.split_whitespace().next()?));
        frames
            .into_iter()
            .find(|name| !WAITING.iter().any(|start| name.trim_start_matches('_').starts_with(start)))
    }

    fn locking_function(&self) -> Option<&str> {
        self.lines.iter().find_map(|line| function_in(line.split_once(" at:")?.1))
    }

    pub fn title(&self) -> String {
        let first = self.lines.first().map_or("", |line| line.trim_start_matches(FATAL_PREFIX));
        let plain = DETAILS.iter().fold(first.trim_start_matches("Oops: "), |line, detail| {
            line.split(detail).next().unwrap_or(line)
        });
        let (what, place) = match (self.kind, function_in(first)) {
            (CrashKind::Agent, _) => return first.to_owned(),
            // Which task was asking for memory is chance.
            (CrashKind::OutOfMemory, _) => ("out of memory".into(), None),
            (CrashKind::Panic, _) => (plain.split("+0x").next().unwrap_or(plain).to_owned(), None),
            (CrashKind::Lockup, _) if first.starts_with("INFO: task ") => {
                ("task hung".into(), self.waiting_function())
            }
            (CrashKind::Lockup, _) if first.starts_with("rcu: ") => {
                ("RCU stall".into(), self.running_function())
            }
            (CrashKind::Lockup, _) => ("soft lockup".into(), self.running_function()),
            (CrashKind::Warning, Some(place)) if first.starts_with("WARNING: ") => {
                ("WARNING".into(), Some(place))
            }
            (CrashKind::Warning, _) => (without_numbers(plain), self.locking_function()),
            // The sanitizers name the function in their first line.
            (CrashKind::Oops, Some(place)) => {
                (without_numbers(plain.rsplit_once(" in ").map_or(plain, |(what, _)| what)), Some(place))
            }
            (CrashKind::Oops, None) if first.starts_with("kernel BUG at ") => {
                ("kernel BUG".into(), self.running_function())
            }
            (CrashKind::Oops, None) => (without_numbers(plain), self.running_function()),
        };
        place.map_or_else(|| what.clone(), |place| format!("{what} in {place}"))
    }
}
