//! Where two cells' kernels differ in their configs and their logs.

use crate::crash::without_stamps;
use crate::kconfig;
use crate::role::Role;
use std::collections::{BTreeMap, BTreeSet};

const MOST_DIFFERENCES: usize = 8;
/// The kernel's own number for a warning. Lower levels are worse.
const WARNING_LEVEL: u8 = 4;

/// What a run kept of one node's kernel. Either may be missing, as in an import.
#[derive(Debug, Default)]
pub struct KernelFiles {
    pub config: Option<String>,
    /// Each line starts with its level, such as `<4>`.
    pub log: Option<String>,
}

/// The config options and kernel log lines that differ between the kernels that two cells give to `role`.
pub fn kernel_differences(role: Role, cell: &KernelFiles, baseline: &KernelFiles) -> Vec<String> {
    let mut found = Vec::new();
    if let (Some(ours), Some(theirs)) = (&cell.config, &baseline.config) {
        found.extend(shortened(changed_options(role, ours, theirs), &format!("{role} options")));
    }
    if let (Some(ours), Some(theirs)) = (&cell.log, &baseline.log) {
        found.extend(shortened(unshared_lines(role, ours, theirs), &format!("{role} log lines")));
    }
    found
}

fn changed_options(role: Role, cell: &str, baseline: &str) -> Vec<String> {
    let configs = [baseline, cell].map(kconfig::options);
    let names: BTreeSet<&String> = configs.iter().flat_map(BTreeMap::keys).collect();
    let change = |name: &String| {
        let [before, after] = configs.each_ref().map(|config| config.get(name).map_or("n", String::as_str));
        (before != after).then(|| format!("{role} CONFIG_{name}: {before} → {after}"))
    };
    names.into_iter().filter_map(change).collect()
}

fn unshared_lines(role: Role, cell: &str, baseline: &str) -> Vec<String> {
    let (ours, theirs) = (notable(cell), notable(baseline));
    let mut found = Vec::new();
    for (whose, these, those) in [("cell", &ours, &theirs), ("baseline", &theirs, &ours)] {
        let unshared = these.iter().filter(|(shape, _)| !those.contains_key(*shape));
        found.extend(unshared.map(|(_, line)| format!("{role} log, only the {whose}: {line}")));
    }
    found
}

/// Warnings and lines about NFS, by their text without its numbers.
fn notable(log: &str) -> BTreeMap<String, &str> {
    log.lines()
        .filter_map(|line| {
            let (level, rest) = line.strip_prefix('<')?.split_once('>')?;
            let text = without_stamps(rest);
            // The command line names NFS modules whenever they have parameters. Kernels differ in its capital.
            let is_command_line = text.contains("ommand line");
            let is_notable =
                level.parse::<u8>().ok()? <= WARNING_LEVEL || (is_about_nfs(text) && !is_command_line);
            is_notable.then(|| (text.replace(|c: char| c.is_ascii_digit(), ""), text))
        })
        .collect()
}

fn is_about_nfs(text: &str) -> bool {
    ["nfs", "rpc", "lockd", "grace"].iter().any(|word| text.to_lowercase().contains(word))
}

/// Those about NFS first, and a count of what is left out.
fn shortened(mut lines: Vec<String>, what: &str) -> Vec<String> {
    lines.sort_by_key(|line| !is_about_nfs(line));
    let more = lines.split_off(lines.len().min(MOST_DIFFERENCES)).len();
    lines.extend((more > 0).then(|| format!("and {more} more {what}")));
    lines
}
