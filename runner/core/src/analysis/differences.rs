//! Where two cells' kernels differ in their configs and their logs.

use super::summary::CellSummary;
use crate::crash::without_stamps;
use crate::record::Run;
use std::collections::{BTreeMap, BTreeSet};

const MOST_DIFFERENCES: usize = 8;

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
