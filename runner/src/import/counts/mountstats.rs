//! `/proc/self/mountstats`, or what the program of that name makes of it. Each NFS mount is a table.

use super::table;
use crate::import::document::Marks;
use crate::import::table::{Table, title};
use kmatrix_core::metric::collector::{mount, rpc};
use kmatrix_core::metric::counters::{Counters, numbers};
use kmatrix_core::role::Role;
use std::collections::HashSet;

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let is_start = |line: &str| {
        ["device ", "Stats for "].iter().any(|start| line.trim_start().starts_with(start))
            && line.contains(" mounted on ")
    };
    // Often only the operations are quoted, and then one that comes again begins the next table.
    let (mut starts, mut seen) = (vec![0], HashSet::new());
    for (at, line) in lines.iter().enumerate() {
        let label =
            line.trim().split_once(':').map(|(label, _)| label).filter(|label| rpc::is_operation(label));
        if is_start(line) || label.is_some_and(|label| seen.contains(label)) {
            starts.push(at);
            seen.clear();
        }
        seen.extend(label);
    }
    starts.push(lines.len());
    starts.dedup();
    let of_mount = |span: &[usize]| {
        let mut raw = String::new();
        (span[0]..span[1]).for_each(|at| raw.extend(as_in_proc(lines, at, marks).map(|line| line + "\n")));
        let mut counters = Counters::default();
        rpc::mountstats(&raw, &mut counters);
        let mut metrics = rpc::metrics_of(Role::Client, &counters);
        let options = raw.lines().find_map(|line| line.strip_prefix("opts:")).unwrap_or_default();
        let sizes = mount::negotiated(options.trim(), None).into_iter();
        metrics.extend(sizes.map(|(name, size)| (mount::SIZE.with(name), size.0 as f64)));
        let place = lines[span[0]].split_once(" mounted on ").and_then(|(_, rest)| rest.split(' ').next());
        table("mountstats", span[0], place.map(|place| title(place.trim_end_matches(':'))), metrics)
    };
    starts.windows(2).filter_map(of_mount).collect()
}

/// The line of `/proc` that this one is, or begins to say in words. It marks all that it understands.
fn as_in_proc(lines: &[String], at: usize, marks: &mut Marks) -> Option<String> {
    let (label, rest) = lines[at].trim().split_once(':')?;
    let line = match label {
        "NFS mount options" => format!("opts:{rest}"),
        "opts" | "events" | "bytes" | "xprt" | "fsc" => format!("{label}:{rest}"),
        _ if !rpc::is_operation(label) => return None,
        _ if numbers(rest).len() >= 8 => format!("{label}:{rest}"),
        _ => {
            let words =
                Vec::from_iter(lines.get(at + 1..at + 4)?.iter().flat_map(|line| line.split_whitespace()));
            let beside = |word: &str, offset: isize| {
                let place = words.iter().position(|it| *it == word)?.checked_add_signed(offset)?;
                words.get(place)?.parse::<f64>().ok()
            };
            let (calls, again) = (beside("ops", -1)?, beside("retrans", -1).unwrap_or(0.0));
            let means = [beside("sent", 3)?, beside("received", 3)?, beside("wait:", 1)?, beside("RTT:", 1)?];
            let [sent, received, queued, round_trips] = means.map(|mean| mean * calls);
            (at + 1..at + 4).for_each(|line| marks.take(line));
            format!(
                "{label}: {calls} {} 0 {sent:.0} {received:.0} {queued:.0} {round_trips:.0}",
                calls + again
            )
        }
    };
    marks.take(at);
    Some(line)
}
