//! Where two cells' kernels differ in their configs and their logs.

use crate::crash::without_stamps;
use crate::kconfig;
use crate::role::Role;
use crate::stats::Paired;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt;

const MOST_DIFFERENCES: usize = 8;
/// Past this many, the first few of the alphabet tell nothing, and only those about NFS are named.
const TOO_MANY_TO_SAMPLE: usize = 50;
/// The kernel's own number for a warning. Lower levels are worse.
const WARNING_LEVEL: u8 = 4;

/// What a run kept of one node's kernel. Either may be missing, as in an import.
#[derive(Debug, Default)]
pub struct KernelFiles {
    pub config: Option<String>,
    /// Each line starts with its level, such as `<4>`.
    pub log: Option<String>,
}

/// One way in which the kernels of a role differ. In JSON it is its line of text.
#[derive(Debug, Clone, PartialEq)]
pub struct KernelDifference {
    role: Role,
    what: Differing,
}

#[derive(Debug, Clone, PartialEq)]
enum Differing {
    Option(kconfig::Difference),
    LogLine {
        text: String,
        is_in_cell: bool,
    },
    /// So many options or log lines are left out.
    More {
        count: usize,
        things: &'static str,
        are_some_named: bool,
    },
}

impl KernelDifference {
    /// For a reader who knows the cell and its baseline by these names.
    pub fn with_names(&self, names: &Paired<String>) -> String {
        self.line(Paired {
            baseline: &format!("with {}", names.baseline),
            cell: &format!("with {}", names.cell),
        })
    }

    fn line(&self, sides: Paired<&str>) -> String {
        let role = self.role;
        match &self.what {
            Differing::Option(kconfig::Difference { option, before, after }) => {
                let [before, after] = [before, after].map(|value| value.as_deref().unwrap_or("n"));
                format!("{role} {option}: {before} → {after}")
            }
            Differing::LogLine { text, is_in_cell } => {
                format!("{role} log, only {}: {text}", if *is_in_cell { sides.cell } else { sides.baseline })
            }
            Differing::More { count, things, are_some_named: true } => {
                format!("and {count} more {role} {things}")
            }
            Differing::More { count, things, .. } => {
                format!("{count} {role} {things} differ, and none is about NFS")
            }
        }
    }
}

impl fmt::Display for KernelDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line(Paired { baseline: "the baseline", cell: "the cell" }))
    }
}

