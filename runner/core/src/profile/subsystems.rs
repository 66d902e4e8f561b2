//! Which subsystem a function is in, by the rules of `kernels/subsystems.yaml`.

use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

pub const RULES: &str = include_str!("../../../../kernels/subsystems.yaml");

pub const SCHEDULER: &str = "scheduler and timers";
pub const USER_SPACE: &str = "user space";
pub const IDLE: &str = "idle";
pub const OTHER: &str = "other";

/// So many functions whose names say where they belong are asked on each side of one whose name does not.
const NEIGHBOURS: usize = 4;
/// They must be within so many functions of it.
const REACH: usize = 120;

/// Whether a subsystem is NFS's own code, on either side.
pub fn is_of_nfs(subsystem: &str) -> bool {
    ["NFS client", "nfsd", "RPC"].contains(&subsystem)
}

/// Whether a subsystem's work counts towards a verdict.
pub fn is_judged(subsystem: &str) -> bool {
    ![SCHEDULER, USER_SPACE, IDLE].contains(&subsystem)
}

/// The detail of the metric that a subsystem's work goes to. The kernel's work for the test has none.
pub fn detail_of(subsystem: &str) -> &'static str {
    match subsystem {
        SCHEDULER => "scheduler",
        USER_SPACE => "user",
        _ => "",
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    modules: String,
    names: String,
}

/// Each word of the rules, with its subsystem.
fn by_word(words: fn(&Rule) -> &str) -> HashMap<&'static str, &'static str> {
    static ALL: LazyLock<BTreeMap<String, Rule>> =
        LazyLock::new(|| serde_yaml::from_str(RULES).expect("the rules are part of the program"));
    ALL.iter()
        .flat_map(|(name, rule)| words(rule).split_whitespace().map(move |word| (word, name.as_str())))
        .collect()
}

fn of_module(module: &str) -> Option<&'static str> {
    static MODULES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| by_word(|rule| &rule.modules));
    MODULES.get(module).copied()
}

fn of_name(name: &str) -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| by_word(|rule| &rule.names));
    let name = format!("{}$", name.trim_start_matches('_').to_ascii_lowercase());
    (1..=name.len()).rev().find_map(|length| NAMES.get(name.get(..length)?).copied())
}

/// For the functions of one module, or of the kernel itself, in the order of their addresses.
pub fn of_each(module: &str, names: &[&str]) -> Vec<&'static str> {
    if let Some(subsystem) = of_module(module) {
        return vec![subsystem; names.len()];
    }
    let by_name = Vec::from_iter(names.iter().map(|name| of_name(name)));
    let by_place = |place: usize| {
        let before = Vec::from_iter(by_name[..place].iter().rev().take(REACH).flatten().take(NEIGHBOURS));
        let after = Vec::from_iter(by_name[place..].iter().take(REACH).flatten().take(NEIGHBOURS));
        let is_usual = |among: &[&&str], subsystem: &str| {
            2 * among.iter().filter(|other| ***other == subsystem).count() > among.len()
        };
        // A function that is wrongly taken for idle would drop out of every figure.
        before.iter().find(|it| ***it != IDLE && is_usual(&before, it) && is_usual(&after, it)).map(|it| **it)
    };
    by_name.iter().enumerate().map(|(place, own)| own.or_else(|| by_place(place)).unwrap_or(OTHER)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longest_name_decides_and_a_known_module_comes_before_any_name() {
        let names = [
            "__nfs_revalidate_inode",
            "nfsd_read",
            "rcu_core",
            "__rcu_read_lock",
            "default_idle",
            "default_idle_call",
        ];
        assert_eq!(
            of_each("", &names),
            ["NFS client", "nfsd", SCHEDULER, "locks and helpers", IDLE, SCHEDULER]
        );
        assert_eq!(of_each("nfsd", &["nfs_cache_helper"]), ["nfsd"]);
    }

    #[test]
    fn function_with_a_plain_name_belongs_with_its_neighbours_only_if_both_sides_agree() {
        let names =
            ["nfs_a", "nfs_b", "decode_attr", "nfs_c", "nfs_d", "xdr_stray", "nfs_e", "nfs_f", "nfs_g"];
        assert_eq!(of_each("", &names)[2], "NFS client");
        assert_eq!(of_each("", &["nfs_a", "nfs_b", "helper", "nfsd_c", "nfsd_d"])[2], OTHER);
    }

    #[test]
    fn no_word_is_given_to_two_subsystems() {
        let rules: BTreeMap<String, Rule> = serde_yaml::from_str(RULES).unwrap();
        let listed: usize = rules.values().map(|rule| rule.names.split_whitespace().count()).sum();
        assert_eq!(by_word(|rule| &rule.names).len(), listed);
        assert!([SCHEDULER, USER_SPACE, IDLE].iter().all(|name| rules.contains_key(*name)));
    }
}
