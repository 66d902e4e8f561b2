//! Reads a kernel's `.config`, and compares two.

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
    let mut by_first_name: BTreeMap<String, Difference> = BTreeMap::new();
    for (text, is_after) in [(before, false), (after, true)] {
        for (name, value) in text.lines().filter_map(option) {
            let unseen = Difference { option: String::new(), before: None, after: None };
            let difference = by_first_name.entry(names_of(name)[0].to_owned()).or_insert(unseen);
            difference.option = format!("CONFIG_{name}");
            *(if is_after { &mut difference.after } else { &mut difference.before }) = Some(value.to_owned());
        }
    }
    let differs = |it: &Difference| it.before.as_deref().unwrap_or("n") != it.after.as_deref().unwrap_or("n");
    let mut differences: Vec<Difference> = by_first_name.into_values().filter(differs).collect();
    differences.sort_by_key(|difference| !difference.is_flip());
    differences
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