impl Serialize for KernelDifference {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// The config options and kernel log lines that differ between the kernels that two cells give to `role`.
pub fn kernel_differences(role: Role, cell: &KernelFiles, baseline: &KernelFiles) -> Vec<KernelDifference> {
    let mut found = Vec::new();
    if let (Some(ours), Some(theirs)) = (&cell.config, &baseline.config)
        && ours != theirs
    {
        let mut options = kconfig::differences(theirs, ours);
        options.retain(|it| can_be_set(it.option.trim_start_matches("CONFIG_")));
        found.extend(shortened(options.into_iter().map(Differing::Option).collect(), "options"));
    }
    if let (Some(ours), Some(theirs)) = (&cell.log, &baseline.log) {
        found.extend(shortened(unshared_lines(ours, theirs), "log lines"));
    }
    found.into_iter().map(|what| KernelDifference { role, what }).collect()
}

/// Options that the architecture or the toolchain turns on by itself say nothing that a reader could act on.
fn can_be_set(option: &str) -> bool {
    const PREFIXES: &str = "ARCH_ AS_ CC_CAN_ CC_HAS_ CC_HAVE_ CC_IMPLICIT_ CC_IS_ CC_NO_ CC_VERSION_ CLANG_ GCC_ \
        GCC10_ GCC11_ GCC12_ GENERIC_ HAS_ HAVE_ LD_ LLD_ NEED_ PAHOLE_ RUSTC_ RUST_IS_ TOOLS_ BINDGEN_ BUILD_SALT";
    let is_chosen = option == "GENERIC_CPU" || option.starts_with("GCC_PLUGIN");
    let is_derived = PREFIXES.split_whitespace().any(|prefix| option.starts_with(prefix))
        || ["_HAS_", "_HAVE_", "_ARCH_"].iter().any(|part| option.contains(part));
    is_chosen || !is_derived
}

/// Whether a line comes and goes with the timing of a boot, on any kernel.
fn is_about_timing(text: &str) -> bool {
    const WORDS: &str = "calibrat|tsc|clocksource|hrtimer: interrupt took|hpet|pm-timer|apic timer|timekeeping|\
        sched_clock|unstable clock|trace_clock|crng|random:|uninitialized urandom|took too long|hogged cpu|\
        callbacks suppressed|rt throttling|dl replenish|fast init done";
    let text = text.to_lowercase();
    WORDS.split('|').any(|word| text.contains(word))
}

fn unshared_lines(cell: &str, baseline: &str) -> Vec<Differing> {
    let (ours, theirs) = (notable(cell), notable(baseline));
    let mut found = Vec::new();
    for (is_in_cell, these, those) in [(true, &ours, &theirs), (false, &theirs, &ours)] {
        let unshared = these.iter().filter(|(shape, _)| !those.contains_key(*shape));
        found.extend(unshared.map(|(_, line)| Differing::LogLine { text: (*line).into(), is_in_cell }));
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
            let is_warning = level.parse::<u8>().ok()? <= WARNING_LEVEL && !is_about_timing(text);
            let is_notable = is_warning || (is_about_nfs(text) && !is_command_line);
            is_notable.then(|| (without_numbers(text), text))
        })
        .collect()
}

/// Addresses and the numbers of namespaces are hexadecimal, and differ from one boot to the next.
fn without_numbers(text: &str) -> String {
    let is_number = |word: &str| word.trim_start_matches("0x").chars().all(|c| c.is_ascii_hexdigit());
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word));
    Vec::from_iter(words.map(|word| word.replace(|c: char| c.is_ascii_digit(), ""))).join(" ")
}

fn is_about_nfs(text: &str) -> bool {
    let text = text.to_lowercase().replace("lockdown", "").replace("lockdep", "");
    ["nfs", "rpc", "lockd", "grace"].iter().any(|word| text.contains(word))
}

/// Those about NFS first, and a count of what is left out.
fn shortened(mut all: Vec<Differing>, things: &'static str) -> Vec<Differing> {
    let is_of_nfs = |it: &Differing| match it {
        Differing::Option(kconfig::Difference { option: text, .. }) | Differing::LogLine { text, .. } => {
            is_about_nfs(text)
        }
        Differing::More { .. } => false,
    };
    all.sort_by_key(|it| !is_of_nfs(it));
    let telling = all.iter().filter(|it| all.len() <= TOO_MANY_TO_SAMPLE || is_of_nfs(it)).count();
    let (count, are_some_named) = (all.split_off(telling.min(MOST_DIFFERENCES)).len(), telling > 0);
    all.extend((count > 0).then_some(Differing::More { count, things, are_some_named }));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hexadecimal_number_and_new_name_of_an_option_are_no_difference() {
        let files = |line: &str, config: &str| KernelFiles {
            log: Some(format!("<6>[ 1.5] {line}")),
            config: Some(config.into()),
        };
        let baseline =
            files("NFSD: starting 90-second grace period (net f0000098) at 0x1c", "CONFIG_RETPOLINE=y");
        for (line, count) in [
            ("NFSD: starting 90-second grace period (net effffff9) at 0xab", 0),
            ("NFSD: starting 10-second grace period (net ffffffff) at 0x0", 0),
            ("NFSD: ending 90-second grace period (net f0000098) at 0x1c", 2),
        ] {
            let cell = files(line, "CONFIG_MITIGATION_RETPOLINE=y");
            assert_eq!(kernel_differences(Role::Server, &cell, &baseline).len(), count, "{line}");
        }
    }
}
