//! What moved along with a difference. These are observations, and no test stands behind them.

use super::findings::Finding;
use super::summary::{CellSummary, Series};
use crate::machine::crash::without_stamps;
use crate::store::Run;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const MOST_MOVERS: usize = 6;
const MOST_DIFFERENCES: usize = 8;

#[derive(Debug, Serialize)]
pub struct Mover {
    pub metric: String,
    pub baseline: f64,
    pub cell: f64,
}

/// How far a metric moved, or `None` if it is not listed or moved by no more than it does anyway.
fn weight(metric: &str, before: f64, after: f64) -> Option<f64> {
    let parts: Vec<&str> = metric.split('.').collect();
    // A count is exact, and the figures derived from it move just as far, so it is put a little ahead of them.
    let (least, offset, rank) = match parts[..] {
        ["rpc", _, "calls" | "SEQUENCE" | "PUTFH"] => return None,
        ["rpc", "client", _] => (0.02, 1.0, 1.0),
        ["rpc", _, _] | ["tcp", _, "retrans"] | ["disk", _, "reads" | "writes"] => (0.02, 1.0, 0.9),
        ["mount", _] => (0.001, 0.0, 0.8),
        ["payload", _, "READ" | "READ_PLUS" | "WRITE"] => (0.05, 0.0, 0.8),
        ["rtt", _, "READ" | "READ_PLUS" | "WRITE" | "COMMIT"] => (0.15, 0.001, 0.7),
        ["cpu", _] => (0.15, 0.05, 0.7),
        _ => return None,
    };
    let distance = ((after + offset) / (before + offset)).ln().abs();
    // OPEN, CLOSE and DELEGRETURN come and go by one with timing.
    (distance >= least && (offset < 1.0 || (after - before).abs() >= 1.5)).then_some(distance * rank)
}

/// Largest first, at the size that the finding is about, or else at its largest.
pub fn movers(finding: &Finding) -> Vec<Mover> {
    let chosen = finding.sizes.iter().rfind(|(point, ..)| finding.at.is_none_or(|at| at == *point));
    chosen.map(|(_, cell, baseline)| movers_between(cell, baseline)).unwrap_or_default()
}

pub fn movers_between(cell: &Series, baseline: &Series) -> Vec<Mover> {
    let metrics: BTreeSet<&str> = cell.metrics().chain(baseline.metrics()).collect();
    let moved = |metric: &str| {
        let mover = Mover {
            metric: metric.to_owned(),
            baseline: baseline.mean_of(metric)?,
            cell: cell.mean_of(metric)?,
        };
        Some((weight(metric, mover.baseline, mover.cell)?, mover))
    };
    let mut movers: Vec<(f64, Mover)> = metrics.into_iter().filter_map(moved).collect();
    movers.sort_by(|a, b| b.0.total_cmp(&a.0));
    // The server's count of an operation is news only where it is not the client's.
    let of_client: BTreeSet<String> = movers
        .iter()
        .filter_map(|(_, mover)| mover.metric.strip_prefix("rpc.client.").map(str::to_owned))
        .collect();
    movers.retain(|(_, mover)| {
        mover.metric.strip_prefix("rpc.server.").is_none_or(|operation| !of_client.contains(operation))
    });
    movers.into_iter().map(|(_, mover)| mover).take(MOST_MOVERS).collect()
}

fn about_nfs(text: &str) -> bool {
    ["nfs", "rpc", "lockd", "grace"].iter().any(|word| text.to_lowercase().contains(word))
}

/// Those about NFS first, and a count of what is left out.
fn shortened(mut lines: Vec<String>, what: &str) -> Vec<String> {
    lines.sort_by_key(|line| !about_nfs(line));
    let more = lines.split_off(lines.len().min(MOST_DIFFERENCES)).len();
    lines.extend((more > 0).then(|| format!("and {more} more {what}")));
    lines
}

/// The config options and kernel log lines that differ. Each array has the cell and then its baseline.
pub fn kernel_differences(runs: [&Run; 2], indexes: [usize; 2], cells: [&CellSummary; 2]) -> Vec<String> {
    let mut found = Vec::new();
    for (position, side) in ["client", "server"].into_iter().enumerate() {
        let config = |of: usize| {
            let spec =
                &runs[of].header.plan.cells[indexes[of]].settings.as_ref()?.guests().nth(position)?.kernel;
            runs[of].kernel_config(spec).map(|text| crate::kernel::config_options(&text))
        };
        if let (Some(ours), Some(theirs)) = (config(0), config(1)) {
            let value = |config: &'_ BTreeMap<String, String>, name: &str| {
                config.get(name).cloned().unwrap_or_else(|| "n".into())
            };
            let names: BTreeSet<&String> = ours.keys().chain(theirs.keys()).collect();
            let differing = names.into_iter().filter(|name| value(&ours, name) != value(&theirs, name));
            let lines = differing.map(|name| {
                format!("{side} CONFIG_{name}: {} → {}", value(&theirs, name), value(&ours, name))
            });
            found.extend(shortened(lines.collect(), &format!("{side} options")));
        }
        let log = |of: usize| {
            let folder = runs[of].folder.join(cells[of].logs.as_ref()?);
            [side.to_owned(), format!("{side}-1")]
                .iter()
                .find_map(|node| std::fs::read_to_string(folder.join(format!("{node}.dmesg"))).ok())
                .map(|log| notable(&log))
        };
        if let (Some(ours), Some(theirs)) = (log(0), log(1)) {
            let only = |these: &BTreeMap<String, String>, those: &BTreeMap<String, String>, whose: &str| {
                these
                    .iter()
                    .filter(|(shape, _)| !those.contains_key(*shape))
                    .map(|(_, line)| format!("{side} log, only the {whose}: {line}"))
                    .collect::<Vec<_>>()
            };
            found.extend(shortened(
                [only(&ours, &theirs, "cell"), only(&theirs, &ours, "baseline")].concat(),
                &format!("{side} log lines"),
            ));
        }
    }
    found
}

/// Warnings and lines about NFS, by their text without its numbers.
fn notable(log: &str) -> BTreeMap<String, String> {
    let line = |line: &str| {
        let (level, rest) = line.strip_prefix('<')?.split_once('>')?;
        let text = without_stamps(rest);
        let is_notable = level.parse::<u8>().ok()? <= 4 || (about_nfs(text) && !text.contains("ommand line"));
        is_notable.then(|| (text.replace(|c: char| c.is_ascii_digit(), ""), text.to_owned()))
    };
    log.lines().filter_map(line).collect()
}
