//! Where two cells' kernels differ in their configs and their logs.

use crate::crash::without_stamps;
use crate::kconfig;
use crate::role::Role;
use std::collections::BTreeMap;

const MOST_DIFFERENCES: usize = 8;
/// Past this many, the first few of the alphabet tell nothing, and only those about NFS are named.
const TOO_MANY_TO_SAMPLE: usize = 50;
const ONLY: [&str; 2] = ["only the cell", "only the baseline"];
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

/// One of those lines, for a reader who knows the cell and its baseline by these names.
pub fn with_sides_named(line: &str, sides: &[String; 2]) -> String {
    let named = |(only, side): (&str, &String)| {
        let (role, text) = line.split_once(&format!(" log, {only}: "))?;
        (!role.contains(' ')).then(|| format!("{role} log, only with {side}: {text}"))
    };
    ONLY.into_iter().zip(sides).find_map(named).unwrap_or_else(|| line.to_owned())
}

fn changed_options(role: Role, cell: &str, baseline: &str) -> Vec<String> {
    let mut changed = kconfig::differences(baseline, cell);
    changed.retain(|it| can_be_set(it.option.trim_start_matches("CONFIG_")));
    let line = |kconfig::Difference { option, before, after }| {
        let [before, after] = [before, after].map(|value| value.unwrap_or_else(|| "n".into()));
        format!("{role} {option}: {before} → {after}")
    };
    changed.into_iter().map(line).collect()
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

fn unshared_lines(role: Role, cell: &str, baseline: &str) -> Vec<String> {
    let (ours, theirs) = (notable(cell), notable(baseline));
    let mut found = Vec::new();
    for (only, (these, those)) in ONLY.into_iter().zip([(&ours, &theirs), (&theirs, &ours)]) {
        let unshared = these.iter().filter(|(shape, _)| !those.contains_key(*shape));
        found.extend(unshared.map(|(_, line)| format!("{role} log, {only}: {line}")));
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
fn shortened(mut lines: Vec<String>, what: &str) -> Vec<String> {
    lines.sort_by_key(|line| !is_about_nfs(line));
    let telling = lines.iter().filter(|line| lines.len() <= TOO_MANY_TO_SAMPLE || is_about_nfs(line)).count();
    let more = lines.split_off(telling.min(MOST_DIFFERENCES)).len();
    match lines.is_empty() {
        _ if more == 0 => {}
        true => lines.push(format!("{more} {what} differ, and none is about NFS")),
        false => lines.push(format!("and {more} more {what}")),
    }
    lines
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
