//! Reads a kernel's `.config`, and compares two.

use foldhash::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The name, without `CONFIG_`, and the value that a line sets. "Is not set" gives `n`.
pub fn option(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    match line.strip_prefix("# CONFIG_") {
        Some(rest) => Some((rest.strip_suffix(" is not set")?, "n")),
        None => {
            line.strip_prefix("CONFIG_")?.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
        }
    }
}

/// A config's options by name, without `CONFIG_`.
pub fn options(text: &str) -> BTreeMap<String, String> {
    text.lines().filter_map(option).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The names of each option that has had several.
static RENAMED: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| {
    let lines = include_str!("../../../kernels/config/renamed.txt").lines();
    lines.filter(|line| !line.starts_with('#')).map(|line| line.split(' ').collect()).collect()
});

/// Every name that an option has had, oldest first.
pub fn names_of(name: &str) -> Vec<&str> {
    RENAMED.iter().find(|names| names.contains(&name)).cloned().unwrap_or_else(|| vec![name])
}

/// An option that two configs do not agree on. `None` is for a config that does not list it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    pub option: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Difference {
    /// Whether both list it. The others come and go with the code.
    pub fn is_flip(&self) -> bool {
        self.before.is_some() && self.after.is_some()
    }
}

/// Flips come first. An option that was only renamed, or that is off where it is listed, is no difference.
pub fn differences(before: &str, after: &str) -> Vec<Difference> {
    let first_names: HashMap<&str, &str> =
        RENAMED.iter().flat_map(|all| all.iter().map(|name| (*name, all[0]))).collect();
    let mut by_first_name: HashMap<&str, (&str, [Option<&str>; 2])> = HashMap::default();
    for (side, text) in [before, after].into_iter().enumerate() {
        for (name, value) in text.lines().filter_map(option) {
            let (latest_name, values) =
                by_first_name.entry(first_names.get(name).unwrap_or(&name)).or_default();
            (*latest_name, values[side]) = (name, Some(value));
        }
    }
    by_first_name.retain(|_, (_, [before, after])| before.unwrap_or("n") != after.unwrap_or("n"));
    let difference = |(name, values): (&str, [Option<&str>; 2])| {
        let [before, after] = values.map(|value| value.map(str::to_owned));
        Difference { option: format!("CONFIG_{name}"), before, after }
    };
    let mut all = Vec::from_iter(BTreeMap::from_iter(by_first_name).into_values().map(difference));
    all.sort_by_key(|it| !it.is_flip());
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flips_come_first_and_a_new_name_is_no_difference() {
        let before =
            "CONFIG_RETPOLINE=y\nCONFIG_A_GONE=y\n# CONFIG_OFF is not set\nCONFIG_SPECULATION_MITIGATIONS=y";
        let after = "CONFIG_MITIGATION_RETPOLINE=y\nCONFIG_B_NEW=4\n# CONFIG_CPU_MITIGATIONS is not set";
        let found = differences(before, after);
        let found =
            Vec::from_iter(found.iter().map(|it| (&*it.option, it.before.as_deref(), it.after.as_deref())));
        assert_eq!(
            found,
            [
                ("CONFIG_CPU_MITIGATIONS", Some("y"), Some("n")),
                ("CONFIG_A_GONE", Some("y"), None),
                ("CONFIG_B_NEW", None, Some("4"))
            ]
        );
    }
}
