//! Tests, metrics and their changes in plain words, with the direction spelled out and no metric's id.

use super::wording::from_to;
use kmatrix_core::analysis::Mover;
use kmatrix_core::metric::collector::instructions::COST;
use kmatrix_core::metric::collector::{cpu, kernel_work, mount, rpc};
use kmatrix_core::metric::{Metric, Per, work};
use kmatrix_core::record::check::{Evidence, FindingKind, Topic};
use kmatrix_core::role::Role;
use kmatrix_core::workload::{command, program};

/// From this ratio on, a rise is told in times and not in per cent.
const TIMES_FROM: f64 = 3.0;

/// Such as `iozone read`.
pub fn test_name(workload: &str, test: &str) -> String {
    if workload == test || test == program::TEST { workload.to_owned() } else { format!("{workload} {test}") }
}

/// What a user does who would notice a change in this test.
pub fn activity(workload: &str, test: &str) -> String {
    let known = match test {
        command::TEST | program::TEST => return format!("`{workload}`"),
        "write" | "rewrite" | "fwrite" | "frewrite" | "block-write" | "block-rewrite" => "writing",
        "read" | "reread" | "fread" | "freread" | "block-read" => "reading",
        "random-read" | "stride-read" | "backward-read" => "reading out of order",
        "random-write" | "record-rewrite" => "writing out of order",
        "mixed" | "random-mixed" => "reading and writing one file",
        "readdir" | "readdir-stat" | "stat-btime" => "listing a folder",
        "create" => "creating files",
        "fsync" => "writing and syncing small files",
        "stat" => "asking for the attributes of files",
        "rename" => "renaming files",
        "unlink" | "remove" => "removing files",
        "unpack" => "unpacking a tree of files",
        "walk" => "walking a tree of files",
        "uncontended" | "contended" => "locking a file",
        "nfsd-restart" => "recovery from a restart of nfsd",
        "server-reset" => "recovery from a reset of the server",
        "link-cut" => "recovery from a short cut of the link",
        "long-link-cut" => "recovery from a long cut of the link",
        "client-reset" => "recovery from a reset of a client",
        "handover" => "taking files over from another client",
        _ => return test_name(workload, test),
    };
    known.to_owned()
}

fn is_time(metric: &Metric) -> bool {
    metric.is(&work::ELAPSED) || metric.is(&work::STALL)
}

/// How a metric is spoken of.
struct Words {
    /// Such as `the number of calls`. It is empty for a test's own speed.
    name: String,
    /// What comes before and after the size of a change, as in `makes` 12 % more `calls`.
    verb: &'static str,
    noun: String,
    /// For a rise, and for a fall.
    ways: [&'static str; 2],
}

impl Words {
    fn of(metric: &Metric) -> Self {
        let words =
            |name: &str, verb, noun: &str, ways| Self { name: name.into(), verb, noun: noun.into(), ways };
        let (side, detail) = (metric.role().unwrap_or(Role::Client), metric.detail());
        let (counted, on_server) =
            (["more", "fewer"], if side == Role::Server { " on the server" } else { "" });
        let number_of = |verb, noun: String| words(&format!("the number of {noun}"), verb, &noun, counted);
        let is_work = kernel_work::has(metric) || metric.is(&COST);
        match FindingKind::of_metric(metric) {
            _ if is_time(metric) => words("", "takes", "time", ["more", "less"]),
            _ if work::has(metric) && metric.per() == Per::Second && detail.is_empty() => {
                words("", "is", "", ["faster", "slower"])
            }
            FindingKind::MoreCalls if detail == "calls" => number_of("makes", format!("calls{on_server}")),
            FindingKind::MoreCalls if detail == "retrans" => number_of("needs", "retransmissions".into()),
            FindingKind::MoreCalls => number_of("makes", format!("{detail} calls{on_server}")),
            FindingKind::MoreBytes if detail == "rpc_bytes" => number_of("moves", "bytes".into()),
            _ if is_work && detail.is_empty() => words(
                &format!("the {side}'s work"),
                "takes",
                &format!("work on the {side}"),
                ["more", "less"],
            ),
            _ => {
                let name = match () {
                    () if metric.is(&rpc::PAYLOAD) => format!("size of each {detail}"),
                    () if metric.is(&rpc::ROUND_TRIP) => format!("round trip of each {detail}"),
                    () if metric.is(&work::LATENCY) => format!("{detail} latency"),
                    () if metric.is(&cpu::BUSY) && detail.is_empty() => format!("load on the {side}'s CPU"),
                    () if metric.is(&mount::SIZE) => detail.to_owned(),
                    () => metric.name().replace(['.', '_'], " "),
                };
                words(&format!("the {name}"), "has a", &name, ["higher", "lower"])
            }
        }
    }

