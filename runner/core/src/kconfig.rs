//! Reads a kernel's `.config`.

use std::collections::BTreeMap;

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
