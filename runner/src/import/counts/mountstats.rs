//! `/proc/self/mountstats`, or what the program of that name makes of it. Each NFS mount is a table.

use super::table;
use crate::import::document::Marks;
use crate::import::table::{Table, title};
use kmatrix_core::metric::Metric;
use kmatrix_core::metric::collector::{mount, rpc};
use kmatrix_core::metric::counters::{Counters, numbers};
use kmatrix_core::record::Sample;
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
        let known =
            Vec::from_iter((span[0]..span[1]).filter_map(|at| Some((at, as_in_proc(lines, at, marks)?))));
        let raw = String::from_iter(known.iter().map(|(_, line)| format!("{line}\n")));
        let mut counters = Counters::default();
        rpc::mountstats(&raw, &mut counters);
        let mut metrics = rpc::metrics_of(Role::Client, &counters);
        let options = raw.lines().find_map(|line| line.strip_prefix("opts:")).unwrap_or_default();
        let sizes = mount::negotiated(options.trim(), None).into_iter();
        metrics.extend(sizes.map(|(name, size)| (mount::SIZE.with(name), size.0 as f64)));
        let place = lines[span[0]].split_once(" mounted on ").and_then(|(_, rest)| rest.split(' ').next());
        let first = if place.is_some() { span[0] } else { known.first()?.0 };
        let mount = place.map(|place| title(place.trim_end_matches(':')));
        let options = Some(options.trim().to_owned()).filter(|options| !options.is_empty());
        let whole = Table { mount, options, ..table("mountstats", first, None, metrics)? };
        let age = raw.lines().find_map(|line| numbers(line.strip_prefix("age:")?).pop());
        Some(match is_excerpt(&lines[span[0]..span[1]], place.is_some()) {
            true => by_operation(whole),
            false => Table { age, ..whole },
        })
    };
    starts.windows(2).filter_map(of_mount).filter(|table| !table.samples.is_empty()).collect()
}

/// The program gives each operation's share of all calls, rounded down. Without those, a whole table has its heading.
fn is_excerpt(lines: &[String], has_heading: bool) -> bool {
    let share = |line: &String| line.split_once(" ops (")?.1.split_once('%')?.0.parse::<u8>().ok();
    let shares = lines.iter().filter_map(share).map(|share| usize::from(share) + 1).reduce(|a, b| a + b);
    shares.map_or(!has_heading, |at_most| at_most < 100)
}

/// An excerpt has no total, and says nothing of what it leaves out. So each of its operations is a test of its own.
fn by_operation(whole: Table) -> Table {
    let all = &whole.samples[0];
    let of_operation = |(metric, calls): (&Metric, &f64)| {
        let own = all.metrics.iter().filter(|(it, _)| it.detail() == metric.detail());
        let own = own.map(|(it, value)| (it.clone(), *value));
        let metrics = own.chain([(rpc::CALLS.of(Role::Client, "calls"), *calls)]).collect();
        Sample { test: metric.detail().to_owned(), metrics, ..all.clone() }
    };
    let operations =
        all.metrics.iter().filter(|(it, _)| it.is(&rpc::CALLS) && rpc::is_operation(it.detail()));
    Table { samples: operations.map(of_operation).collect(), ..whole }
}

/// The line of `/proc` that this one is, or begins to say in words. It marks all that it understands.
fn as_in_proc(lines: &[String], at: usize, marks: &mut Marks) -> Option<String> {
    let (label, rest) = lines[at].trim().split_once(':')?;
    let line = match label {
        "NFS mount options" => format!("opts:{rest}"),
        "opts" | "age" | "events" | "bytes" | "xprt" | "fsc" => format!("{label}:{rest}"),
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