    fn way(&self, is_rise: bool) -> &'static str {
        self.ways[usize::from(!is_rise)]
    }
}

/// Such as `iozone read`, or `the number of calls in iozone read`.
pub fn what(metric: &Metric, test: &str) -> String {
    let Words { name, .. } = Words::of(metric);
    if name.is_empty() { test.to_owned() } else { format!("{name} in {test}") }
}

fn per_cent(change: f64) -> String {
    format!("{:.1}", change.abs() * 100.0)
}

/// Such as `is 28.6 % slower`, or `makes 81.4 times more calls`. There is no `change` from zero.
pub fn predicate(metric: &Metric, change: Option<f64>) -> String {
    let (words, is_rise) = (Words::of(metric), change.is_none_or(|change| change > 0.0));
    let Words { verb, noun, .. } = &words;
    let size = match change {
        Some(change) if change + 1.0 >= TIMES_FROM => format!("{} times ", super::grid::figure(change + 1.0)),
        Some(change) => format!("{} % ", per_cent(change)),
        None => String::new(),
    };
    let amount = format!("{size}{} {noun}", words.way(is_rise)).trim_end().to_owned();
    match metric.is(&work::ELAPSED) {
        true if change >= Some(TIMES_FROM - 1.0) => format!("is {size}slower"),
        true => format!("is {} ({amount})", if is_rise { "slower" } else { "faster" }),
        false => format!("{verb} {amount}"),
    }
}

/// Such as `48.6 to 51.3 % slower`, or `3.0 % slower to 2.1 % faster`.
pub fn range(metric: &Metric, [low, high]: [f64; 2]) -> String {
    let words = Words::of(metric);
    let time = if is_time(metric) { " time" } else { "" };
    let range = match (low >= 0.0, high <= 0.0) {
        (true, _) => format!("{} to {} % {}", per_cent(low), per_cent(high), words.way(true)),
        (_, true) => format!("{} to {} % {}", per_cent(high), per_cent(low), words.way(false)),
        _ => format!("{} % {} to {} % {}", per_cent(low), words.way(false), per_cent(high), words.way(true)),
    };
    range + time
}

/// Such as `12.0 % slower`, or `5.8 % more`.
pub fn size(metric: &Metric, change: f64) -> String {
    let time = if is_time(metric) { " time" } else { "" };
    match per_cent(change) {
        size if size == per_cent(0.0) => "no change".into(),
        size => format!("{size} % {}{time}", Words::of(metric).way(change >= 0.0)),
    }
}

/// Such as `GETATTR calls 4 → 55`.
pub fn mover(Mover { metric, baseline, cell, per }: &Mover) -> String {
    format!("{} {}", Words::of(metric).noun, from_to([*baseline, *cell], metric.unit(), *per))
}

/// What a history has stored, such as `listing a folder makes 81.4 times more calls, as the client`.
pub fn of_evidence(evidence: &Evidence) -> String {
    match &evidence.topic {
        Topic::Metric { side, workload, test, metric } => {
            let side = side.map(|side| format!(", as the {side}")).unwrap_or_default();
            format!("{} {}{side}", activity(workload, test), predicate(metric, evidence.change))
        }
        Topic::Case { .. } => match evidence.kind() {
            FindingKind::Crash => format!("{} crashes a kernel", evidence.topic),
            FindingKind::Hang => format!("{} hangs", evidence.topic),
            _ => format!("{} fails", evidence.topic),
        },
        Topic::Failure { failure } => match (evidence.kind(), evidence.test()) {
            (FindingKind::WrongData, Some((workload, test))) => {
                format!("{} gives wrong data", activity(workload, test))
            }
            (_, Some((workload, test))) => format!("{} fails", activity(workload, test)),
            (FindingKind::Warning, _) => format!("the kernel warns ({failure})"),
            (FindingKind::Crash, _) => format!("the kernel crashes ({failure})"),
            (FindingKind::Hang, _) => format!("a guest hangs ({failure})"),
            _ => evidence.topic.to_string(),
        },
    }
}

/// With its first letter in capitals. A test's own name keeps its case, so this is only for our own words.
pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn program_goes_by_its_own_name() {
        assert_eq!(super::test_name("stat-getattr", "steps"), "stat-getattr");
    }

    #[test]
    fn longer_stall_is_told_as_more_time() {
        let stall = super::work::STALL.metric();
        assert_eq!(super::size(&stall, 0.067), "6.7 % more time");
        assert_eq!(super::range(&stall, [0.05, 0.08]), "5.0 to 8.0 % more time");
    }
}
